"""Finds the calls in an answer.

A call is recovered where its intent is plain and never invented. With its marker it may name any tool, so that
the client can tell the model of a wrong name. Without one, or in a code block, it must name a declared tool.
Whatever turns out not to be a call is text, whole.
"""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import regex

from reasoning.markers import GAP, NEVER
from reasoning.prose import Prose
from reasoning.scanner import CUT, EITHER_END, Match, Reading, Scanner
from responses.items import Phase
from responses.pieces import Arguments, Call, Close, Piece, Text
from responses.tools import NAME, Schema
from tools.arguments import ArgumentReader
from tools.patterns import patterns
from tools.schema import argument_types
from tools.syntax import Syntax, dumps
from tools.values import TypesOf, discard, escaping, transcode

# What a grammar holds the model to. A call that could slip past that grammar is not recovered.
Binding = Literal["nothing", "calls", "answer"]


class CallParser(Scanner[Piece]):
    """`recipient` is given for a block that its header has already shown to be a call."""

    def __init__(
        self,
        syntax: Syntax,
        tools: Mapping[str, Schema],
        *,
        recipient: str | None = None,
        phase: Phase | None = None,
        binding: Binding = "nothing",
    ) -> None:
        super().__init__()
        self._syntax = syntax
        self._tools = tools
        self._recipient = recipient
        self._phase = phase
        self._binding = binding
        self._patterns = patterns(syntax, frozenset(tools), binding != "nothing")
        self._arguments = ArgumentReader(self, syntax, self._patterns)
        self._prose = Prose(self._say)
        self._in_group = False

    def run(self) -> Reading[None]:
        pattern = self._patterns.opener
        if "{name}" not in self._syntax.call:
            pattern = NEVER
            yield from self._addressed()
        elif self._binding == "answer" and not (yield from self.peek(f"{GAP}(?:{pattern})")):
            pattern = NEVER  # the answer is JSON, and what looks like a call in it is a string
        exact = self._binding != "nothing"
        while opener := (yield from self.until(pattern, self._prose.write)):
            prose, marked = self._prose, opener["marker"] is not None
            mentioned = prose.after_backtick if exact else prose.opens_span
            bare_name = "name" in opener.groupdict() and opener.start("name") == opener.start()
            if mentioned or (prose.in_code and not marked) or (bare_name and not prose.at_line_start):
                prose.write(self.read(1))
            else:
                is_meant = (marked and not prose.in_code) or self._recipient is not None
                yield from self._group(opener, any_name=is_meant and not exact)
        self._prose.end()

    def finish(self, *, cut: bool = False) -> list[Piece]:
        if cut and not self._in_group and self._is_marked(self.unread):
            self._after_call(self.read(len(self.unread)), called=False, cut=True)
        return super().finish(cut=cut)

    def _is_marked(self, raw: str) -> bool:
        return bool(self._syntax.marker) and raw.lstrip().startswith(self._syntax.marker)

    def _say(self, text: str) -> None:
        self.emit(Text(text, self._phase))

    def _emit_call(self, piece: Piece) -> None:
        self.emit(piece)

    def _commit(self) -> None:
        """What is on the tape is markup after all."""
        self._prose.marker()
        self.tape = None

    def _group(self, head: Match | None, *, any_name: bool) -> Reading[None]:
        self._in_group = True
        while head:
            self.tape = tape = list[str]()
            self.skip(head)
            called = yield from self._call(head, any_name)
            head = (yield from self._next_head()) if called else None
            cut = self.was_cut and not head and (called or any_name)
            if cut:
                self.read(len(self.unread) - len(CUT))
            self._after_call("".join(tape), called=called, cut=cut)
        self._in_group = False

    def _next_head(self) -> Reading[Match | None]:
        """Reads past a call's tail, and past the group's end unless another call follows."""
        yield from self.take(self._patterns.tail)
        if not (head := (yield from self.peek(self._patterns.next_call))):
            yield from self.take(self._patterns.end)
        return head

    def _after_call(self, raw: str, *, called: bool, cut: bool) -> None:
        """Markup that a limit has cut off is not text. The response says that it is incomplete."""
        self.tape = None
        if cut:
            self._prose.marker()
        self._prose.write("".join(self._arguments.stray) if called or cut else raw)
        self._arguments.stray.clear()

    def _call(self, head: Match, any_name: bool) -> Reading[bool]:
        if self._syntax.shape == "envelope":
            return (yield from self._envelope(any_name))
        if not any_name and head["name"] not in self._tools:
            return False
        self._begin(head["name"])
        self._end((yield from self._arguments.read(self._write, self._types(head["name"]))))
        return True

    def _envelope(self, any_name: bool) -> Reading[bool]:
        """Name and arguments in one object, in either order. Its opening brace has been read."""
        values, keys = self._arguments.values, self._patterns.envelope
        name = ""
        early: list[str] = []  # arguments that came before the name
        whole: bool | None = None  # None: no arguments have been streamed
        braces = 1

        while (key := (yield from values.key())) is not None:
            if not name and (keys.name_is_key or key in keys.name):
                name = key if keys.name_is_key else (yield from values.whole_string()) or ""
                if not (name in self._tools or (any_name and regex.fullmatch(NAME, name))):
                    return False
                if not keys.name_is_key:
                    continue
            holds_arguments = whole is None and (keys.name_is_key or key in keys.arguments)
            if holds_arguments and name:
                self._begin(name)
                whole = yield from self._arguments.read(self._write, self._types(name))
                if not whole:
                    break
            elif holds_arguments:
                yield from values.value(early.append)
            elif key == "function" and not name and (yield from self.take(GAP + r"\{")):
                braces += 1
            elif any_name or name or key in keys.others:
                yield from values.value(discard)
            else:
                return False

        closed = yield from self.take(rf"(?:{GAP}\}}){{1,{braces}}}")
        if whole is None:
            if not name or not (early or (any_name and closed)):
                return False
            self._begin(name)
            json, whole = transcode("".join(early) or "{}", self._types(name))
            self._write(json)
        self._end(whole)
        return True

    def _addressed(self) -> Reading[None]:
        """The header named the tool, and the block is its arguments."""
        if not (name := self._recipient):
            return
        self._begin(name)
        keys = list(self._tools.get(name, {}).get("properties") or ())
        if (yield from self.peek(rf"""{GAP}(?:\{{{GAP}["'}}{CUT}]|{EITHER_END})""")):
            self._end((yield from self._arguments.read(self._write, self._types(name))))
        elif len(keys) == 1:  # the one argument, written raw
            self._write(f'{{{dumps(keys[0])}: "')
            yield from self.until(NEVER, escaping(self._write))
            self._write("" if self.was_cut else '"}')
            self._end(not self.was_cut)
        else:
            yield from self.until(NEVER, self._write)
            self._end(False)

    def _types(self, name: str) -> TypesOf:
        return partial(argument_types, self._tools.get(name, {}))

    def _begin(self, name: str) -> None:
        self._commit()
        self._emit_call(Call(name))

    def _write(self, json: str) -> None:
        if json:
            self._emit_call(Arguments(json))

    def _end(self, whole: bool) -> None:
        if whole or not self.was_cut:
            self._emit_call(Close())
