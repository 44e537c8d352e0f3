"""Turns to a rendered prompt, bent to what the template can take so that nothing in them is dropped."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import Any, Literal

from msgspec import Struct, structs

from app.prompt.shield import BOOKMARK
from app.prompt.template import Messages, Template
from app.prompt.turns import Turn, after_system
from reasoning.format import ReasoningFormat
from responses.items import paragraphs
from tools.syntax import Invocation, Syntax, dumps, fill

_BOOKMARKS = re.compile(rf"{BOOKMARK}(\d+){BOOKMARK}")


class Manners(Struct, frozen=True):
    """What a template can take. The defaults are those of one that takes everything."""

    blanks: tuple[str, ...] = ()  # variables without which it raises
    content_parts: bool = False  # it reads only a list of parts
    no_answer: str = ""  # stands for an empty answer
    system: bool = True
    late_system: bool = True
    repeats_user: bool = True
    needs_user: bool = False  # first, after the system message
    user_after_result: bool = True
    no_tools: Literal["none", "empty"] = "none"
    shows_tools: bool = True
    thought_fields: tuple[str, ...] = ()
    needs_thought: bool = False  # the fields must be there, even if empty
    thought_inline: bool = False  # Ponder writes the block into the message
    renders_calls: bool = True
    calls_need_tools: bool = False  # it renders calls only in a request that has tools
    string_arguments: bool = False
    no_content: str | None = ""  # beside calls
    call_id: str = "{id}"
    parallel_calls: bool = True
    text_with_calls: bool = True
    result_role: str = "tool"
    result_parts: bool = False


class Layout(Struct, frozen=True):
    template: Template
    manners: Manners
    format: ReasoningFormat
    syntax: Syntax

    def render(
        self,
        turns: Sequence[Turn],
        tools: Messages,
        variables: Mapping[str, Any],
        *,
        generate: bool = True,
        now: datetime | None = None,
    ) -> str:
        asides: list[str] = []
        messages, ordinals = list[dict[str, Any]](), count()
        native = self.manners.renders_calls and (bool(tools) or not self.manners.calls_need_tools)
        for turn in self._ordered(turns):
            if turn.role == "assistant":
                messages += self._assistant(turn, ordinals, asides, native)
            else:
                messages.append({"role": turn.role, "content": turn.text})
        if self.manners.content_parts:
            messages = [message | {"content": _parts(message["content"])} for message in messages]
        variables = {**dict.fromkeys(self.manners.blanks, ""), **variables}
        offered = tools or ([] if self.manners.no_tools == "empty" else None)
        prompt = self.template.render(messages, offered, variables, generate=generate, now=now)
        return self._insert(asides, prompt) if asides else prompt

    def _ordered(self, turns: Sequence[Turn]) -> list[Turn]:
        """Only a system message that opens the conversation is moved. Moving a later one would lose the cache."""
        manners = self.manners
        first = after_system(turns)
        system, rest = paragraphs(*(turn.text for turn in turns[:first])), list(turns[first:])
        opens_with_user = bool(rest) and rest[0].role == "user"
        if system and (not manners.system or (manners.needs_user and not opens_with_user)):
            rest[:opens_with_user] = [Turn("user", paragraphs(system, rest[0].text if opens_with_user else ""))]
            system = ""
        elif manners.needs_user and not opens_with_user:
            rest.insert(0, Turn("user", "(start)"))

        ordered = [Turn("system", system)] if system else []
        for turn in rest:
            last = ordered[-1] if ordered else Turn("system")
            if turn.role == "system" and not manners.late_system:
                turn = Turn("user", f"[System message]\n{turn.text}")
                if last.results:  # a user's turn here would make some templates drop the loop's reasoning
                    final = max(last.results)
                    results = last.results | {final: paragraphs(last.results[final], turn.text)}
                    ordered[-1] = structs.replace(last, results=results)
                    continue
            if turn.role == "user" and last.role == "user" and not manners.repeats_user:
                ordered[-1] = Turn("user", paragraphs(last.text, turn.text))
                continue
            if turn.role == "user" and last.calls and not manners.user_after_result:
                ordered.append(Turn("assistant", "(interrupted)"))
            ordered.append(turn)
        return ordered

    def _assistant(self, turn: Turn, ordinals: Iterator[int], asides: list[str], native: bool) -> Messages:
        manners = self.manners
        calls = [self._identified(call, next(ordinals)) for call in turn.calls]
        text, thought = turn.text, self._thought(turn.thought)
        if turn.thought and manners.thought_inline and (pair := self.format.own_pair):
            stays_open = calls and not text and self.format.calls_inside
            text = pair.start + turn.thought + ("" if stays_open else pair.end) + text
        if not calls:
            return [{"role": "assistant", "content": text or manners.no_answer, **thought}]

        results = [(call, turn.results[i]) for i, call in enumerate(calls) if i in turn.results]
        if not native:
            content = "\n".join(filter(None, (text, self.syntax.write(calls))))
            return [{"role": "assistant", "content": content, **thought}, *self._results(results)]

        messages: Messages = []
        for batch in [calls] if manners.parallel_calls else [[call] for call in calls]:
            entries = [self._call(call) for call in batch]
            if text and not manners.text_with_calls:
                entries[0]["function"]["name"] = f"{BOOKMARK}{len(asides)}{BOOKMARK}{batch[0].name}"
                asides.append(text)
                text = ""
            messages.append(
                {"role": "assistant", "content": text or manners.no_content, "tool_calls": entries, **thought}
            )
            messages += self._results([(call, result) for call, result in results if call in batch])
            text, thought = "", self._thought("")
        return messages

    def _thought(self, text: str) -> dict[str, str]:
        return dict.fromkeys(self.manners.thought_fields, text) if text or self.manners.needs_thought else {}

    def _identified(self, call: Invocation, ordinal: int) -> Invocation:
        """Clients' ids never reach the prompt. Nine letters and digits suit every template."""
        code = call.id or hashlib.sha256(str(ordinal).encode()).hexdigest()[:9]
        return structs.replace(call, id=fill(self.manners.call_id, id=code, name=call.name, index=str(ordinal)))

    def _call(self, call: Invocation) -> dict[str, Any]:
        arguments = dumps(call.arguments) if self.manners.string_arguments else call.arguments
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}

    def _results(self, results: list[tuple[Invocation, str]]) -> Messages:
        role = self.manners.result_role
        if role == "user":
            tagged = "\n".join(f"<tool_response>\n{result}\n</tool_response>" for _, result in results)
            return [{"role": role, "content": tagged}] if tagged else []
        return [
            {
                "role": role,
                "tool_call_id": call.id,
                "name": call.name,
                "content": _parts(result) if self.manners.result_parts else result,
            }
            for call, result in results
        ]

    def _insert(self, asides: list[str], prompt: str) -> str:
        """Puts text that the template would drop in front of its call, which a bookmark in the name locates."""
        parts, waiting = _BOOKMARKS.split(prompt), dict(enumerate(asides))
        for i in range(1, len(parts), 2):
            if aside := waiting.pop(int(parts[i]), None):
                before = parts[i - 1]
                at = before.rfind(self.syntax.lead)
                at = at if at >= 0 else max(before.rfind(self.syntax.marker), 0)
                parts[i - 1] = before[:at] + self.format.write_answer(aside, finished=True) + before[at:]
        return "".join(parts[::2])


def _parts(content: str | Messages | None) -> Messages | None:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
