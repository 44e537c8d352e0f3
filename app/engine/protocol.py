"""Everything that the server and the engine's process say to each other."""

from typing import Literal

from msgspec import Struct

from app.dialect.reader import Expectation
from app.prompt.vocabulary import Tokens
from config.settings import EngineSettings, LogFormat, Sampling

Ending = Literal["stop", "length", "error"]


class Load(Struct, tag=True):
    """The first message to the engine, answered by `Ready` or `LoadFailed`."""

    folder: str
    settings: EngineSettings
    log_format: LogFormat


class Ready(Struct, tag=True):
    device: str
    context_size: int
    cache_size: int
    sees: bool = False  # it has a vision tower


class LoadFailed(Struct, tag=True):
    reason: str


class Steering(Struct, frozen=True):
    """What must act on the very next token, and so runs in the engine's process."""

    expectation: Expectation
    grammar: str  # for the answer; unless the expectation binds, only for its start, once the budget is spent
    budget: int | None = None
    begun: str = ""  # of the answer, at the end of the prompt
    insist: bool = False  # the model has tried to end its turn without an answer


class Task(Struct, frozen=True, kw_only=True):
    """One generation. The prompt and `max_tokens` together fit the context."""

    prompt: Tokens
    max_tokens: int
    sampling: Sampling  # every option is set
    stop_tokens: tuple[int, ...] = ()  # beside the model's own
    seed: int | None = None
    logit_bias: dict[int, float] = {}
    top_logprobs: int | None = None  # None: no logprobs; 0: only those of the chosen tokens
    steering: Steering | None = None
    cache_salt: str | None = None  # tasks share cached pages only with those that have the same
    images: tuple[str, ...] = ()  # the names of the embeddings whose ids are in the prompt


class Start(Struct, tag=True):
    job: int
    task: Task


class Cancel(Struct, tag=True):
    job: int


class Prefill(Struct, tag=True):
    """A prompt to read into the prefix cache when there is no job. It gets no answer."""

    prompt: list[int]
    cache_salt: str | None = None
    images: tuple[str, ...] = ()


class Embed(Struct, tag=True):
    """An image for the vision tower, answered by `Embedded`. Earlier ones that are not in `keep` are forgotten."""

    name: str
    size: tuple[int, int]
    pixels: bytes  # RGB
    keep: list[str]


class Embedded(Struct, tag=True):
    name: str
    spellings: list[list[int]] = []  # its ids, by its position modulo the number of these: some models align images
    memory: int = 0  # bytes
    error: str = ""


class Pulse(Struct, tag=True):
    """The engine sends it back between two steps, unless it hangs."""


class Odds(Struct, array_like=True):
    """The log probability of a chosen token, and of the likeliest tokens in its place."""

    logprob: float
    top: list[tuple[int, float]]


class Progress(Struct, array_like=True):
    """What one job did since it was last heard of."""

    job: int
    tokens: list[int]  # never the stop token
    cached: int  # prompt tokens that came from the prefix cache
    odds: list[Odds] = []  # one for each token, if asked for
    ending: Ending | None = None
    error: str = ""


class Step(Struct, tag=True, array_like=False):
    """One step of the generator, for all jobs."""

    jobs: list[Progress]


Command = Load | Start | Cancel | Prefill | Embed | Pulse
Report = Ready | LoadFailed | Step | Embedded | Pulse
