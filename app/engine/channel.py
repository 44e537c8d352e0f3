"""The engine's end of the pipes to the server."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Iterator
from queue import SimpleQueue
from typing import NoReturn

from app.engine.frames import FrameReader, frame
from app.engine.protocol import Command, Report

_PR_SET_PDEATHSIG = 1


class Channel:
    """Takes over stdin and stdout. The process ends as soon as the server's end of either closes."""

    def __init__(self) -> None:
        # Libraries print, from C too, and on Windows loading a DLL hangs while a thread reads stdin.
        # So the pipes move to descriptors that nothing else knows.
        self._input = os.dup(0)
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._commands: SimpleQueue[Command] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        if sys.platform == "linux":  # that thread never gets to run if a call hangs with the GIL
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def receive(self) -> Command:
        return self._commands.get()

    def waiting(self) -> Iterator[Command]:
        """The commands that have arrived by now. Later ones wait, so that a flood cannot hold up a step."""
        for _ in range(self._commands.qsize()):
            yield self._commands.get()

    def send(self, message: Report) -> None:
        try:
            self._output.write(frame(message))
            self._output.flush()
        except OSError:
            self._leave()

    def _listen(self) -> None:
        frames = FrameReader[Command](Command)
        try:
            with os.fdopen(self._input, "rb", buffering=0) as pipe:
                while data := pipe.read(1 << 16):
                    for command in frames.feed(data):
                        self._commands.put(command)
        except Exception:
            sys.excepthook(*sys.exc_info())
            self._leave(1)
        self._leave()

    @staticmethod
    def _leave(code: int = 0) -> NoReturn:
        # The main thread may be deep in a load or a kernel, and holds nothing that needs saving.
        os._exit(code)
