"""A response that is a summary of its history, written by the model and sealed."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, suppress

from msgspec import structs

from app.models.model import Model
from app.prompt.shield import Shield
from app.prompt.turns import to_turns
from app.turn import run
from reasoning.format import ReasoningFormat
from responses.builder import Builder
from responses.errors import ApiError, ContextExceeded
from responses.events import Ended
from responses.items import Item, Message, TextPart
from responses.request import Request, TextOptions
from responses.response import Usage
from tools.syntax import dumps

Generate = Callable[[Request, Sequence[Item]], Awaitable[run.Run]]

_MOST_TOKENS = 3000
_ASK = (
    "Write a summary of the conversation above, for someone who will take it over and cannot see it. Say what "
    "the user wants, what has been done, found and decided, the exact names and values that matter, and what is "
    "left to do. Write only the summary."
)


class Compaction(run.Run):
    """The history is summarised as it stands, from the cache. One that overflows is read in parts."""

    def __init__(
        self,
        builder: Builder,
        model: Model,
        request: Request,
        items: Sequence[Item],
        generate: Generate,
        seal: Callable[[str], str],
    ) -> None:
        super().__init__(builder)
        self._model, self._items, self._generate, self._seal = model, items, generate, seal
        self._context = model.engine.ready.context_size
        self._length = min(_MOST_TOKENS, self._context // 4)
        # The tools stay in the prompt, as they are in the cache.
        self._request = structs.replace(
            request,
            reasoning=structs.replace(request.reasoning, max_tokens=self._length // 4),
            max_output_tokens=self._length,
            tool_choice="none",
            text=TextOptions(verbosity=request.text.verbosity),
            stop=[],
            truncation="disabled",
        )
        self._usage = Usage.count(0, 0, 0, 0)
        self._summary = ""

    @property
    def usage(self) -> Usage:
        return self._usage

    async def work(self) -> run.Work:
        yield
        async for writer in self._writers():
            async with aclosing(self._write(writer)) as steps:
                async for _ in steps:
                    if self.cancelled:
                        self.builder.cancel(self.usage)
                        return
                    yield
        self.builder.add_compaction(self._seal(self._summary))
        self.builder.complete(self.usage)

    async def _writers(self) -> AsyncIterator[run.Run]:
        """Each is made once the one before it has written its summary."""
        with suppress(ContextExceeded):
            whole = await self._generate(self._request, [*self._items, Message("user", _ASK)])
            if whole.usage.input_tokens + self._length <= self._context:
                yield whole
                return
        alone = structs.replace(self._request, tools=[], instructions=None)
        for part in await asyncio.to_thread(self._parts) or [""]:
            earlier = f"A summary of the start of a conversation:\n{self._summary}\n\n" if self._summary else ""
            message = Message("user", f"{earlier}The conversation{' goes on' * bool(earlier)}:\n{part}\n\n{_ASK}")
            yield await self._generate(alone, [message])

    async def _write(self, writer: run.Run) -> run.Work:
        heard = time.monotonic()
        async with aclosing(writer.events()) as events:
            async for step in events:
                if time.monotonic() - heard > run.KEEP_ALIVE_SECONDS / 2:
                    heard = time.monotonic()
                    self.builder.keep_alive()
                last = step[-1]
                yield
        assert isinstance(last, Ended)
        self._usage = self._usage.plus(writer.usage)
        messages = [item for item in run.outcome(last).output if isinstance(item, Message)]
        self._summary = "\n\n".join(part.text for m in messages for part in m.content if isinstance(part, TextPart))
        if not self._summary.strip():
            raise ApiError("The model wrote no summary.", code="model_error")

    def _parts(self) -> list[str]:
        """The history as plain text, in parts that leave room for the last summary and the next."""
        profile = self._model.profile
        shield, vocabulary = profile.prompter.shield, profile.vocabulary
        ids = vocabulary.encode("\n\n".join(_transcript(self._items, shield)), shield.reveal)
        size = max((self._context - 2 * self._length) * 2 // 3, 1)
        parts = (b"".join(map(vocabulary.bytes_of, ids[start : start + size])) for start in range(0, len(ids), size))
        return [part.decode(errors="ignore") for part in parts]


def _transcript(items: Sequence[Item], shield: Shield) -> Iterator[str]:
    for turn in to_turns(items, ReasoningFormat(), shield):
        if turn.text and turn.role != "system":  # those are kept as they are
            yield f"{turn.role}: {turn.text}"
        for position, call in enumerate(turn.calls):
            yield f"assistant calls {call.name} with {dumps(call.arguments)}\nresult: {turn.results[position]}"
