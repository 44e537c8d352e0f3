"""Every syntax that the tests know, for holding each kind of fault to all of them."""

from reasoning.format import Opening
from tests import corpus
from tests.reading import read_any_way
from tools.syntax import Invocation

# One template for each distinct way of writing calls.
NAMES = list(
    {(corpus.dialect(name).syntax, corpus.dialect(name).format.channels): name for name in corpus.ALL}.values()
)


def named(*shapes, channels=True):
    dialects = {name: corpus.dialect(name) for name in NAMES}
    return [
        name
        for name, dialect in dialects.items()
        if (not shapes or dialect.syntax.shape in shapes) and (channels or not dialect.format.channels)
    ]


def write(name, function, /, **arguments):
    return corpus.dialect(name).syntax.write([Invocation(function, arguments, "a1b2c3d4e")])


def read(name, raw, tools, opening="answering", **options):
    dialect = corpus.dialect(name)
    start = Opening("thinking", dialect.format.own_pair) if opening == "thinking" else Opening(opening)
    return read_any_way(dialect, start, raw, tools, **options)


def takes(**types):
    return {"type": "object", "properties": {k: t if isinstance(t, dict) else {"type": t} for k, t in types.items()}}
