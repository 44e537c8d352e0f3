"""Whether a huge tool argument streams, and costs no more for each token than text, in every shape of call."""

import json
from functools import partial

from tests import corpus
from tests.bench import loops, models, texts
from tests.bench.client import question
from tests.bench.figures import Figure, Goal
from tools.syntax import Invocation

SHAPES = ["envelope", "named", "tagged", "literal"]  # each has a template of that name
KILOBYTES = [40, 400]
LINE = 6  # long words, which make 400 KB a few seconds of steps


def arguments(arena):
    """CPU for each token of a 40 KB and a 400 KB argument, against plain text."""
    contents = {size: _content(arena.folder("instant"), arena.size(size * 1000)) for size in KILOBYTES}
    plain = arena.ponder("instant")
    as_text = arena.interleave(1, KILOBYTES, lambda size: _text_cost(plain, contents[size]))
    for shape in SHAPES:
        folder = models.make("instant", arena.directory / shape, template=corpus.OWN_FILES[shape])
        with arena.fresh_ponder(folder) as ponder:
            cost = partial(_call_cost, ponder, shape)
            cost("Warm up.")
            results = arena.interleave(1, KILOBYTES, lambda size, cost=cost: cost(contents[size]))
        for size in KILOBYTES:
            title = f"CPU per token of a streamed {size} KB argument, {shape}"
            yield Figure(title, "µs", results[size], "plain text", as_text[size], Goal(2))


def _content(folder, characters):
    """With quotes and line breaks, which most shapes have to escape."""
    lines = (f'"{texts.words(folder, LINE, shortest=12)}"' for _ in range(characters // (13 * LINE) + 1))
    return "\n".join(lines)[:characters].strip()


def _text_cost(server, content):
    reply, cost = _run(server, content)
    assert reply.message["content"] == content
    return cost


def _call_cost(server, shape, content):
    values = {"path": "notes.txt", "content": content}
    reply, cost = _run(server, corpus.dialect(shape).syntax.write([Invocation("write_file", values, "a1b2c3d4e")]))
    assert json.loads(reply.message["tool_calls"][0]["function"]["arguments"]) == values, shape
    pieces = [call["function"]["arguments"] for delta in reply.deltas for call in delta.get("tool_calls", ())]
    assert max(map(len, pieces)) < max(len(content) / 2, 1000), f"The {shape} argument did not stream."
    return cost


def _run(server, output):
    body = question(texts.mark(), tools=loops.tools())
    thinks = server.folder.render(body["messages"]).endswith("<think>\n")
    tokens = server.folder.say(texts.answer(output) if thinks else output)
    before = server.usage()
    reply = server.post(body)
    server.rest()
    return reply, (server.usage() - before).serving / tokens * 1e6
