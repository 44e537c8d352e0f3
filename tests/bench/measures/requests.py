"""What many small requests cost in CPU and in memory."""

from tests.bench import machine, models, texts
from tests.bench.client import CHAT, RESPONSES, for_responses, question
from tests.bench.figures import Figure, Goal, compared


def tiny(arena):
    """CPU for a tiny request that is neither streamed nor stored."""
    ponder, rival, floor = arena.ponder("instant"), arena.rival("instant"), arena.floor()
    ponder.folder.say(texts.answer("word", thought=""))
    count = arena.size(100)

    def cost(contestant):
        server, path = contestant
        with server.connect() as client:
            assert b'word"' in b"".join(client.post(path, _request(path)).parts), server.name
            server.rest()
            before = server.usage()
            for _ in range(count):
                client.post(path, _request(path))
            server.rest()
            return (server.usage() - before).serving / count * 1e3

    contestants = [(ponder, RESPONSES), *((server, CHAT) for server in (ponder, rival, floor) if server)]
    results = arena.interleave(3, contestants, cost)
    chat = {server: rounds for (server, path), rounds in results.items() if path == CHAT}
    yield from compared("CPU for a tiny request, chat", "ms", chat, ponder, [rival, floor], Goal(0.2))
    responses = chat | {ponder: results[ponder, RESPONSES]}
    yield from compared("CPU for a tiny request, Responses", "ms", responses, ponder, [rival], Goal(0.2))


def memory(arena):
    """The HTTP process's memory when idle, and over 10,000 requests."""
    folder, total = models.make("instant", arena.directory / "short", context=8192), arena.size(10_000)
    folder.say(texts.answer("word", thought=""))
    with arena.fresh_ponder(folder) as ponder, ponder.connect() as client:
        sizes = [machine.resident_megabytes(ponder.pid)]
        for numbers in (range(total // 5), range(total // 5, total)):
            for number in numbers:
                path = (CHAT, RESPONSES)[number % 2]
                client.post(path, _request(path) | {"stream": number % 4 < 2, "store": number % 6 == 1})
            sizes.append(machine.resident_megabytes(ponder.pid))
    idle, early, late = sizes
    yield Figure("HTTP process, idle", "MB", [idle], goal=Goal(150, absolute=True))
    yield Figure(f"HTTP process after {total:,} requests", "MB", [late], f"after {total // 5:,}", [early], Goal(1.05))


def _request(path):
    body = question(f"Hello {texts.mark()}", stream=False, max_tokens=16)
    return body if path == CHAT else for_responses(body)
