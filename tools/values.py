"""Reads a value written as JSON, as Python or with Gemma's quotes, and streams it out as JSON.

Slips whose intent is plain are mended: a raw newline or quote in a string, a trailing comma, a bracket forgotten
before the call's closer. A value that simply stops is left open, since a repaired call writes half a file. Each
reader returns whether its value was whole.
"""

from collections.abc import Callable
from json.encoder import encode_basestring as quoted
from typing import Any

import regex

from reasoning.markers import GAP, NEVER, any_of, is_marker
from reasoning.scanner import CUT, EITHER_END, END, Reading, Scanner, Sink
from tools.schema import ANY, Types

TypesOf = Callable[..., Types]  # of the value at a path of keys

ATOM = r"(?P<number>-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)|(?P<boolean>(?i:true|false))"
ATOM += "|(?P<null>null|None)"

MAX_DEPTH = 100
_ATOM = regex.compile(rf"\s*(?:{ATOM})\s*")
_HEX = "[0-9a-fA-F]"
_ESCAPE = rf"""\\(?:u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|u{_HEX}{{4}}|x{_HEX}{{2}}|U000{_HEX}{{5}}"""
_ESCAPE += r"""|["'\\/bfnrt])"""
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_AFTER_STRING = r"[:=}\])]"
_BARE_KEY = r"""([^\s,:={}\[\]()"'<][^\n,:={}\[\]()]{0,128}?)""" + f"{GAP}(?=[:=])"


def discard(text: str) -> None:
    pass


def escaping(out: Sink) -> Sink:
    return lambda text: out(quoted(text)[1:-1])


def atom(text: str) -> tuple[str, str] | None:
    """The type and the JSON of a number, a boolean or a null."""
    if (found := _ATOM.fullmatch(text)) is None or found.lastgroup is None:
        return None
    return found.lastgroup, "null" if found.lastgroup == "null" else text.strip().lower()


class Values:
    def __init__(self, scanner: Scanner[Any], quote: str = "", markup: str = NEVER) -> None:
        self._scanner = scanner
        self._markup = markup
        self._quotes = any_of(['"', "'", '"""', "'''", quote or '"'])

    def value(self, out: Sink, types: Types = ANY, depth: int = 0, follows: str = _AFTER_STRING) -> Reading[bool]:
        """`follows` is what may come after the value, if it is a string. A quote before anything else is in it."""
        yield from self.space()
        if quote := (yield from self._scanner.take(self._quotes)):
            return (yield from self._text(quote[0], out, types, follows))
        if depth < MAX_DEPTH and (bracket := (yield from self._scanner.take(r"[{\[(]"))):
            if bracket[0] == "{":
                return (yield from self.members(out, lambda _: ANY, depth + 1))
            return (yield from self._elements(out, depth + 1))
        return (yield from self._bare(out, types))

    def members(self, out: Sink, types_of: TypesOf, depth: int = 0) -> Reading[bool]:
        """An object whose opening brace has been read."""
        out("{")
        comma = ""
        while (key := (yield from self.key())) is not None:
            out(f"{comma}{quoted(key)}: ")
            if not (yield from self.value(out, types_of(key), depth)):
                return False
            comma = ", "
        return (yield from self._close(r"\}", "}", out))

    def key(self) -> Reading[str | None]:
        yield from self._scanner.until(r"[^\s,]", discard)
        parts: list[str] = []
        if quote := (yield from self._scanner.take(self._quotes)):
            yield from self.string(quote[0], parts.append)
        elif bare := (yield from self._scanner.take(_BARE_KEY)):
            parts.append(bare[1])
        else:
            return None
        yield from self.space()
        yield from self._scanner.take("[:=]")
        return "".join(parts)

    def whole_string(self) -> Reading[str | None]:
        """The string that stands here, unquoted. None if something else does."""
        yield from self.space()
        if (quote := (yield from self._scanner.take(self._quotes))) is None:
            return None
        parts: list[str] = []
        yield from self.string(quote[0], parts.append)
        return "".join(parts)

    def string(self, quote: str, sink: Sink, follows: str = _AFTER_STRING) -> Reading[bool]:
        """The text of a string whose opening quote has been read. Between markers nothing is escaped."""
        closer = rf"{regex.escape(quote)}(?=[ \t]{{0,64}}(?:[\r\n,]|{follows}|{self._markup}|{EITHER_END}))"
        pattern = closer if is_marker(quote) else f"{closer}|{_ESCAPE}"
        while found := (yield from self._scanner.until(pattern, sink)):
            if (text := self._scanner.skip(found)) == quote:
                return True
            sink(_unescape(text))
        return False

    def space(self) -> Reading[None]:
        yield from self._scanner.until(r"\S", discard)

    def _text(self, quote: str, out: Sink, types: Types, follows: str) -> Reading[bool]:
        if "string" in types:
            out('"')
            whole = yield from self.string(quote, escaping(out), follows)
            out('"' * whole)
            return whole
        parts: list[str] = []
        whole = yield from self.string(quote, parts.append, follows)
        out(typed("".join(parts), types) if whole else quoted("".join(parts))[:-1])
        return whole

    def _elements(self, out: Sink, depth: int) -> Reading[bool]:
        out("[")
        comma = ""
        while True:
            yield from self._scanner.until(r"[^\s,]", discard)
            if (yield from self._scanner.peek(rf"[}}\])]|{self._markup}|{EITHER_END}")):
                return (yield from self._close(r"[\])]", "]", out))
            out(comma)
            if not (yield from self.value(out, ANY, depth)):
                return False
            comma = ", "

    def _close(self, own: str, bracket: str, out: Sink) -> Reading[bool]:
        if (yield from self._scanner.take(own)) or (yield from self._scanner.peek(rf"[}}\])]|{self._markup}")):
            out(bracket)
            return True
        return False

    def _bare(self, out: Sink, types: Types) -> Reading[bool]:
        parts: list[str] = []
        yield from self._scanner.until(rf"[\n,}}\])]|{self._markup}", parts.append)
        text = "".join(parts).strip()
        if self._scanner.unread == CUT or (self._scanner.unread == END and not text):
            out(text)
            return False
        kind, json = atom(text or "null") or ("string", quoted(text))
        out(quoted(text) if kind not in types | {"null"} and "string" in types else json)
        return True


def typed(text: str, types: Types) -> str:
    """JSON for a text that is known whole: as one of the types if it reads as one, or else as a string."""
    if found := atom(text):
        return found[1] if found[0] in types else quoted(text)
    if {"[": "array", "{": "object"}.get(text.lstrip()[:1]) in types:
        json, whole = transcode(text)
        if whole:
            return json
    return quoted(text)


def transcode(text: str, types_of: TypesOf = lambda _: ANY) -> tuple[str, bool]:
    """The JSON for a value that is known whole, and whether all of the text was that value."""
    reader = _Whole(types_of)
    json = "".join(reader.feed(text) + reader.finish())
    return json, reader.whole and not reader.unread[:-1].strip()


class _Whole(Scanner[str]):
    def __init__(self, types_of: TypesOf) -> None:
        super().__init__()
        self._types_of = types_of
        self.whole = False

    def run(self) -> Reading[None]:
        values = Values(self)
        is_object = yield from self.take(GAP + r"\{")
        self.whole = yield from values.members(self.emit, self._types_of) if is_object else values.value(self.emit)


def _unescape(escape: str) -> str:
    if len(escape) == 2:
        return _CONTROLS.get(escape[1], escape[1])
    code_units = "".join(chr(int(code[1:], 16)) for code in escape.split("\\")[1:])
    return code_units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
