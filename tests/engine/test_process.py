"""The engine's process: how it starts, ends and dies."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from app.engine.client import Engine, EngineError
from app.engine.frames import FrameReader, frame
from app.engine.protocol import Cancel, Start
from config.settings import EngineSettings
from tests.bench.machine import is_alive
from tests.engine.driver import running, task
from tests.scripted import WORKER, Script, make_model
from tests.server import until

posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

SERVER = """
import asyncio, sys
from app.engine.client import Engine
from config.settings import EngineSettings

async def main():
    await Engine.start(sys.argv[1], EngineSettings(), "tests.scripted.worker")
    print("torch" in sys.modules, flush=True)
    await asyncio.Event().wait()

asyncio.run(main())
"""


@pytest.fixture
def folder(tmp_path):
    return make_model(tmp_path / "model", template="")


@pytest.fixture
def worker(tmp_path, monkeypatch):
    """Makes a worker whose `load` is the given code."""

    def write(body):
        source = f"import os, time\nfrom app.engine.worker import serve\ndef load(*_): {body}\nserve(load)"
        (tmp_path / "odd_worker.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return "odd_worker"

    return write


def refusal(folder, worker="app.engine.worker", **settings):
    with pytest.raises(EngineError) as caught, running(folder, worker, **settings):
        pass
    return caught.value.reason


@pytest.mark.parametrize("size", [1, 3, 1000])
def test_frames_survive_any_cut(size):
    messages = [Start(1, task([1, 2, 3], seed=2**64 - 1)), Cancel(1)]
    data = b"".join(map(frame, messages))
    reader = FrameReader(Start | Cancel)
    assert [m for at in range(0, len(data), size) for m in reader.feed(data[at : at + size])] == messages


def test_a_folder_without_weights_is_named(folder):
    assert refusal(folder) == f"There is no *.safetensors in {folder}."


def test_what_a_library_prints_goes_to_stderr_not_the_pipe(folder, worker, capfd):
    noisy = worker("print('from Python'); os.write(1, b'from C'); raise KeyError('weights')")
    assert refusal(folder, noisy) == "KeyError: 'weights'"
    assert "from Python\nfrom C" in capfd.readouterr().err


def test_a_crash_while_loading_gives_the_exit_code(folder, worker):
    assert "exit code 7" in refusal(folder, worker("os._exit(7)"))


def test_giving_up_on_a_load_ends_the_process(folder, worker, tmp_path):
    pid = tmp_path / "pid"
    endless = worker(f"print(os.getpid(), file=open({str(pid)!r}, 'w'), flush=True); time.sleep(600)")

    async def give_up():
        loading = asyncio.create_task(Engine.start(folder, EngineSettings(), endless))
        while not (pid.exists() and pid.read_text()):
            await asyncio.sleep(0.01)
        loading.cancel()
        await asyncio.wait([loading])

    asyncio.run(asyncio.wait_for(give_up(), 60))
    with pytest.raises(OSError):
        os.kill(int(pid.read_text()), 0)


@pytest.mark.skipif(sys.platform != "linux", reason="looks in /proc")
def test_what_an_engine_has_started_ends_with_it(folder, worker):
    pid = refusal(folder, worker("import subprocess; raise OSError(subprocess.Popen(['sleep', '600']).pid)")).split()[
        -1
    ]
    until(lambda: not is_alive(pid))


def test_packages_in_the_working_directory_do_not_shadow_ponders(folder, tmp_path, monkeypatch):
    for name in ("app", "config"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    assert "There is no" in refusal(folder)


def test_closing_ends_the_running_jobs(folder):
    Script(folder).say([1] * 1000, delay=0.05)
    with running(folder, WORKER) as engine:
        job = engine.submit(task([1]))
        engine.wait(engine.engine.close())
        assert not engine.engine.alive
        assert engine.finish(job).error == "The engine was shut down."


@posix
def test_a_killed_engine_fails_running_and_later_jobs(folder):
    Script(folder).say([1] * 1000, delay=0.05)
    with running(folder, WORKER) as engine:
        job = engine.submit(task([1]))
        engine.next(job)
        os.kill(engine.engine.pid, signal.SIGKILL)
        results = [engine.finish(job), engine.run([1])]
        assert not engine.engine.alive
    assert all(result.ending == "error" and "killed" in result.error for result in results)


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_the_engine_follows_its_server_out_without_a_word(folder, name):
    with subprocess.Popen(
        [sys.executable, "-c", SERVER, folder],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),  # a CI may ignore it
    ) as server:
        imported_torch = server.stdout.readline()
        os.killpg(server.pid, getattr(signal, name))
        _, errors = server.communicate(timeout=60)  # the engine shares this stderr, so it has gone too
    assert imported_torch == "False\n"
    assert "worker.py" not in errors
