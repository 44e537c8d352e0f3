"""The GPU path against the real library, with only the memory readings and the kernels made up."""

import importlib
import inspect
import json
import sys
from contextlib import contextmanager

import pytest
import torch

from app.engine.cpu.shim import mock_triton
from app.engine.errors import EngineError
from config.settings import EngineSettings
from tests.engine.driver import task
from tests.engine.random_model import RandomModel
from tests.gpu.models import Qwen35

# Importable only now that the shim is in place.
with mock_triton():
    importlib.import_module("exllamav3.architecture.architectures")
    import exllamav3

    from app.engine import gpu
    from app.engine.components import Components
    from app.engine.scheduler import Scheduler

PAGE_BYTES = 256 * 2 * 2 * 2 * 128 * 2  # tokens, layers, K and V, heads, head size, bytes


class Card:
    """A GPU that says it has `free` bytes, and holds a cache of `capacity` tokens at most."""

    def __init__(self):
        self.free = 80 << 30
        self.capacity = 2**31
        self.attempts = []

    def place(self, model):
        (cache,) = (reference() for reference in model.cache_weakrefs.values())
        self.attempts.append(cache.max_num_tokens)
        if cache.max_num_tokens > self.capacity:
            message = "Insufficient VRAM in split for model and cache"
            assert message in inspect.getsource(exllamav3.Model._load_autosplit_body)
            raise RuntimeError(message)
        for module in model.modules:
            module.device = torch.device("cpu" if module.caps.get("prefer_cpu") else "cuda:0")
        return []


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return RandomModel(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def recurrent(tmp_path_factory):
    layers = {"layer_types": ["linear_attention", "full_attention"], "full_attention_interval": 2}
    experts = {"num_experts": 2, "num_experts_per_tok": 2}
    return RandomModel(tmp_path_factory.mktemp("recurrent"), "qwen3_next", **layers, **experts).folder


@pytest.fixture
def card(monkeypatch):
    card = Card()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Made-up GPU")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (card.free, card.free))
    monkeypatch.setattr(exllamav3.util.memory, "is_integrated_device", lambda device: False)
    monkeypatch.setattr(exllamav3.Model, "_load_autosplit", lambda model, *options: card.place(model))
    monkeypatch.setattr(exllamav3.Model, "forward", lambda model, input_ids, params: None)
    return card


@contextmanager
def surplus_keywords(caller):
    """For each library function that modules under `caller` call: the keywords that fell into **kwargs.

    Every other mismatch with a signature raises a TypeError by itself.
    """
    surplus = {}

    def watch(frame, event, argument):
        if (
            event == "call"
            and frame.f_globals["__name__"].startswith("exllamav3")
            and frame.f_back.f_globals["__name__"].startswith(caller)
        ):
            name = inspect.getargs(frame.f_code).varkw
            surplus.setdefault(frame.f_code.co_qualname, set()).update(frame.f_locals[name] if name else ())

    sys.setprofile(watch)
    try:
        yield surplus
    finally:
        sys.setprofile(None)


def test_the_library_knows_every_keyword_on_the_gpu_path(model, card):
    with surplus_keywords("app.engine") as surplus:
        gpu.load_model(model.folder, EngineSettings(cache_bits=4))
        scheduler = Scheduler(gpu.load_model(model.folder, EngineSettings()))
        scheduler.start(0, task([1, 2], temperature=1))
        assert not scheduler.idle
        scheduler.cancel(0)
    assert {"Config.from_directory", "Model.from_config", "Generator.__init__", "Job.__init__"} <= set(surplus)
    # Cache hands these on to its layers, which take no **kwargs.
    assert {name: rest for name, rest in surplus.items() if rest} == {"Cache.__init__": {"k_bits", "v_bits"}}


def test_a_cancel_that_fails_leaves_a_working_generator(model, card, monkeypatch):
    scheduler = Scheduler(gpu.load_model(model.folder, EngineSettings()))
    broken = scheduler.generator
    monkeypatch.setattr(broken, "on_queue_drained", lambda: 1 / 0)
    scheduler.start(0, task([1, 2]))
    scheduler.cancel(0)
    assert scheduler.generator is not broken
    assert scheduler.step() == []


def test_a_misspelt_keyword_would_be_noticed(model, card):
    with surplus_keywords(__name__) as surplus:
        exllamav3.Job(input_ids=torch.tensor([[1]]), max_rq_token=256)
    assert surplus == {"Job.__init__": {"max_rq_token"}}
    # These two are called through torch's decorator, where the watcher does not look.
    described = gpu.load_model(model.folder, EngineSettings()).model
    for method in (described.load, described.warmup):
        with pytest.raises(TypeError):
            method(max_chunk=256)


def test_with_nothing_set_the_model_gets_its_whole_context(model, card):
    loaded = gpu.load_model(model.folder, EngineSettings())
    assert (loaded.device, loaded.sizes.context) == ("Made-up GPU", 4096)
    assert loaded.cache.initialized
    assert model.stop in loaded.tokenizer.config.eos_token_id_list


def test_the_library_finds_the_test_models_weights_and_they_are_counted(model, card):
    described = Components.describe(model.folder, EngineSettings())
    linears = [module.key for module in described.target if isinstance(module, exllamav3.modules.Linear)]
    weights = model.network.state_dict()
    assert described.weight_bytes() == sum(2 * weights[f"{key}.weight"].numel() for key in linears)


@pytest.mark.parametrize(("bits", "pages"), [(16, 9), (8, 17), (4, 34)])
def test_fewer_cache_bits_fit_more_tokens(model, card, monkeypatch, bits, pages):
    monkeypatch.setattr(gpu, "WORKSPACE", 0)
    weights = Components.describe(model.folder, EngineSettings()).weight_bytes()
    card.free = gpu.RESERVE + weights + 10 * PAGE_BYTES
    sizes = gpu.load_model(model.folder, EngineSettings(cache_bits=bits)).sizes
    assert (sizes.context, sizes.cache) == (min(4096, pages * 256), pages * 256)


def test_the_smallest_cache_still_holds_a_chunk(model, card):
    loaded = gpu.load_model(model.folder, EngineSettings(cache_size=100))
    assert loaded.chunk_size <= loaded.cache.max_num_tokens
    assert Scheduler(loaded).ready.context_size == 100


def test_an_estimate_that_was_too_hopeful_is_lowered(model, card):
    card.capacity = 16000
    loaded = gpu.load_model(model.folder, EngineSettings())
    assert len(card.attempts) > 1
    assert 10000 < loaded.cache.max_num_tokens <= 16000


@pytest.mark.parametrize("name", ["context_size", "cache_size"])
def test_a_size_that_the_loader_cannot_fit_is_named(model, card, name):
    card.capacity = 16000
    with pytest.raises(EngineError, match=f"Lower engine.{name}"):
        gpu.load_model(model.folder, EngineSettings(**{name: 16384}))


def test_a_recurrent_model_gets_as_many_slots_as_fit(recurrent, card):
    roomy = gpu.load_model(recurrent, EngineSettings())
    assert Scheduler(roomy).generator.max_batch_size == 64
    described = Components.describe(recurrent, EngineSettings())
    card.free = gpu.RESERVE + described.weight_bytes() + 32 * described.footprint().slot
    assert gpu.load_model(recurrent, EngineSettings()).cache.num_slots == 8


@pytest.mark.parametrize(("drafting", "history"), [(True, 7), (False, 0)])
def test_a_recurrent_model_keeps_history_for_its_longest_draft(recurrent, card, drafting, history):
    loaded = gpu.load_model(recurrent, EngineSettings(drafting=drafting))
    assert Scheduler(loaded).generator.longest_draft == loaded.cache.max_history == history


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mtp": True}, "Remove engine.mtp"),
        ({"cpu_moe_layers": 1}, "Remove engine.cpu_moe_layers"),
        ({"gpu_split": (1, 1)}, "engine.gpu_split names 2 GPUs"),
        ({"gpu_split": (0.001,)}, "Raise engine.gpu_split"),
        ({"gpu_split": (0.1,), "context_size": 10**6}, "Lower engine.context_size"),
    ],
)
def test_a_setting_that_cannot_work_is_named(model, card, settings, cause):
    with pytest.raises(EngineError, match=cause):
        gpu.load_model(model.folder, EngineSettings(**settings))


def test_memory_that_runs_out_in_a_long_prefill_is_found_at_load(model, card, monkeypatch):
    def forward(model, input_ids, params):
        if input_ids.shape[1] > 1000:
            stats["num_ooms"] += 1
            raise torch.OutOfMemoryError

    stats = {"num_ooms": 0}
    monkeypatch.setattr(torch.cuda, "memory_stats", lambda device: stats)
    monkeypatch.setattr(exllamav3.Model, "forward", forward)
    with pytest.raises(EngineError, match=r"Lower engine\.context_size"):
        gpu.load_model(model.folder, EngineSettings(context_size=4096))


def test_a_draft_model_is_counted_and_gets_a_cache_of_the_same_size(model, card):
    alone, both = (Components.describe(model.folder, EngineSettings(draft_model=d)) for d in (None, str(model.folder)))
    assert (both.weight_bytes(), both.footprint().page) == (2 * alone.weight_bytes(), 2 * alone.footprint().page)
    with surplus_keywords("app.engine") as surplus:
        generator = Scheduler(gpu.load_model(model.folder, both.settings)).generator
    assert (generator.draft_cache.max_num_tokens, surplus["Generator.__init__"]) == (
        generator.cache.max_num_tokens,
        set(),
    )


def test_a_vision_tower_and_an_mtp_head_are_found_and_a_plain_drafter_is_refused_beside_the_tower(model, tmp_path):
    folder = Qwen35(tmp_path).folder
    assert len(list(Components.describe(folder, EngineSettings(mtp=True)))) == 3
    assert len(list(Components.describe(folder, EngineSettings(draft_model=str(model.folder), vision=False)))) == 2
    with pytest.raises(EngineError, match=r"engine\.vision to false"):
        Components.describe(folder, EngineSettings(draft_model=str(model.folder)))


def test_an_unknown_architecture_is_named(tmp_path, card):
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["NovelForCausalLM"]}))
    with pytest.raises(EngineError, match="Unknown architecture NovelForCausalLM"):
        gpu.load_model(tmp_path, EngineSettings())
