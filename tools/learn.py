"""Learns a call syntax by rendering calls made of made-up words and seeing what stands between them."""

import json
from collections.abc import Callable, Sequence

import regex
from msgspec import structs

from config.errors import ConfigError
from reasoning.markers import MARKER, common_prefix, common_suffix, is_marker, units
from tools.presets import HARMONY, HERMES, PRESETS
from tools.syntax import CDATA, PLACEHOLDER, Invocation, Syntax

# What the model writes for a turn of these calls alone. None: the template refuses or leaves some out.
RenderCalls = Callable[[Sequence[Invocation]], str | None]

NAMES = ("qzalpha", "qzbravo")
KEYS = ("qzkeyone", "qzkeytwo")  # in alphabetical order, which some templates impose
_VALUES = ("qzvalueone", "qzvaluetwo")
_NUMBERS = (7310, 7320)
_IDS = ("qzidfirst", "qzidlater")  # nine letters, as Mistral insists

_ARGUMENTS = dict(zip(KEYS, _VALUES, strict=True))
_ARGUMENTS_JSON = r"\{\s*" + r"\s*,\s*".join(rf"""(["']){k}\1\s*:\s*\1{v}\1""" for k, v in _ARGUMENTS.items())
_ARGUMENTS_JSON += r"\s*\}"
_ARGUMENTS_SPAN = rf"(?s){KEYS[0]}.*?{_VALUES[1]}"


def learn_syntax(render: RenderCalls) -> Syntax | None:
    calls = [Invocation(name, _ARGUMENTS, id) for name, id in zip(NAMES, _IDS, strict=True)]
    text = render(calls) or render(calls[:1])
    if text is None:
        return None
    text = regex.sub(r"(?<![\w.])[012](?![\w.])", "{index}", text)
    text = regex.sub("|".join(_IDS), "{id}", text)
    text = regex.sub("|".join(NAMES), "{name}", text)

    if found := regex.search(_ARGUMENTS_JSON, text):
        syntax = Syntax(call="", indented="\n" in found[0])
        text = regex.sub(_ARGUMENTS_JSON, "{arguments}", text)
    elif spans := regex.findall(_ARGUMENTS_SPAN, text):
        typed = render([Invocation(NAMES[0], dict(zip(KEYS, _NUMBERS, strict=True)), _IDS[0])])
        syntax, written = _learn_arguments(text, spans[0], typed or "")
        text = text.replace(written, "{arguments}")
        awkward = render([Invocation(NAMES[0], {KEYS[0]: "1 < 2 &\n3"}, _IDS[0])])
        syntax = structs.replace(syntax, cdata=CDATA[0] in (awkward or ""))
    else:
        return None
    if "{arguments}" not in text or "{name}" not in text:
        return None
    syntax = _learn_group(syntax, text)
    try:
        syntax.check()
    except ConfigError:
        return None
    is_harmony = "to=functions.{name}<|channel|>" in syntax.call
    return structs.replace(syntax, other_heads=HARMONY.other_heads) if is_harmony else syntax


def syntax_in_instructions(source: str) -> Syntax | None:
    """For a template that tells the model how to call but renders no call itself."""
    source = source.replace("\\n", "\n").replace('\\"', '"')
    example = rf"""(?s)({MARKER})(\s*)(\[?)\s*\{{+\s*"name"\s*:.{{1,80}}?"(arguments|parameters)"\s*:"""
    if found := regex.search(example, source):
        opener, gap, bracket, key = found.groups()
        closer = gap + closer if (closer := f"{opener[0]}/{opener[1:]}") in source else ""
        envelope = f'{{"name": "{{name}}", {json.dumps(key)}: {{arguments}}}}'
        if bracket:
            return Syntax(start=f"{opener}{gap}[", call=envelope, separator=", ", end=f"]{closer}")
        return structs.replace(HERMES, call=opener + gap + envelope + closer)
    return next((s for s in PRESETS.values() if is_marker(s.marker) and s.marker in source), None)


def _learn_arguments(text: str, span: str, typed: str) -> tuple[Syntax, str]:
    """The patterns of an argument, and the stretch of the text that one call's two arguments take up."""
    before, _, after = text.partition(span)
    middle = span.partition(_VALUES[0])[2].rpartition(KEYS[1])[0]
    assign = span.partition(KEYS[0])[2].partition(_VALUES[0])[0]
    close = span.rpartition(_VALUES[0])[2].partition(KEYS[1])[0]
    close = common_prefix(close.replace(KEYS[0], KEYS[1]), after)
    if keyed := regex.match(rf"(?s).*{KEYS[1]}\S*?>\s*", close):  # what follows a closing tag is the next tag's
        close = keyed[0]
    rest = middle[len(close) :]  # the two keys are equally long
    opener = common_suffix(PLACEHOLDER.split(before)[-1], rest)
    separator = rest[: len(rest) - len(opener)]
    written = opener + span + close
    close = close.replace(KEYS[1], "{key}")

    quote = "".join(units(assign)[-1:])
    if quote.strip() and close.startswith(quote):
        assign, close = assign.removesuffix(quote), close.removeprefix(quote)
    else:
        quote = "" if close.strip() or "\n" in close else '"'  # nothing ends a value: the model will quote it
    typed_assign = typed.partition(KEYS[0])[2].partition(str(_NUMBERS[0]))[0]
    typed_assign = regex.sub(r"\b(?:number|integer)\b", "{type}", typed_assign)
    differs = typed_assign and typed_assign != assign and not quote
    syntax = Syntax(
        call="",
        argument=f"{opener}{{key}}{assign}{{value}}{close}",
        typed_argument=f"{opener}{{key}}{typed_assign}{{value}}{close}" if differs else "",
        argument_separator=separator if opener or close or separator else ", ",
        quote=quote,
    )
    return syntax, written


def _learn_group(syntax: Syntax, text: str) -> Syntax:
    """Tells what each call brings with it from what stands once around them all."""
    holes = list(PLACEHOLDER.finditer(text))
    if text.count("{arguments}") == 1:
        return structs.replace(syntax, call=text.rstrip())
    first, last, second = holes[0], holes[len(holes) // 2 - 1], holes[len(holes) // 2]
    lead, gap, trail = text[: first.start()], text[last.end() : second.start()], text[holes[-1].end() :]
    tail = common_prefix(gap, trail)
    head = common_suffix(gap[len(tail) :], lead)
    return structs.replace(
        syntax,
        start=lead.removesuffix(head),
        call=head + text[first.start() : last.end()] + tail,
        separator=gap[len(tail) : len(gap) - len(head)],
        end=trail[len(tail) :].rstrip(),
    )
