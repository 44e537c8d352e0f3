"""The server's end of the engine: starts its process, sends it tasks and hands each job its tokens."""

import asyncio
import contextlib
import itertools
import os
import secrets
import signal
import subprocess
import sys
import time
from array import array
from pathlib import Path
from typing import Any, Self, cast
from weakref import WeakValueDictionary

from app.engine.errors import EngineError
from app.engine.frames import FrameReader, frame
from app.engine.job import Job
from app.engine.protocol import (
    Cancel,
    Command,
    Embed,
    Embedded,
    Load,
    LoadFailed,
    Prefill,
    Progress,
    Pulse,
    Ready,
    Report,
    Start,
    Step,
    Task,
)
from app.prompt.pictures import Picture
from config.settings import EngineSettings, LogFormat

__all__ = ["Engine", "EngineError"]

EXIT_SECONDS = 5
PULSE_SECONDS = 0.5

# A terminal sends Ctrl-C to a whole process group. The engine has its own, and ends when its stdin does.
if sys.platform == "win32":
    _OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _OWN_GROUP: dict[str, Any] = {"start_new_session": True}


class Engine(asyncio.SubprocessProtocol):
    """One loaded model, in a process of its own."""

    ready: Ready
    _process: asyncio.SubprocessTransport
    _stdin: asyncio.WriteTransport

    def __init__(self) -> None:
        self.idle_since = time.monotonic()  # the end of the last job
        self._frames = FrameReader[Report](Report)
        self._loaded: asyncio.Future[Ready | LoadFailed] = asyncio.get_running_loop().create_future()
        self._exited = asyncio.Event()
        self._jobs: dict[int, Job] = {}
        self._numbers = itertools.count()
        self._embedding: dict[str, asyncio.Future[Picture]] = {}
        self._pictures: WeakValueDictionary[str, Picture] = WeakValueDictionary()
        self._silence = 0.0  # seconds for which a pulse has gone unanswered
        self._patience = 0.0

    @classmethod
    async def start(
        cls, folder: Path, settings: EngineSettings, worker: str = "app.engine.worker", log_format: LogFormat = "text"
    ) -> Self:
        """Load the model in `folder`, or raise `EngineError`."""
        engine = cls()
        # The child imports from where this process does. -P keeps the user's own `app` or `config` out.
        path = [*filter(None, sys.path), str(Path(__file__).parents[2])]
        engine._process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: engine,
            *(sys.executable, "-P", "-m", worker),
            stderr=None,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(path)},
            **_OWN_GROUP,
        )
        engine._stdin = cast(asyncio.WriteTransport, engine._process.get_pipe_transport(0))
        try:
            engine._send(Load(str(folder), settings, log_format))
            answer = await engine._loaded
            if isinstance(answer, LoadFailed):
                raise EngineError(answer.reason)
        except BaseException:
            await engine.close()
            raise
        engine.ready, engine._patience = answer, settings.hang_seconds
        engine._take_pulse()
        return engine

    @property
    def alive(self) -> bool:
        return not self._exited.is_set()

    @property
    def responsive(self) -> bool:
        """False well before a hang is certain enough to end the process."""
        return self.alive and self._silence <= max(self._patience / 3, PULSE_SECONDS)

    @property
    def job_count(self) -> int:
        return len(self._jobs)

    @property
    def pid(self) -> int:
        return self._process.get_pid()

    def submit(self, task: Task) -> Job:
        number = next(self._numbers)
        job = Job(number, self._withdraw)
        if self.alive:
            self._send(Start(number, task))
            self._jobs[number] = job
        else:
            job.fail(self._obituary())
        return job

    def prefill_when_idle(self, prefill: Prefill) -> None:
        """Have a prompt that is likely to come cached by then, if that costs no job time and no cached page."""
        self._send(prefill)

    async def embed(self, size: tuple[int, int], pixels: bytes) -> Picture:
        """Raises `EngineError`."""
        if not self.alive:
            raise EngineError(self._obituary())
        name = secrets.token_hex(8)
        self._send(Embed(name, size, pixels, keep=[*self._pictures, *self._embedding]))
        self._embedding[name] = asyncio.get_running_loop().create_future()
        return await self._embedding[name]

    async def death(self) -> str:
        """Wait for the process to end, and say why it did."""
        await self._exited.wait()
        return self._obituary()

    async def close(self) -> None:
        """End the process, and with it every job that is still running."""
        self._stdin.close()
        try:
            await asyncio.wait_for(self._exited.wait(), EXIT_SECONDS)
        except TimeoutError:
            self._process.kill()
            await self._exited.wait()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        for message in self._frames.feed(data):
            match message:
                case Step():
                    for progress in message.jobs:
                        self._deliver(progress)
                case Pulse():
                    self._silence = 0
                case Embedded():
                    self._embedded(message)
                case _ if not self._loaded.done():
                    self._loaded.set_result(message)

    def connection_lost(self, exc: Exception | None) -> None:
        # Unlike process_exited, this comes after the last bytes that the process wrote.
        self._exited.set()
        self._process.close()
        if sys.platform != "win32":  # what it has started, such as a compiler, is in its group
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGTERM)
        if not self._loaded.done():
            self._loaded.set_result(LoadFailed(self._obituary()))
        while self._jobs:
            self._jobs.popitem()[1].fail(self._obituary())
        for name in list(self._embedding):
            self._embedded(Embedded(name, error=self._obituary()))

    def _deliver(self, progress: Progress) -> None:
        if job := self._jobs.get(progress.job):  # a step may cross a Cancel in the pipes
            job.receive(progress)
            if progress.ending:
                self._forget(progress.job)

    def _withdraw(self, number: int) -> None:
        self._forget(number)
        self._send(Cancel(number))

    def _forget(self, number: int) -> None:
        del self._jobs[number]
        self.idle_since = time.monotonic()

    def _embedded(self, answer: Embedded) -> None:
        if (waiter := self._embedding.pop(answer.name)).cancelled():
            return
        if answer.error:
            waiter.set_exception(EngineError(answer.error))
        else:
            picture = Picture(answer.name, [array("i", ids) for ids in answer.spellings], answer.memory)
            self._pictures[picture.name] = picture
            waiter.set_result(picture)

    def _take_pulse(self) -> None:
        """Counts its own calls rather than reading a clock, so a server that was suspended blames no engine."""
        if not self.alive:
            return
        if not self._silence:
            self._send(Pulse())
        self._silence += PULSE_SECONDS
        if self._silence > self._patience:
            self._process.kill()
        else:
            asyncio.get_running_loop().call_later(PULSE_SECONDS, self._take_pulse)

    def _send(self, message: Command) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(frame(message))

    def _obituary(self) -> str:
        match self._process.get_returncode():
            case _ if self._silence > self._patience:
                return f"The engine hung, and was ended after {self._patience:g} s (engine.hang_seconds)."
            case 0:
                return "The engine was shut down."
            case -9:
                return "The engine's process was killed, perhaps because the system ran out of memory."
            case code:
                return f"The engine's process ended with exit code {code}."
