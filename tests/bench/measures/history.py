"""What a request with 100,000 tokens of history costs before the engine, and costs another stream."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench import loops, texts
from tests.bench.client import CHAT, RESPONSES, for_responses, question
from tests.bench.figures import Goal, compared

STEP = 0.01
CALL = loops.Turn(think="One more.", tool="read_file", arguments={"path": "setup.py"})
WAYS = {"resent to chat": (CHAT, False), "resent to Responses": (RESPONSES, False), "by id": (RESPONSES, True)}


class Session:
    """An agent with 20 tools, whose every request brings the result of the last one's call."""

    def __init__(self, server, way, tokens):
        self._server, (self._path, self._stored) = server, WAYS[way]
        body = {"messages": texts.history(server.folder, tokens), "tools": texts.many_tools(20), "stream": True}
        self._body = body if self._path == CHAT else for_responses(body) | {"store": self._stored}

    def advance(self, **options):
        reply, result = self._server.post(self._body, self._path, **options), texts.words(self._server.folder, 200)
        if self._path == CHAT:
            said = reply.message
            answer = {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": result}
            self._body["messages"] += [said, answer]
            return
        response = reply.events[-1]["response"]
        answer = {"type": "function_call_output", "call_id": response["output"][-1]["call_id"], "output": result}
        if self._stored:
            self._body |= {"input": [answer], "previous_response_id": response["id"]}
        else:
            self._body["input"] += [*response["output"], answer]


def follow_up(arena):
    """CPU from a follow-up's arrival to its first token, outside the generator."""

    def cost(server, way):
        server.folder.say(CALL.written)
        session, readings = Session(server, way, arena.size(100_000)), []
        session.advance()
        server.rest()
        server.folder.say(CALL.written, STEP)  # the clocks are read while the engine sleeps
        before = server.usage()
        session.advance(at_first_token=lambda: readings.append(server.usage()))
        server.rest()
        return (readings[0] - before).serving * 1e3

    ponder, rival, results = _each_way(arena, cost)
    for way in WAYS:
        yield from compared(f"CPU before the engine, 100k tokens {way}", "ms", results[way], ponder, [rival], Goal(0.1))


def stall(arena):
    """The longest delay that such a request, cold or warm, causes in another stream."""

    def delays(server, way):
        session = Session(server, way, arena.size(100_000))
        return [_delay_beside(server, session.advance) for _ in ("cold", "warm")]

    ponder, rival, results = _each_way(arena, delays)
    for way, (place, state) in itertools.product(WAYS, enumerate(["cold", "warm"])):
        title, goal = f"Stall beside 100k tokens, {state}, {way}", Goal(10, absolute=True)
        yield from compared(title, "ms", results[way], ponder, [rival], goal, lambda pair, place=place: pair[place])


def _each_way(arena, trial):
    """The peer always has the history resent to chat, which is all that it need support."""
    ponder, rival = arena.ponder("instant"), arena.rival("instant")
    theirs = rival, "resent to chat"
    contestants = [(ponder, way) for way in WAYS] + ([theirs] if rival else [])
    results = arena.interleave(3, contestants, lambda pair: trial(*pair))
    return ponder, rival, {way: {ponder: results[ponder, way], rival: results.get(theirs, ())} for way in WAYS}


def _delay_beside(server, action):
    """In milliseconds, by which the longest gap between two tokens exceeds a step."""
    folder, flowing, done = server.folder, threading.Event(), threading.Event()
    folder.say(CALL.written, STEP, cued={"Ramble": texts.words(folder, 3000)})
    with ThreadPoolExecutor(1) as pool:
        stream = pool.submit(server.post, question("Ramble."), at_first_token=flowing.set, leave=done.is_set)
        try:
            assert flowing.wait(60), server.name
            began = time.perf_counter()
            action()
            time.sleep(10 * STEP)  # for what a server does once it has answered
            assert not stream.done(), "The other stream ended too soon to show a stall."
        finally:
            done.set()
    server.rest()
    gaps = [later - earlier for earlier, later in itertools.pairwise(stream.result().arrivals) if later > began]
    return (max(gaps) - STEP) * 1e3
