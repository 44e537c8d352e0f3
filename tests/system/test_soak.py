"""Many clients, some of which leave, while the engine is killed and the disk fills up."""

import asyncio
import os
import random
import resource
import signal
from collections import Counter
from pathlib import Path

import httpx

from tests.bench.machine import family, is_alive, resident_megabytes
from tests.corpus import OWN_FILES
from tests.process import serving
from tests.scripted import Script, make_model
from tests.server import until
from tests.system.crowd import Visitor

CLIENTS, REQUESTS, KILLS = 64, 10_000, 10
FULL_DISK = range(4700, 5000)  # between two kills, since a new engine would inherit it
ENDINGS = {"completed", "cancelled", "left", "invalid_value", "context_length_exceeded"}
TROUBLES = {"model_error", "model_unavailable", "store_error"}


def test_every_request_has_a_clear_outcome_and_nothing_leaks(tmp_path):
    template, tags = OWN_FILES["envelope"].read_text(encoding="utf-8"), ["<think>", "</think>", "<tool_call>"]
    script = Script(make_model(tmp_path / "model", template, tags, ["<|im_start|>"], sees=True))
    script.say("<think>Hm.</think>Noted.")
    script.say('<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>', when="Call.")
    script.say('{"ok":true}', when="Data.")
    script.say(random.Random(0).choices(range(33, 90), k=3000), when="At length.")
    outcomes, memory, numbers = Counter(), {}, iter(range(REQUESTS))

    def disturb(number):
        if number % 900 == 899 and number < 900 * KILLS:
            os.kill(script.engines[-1], signal.SIGKILL)
        if number in (FULL_DISK.start, FULL_DISK.stop):  # every write to a file fails, the log's too
            size = 0 if number in FULL_DISK else resource.RLIM_INFINITY
            resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        if number % 1000 == 999:
            memory[number + 1] = resident_megabytes(server.pid)

    async def stay(visitor):
        async with visitor.http:
            for number in numbers:
                disturb(number)
                outcomes[await visitor.visit()] += 1

    async def soak():
        await asyncio.gather(*map(stay, visitors))

    def gauges():
        lines = httpx.get(f"{server.root}/metrics").text.splitlines()
        return [float(line.split()[1]) for line in lines if line.startswith(("ponder_requests_", "ponder_jobs"))]

    def descriptors():
        return sum("ponder.db" not in str(path.resolve()) for path in Path(f"/proc/{server.pid}/fd").iterdir())

    # With an arena for each thread, memory steps up whenever another one meets its first long prompt.
    with serving(
        ["-m", "tests.system.soak_server", script.folder, 0], tmp_path / "home", MALLOC_ARENA_MAX="1"
    ) as server:
        gauges()
        opened = descriptors()
        visitors = [Visitor(server.url, random.Random(seed)) for seed in range(CLIENTS)]
        asyncio.run(soak())
        print(dict(sorted(outcomes.items())), memory, sep="\n")

        until(lambda: gauges() == [0, 0, 0])
        until(lambda: descriptors() <= opened)
        assert len(script.engines) == KILLS + 1
        assert [pid for pid in script.engines if is_alive(pid)] == family(server.pid)[1:] == script.engines[-1:]
        script.say("Alone.", when="Anybody there?")
        with httpx.Client(base_url=server.url) as http:
            http.post("responses", json={"input": "Anybody there?"}).raise_for_status()
            assert script.batches[-1] == 1
            assert all(http.get(f"responses/{id}").is_success for visitor in visitors for id in visitor.stored)
        assert "Traceback" not in server.log()

    seen = {outcome for _, outcome in outcomes}
    assert ENDINGS | {"model_error", "store_error"} <= seen <= ENDINGS | TROUBLES
    assert sum(count for (_, outcome), count in outcomes.items() if outcome in TROUBLES) < REQUESTS / 10
    assert memory[REQUESTS] < 1.07 * memory[REQUESTS // 2]  # its peak rises in steps of 2%
