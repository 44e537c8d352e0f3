"""Items to turns: the conversation as a template thinks of it, with users' text already shielded."""

import html
from collections.abc import Sequence
from typing import Literal

import regex
from msgspec import Struct

from app.prompt.content import shown, text_of
from app.prompt.shield import Shield
from reasoning.format import THINK, ReasoningFormat
from responses.errors import InvalidRequest
from responses.items import (
    CustomToolCall,
    FunctionCall,
    FunctionCallOutput,
    Item,
    Message,
    Reasoning,
    paragraphs,
)
from tools.syntax import Invocation
from tools.toolbox import joined_name, replayed_arguments

# How Open WebUI keeps reasoning in a message that it has shown.
_DETAILS = regex.compile(r'(?s)\s*<details type="reasoning".*?</summary>(.*?)</details>\s*')


class Turn(Struct):
    """An assistant's turn holds all that it thought, said and called, and the results of those calls."""

    role: Literal["system", "user", "assistant"]
    text: str = ""
    thought: str = ""
    calls: list[Invocation] = []
    results: dict[int, str] = {}  # by the position of the call

    def think(self, thought: str) -> None:
        """One thought can come twice: inline, as pydantic-ai replays it, and restored from its call's id."""
        if thought.strip() != self.thought.strip():
            self.thought = paragraphs(self.thought, thought)


def after_system(turns: Sequence[Turn]) -> int:
    """The position that follows the system messages with which a conversation opens."""
    return next((i for i, turn in enumerate(turns) if turn.role != "system"), len(turns))


def to_turns(items: Sequence[Item], format: ReasoningFormat, shield: Shield) -> list[Turn]:
    turns: list[Turn] = []
    called: dict[str, list[tuple[Turn, int]]] = {}

    def assistant() -> Turn:
        if not turns or turns[-1].role != "assistant" or turns[-1].results:
            turns.append(Turn("assistant"))
        return turns[-1]

    for item in items:
        match item:
            case Message(role="assistant"):
                turn, (thought, text) = assistant(), _split_inline(text_of(item.content), format, item is items[-1])
                turn.think(shield.hide(thought))
                turn.text = paragraphs(turn.text, shield.hide(text))
            case Message():
                turns.append(Turn("user" if item.role == "user" else "system", shown(item.content, shield)))
            case Reasoning() if item.text:
                assistant().think(shield.hide(item.text))
            case FunctionCall() | CustomToolCall():
                turn = assistant()
                called.setdefault(item.call_id, []).append((turn, len(turn.calls)))
                name = shield.hide(joined_name(item.name, item.namespace))
                turn.calls.append(Invocation(name, shield.hide_all(replayed_arguments(item))))
            case FunctionCallOutput():
                turn, position = _call_for(item.call_id, called)
                turn.results[position] = paragraphs(turn.results.get(position), shown(item.output, shield))
    for turn in turns:
        turn.results = dict.fromkeys(range(len(turn.calls)), "[The call was not answered.]") | turn.results
    return [turn for turn in turns if turn != Turn("assistant")]


def _call_for(call_id: str, called: dict[str, list[tuple[Turn, int]]]) -> tuple[Turn, int]:
    """Some clients use one id many times. A result then answers the latest turn's first unanswered call."""
    if call_id not in called:
        raise InvalidRequest(f"No tool call with the id {call_id[:100]!r} comes before its output.", param="input")
    calls = called[call_id]
    while len(calls) > 1 and (calls[0][0] is not calls[-1][0] or calls[0][1] in calls[0][0].results):
        calls.pop(0)
    return calls[0]


def _split_inline(text: str, format: ReasoningFormat, is_last: bool) -> tuple[str, str]:
    """A block that opens an assistant's message is reasoning, as chat UIs replay it. Only the last may be open."""
    if details := _DETAILS.match(text):
        quoted = html.unescape(details[1]) if details[1].lstrip().startswith("&gt;") else details[1]
        return regex.sub(r"(?m)^> ?", "", quoted).strip(), text[details.end() :]
    start = text.lstrip()
    for pair in (*format.pairs, THINK):
        if start.startswith(pair.opener):
            thought, *answer = regex.split(
                rf"(?<!(?<![^\s(])`){regex.escape(pair.closer)}", start.removeprefix(pair.opener), maxsplit=1
            )
            if answer or is_last:
                return thought.strip(), "".join(answer).lstrip("\n")
    return "", text
