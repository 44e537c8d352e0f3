"""Uses the pause after an answer to read the history into the cache as the template will rewrite it.

Many templates drop a tool loop's reasoning once the user speaks again, so the next prompt parts from the cached one
where the loop began. Some drop it as soon as a result comes. Either way the next prompt is known already, all but
its new words.
"""

import asyncio
import contextlib
from collections.abc import Sequence

from app.engine.protocol import Prefill
from app.prompt.vocabulary import Tokens
from app.turn.plan import Plan
from responses.errors import ApiError
from responses.items import FunctionCallOutput, Item, Message, ToolCall

PAUSE_SECONDS = 0.05  # under load, another answer ends first, and nothing is done
_WORTHWHILE = 32  # tokens
_NEXT = "qzwhatever"


class Anticipation:
    def __init__(self) -> None:
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None

    def after(self, plan: Plan, tokens: Tokens, output: Sequence[Item]) -> None:
        if self._timer:
            self._timer.cancel()
        keeps_loop = plan.model.profile.dialect.manners.thought_fields
        if not (keeps_loop and any(isinstance(item, ToolCall) for item in output)):
            self._timer = asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._start, plan, tokens, output)

    def _start(self, plan: Plan, tokens: Tokens, output: Sequence[Item]) -> None:
        async def prefill() -> None:
            with contextlib.suppress(ApiError):  # the template will say so again, to whoever asks
                if ids := await asyncio.to_thread(_rewritten, plan, tokens, output):
                    plan.model.engine.prefill_when_idle(Prefill(ids, plan.task.cache_salt, plan.task.images))

        self._timer, self._task = None, asyncio.create_task(prefill())


def _rewritten(plan: Plan, tokens: Tokens, output: Sequence[Item]) -> list[int]:
    """The next prompt up to its new words, unless the cache has nearly all of it."""
    profile = plan.model.profile
    results: list[Item] = [FunctionCallOutput(item.call_id, _NEXT) for item in output if isinstance(item, ToolCall)]
    following = results[:1] or [Message("user", _NEXT)]
    prompt = profile.prompter.build(plan.request, [*plan.items, *output, *following], plan.toolbox)
    ids = profile.encoder.encode(plan.owner, prompt.text.rpartition(_NEXT)[0], prompt.pictures).ids
    shared = max(len(ids) - _WORTHWHILE, 0)
    is_cached = ids[:shared] == (plan.task.prompt + tokens)[:shared]
    return [] if is_cached or len(ids) >= plan.model.engine.ready.context_size else ids.tolist()
