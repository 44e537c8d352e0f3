"""How long an agent waits in the two coding loops, with real forward passes."""

import json
from statistics import mean
from typing import NamedTuple

from tests.bench import loops, texts
from tests.bench.client import question
from tests.bench.figures import Goal, compared

PAUSE = 10  # seconds in which the user reads and types
IDLE = 1.5  # a server that has done nothing for this long would do nothing with the rest of the pause


class Played(NamedTuple):
    waited: float
    first_token: float  # on a new user message after a pause
    steps: int


def editing(arena):
    """The coding loop whose output is mostly copied from its context."""
    return _measure(arena, "editing", Goal(0.5))


def mixed(arena):
    """The coding loop whose output is mostly new."""
    return _measure(arena, "mixed", Goal(0.5, fallback=1 / 1.3))


def _measure(arena, name, waiting):
    turns, folder = loops.read(name), arena.folder("agent")
    copied, total = loops.count_copied(turns, folder.render, folder.encode)
    ponder, peers = arena.ponder("agent"), arena.peers("agent")
    folder.say(texts.answer("Ready."))
    for server in (ponder, *peers):
        server.post(question("Warm up.", tools=loops.tools()))

    results = arena.interleave(2, [ponder, *peers], lambda server: play(server, turns), once=peers[1:])
    loop = f"{name.title()} loop"
    for title, unit, goal, value in [
        (f"{loop} ({total:,} tokens, {copied / total:.0%} copied): waiting", "s", waiting, lambda run: run.waited),
        (f"{loop}: first token after a pause", "ms", Goal(0.2), lambda run: run.first_token * 1e3),
        (f"{loop}: engine steps", "steps", None, lambda run: run.steps),
    ]:
        yield from compared(title, unit, results, ponder, peers or [None], goal, value)


def play(server, turns, pause=PAUSE):
    """An ordinary agent: streamed chat completions, the whole history resent, reasoning included."""
    messages, tools = [{"role": "system", "content": loops.SYSTEM}], loops.tools(texts.mark())
    waited, first_tokens, steps = 0, [], 0
    for turn in turns:
        if turn.user:
            messages.append({"role": "user", "content": turn.user})
        server.folder.say(turn.written)
        before = server.usage()
        reply = server.post({"messages": messages, "tools": tools, "stream": True, "max_tokens": 1024})
        steps += (server.usage() - before).steps
        waited += reply.seconds
        if turn.user and turn is not turns[0]:
            first_tokens.append(reply.first_token - reply.sent)

        messages.append(said := reply.message)
        _check(server, said, turn)
        if turn.tool:
            messages.append({"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": turn.result})
        else:  # after the last turn too, or its idle work would fall into the next server's time
            server.rest(IDLE, at_most=pause)
    return Played(waited, mean(first_tokens), steps)


def _check(server, said, turn):
    calls = [
        (call["function"]["name"], json.loads(call["function"]["arguments"])) for call in said.get("tool_calls", ())
    ]
    parsed = said["reasoning_content"].strip(), said["content"].strip(), calls
    assert parsed == (turn.think, turn.say, [(turn.tool, turn.arguments)] if turn.tool else []), (server.name, said)
