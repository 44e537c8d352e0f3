"""Reads one call's arguments, as a JSON object or as pairs of key and value, and streams them out as JSON."""

from json.encoder import encode_basestring as quoted
from typing import Any

import regex

from reasoning.markers import GAP, loosely
from reasoning.scanner import CUT, Match, Reading, Scanner, Sink
from tools.patterns import Patterns
from tools.schema import Types
from tools.syntax import CDATA, Syntax
from tools.values import ATOM, MAX_DEPTH, TypesOf, Values, atom, discard, escaping, transcode, typed

_CONTAINERS = frozenset({"array", "object"})
_CONTAINER = rf"""{GAP}(?:(?P<object>\{{){GAP}["'}}]|(?P<array>\[){GAP}(?:["'\[\]{{]|(?:{ATOM}){GAP}[,\]]))"""


class ArgumentReader:
    """`read` returns whether the arguments were whole. Text that fitted nowhere is kept in `stray`."""

    def __init__(self, scanner: Scanner[Any], syntax: Syntax, patterns: Patterns) -> None:
        self._scanner = scanner
        self._syntax = syntax
        self._patterns = patterns
        self.values = Values(scanner, syntax.quote, patterns.markup)
        self.stray: list[str] = []

    def read(self, out: Sink, types_of: TypesOf) -> Reading[bool]:
        return (yield from (self._pairs if self._syntax.argument else self._object)(out, types_of))

    def _object(self, out: Sink, types_of: TypesOf) -> Reading[bool]:
        if (text := (yield from self.values.whole_string())) is not None:  # JSON in a string, as APIs send it
            json, whole = transcode(text or "{}", types_of)
            out(json if whole else text)
            return whole
        if (yield from self._scanner.take(r"\{")):
            return (yield from self.values.members(out, types_of))
        yield from self._scanner.take(rf"null|None|\[{GAP}\]")
        if self._scanner.was_cut:
            return False
        out("{}")
        return True

    def _pairs(self, out: Sink, types_of: TypesOf) -> Reading[bool]:
        out("{")
        comma = ""
        while key := (yield from self._scanner.take(self._patterns.key)):
            out(f"{comma}{quoted(key['key'])}: ")
            value = self._literal(out, types_of(key["key"])) if self._syntax.quote else self._raw(key, out, types_of)
            if not (yield from value):
                return False
            comma = ", "
        whole = bool((yield from self._scanner.peek(self._patterns.first_of_tail))) or not self._scanner.was_cut
        out("}" * whole)
        return whole

    def _literal(self, out: Sink, types: Types) -> Reading[bool]:
        scanner, patterns = self._scanner, self._patterns
        # Where only a space parts the arguments, nothing but the next key shows that a number is over.
        word = "string" not in types and (
            yield from scanner.take(rf"{GAP}(?:{ATOM})\b(?={patterns.key}|{patterns.first_of_tail})")
        )
        if word:
            out(typed(word[0], types))
        whole = bool(word) or (yield from self.values.value(out, types, follows=patterns.after_literal))
        if closer := loosely(self._syntax.argument.partition("{value}")[2]):
            yield from scanner.take(GAP + closer)
        return whole

    def _raw(self, key: Match, out: Sink, types_of: TypesOf, parents: tuple[str, ...] = ()) -> Reading[bool]:
        """The schema sets the type. The look of the text decides only among the types that it allows."""
        scanner, path = self._scanner, (*parents, key["key"])
        types, end = types_of(*path), self._patterns.value_end(key["key"], *parents[-1:])
        if self._syntax.typed_argument:
            types = (types & {"string"} if key["as_string"] is not None else types - {"string"}) or types
        if self._syntax.cdata and (yield from scanner.take(regex.escape(CDATA[0]))):
            end = f"(?:{regex.escape(CDATA[1])})?{end}"
        may_nest = self._syntax.nests and types & _CONTAINERS and len(path) < MAX_DEPTH
        if may_nest and (parents or "string" not in types):
            empty = "" if "string" in types else f"|{GAP}{end}"
            if (yield from scanner.peek(self._patterns.key + empty)):
                return (yield from self._nested(out, types_of, path, end))

        word = types != {"string"} and (yield from scanner.peek(f"{GAP}(?P<word>{ATOM}){GAP}(?:{end}|{CUT})"))
        container = types & _CONTAINERS and (yield from scanner.peek(_CONTAINER))
        parts: list[str] = []

        if word and (found := atom(word["word"])) and (found[0] in types or "string" not in types):
            out(found[1])
            closer = yield from scanner.until(end, discard)
        elif container and "string" not in types:
            if not (yield from self.values.value(out)):
                return False
            closer = yield from scanner.until(end, self.stray.append)
        elif container:  # either is allowed, so only its end can tell
            closer = yield from scanner.until(end, parts.append)
            out(typed("".join(parts), types) if closer else quoted("".join(parts))[:-1])
        else:
            out('"')
            closer = yield from scanner.until(end, escaping(out))
            out('"' if closer else "")

        if closer:
            scanner.skip(closer)
        return closer is not None

    def _nested(self, out: Sink, types_of: TypesOf, path: tuple[str, ...], end: str) -> Reading[bool]:
        """An object or an array whose entries are written as arguments are."""
        key, types = (yield from self._scanner.take(self._patterns.key)), types_of(*path)
        is_array = "object" not in types or ("array" in types and key is not None and key["key"] == "item")
        out("[" if is_array else "{")
        while key:
            out("" if is_array else f"{quoted(key['key'])}: ")
            if not (yield from self._raw(key, out, types_of, path)):
                return False
            key = yield from self._scanner.take(self._patterns.key)
            out(", " if key else "")
        if closer := (yield from self._scanner.until(end, self.stray.append)):
            self._scanner.skip(closer)
            out("]" if is_array else "}")
        return closer is not None
