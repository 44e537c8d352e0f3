"""Who gets which engine when, with engines that are only objects."""

import asyncio
import random
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from app.engine.errors import EngineError
from app.models import lease, pool
from app.models.locate import Weights
from config.settings import EngineSettings, ServerSettings
from responses.errors import Overloaded, Unavailable

WEIGHTS = {name: Weights(Path(name), EngineSettings()) for name in "abcx"}


class Box:
    """`story` has +a when a's load begins, and -a when its process has gone. x never loads."""

    def __init__(self, **settings):
        self.story, self.loaded, self.most = [], set(), 0
        self.catalog = SimpleNamespace(offered={w: name for name, w in WEIGHTS.items()}, note_load=lambda *_: None)
        self.pool = pool.Pool(self.catalog, self.start, ServerSettings(**settings))

    async def start(self, weights):
        name = weights.folder.name
        self.story.append(f"+{name}")
        await asyncio.sleep(0.002)
        if name == "x":
            raise EngineError("Lower engine.cache_size.")

        async def close():
            engine.alive = False
            await asyncio.sleep(0.002)
            self.loaded.remove(name)
            self.story.append(f"-{name}")

        self.loaded.add(name)
        self.most = max(self.most, len(self.loaded))
        state = {"alive": True, "responsive": True, "job_count": 0, "idle_since": time.monotonic(), "ready": None}
        engine = SimpleNamespace(**state, death=asyncio.Event().wait, close=close)
        return engine

    def ask(self, names):
        return [self.pool.request(WEIGHTS[name])[0] for name in names]

    async def get(self, name):
        (granted,) = self.ask(name)
        await granted.wait()
        return granted

    async def use(self, names):
        for name in names:
            (await self.get(name)).release()


@pytest.fixture
def play(monkeypatch):
    def play(scene, **settings):
        async def main():
            box = Box(**settings)
            await asyncio.wait_for(scene(box), 30)
            story = " ".join(box.story)
            await box.pool.close()
            assert not box.loaded
            return story

        return asyncio.run(main())

    monkeypatch.setattr(pool, "TICK_SECONDS", 0.005)
    return play


def test_a_swap_waits_for_the_running_request_and_loads_once_for_all_who_wait(play):
    async def scene(box):
        running = await box.get("a")
        first, late, other, second = box.ask("bacb")
        assert not any([await each.wait(0.02) for each in (first, late, other, second)])
        running.release()
        for turn in ([first, second], [late], [other]):
            await turn[0].wait()
            assert all(each.engine.alive for each in turn)
            for each in turn:
                each.release()

    assert play(scene) == "+a -a +b -b +a -a +c"


def test_a_request_that_gives_up_causes_no_swap(play):
    async def scene(box):
        running = await box.get("a")
        impatient, behind = box.ask("ba")
        impatient.release()
        assert behind.engine is running.engine

    assert play(scene) == "+a"


def test_of_several_engines_an_idle_one_leaves_and_of_those_the_least_recently_used(play):
    async def scene(box):
        await box.use("abac")
        held = await box.get("a")
        await box.use("cb")
        assert held.engine.alive

    assert play(scene, max_loaded=2) == "+a +b -b +c -c +b"


def test_a_load_that_fails_tells_all_who_wait_and_blocks_nobody(play):
    async def scene(box):
        *doomed, other = box.ask("xxa")
        for each in doomed:
            with pytest.raises(Unavailable, match=r"Lower engine\.cache_size"):
                await each.wait()
        await other.wait()
        assert box.pool.status == "ok"

    assert play(scene) == "+x +a"


def test_a_lease_that_is_not_used_lapses_but_not_while_a_prompt_is_made_or_a_job_runs(play, monkeypatch):
    async def scene(box):
        stalled = await box.get("a")
        with stalled.preparing() as engine:
            (waiting,) = box.ask("b")
            assert not await waiting.wait(0.1)
        engine.job_count = 1
        assert not await waiting.wait(0.1)
        engine.job_count = 0
        await waiting.wait()

    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0.01)
    assert play(scene) == "+a -a +b"


def test_an_idle_engine_is_unloaded_and_comes_back_on_demand(play):
    async def scene(box):
        held = await box.get("a")
        await asyncio.sleep(0.1)
        assert held.engine.alive
        held.release()
        while box.loaded:
            await asyncio.sleep(0.005)
        await box.get("a")

    assert play(scene, idle_unload_seconds=0.02) == "+a -a +a"


def test_an_engine_that_no_model_needs_any_more_leaves_before_another_loads(play):
    async def scene(box):
        await box.use("a")
        del box.catalog.offered[WEIGHTS["a"]]
        await box.get("b")

    assert play(scene, max_loaded=2) == "+a -a +b"


def test_the_queue_counts_those_who_run_and_those_who_wait(play):
    async def scene(box):
        running, waiting = await box.get("a"), box.ask("b")
        with pytest.raises(Overloaded):
            box.pool.request(WEIGHTS["a"], 2)
        waiting += box.ask("b")
        with pytest.raises(Overloaded):
            box.ask("a")
        running.release()
        box.ask("a")

    play(scene, max_requests=3)


@pytest.mark.parametrize(("seed", "most"), [(0, 1), (1, 1), (2, 2)])
def test_in_a_crowd_nobody_starves_or_loses_an_engine_in_use(play, seed, most):
    chance = random.Random(seed)

    async def client(box, names):
        while names:
            (mine,) = box.ask(names.pop())
            loads = sum(step[0] == "+" for step in box.story)
            if await mine.wait(chance.choice([None, None, 0.001])):
                assert sum(step[0] == "+" for step in box.story) - loads <= 3
                await asyncio.sleep(chance.random() / 500)
                assert mine.engine.alive
            mine.release()

    async def scene(box):
        await asyncio.gather(*(client(box, chance.choices("abc", [8, 1, 1], k=30)) for _ in range(12)))
        assert box.most == most

    play(scene, max_loaded=most)
