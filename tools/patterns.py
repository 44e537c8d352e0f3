"""The regular expressions that recognise a syntax. They are looser than it is, because models are."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Self

import regex
from msgspec import Struct

from reasoning.markers import GAP, NEVER, any_of, escape, is_marker, loosely, segments
from reasoning.scanner import EITHER_END, END
from responses.tools import NAME
from tools.syntax import ENVELOPE_START, PLACEHOLDER, UNRENDERED_CLOSERS, UNRENDERED_OPENERS, Syntax, fill

_LITERAL_KEY = r"""[^\s,:=(){}\[\]<>"'][^\n,:=(){}\[\]<>"']{0,128}?"""
_TAGGED_KEY = r'(?!/)[^\n<>"]{1,128}?'
_WILDCARDS = {"name": NAME, "id": r"[\w.:-]{0,64}", "index": r"\d{0,6}", "type": r"\w{1,16}", "key": _TAGGED_KEY}

# A placeholder has to pass through `segments`, which would split it at its braces.
_HOLE = "\0"


class EnvelopeKeys(Struct, frozen=True):
    """The keys of an envelope: the syntax's own, and those that any model may slip into."""

    name: set[str]
    arguments: set[str]
    others: set[str]

    @classmethod
    def of(cls, call: str) -> Self:
        def before(placeholder: str) -> list[str]:
            return regex.findall(rf"""["']([\w{{}}]+)["']\s*:\s*["']?\{{{placeholder}\}}""", call)

        others = {"id", "type", *regex.findall(r'"(\w+)"', call)}
        return cls({"name", *before("name")}, {"arguments", "parameters", *before("arguments")}, others)

    @property
    def name_is_key(self) -> bool:
        return "{name}" in self.arguments


class Patterns:
    """`exact`: a call counts only if it begins with the trigger at which a grammar takes hold of it.

    opener          a group's start and its first call's head; has the groups `marker` and `name`
    key             an argument up to its value; has the group `key`, and `as_string` or `typed`
    value_end(key)  the closer of a raw value, which may be nested in a `parent`
    after_literal   what can follow a quoted value
    first_of_tail   the first thing after the arguments
    markup          any closer, which shows that a value is over, closed or not
    tail, end       as much of the call's tail, and of the group's end, as the model wrote
    next_call       a separator and a head
    """

    def __init__(self, syntax: Syntax, names: frozenset[str], exact: bool) -> None:
        self._syntax, self._names, self._exact = syntax, names, exact
        head, tail = syntax.head, syntax.tail
        is_envelope = syntax.shape == "envelope"
        if is_envelope:  # its braces and keys are read as JSON, in any order
            head, tail = ENVELOPE_START.split(head)[0], tail.rpartition("}")[2]
        self._closing = closing = tail + syntax.end
        # Models put envelopes in an array whether or not their syntax has one.
        in_array = is_envelope and not exact

        self.tail = _some_of("]" + tail if in_array and tail else tail)
        self.end = _some_of(syntax.end + "".join(UNRENDERED_CLOSERS) + ("]" if is_envelope else ""))
        self.markup = _either(_pattern(part) for part in _parts(closing) if len(part) > 1)
        self.first_of_tail = GAP + _first_part(closing)

        self.key = self._key()
        self.value_end = lru_cache(maxsize=256)(self._value_end)
        self.envelope = EnvelopeKeys.of(syntax.call)

        self.opener = self._opener(head)
        self.next_call = self._next_call(head)
        if in_array:
            self.next_call += f"|{GAP},{GAP}{self._head('', NAME)}"
        self.after_literal = self._after_literal()

    def _opener(self, head: str) -> str:
        syntax = self._syntax
        start = syntax.start.replace(syntax.marker, "", 1)
        if syntax.marker not in syntax.start:
            head = head.replace(syntax.marker, "", 1)
        marker = f"(?P<marker>{any_of([syntax.marker] if syntax.marker else UNRENDERED_OPENERS)}){GAP}"
        if not syntax.lead:  # the prompt ends with the separator, so a call after text begins with it too
            start = syntax.separator
        start = f"(?:{_pattern(start)}{GAP})?" if start.strip() else ""
        any_call = start + self._head(head, NAME)
        if not self._exact and not head.startswith("{id}"):  # any word could be that id
            return f"{marker}{any_call}|{start}{self._head(head, any_of(self._names))}"
        return marker + any_call if syntax.marker else f"(?:{marker})?{self._triggered()}{any_call}"

    def _next_call(self, head: str) -> str:
        syntax = self._syntax
        triggered = self._triggered() if self._exact and not syntax.marker and not syntax.start else ""
        return f"{GAP}(?:{_pattern(syntax.separator)}|[,;])?{GAP}{triggered}{self._head(head, NAME)}"

    def _triggered(self) -> str:
        return f"(?={'|'.join(trigger(self._syntax, name) for name in sorted(self._names))})"

    def _head(self, head: str, name: str) -> str:
        """A head counts only where arguments, or the call's end, follow it."""
        found = _named(head, f"(?P<name>{name})")
        match self._syntax.shape:
            case "envelope":
                return rf"""{found}{GAP if found else ""}(?:\[{GAP})?\{{(?={GAP}["'])"""
            case "named":
                return rf"{found}(?={GAP}(?:\{{|{self.markup}|{END}))"
        return f"{found}(?={self.key}|{self.first_of_tail})"

    def _key(self) -> str:
        syntax = self._syntax
        key = f"(?P<key>{_LITERAL_KEY if syntax.quote else _TAGGED_KEY})"

        def form(argument: str, group: str) -> str:
            before, _, after = argument.partition("{value}")[0].partition("{key}")
            framing = regex.escape(after[len(after.rstrip()) :])
            assign = f"{GAP}{_pattern(after)}(?:{framing})?+" if after.strip() else framing
            return argument and f"{_pattern(before)}{GAP}{key}{assign}(?P<{group}>)"

        typed = regex.sub(r'(?<=\{key\}.*=")\w+(?=")', "{type}", syntax.typed_argument)  # it may name any type
        forms = _either([form(syntax.argument, "as_string"), form(typed, "typed")])
        return f"{GAP}(?:{_pattern(syntax.argument_separator)})?{GAP}{forms}" if syntax.argument else NEVER

    def _after_literal(self) -> str:
        """Code in a string is full of `")`, so a lone bracket ends the call only if more structure follows."""
        syntax, closing = self._syntax, [_pattern(part) for part in _parts(self._closing)]
        ends_call = "".join(closing[:1])
        if closing[1:] and not is_marker(syntax.quote):
            ends_call += _either([GAP + closing[1], GAP + EITHER_END, self.next_call])
        nexts = (self._closer(""), syntax.argument_separator, syntax.argument.partition("{key}")[0])
        return _either([_either(map(_first_part, nexts)) if "".join(nexts).strip() else self.key, ends_call])

    def _closer(self, key: str) -> str:
        return fill(self._syntax.argument.partition("{value}")[2], key=key)

    def _value_end(self, key: str, parent: str = "") -> str:
        """A raw value may mention its own closer, so one counts only where valid structure follows it."""
        closer = self._closer(key)
        framing = regex.escape(closer[: len(closer) - len(closer.lstrip())])
        closing = _pattern(self._closing) or NEVER
        calls_end = f"{_some_of(self._closing)}{GAP}(?:{EITHER_END}|{self.opener}|{self.next_call})"
        follows = f"{self.key}|{GAP}{closing}|{calls_end}"
        if parent:
            follows += f"|{GAP}{loosely(self._closer(parent))}"
        if not closer.strip():
            return f"{framing}(?={follows})"
        forgotten = f"(?={closing}{GAP}{END})"
        return f"(?:{framing})?(?:{loosely(closer)}(?={follows})|{forgotten})"


patterns = lru_cache(maxsize=64)(Patterns)


def trigger(syntax: Syntax, name: str, gap: str = GAP) -> str:
    """What shows that a call to the tool has begun, in a syntax that has no marker to show it."""
    return gap.join(map(escape, segments(syntax.naming(name).replace('":', '": '))))


def _pattern(text: str) -> str:
    parts = PLACEHOLDER.split(text)
    return GAP.join(filter(None, (_WILDCARDS[p] if i % 2 else loosely(p) for i, p in enumerate(parts))))


def _named(head: str, name: str) -> str:
    """The pattern of a head, with this pattern for the first name in it."""
    head = head.replace("{name}", _HOLE, 1)
    pattern = _pattern(head)
    # An id is optional together with the marker that parts it from the name: Mistral's models leave both out.
    if optional := regex.fullmatch(rf"(?s)(.*{_HOLE})([^{{}}]+\{{id\}})(.*)", head):
        before, identifier, after = map(_pattern, optional.groups())
        pattern = f"{before}(?:{GAP}{identifier})?{GAP}{after}"
    return pattern.replace(regex.escape(_HOLE), name)


def _parts(text: str) -> list[str]:
    """The segments of a pattern of the syntax. A name's wildcard is wide enough for an id and an index too."""
    return [part.replace(_HOLE, "{name}") for part in segments(PLACEHOLDER.sub(_HOLE, text))]


def _first_part(text: str) -> str:
    return "".join(map(_pattern, _parts(text)[:1]))


def _some_of(text: str) -> str:
    """The parts of the text in their order, each of them optional."""
    return "".join(f"(?:{GAP}{_pattern(part)})?" for part in _parts(text))


def _either(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(filter(None, patterns)) or NEVER})"
