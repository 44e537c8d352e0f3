"""The regular expressions that recognise a syntax. They are looser than it is, because models are."""

from functools import lru_cache

import regex

from reasoning.markers import GAP, NEVER, any_of, escape, loosely, segments
from reasoning.scanner import EITHER_END, END
from responses.tools import NAME
from tools.syntax import ENVELOPE_START, PLACEHOLDER, UNRENDERED_CLOSERS, UNRENDERED_OPENERS, Syntax, fill

_WILDCARDS = {"name": NAME, "id": r"[\w.:-]{0,64}", "index": r"\d{0,6}"}
_LITERAL_KEY = r"""[^\s,:=(){}\[\]<>"'][^\n,:=(){}\[\]<>"']{0,128}?"""
_TAGGED_KEY = r'[^\n<>"]{1,128}?'


class Patterns:
    """`exact`: a call counts only if it begins with the trigger at which a grammar takes hold of it."""

    def __init__(self, syntax: Syntax, names: frozenset[str], exact: bool) -> None:
        self._syntax = syntax
        head, tail = syntax.head, syntax.tail
        if syntax.shape == "envelope":  # its braces and keys are read as JSON, in any order
            head, tail = ENVELOPE_START.split(head)[0], tail.rpartition("}")[2]

        # Models put envelopes in an array whether or not their syntax has one.
        in_array = syntax.shape == "envelope" and not exact
        self.tail = _some_of("]" * (in_array and bool(tail)) + tail)
        self.end = _some_of(syntax.end + "".join(UNRENDERED_CLOSERS) + "]" * (syntax.shape == "envelope"))
        closers = [_pattern(part) for part in _parts(tail + syntax.end) if len(part) > 1]
        self.markup = f"(?:{'|'.join(closers) or NEVER})"  # shows that a value is over, closed or not
        self.first_of_tail = GAP + "".join(map(_pattern, _parts(tail + syntax.end)[:1]))
        self.key = self._key()

        markers = any_of([syntax.marker] if syntax.marker else UNRENDERED_OPENERS)
        start = syntax.start.replace(syntax.marker, "", 1)
        bare = head if syntax.marker in syntax.start else head.replace(syntax.marker, "", 1)
        first = f"(?:{_pattern(start)}{GAP})?" if start.strip() else ""
        declared = any_of(names)
        marked, unmarked = f"(?P<marker>{markers}){GAP}", first + self._head(bare, NAME)
        triggered = f"(?={'|'.join(trigger(syntax, name) for name in sorted(names))})"
        if not exact and not bare.startswith("{id}"):  # any word could be that id
            self.opener = f"{marked}{unmarked}|{first}{self._head(bare, declared)}"
        else:
            self.opener = marked + unmarked if syntax.marker else f"(?:{marked})?{triggered}{unmarked}"
        later = triggered * (exact and not syntax.marker and not syntax.start) + self._head(head, NAME)
        self.next_call = f"{GAP}(?:{_pattern(syntax.separator)}|[,;])?{GAP}{later}"
        if in_array:
            self.next_call += f"|{GAP},{GAP}{self._head('', NAME)}"

        self._whole_tail = _pattern(tail + syntax.end) or NEVER
        self._calls_end = f"{_some_of(tail + syntax.end)}{GAP}(?:{EITHER_END}|{self.opener}|{self.next_call})"
        self.value_end = lru_cache(maxsize=256)(self._value_end)

    def _head(self, head: str, name: str) -> str:
        """A head counts only where arguments, or the call's end, follow it."""
        found = _pattern(head.replace("{name}", "\0", 1)).replace(regex.escape("\0"), f"(?P<name>{name})")
        match self._syntax.shape:
            case "envelope":
                return rf"""{found}{GAP if found else ""}(?:\[{GAP})?\{{(?={GAP}["'])"""
            case "named":
                return rf"{found}(?={GAP}(?:\{{|{self.markup}|{END}))"
        return f"{found}(?={self.key}|{self.first_of_tail})"

    def _key(self) -> str:
        syntax = self._syntax
        if not syntax.argument:
            return NEVER
        key = f"(?P<key>{_LITERAL_KEY if syntax.quote else _TAGGED_KEY})"
        forms = []
        for group, argument in (("as_string", syntax.argument), ("typed", syntax.typed_argument)):
            before, _, after = argument.partition("{value}")[0].partition("{key}")
            if group == "typed":  # the word that differs may name any type
                after = regex.sub(r'(?<==")\w+(?=")', "{id}", after)
            framing = regex.escape(after[len(after.rstrip()) :])
            if argument:
                forms.append(f"{_pattern(before)}{key}{GAP}{_pattern(after)}(?:{framing})?+(?P<{group}>)")
        return f"{GAP}(?:{_pattern(syntax.argument_separator)})?{GAP}(?:{'|'.join(forms)})"

    def _value_end(self, key: str) -> str:
        """A raw value may mention its own closer, so one counts only where valid structure follows it."""
        closer = fill(self._syntax.argument.partition("{value}")[2], key=key)
        framing = regex.escape(closer[: len(closer) - len(closer.lstrip())])
        follows = f"{self.key}|{GAP}{self._whole_tail}|{self._calls_end}"
        forgotten = f"(?={self._whole_tail}{GAP}{END})"
        if not closer.strip():
            return f"{framing}(?={follows})"
        return f"(?:{framing})?(?:{loosely(closer)}(?={follows})|{forgotten})"


patterns = lru_cache(maxsize=64)(Patterns)


def trigger(syntax: Syntax, name: str, gap: str = GAP) -> str:
    """What shows that a call to the tool has begun, in a syntax that has no marker to show it."""
    return gap.join(map(escape, segments(syntax.naming(name).replace('":', '": '))))


def _pattern(text: str) -> str:
    # An id is optional together with the marker that parts it from the name: Mistral's models leave both out.
    if optional := regex.fullmatch(r"(?s)(.*\0)([^{}]+\{id\})(.*)", text):
        before, identifier, after = map(_pattern, optional.groups())
        return f"{before}(?:{GAP}{identifier})?{GAP}{after}"
    parts = PLACEHOLDER.split(text)
    return GAP.join(filter(None, (_WILDCARDS[p] if i % 2 else loosely(p) for i, p in enumerate(parts))))


def _parts(text: str) -> list[str]:
    return [part.replace("\0", "{name}") for part in segments(fill(text, name="\0", id="\0", index="\0"))]


def _some_of(text: str) -> str:
    """The parts of the text in their order, each of them optional."""
    return "".join(f"(?:{GAP}{_pattern(part)})?" for part in _parts(text))
