"""Every setting that a YAML file can hold, with its type and default."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ReasoningEvents = Literal["summary", "text", "spec"]
ReasoningField = Literal["reasoning_content", "reasoning", "both"]
LogFormat = Literal["text", "json"]

Marker = Annotated[str, Meta(pattern=r"\S")]
Count = Annotated[int, Meta(ge=1, lt=2**31)]
Budget = Annotated[int, Meta(ge=0, lt=2**31)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]
Gigabytes = Annotated[float, Meta(ge=0, le=100_000)]
Seconds = Annotated[float, Meta(ge=1, le=10**8)]

DEFAULT_BUDGETS: dict[Effort, int | None] = {"minimal": 256, "low": 1024, "medium": 8192}


class Sampling(Struct, frozen=True, kw_only=True):
    """Options that a request, a YAML and generation_config.json may each set. None leaves it to the next."""

    temperature: Annotated[float, Meta(ge=0, le=100)] | None = None
    top_p: Fraction | None = None
    top_k: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None
    min_p: Fraction | None = None
    repetition_penalty: Annotated[float, Meta(ge=0.01, le=100)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A mapping in a YAML file. Unlike in a request, an unknown key here is a mistake."""


class Parameters(Sampling, frozen=True, forbid_unknown_fields=True):
    model: str | None = None


class TagPair(Section, frozen=True):
    start: Marker
    end: Marker


class ReasoningSettings(Section, frozen=True):
    disable: bool = False
    disable_reasoning_tag_prefill: bool = False
    strip_reasoning_only: bool = False
    thinking_start_tokens: tuple[Marker, ...] = ()
    tag_pairs: tuple[TagPair, ...] = ()
    parser: str = "auto"
    effort: Effort | None = None
    levels: dict[Effort, str | int | float] = {}
    budgets: dict[Effort, Budget | None] = {}  # over DEFAULT_BUDGETS
    preserve: bool | None = None
    prompted: bool = False
    events: ReasoningEvents = "summary"


class CallPatterns(Section, frozen=True, kw_only=True):
    """A call syntax, spelt out with placeholders. docs/models.md explains each field."""

    start: str = ""
    call: Annotated[str, Meta(pattern=r"\{arguments\}")]
    separator: str = ""
    end: str = ""
    argument: str = ""  # none: the arguments are a JSON object
    typed_argument: str = ""  # for a value that is not a string, where that is written differently
    argument_separator: str = ""
    quote: str = ""  # around strings; none: they are written raw


class ToolSettings(Section, frozen=True):
    parser: str = "auto"
    syntax: CallPatterns | None = None


class ChatSettings(Section, frozen=True):
    reasoning_field: ReasoningField = "reasoning_content"


class TemplateSettings(Section, frozen=True):
    file: str | None = None
    kwargs: dict[str, Any] = {}


class EngineSettings(Section, frozen=True):
    context_size: Count | None = None
    cache_size: Count | None = None
    cache_bits: Literal[2, 3, 4, 5, 6, 7, 8, 16] = 16
    gpu_split: tuple[Gigabytes, ...] = ()
    tensor_parallel: bool = False
    cpu_moe_layers: Budget = 0
    ram_cache_gb: Gigabytes = 0
    disk_cache_dir: str | None = None
    disk_cache_gb: Gigabytes = 50
    drafting: bool = True
    draft_model: str | None = None
    mtp: bool = False
    vision: bool = True
    hang_seconds: Seconds = 180


class ModelSettings(Section, frozen=True):
    name: str | None = None
    backend: str = "exllamav3"
    parameters: Parameters = Parameters()
    reasoning: ReasoningSettings = field(default_factory=ReasoningSettings)
    tools: ToolSettings = ToolSettings()
    chat: ChatSettings = ChatSettings()
    template: TemplateSettings = field(default_factory=TemplateSettings)
    engine: EngineSettings = EngineSettings()


class ServerSettings(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8080
    retention_days: Annotated[float, Meta(gt=0, le=100_000)] | None = 30
    cors_origins: tuple[str, ...] = ()
    image_hosts: tuple[str, ...] = ()
    max_loaded: Count = 1
    idle_unload_seconds: Seconds | None = None
    max_requests: Count = 512
    drain_seconds: Annotated[float, Meta(ge=0, le=10**8)] = 30
    log_format: LogFormat = "text"


class Settings(ModelSettings, frozen=True):
    """The file that --config names: the server's settings, beside defaults for every model."""

    server: ServerSettings = ServerSettings()
