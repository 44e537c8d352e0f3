"""Times each feature through each interface, at one size and at ten times that, to show where cost is not linear."""

import json
import subprocess
import sys
import time
from functools import partial

from websockets.sync.client import connect

from tests.bench import loops, models, texts
from tests.bench.client import RESPONSES, for_responses, question
from tests.bench.contestants import ROOT
from tests.bench.figures import Figure
from tests.process import PONDER

DONE = texts.answer("Done.")


def _calls(folder, count):
    turns = [loops.Turn(think="", tool="run", arguments={"command": texts.words(folder, 3)}) for _ in range(count)]
    calls = "\n".join(turn.written.partition("</think>\n\n")[2] for turn in turns)
    return question("Go.", tools=loops.tools(texts.mark())), texts.answer(calls)


def _strict_tools(folder, count):
    tools = texts.many_tools(count)
    for function in (tool["function"] for tool in tools):
        function.update(name=f"{function['name']}_{texts.mark()}", strict=True)
        function["parameters"]["additionalProperties"] = False
    call = loops.Turn(think="Look.", tool=tools[0]["function"]["name"], arguments={"path": "a.py"})
    return question("Go.", tools=tools, tool_choice="required"), call.written


def _form(folder, fields):
    format, text = texts.form(folder, fields)
    return question("Go.", response_format=format), texts.answer(text)


def _answer(folder, count, **options):
    return question("Go.", **options), texts.answer(texts.words(folder, count))


# The larger size, and what makes a chat request and the model's output for a size.
FEATURES = {
    "words of input": (20_000, lambda folder, n: (question(texts.words(folder, n)), DONE)),
    "tokens of short tool turns": (10_000, lambda f, n: (question("", messages=texts.history(f, n, 160)), DONE)),
    "tools": (100, lambda folder, n: (question("Go.", tools=texts.many_tools(n)), DONE)),
    "strict tools": (50, _strict_tools),
    "words of reasoning": (500, lambda folder, n: (question("Go."), texts.answer("Done.", texts.words(folder, n)))),
    "words of answer, with stop strings": (500, partial(_answer, stop=["\n\n\n", " ##"])),
    "words with logprobs": (200, partial(_answer, logprobs=True, top_logprobs=5)),
    "parallel calls": (20, _calls),
    "fields of a strict schema": (40, _form),
}


def _chat(server, body):
    assert server.post(body).events[-1]["choices"][0]["finish_reason"] in ("stop", "tool_calls")


def _responses(server, body, **options):
    response = server.post(for_responses(body) | options, RESPONSES).events[-1]["response"]
    assert response["status"] == "completed", response
    return response


def _socket(server, body):
    body = {key: value for key, value in for_responses(body).items() if key != "stream"}
    with connect(f"ws{server.url.removeprefix('http')}/responses", max_size=None, proxy=None) as socket:
        socket.send(json.dumps({"type": "response.create", "temperature": 0} | body))
        while (event := json.loads(socket.recv(60)))["type"] != "response.completed":
            assert event["type"] not in ("error", "response.failed", "response.incomplete"), event


INTERFACES = {
    "chat": _chat,
    "Responses": _responses,
    "WebSocket": _socket,
    "stored": partial(_responses, store=True),
}


def _chain(server, length):
    """The next turn of a stored chain."""
    link = {"store": True}
    for _ in range(length):
        link["previous_response_id"] = _responses(server, question(texts.words(server.folder, 50)), **link)["id"]
    return partial(_responses, server, question("Go."), **link)


def _conversation(server, length):
    conversation = server.post({}, "conversations").json["id"]
    for _ in range(length):
        server.post(
            {"items": question(texts.words(server.folder, 50))["messages"]}, f"conversations/{conversation}/items"
        )
    return partial(_responses, server, question("Go."), store=True, conversation=conversation)


def _background(server, words):
    server.folder.say(texts.answer(texts.words(server.folder, words)))
    return partial(_responses, server, question("Go."), store=True, background=True)


def _of_history(path, server, tokens):
    body = for_responses({"messages": texts.history(server.folder, tokens)})
    return partial(server.post, {"input": body["input"]}, path)


# What only the Responses API has: the larger size, and what prepares the action that is timed.
STATEFUL = {
    "responses in a stored chain": (100, _chain),
    "items in a conversation": (100, _conversation),
    "words in the background": (500, _background),
    "tokens counted": (30_000, partial(_of_history, "responses/input_tokens")),
    "tokens compacted": (30_000, partial(_of_history, "responses/compact")),
}


def features(arena):
    """Each feature through each interface, at a small and a ten-times-large input."""
    ponder = arena.ponder("instant")

    def through(send, make, server, size):
        body, output = make(server.folder, size)
        server.folder.say(output)
        return partial(send, server, body)

    def trial(prepare, size):
        ponder.folder.say(DONE)
        action = prepare(ponder, arena.size(size))
        ponder.rest(0.02)
        return _milliseconds(action)

    cases = {
        f"{feature}, {interface}": (large, partial(through, send, make))
        for feature, (large, make) in FEATURES.items()
        for interface, send in INTERFACES.items()
    }
    for title, (large, prepare) in (cases | STATEFUL).items():
        yield _growth(arena, 3, title, large, partial(trial, prepare))


def start_up(arena):
    """The CLI, from its start to its answer, with a small and a ten-times-large vocabulary."""
    large = 150_000
    folders = {n: models.make("instant", arena.directory / f"words-{n}", vocabulary=n) for n in (large // 10, large)}

    def command(*words):
        return _milliseconds(lambda: subprocess.run([sys.executable, *PONDER, *words], check=True, **quietly))

    def serve(size):
        began = time.perf_counter()
        with arena.fresh_ponder(folders[size]):
            return (time.perf_counter() - began) * 1e3

    quietly = {"capture_output": True, "cwd": ROOT}
    yield Figure("`ponder --help`", "ms", arena.interleave(3, ["--help"], command)["--help"])
    title = "tokens of vocabulary"
    yield _growth(arena, 3, f"{title}, `ponder inspect`", large, lambda size: command("inspect", folders[size].path))
    yield _growth(arena, 1, f"{title}, `ponder serve` without weights", large, serve)


def _growth(arena, rounds, title, large, trial):
    results = arena.interleave(rounds, [large // 10, large], trial)
    return Figure(f"{large:,} {title}", "ms", results[large], f"{large // 10:,}", results[large // 10])


def _milliseconds(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1e3
