"""The life of a response, as a stream of events. An unstreamed response is this stream, drained."""

import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager

from responses.builder import Builder
from responses.errors import ApiError, Unexpected
from responses.events import Ended, Event
from responses.response import Response, Usage

log = logging.getLogger(__name__)

KEEP_ALIVE_SECONDS = 5.0  # only a real event resets Codex's idle timer, so a silence is filled with those

Events = AsyncGenerator[list[Event], None]
Work = AsyncGenerator[None, None]
Keep = Callable[[Response], Awaitable[None]]


class Failed(ApiError):
    """A response that began and then failed."""


class Run:
    """A subclass does the `work`, pausing whenever the builder may have events, and settles the ending."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.cancelled = False

    @property
    def usage(self) -> Usage:
        raise NotImplementedError

    @property
    def first_token_at(self) -> float | None:
        """By the monotonic clock."""
        return None

    def work(self) -> Work:
        raise NotImplementedError

    def cancel(self) -> None:
        """Ends the response soon, as cancelled. Closing its events would end it with no ending at all."""
        self.cancelled = True

    def give_way(self) -> None:
        """Ends the response after the open item, if it can, so that new input is taken up."""

    async def events(self, keep: Keep | None = None, end: Callable[[], None] = lambda: None) -> Events:
        """Each list is all that came at once. The terminal event waits until the response has been kept.

        `end` is called before that event, or when the reader has left.
        """
        builder = self.builder
        builder.start()
        try:
            with self._failing():
                async with aclosing(self.work()) as work:
                    async for _ in work:
                        if events := builder.take():
                            yield events
            with self._failing():
                if keep:
                    await keep(builder.response)
        finally:
            end()
        builder.end()
        yield builder.take()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            self.builder.fail(self.usage, error.problem)
        except Exception:
            log.exception("A response failed")
            self.builder.fail(self.usage, Unexpected().problem)


async def final(events: Events) -> Response:
    async with aclosing(events):
        async for step in events:
            last = step[-1]
    assert isinstance(last, Ended)
    return outcome(last)


def outcome(ended: Ended) -> Response:
    """Where nothing has been streamed, a failure can still be an HTTP error."""
    if failure := ended.response.error:
        raise Failed(failure.message, code=failure.code)
    return ended.response
