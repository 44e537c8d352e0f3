"""The server's end of the engine: starts its process, sends it tasks and hands each job its tokens."""

import asyncio
import itertools
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, cast

from app.engine.errors import EngineError
from app.engine.frames import FrameReader, frame
from app.engine.protocol import Cancel, Command, Load, LoadFailed, Prefill, Progress, Ready, Report, Start, Step, Task
from config.settings import EngineSettings

__all__ = ["Engine", "EngineError", "Job"]

EXIT_SECONDS = 5

# A terminal sends Ctrl-C to a whole process group. The engine has its own, and ends when its stdin does.
if sys.platform == "win32":
    _OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _OWN_GROUP: dict[str, Any] = {"start_new_session": True}


class Job:
    """The progress of one task, as an async iterator that ends after an `ending` or a `cancel`."""

    def __init__(self, number: int, withdraw: Callable[[int], None]) -> None:
        self._number = number
        self._withdraw = withdraw
        self._unread: Progress | None = None
        self._reader: asyncio.Future[None] | None = None
        self._cached = 0
        self._over = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Progress:
        while self._unread is None:
            if self._over:
                raise StopAsyncIteration
            self._reader = asyncio.get_running_loop().create_future()
            await self._reader
        progress, self._unread = self._unread, None
        return progress

    def cancel(self) -> None:
        if not self._over:
            self._over = True
            self._unread = None
            self._withdraw(self._number)
            self._wake()

    def nudge(self) -> None:
        """Wake the reader with an empty progress."""
        if not self._over and self._unread is None:
            self._receive(Progress(self._number, [], self._cached))

    def _receive(self, progress: Progress) -> None:
        if unread := self._unread:
            unread.tokens += progress.tokens
            unread.odds += progress.odds
            unread.ending, unread.error = progress.ending, progress.error
        else:
            self._unread = progress
        self._cached = progress.cached
        self._over = progress.ending is not None
        self._wake()

    def _fail(self, reason: str) -> None:
        self._receive(Progress(self._number, [], self._cached, ending="error", error=reason))

    def _wake(self) -> None:
        if self._reader and not self._reader.done():
            self._reader.set_result(None)


class Engine(asyncio.SubprocessProtocol):
    """One loaded model, in a process of its own."""

    ready: Ready
    _process: asyncio.SubprocessTransport
    _stdin: asyncio.WriteTransport

    def __init__(self) -> None:
        self._frames = FrameReader[Report](Report)
        self._loaded: asyncio.Future[Ready | LoadFailed] = asyncio.get_running_loop().create_future()
        self._exited = asyncio.Event()
        self._jobs: dict[int, Job] = {}
        self._numbers = itertools.count()

    @classmethod
    async def start(cls, folder: Path, settings: EngineSettings, worker: str = "app.engine.worker") -> Self:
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
            engine._send(Load(str(folder), settings))
            answer = await engine._loaded
            if isinstance(answer, LoadFailed):
                raise EngineError(answer.reason)
        except BaseException:
            await engine.close()
            raise
        engine.ready = answer
        return engine

    @property
    def alive(self) -> bool:
        return not self._exited.is_set()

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
            job._fail(self._obituary())
        return job

    def prefill_when_idle(self, prompt: list[int], cache_salt: str | None = None) -> None:
        """Have a prompt that is likely to come cached by then, if that costs no job time and no cached page."""
        self._send(Prefill(prompt, cache_salt))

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
            if isinstance(message, Step):
                for progress in message.jobs:
                    self._deliver(progress)
            elif not self._loaded.done():
                self._loaded.set_result(message)

    def connection_lost(self, exc: Exception | None) -> None:
        # Unlike process_exited, this comes after the last bytes that the process wrote.
        self._exited.set()
        self._process.close()
        if not self._loaded.done():
            self._loaded.set_result(LoadFailed(self._obituary()))
        while self._jobs:
            self._jobs.popitem()[1]._fail(self._obituary())

    def _deliver(self, progress: Progress) -> None:
        if job := self._jobs.get(progress.job):  # a step may cross a Cancel in the pipes
            job._receive(progress)
            if progress.ending:
                del self._jobs[progress.job]

    def _withdraw(self, number: int) -> None:
        del self._jobs[number]
        self._send(Cancel(number))

    def _send(self, message: Command) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(frame(message))

    def _obituary(self) -> str:
        match self._process.get_returncode():
            case 0:
                return "The engine was shut down."
            case -9:
                return "The engine's process was killed, perhaps because the system ran out of memory."
            case code:
                return f"The engine's process ended with exit code {code}."
