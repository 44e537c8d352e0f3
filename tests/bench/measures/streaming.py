"""What the serving layer takes from a stream, over the instant model."""

import json
from functools import partial

from tests.bench import texts
from tests.bench.client import CHAT, RESPONSES, for_responses, question
from tests.bench.figures import Figure, Goal, compared, streams

STEP = 0.01


def throughput(arena):
    """Tokens a second through HTTP at 10 ms steps, against the bare generator."""
    folder = arena.folder("instant")
    ponder, bare, rival = arena.ponder("instant"), arena.decoder("instant"), arena.rival("instant")

    def rate(count, length, contestant):
        text, tokens = _script(folder, length, STEP)
        bodies = [question(texts.mark(), max_tokens=tokens + 8) for _ in range(count)]
        if contestant is bare:
            _, seconds = bare.decode([folder.encode(folder.render(body["messages"])) for body in bodies], tokens + 8)
        else:
            replies, seconds = contestant.post_together(bodies)
            assert all(reply.message["content"].strip() == text for reply in replies), contestant.name
            contestant.rest()
        return count * tokens / seconds

    others = [bare, *filter(None, [rival])]
    for contestant in (ponder, *others):
        rate(1, 3, contestant)
    for count in (1, 32):
        results = arena.interleave(3, [ponder, *others], partial(rate, count, arena.size(150)))
        goal = Goal(0.98, at_least=True)
        yield from compared(f"10 ms steps, {streams(count)}", "tokens/s", results, ponder, others, goal)


def token_cpu(arena):
    """CPU for each streamed token."""
    ponder, rival, floor = arena.ponder("instant"), arena.rival("instant"), arena.floor()

    def cost(count, length, contestant):
        server, path = contestant
        text, tokens = _script(server.folder, length)
        bodies = [question(texts.mark(), max_tokens=tokens + 8) for _ in range(count)]
        before = server.usage()
        replies, _ = server.post_together(bodies if path == CHAT else [*map(for_responses, bodies)], path)
        server.rest()
        used = server.usage() - before
        assert server is floor or all(_text(reply, path) == text for reply in replies), server.name
        return used.serving / (count * tokens) * 1e6, used.total / (count * tokens) * 1e6

    contestants = [(ponder, RESPONSES), *((server, CHAT) for server in (ponder, rival, floor) if server)]
    for contestant in contestants:
        cost(1, 3, contestant)
    for count, length in ((1, 1500), (32, 300)):
        results = arena.interleave(3, contestants, partial(cost, count, arena.size(length)))
        chat = {server: rounds for (server, path), rounds in results.items() if path == CHAT}
        title, own, whole = f"CPU per token, {streams(count)}", lambda cpu: cpu[0], lambda cpu: cpu[1]
        yield from compared(f"{title}, chat", "µs", chat, ponder, [rival, floor], Goal(0.5), own)
        responses = chat | {ponder: results[ponder, RESPONSES]}
        yield from compared(f"{title}, Responses", "µs", responses, ponder, [rival], Goal(0.5), own)
        yield from compared(f"{title}, chat, generator included", "µs", chat, ponder, [rival], None, whole)


def schema(arena):
    """The same JSON with and without a strict schema, at 10 ms steps."""
    ponder = arena.ponder("instant")

    def rate(strict):
        format, text = texts.form(ponder.folder, arena.size(12))
        tokens = ponder.folder.say(texts.answer(text), STEP)
        reply = ponder.post(question(texts.mark(), **{"response_format": format} if strict else {}))
        assert json.loads(reply.message["content"]) == json.loads(text), reply.message
        return tokens / reply.seconds

    results = arena.interleave(3, [True, False], rate)
    yield Figure("Strict schema", "tokens/s", results[True], "free text", results[False], Goal(0.95, at_least=True))


def _script(folder, length, pace=0):
    """Two thirds reasoning, one third answer. Gives the answer, and the number of tokens in all."""
    text = texts.words(folder, length // 3 + 1)
    return text, folder.say(texts.answer(text, thought=texts.words(folder, length * 2 // 3)), pace)


def _text(reply, path):
    if path == CHAT:
        return reply.message["content"].strip()
    return reply.events[-1]["response"]["output"][-1]["content"][0]["text"]
