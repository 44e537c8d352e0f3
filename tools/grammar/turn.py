"""The grammar of all that a model writes outside its reasoning: text, calls, or an answer in JSON.

Text given to it begins with a character that says where the model stands, so that one grammar, compiled once,
serves both before the reasoning and after it.
"""

from hashlib import sha256
from threading import Lock

from cachetools import LRUCache, cached
from msgspec import json

from reasoning.format import Channels, ReasoningFormat
from reasoning.markers import escape, markers
from responses.errors import InvalidRequest
from responses.tools import Schema
from tools.choice import Demand
from tools.grammar.calls import after_head, spell, writes_raw
from tools.grammar.lark import (
    ANYTHING,
    Rules,
    Unenforceable,
    chars,
    either,
    matcher,
    pattern,
    string,
    without,
)
from tools.grammar.schemas import prepare, rooted
from tools.patterns import trigger
from tools.syntax import Syntax, fill
from tools.toolbox import Function

MAY_THINK, MUST_ANSWER = "0", "1"

_CACHED_CHARACTERS = 8 << 20
_SPACE = r'(" " | "\n"){0,4}'
_SOME_TEXT = pattern(r"\s{0,8}\S(?s:.*)")
_PRETTY = {"whitespace_pattern": r"[\x20\x0A]{1,24}"}


def binds(demand: Demand, syntax: Syntax) -> bool:
    """The request rules out something that the model might write."""
    held = any(f.strict or (f.grammar and writes_raw(syntax)) for f in demand.allowed)
    return held or demand.must_call or bool(demand.forbidden) or demand.answer is not None


@cached(LRUCache(_CACHED_CHARACTERS, len), key=lambda *given, parallel: _digest(given, parallel), lock=Lock())
def turn_grammar(format: ReasoningFormat, syntax: Syntax, demand: Demand, *, parallel: bool) -> str:
    """Raises `InvalidRequest`, naming the tool and the keyword, for what cannot be enforced."""

    def build(demand: Demand) -> str:
        matcher(grammar := _TurnRules(format, syntax, demand, parallel).grammar())
        return grammar

    try:
        return build(demand)
    except Unenforceable as error:
        reason = str(error)
    what, param = ("The tools", "tools") if demand.answer is None else ("The answer's schema", "text.format")
    for function in demand.allowed:
        try:
            build(Demand([function], [], demand.must_call))
        except Unenforceable as error:
            what, param, reason = f"The tool {function.name}", "tools", str(error)
            break
    raise InvalidRequest(f"{what} cannot be enforced: {reason}", param=param, code="invalid_schema")


def _digest(*values: object) -> bytes:
    return sha256(json.encode(values)).digest()


class _TurnRules:
    def __init__(self, format: ReasoningFormat, syntax: Syntax, demand: Demand, parallel: bool) -> None:
        self._rules = Rules()
        self._format = format
        self._syntax = syntax
        self._demand = demand
        self._rests: dict[str, str] = {}
        self._most = demand.most_calls if parallel or syntax.separator or not format.channels else 1

    def grammar(self) -> str:
        format, rules = self._format, self._rules
        if channels := format.channels:
            start = either(['""', chars(channels.start)])
            answer, opener = f"{start} {self._blocks(channels)}", f"{start} {chars(channels.reasoning)}"
        elif self._demand.must_call or self._demand.answer is not None:
            own = [chars(pair.opener) for pair in (*format.configured, format.learnt) if pair]
            answer, opener = self._bound_answer(), f"{_SPACE} {either(own)}" if own else ""
        else:  # free text is one lexeme, so whatever competes with it must be one too
            known = [string(pair.opener) for pair in format.pairs]
            answer, opener = self._free_answer(), rules.lexeme(f"{_SPACE} {either(known)}", lazy=True) if known else ""
        answer = rules.rule(answer)
        thinking = f"{opener} {ANYTHING}" if opener else answer
        return rules.grammar(f'"{MAY_THINK}" ({answer} | {thinking}) | "{MUST_ANSWER}" {answer}')

    def _bound_answer(self) -> str:
        demand, options = self._demand, []
        if demand.allowed:
            options.append(self._calls(skip="") + r' "\n"{0,2}')
        if demand.answer is not None and not demand.must_call:
            options.append(self._json(demand.answer))
        body = self._rules.rule(either(options))
        wrapped = [
            f"{chars(w.opener)} {_SPACE * bool(w.opener)} {body} ({_SPACE} {chars(w.closer)})?"
            for w in self._format.wrappers
            if w.opener or w.closer
        ]
        return f"{_SPACE} {either([body, *wrapped])}"

    def _free_answer(self) -> str:
        """Any text that says something and opens no block, until a trigger shows that a call has begun."""
        rules, triggers = self._rules, self._triggers()
        openers = "|".join(escape(pair.opener) for pair in self._format.pairs)
        opens_no_block = " & ~" + pattern(rf"\s*(?:{openers})(?s:.*)") if openers else ""
        unbarred = f" & {without(*barred)}" if (barred := self._barred()) else ""

        def text_then_calls(limits: str) -> str:
            return either(
                f"{rules.lexeme(pattern(f'(?:(?s:.*)[^`])?(?:{start})') + limits, lazy=True)} {calls}"
                for start, calls in triggers.items()
            )

        text = rules.lexeme(_SOME_TEXT + opens_no_block + unbarred)
        if not triggers:
            return text
        more = f"{text_then_calls(unbarred)}* {rules.lexeme(pattern('(?s:.+)') + unbarred)}?"
        return either([text, f"{text_then_calls(opens_no_block + unbarred)} {more}"])

    def _triggers(self) -> dict[str, str]:
        """Each pattern that shows that a call has begun, and the rule for the rest of its group."""
        syntax, allowed = self._syntax, self._demand.allowed
        if syntax.marker:
            return {escape(syntax.marker): self._calls(skip=syntax.marker)} if allowed else {}
        return {trigger(syntax, f.name, r"\s*"): self._calls(syntax.naming(f.name), f) for f in allowed}

    def _barred(self) -> list[str]:
        """Patterns that free text must not hold, since they could only begin a forbidden call."""
        syntax, demand = self._syntax, self._demand
        if syntax.marker:
            return [escape(syntax.marker)] if demand.forbidden and not demand.allowed else []
        return [trigger(syntax, name, r"\s*") for name in demand.forbidden]

    def _blocks(self, channels: Channels) -> str:
        rules, demand = self._rules, self._demand
        options = [self._calls(skip="")] if demand.allowed else []
        closed = f"({chars(channels.end)})?"
        if demand.answer is not None and not demand.must_call:
            options.append(f"{chars(channels.answer)} {self._json(demand.answer)} {closed}")
        elif not demand.must_call:
            blocks = rules.reserve()
            text = f"{_SOME_TEXT} & {without(escape(markers(channels.start)[0]))}"
            ended = rules.lexeme(f"({text}) {string(channels.end)}", lazy=True)
            headers = either(map(chars, filter(None, (channels.answer, channels.commentary))))
            options.append(f"{headers} ({rules.lexeme(text)} | {ended} ({chars(channels.start)} {blocks})?)")
            return rules.define(blocks, either(options))
        return either(options)

    def _json(self, schema: Schema) -> str:
        prepared = prepare(schema)
        return self._rules.json(rooted(prepared, prepared) | {"x-guidance": _PRETTY})

    def _calls(self, skip: str, first: Function | None = None) -> str:
        """A group of calls, less the `skip` that has been written. That may have named the `first` function."""
        syntax, functions = self._syntax, self._demand.allowed
        opening = either(self._call(f, syntax.start, skip) for f in ([first] if first else functions))
        another = self._rules.rule(either(self._call(function) for function in functions))
        count = "*" if self._most is None else f"{{0,{self._most - 1}}}"
        others = f"({spell(syntax.separator)} {another}){count}" if self._most != 1 else ""
        return self._rules.rule(f"{opening} {others} {spell(syntax.end)}")

    def _call(self, function: Function, start: str | None = None, skip: str = "") -> str:
        syntax, channels = self._syntax, self._format.channels
        heads = [fill(head, name=function.name) for head in (syntax.head, *syntax.other_heads)]
        if start is not None:
            heads = [(start + head).partition(skip)[2] if skip else start + head for head in heads]
            heads = [head.removeprefix(channels.start) if channels else head for head in heads]
        if function.name not in self._rests:
            alone = self._most == 1 and not syntax.end and channels is not None
            rest = after_head(self._rules, syntax, function, forced=self._demand.must_call, alone=alone)
            self._rests[function.name] = self._rules.rule(rest)
        return f"{either(map(spell, heads))} {self._rests[function.name]}"
