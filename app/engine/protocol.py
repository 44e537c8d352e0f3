"""Everything that the server and the engine's process say to each other."""

from typing import Literal

from msgspec import Struct

from app.dialect.reader import Expectation
from app.prompt.vocabulary import Tokens
from config.settings import EngineSettings, Sampling

Ending = Literal["stop", "length", "error"]


class Load(Struct, tag=True):
    """The first message to the engine, answered by `Ready` or `LoadFailed`."""

    folder: str
    settings: EngineSettings


class Ready(Struct, tag=True):
    device: str
    context_size: int
    cache_size: int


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


class Start(Struct, tag=True):
    job: int
    task: Task


class Cancel(Struct, tag=True):
    job: int


class Prefill(Struct, tag=True):
    """A prompt to read into the prefix cache when there is no job. It gets no answer."""

    prompt: list[int]
    cache_salt: str | None = None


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


Command = Load | Start | Cancel | Prefill
Report = Ready | LoadFailed | Step
