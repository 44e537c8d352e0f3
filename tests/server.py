"""A real server on loopback, in a thread, whose every reply is checked against the spec."""

import asyncio
import json
import socket
import threading
import time
from pathlib import Path

import httpx
import openai

from app.cli.serve import bind
from app.engine.client import Engine
from app.http.access import Access
from app.http.application import Server as HttpServer
from app.models.catalog import Catalog
from app.models.locate import Source
from app.models.pool import Pool
from app.store.home import Home
from app.store.store import Store
from app.turn.service import Service
from config.layers import combine
from config.settings import ServerSettings
from tests import corpus, spec
from tests.reading import call, message, parsed, thought


class Server:
    """`home` is a data folder, or a store's backend."""

    def __init__(self, folder, home, worker="app.engine.worker", access=None, **layer):
        self.folder = folder
        self._listener = bind(ServerSettings(port=0))
        self.address = self._listener.getsockname()
        self.url = f"http://127.0.0.1:{self.address[1]}"
        self.http = httpx.Client(base_url=self.url, timeout=120)
        self.sdk = openai.OpenAI(base_url=f"{self.url}/v1", api_key="unused", max_retries=0)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._engine_layer, settings = {"engine": layer.get("engine", {})}, combine([layer]).server
        self.store = Store(Home(home) if isinstance(home, Path) else home, settings.retention_days)
        self.pool = self.run(self._load(self._catalog(layer), worker, settings))
        self.service = Service(self.pool, self.store, settings.image_hosts)
        self._server = HttpServer(self.service, access or Access())
        self.application = self._server.application
        self._serving = asyncio.run_coroutine_threadsafe(self._server.serve([self._listener]), self._loop)

    @property
    def engine(self):
        (slot,) = self.pool.slots.values()
        return slot.engine

    @property
    def profile(self):
        return self.run(self.pool.catalog.profile(None))

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def close(self):
        self.http.close()
        self.sdk.close()
        self._server.should_exit = True
        self._serving.result()
        self.store.close()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def use(self, own_template=None, /, **layer):
        """Serves the same weights under one of the project's templates, and other settings."""
        if own_template:
            layer["template"] = {"file": str(corpus.OWN_FILES[own_template])}
        self.pool.catalog = self._catalog(layer)

    def _catalog(self, layer):
        source = Source("test-model", self.folder, combine([self._engine_layer, layer]))
        return Catalog(lambda: [str(self.folder)], lambda _: source)

    async def _load(self, catalog, worker, settings):
        pool = Pool(catalog, lambda weights: Engine.start(weights.folder, weights.settings, worker), settings)
        (lease,) = pool.request(*catalog.offered)
        await lease.wait()
        lease.release()
        return pool

    def socket(self):
        return socket.create_connection(self.address)

    def post(self, path, body):
        reply = self.http.post(f"/v1/{path}", json=body)
        assert reply.status_code == 200, reply.text
        return reply

    def refusal(self, path, body, status=400):
        reply = self.http.post(f"/v1/{path}", **{"content" if isinstance(body, bytes) else "json": body})
        assert reply.status_code == status, reply.text
        spec.validate(reply.json()["error"], "ErrorPayload")
        return reply.json()["error"]

    def events(self, **body):
        events = frames(self.post("responses", body | {"stream": True}).text)
        spec.check_events(events)
        return events

    def respond(self, stream=False, **body):
        return (
            self.events(**body)[-1]["response"] if stream else spec.check_response(self.post("responses", body).json())
        )

    def chunks(self, **body):
        return frames(self.post("chat/completions", body | {"stream": True}).text)

    def chat(self, stream=False, **body):
        if stream:
            return joined(self.chunks(**body, stream_options={"include_usage": True}))
        return self.post("chat/completions", body).json()

    def ask(self, way, question="Hello", tools=(), **options):
        """One question in one of the four WAYS. Gives the items, and whether they were complete."""
        api, stream = way
        if api == "responses":
            response = self.respond(stream, input=question, tools=list(tools), **options)
            return plain_items(response), response["status"] == "completed"
        tools = [{"type": "function", "function": tool} for tool in tools]
        choice = self.chat(stream, messages=[{"role": "user", "content": question}], tools=tools, **_for_chat(options))
        return chat_items(choice["choices"][0]["message"]), choice["choices"][0]["finish_reason"] != "length"


WAYS = [(api, stream) for api in ("responses", "chat") for stream in (False, True)]


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.005)
    return result


def _for_chat(options):
    options = dict(options)
    if limit := options.pop("max_output_tokens", None):
        options["max_tokens"] = limit
    if format := options.pop("text", {}).get("format"):
        options["response_format"] = {"type": format["type"], "json_schema": format}
    if isinstance(choice := options.get("tool_choice"), dict):
        named = [{"type": "function", "function": {"name": tool["name"]}} for tool in choice.get("tools", [choice])]
        allowed = {"type": "allowed_tools", "allowed_tools": {"mode": choice.get("mode"), "tools": named}}
        options["tool_choice"] = allowed if "tools" in choice else named[0]
    return options


def frames(text):
    *blocks, done, rest = text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    events = []
    for block in blocks:
        *names, data = block.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert names == ([f"event: {events[-1]['type']}"] if "type" in events[-1] else [])
    return events


def joined(chunks):
    """The completion that a client makes of its chunks."""
    assert len({chunk["id"] for chunk in chunks}) == 1
    choices = {}
    for part in (choice for chunk in chunks for choice in chunk["choices"]):
        choice = choices.setdefault(part["index"], {"index": part["index"], "message": {}, "logprobs": None})
        assert not choice.get("finish_reason")
        choice["finish_reason"], said = part["finish_reason"], choice["message"]
        if part["logprobs"]:
            earlier = choice["logprobs"]["content"] if choice["logprobs"] else []
            choice["logprobs"] = part["logprobs"] | {"content": earlier + part["logprobs"]["content"]}
        for key, value in part["delta"].items():
            if key != "tool_calls":
                said[key] = said.get(key, "") + value
        for delta in part["delta"].get("tool_calls", []):
            calls = said.setdefault("tool_calls", [])
            kind, key = ("custom", "input") if "custom" in delta else ("function", "arguments")
            if delta["index"] == len(calls):
                calls.append({name: value for name, value in delta.items() if name != "index"})
            else:
                calls[delta["index"]][kind][key] += delta[kind][key]
    for said in (choice["message"] for choice in choices.values()):
        said["content"] = said["content"] or (None if "tool_calls" in said else "")
    return chunks[-1] | {"object": "chat.completion", "choices": [choices[index] for index in sorted(choices)]}


def plain_items(response):
    def plain(item):
        if "content" in item:
            return {"type": item["type"], "text": item["content"][0]["text"]}
        return call(item["name"]) | {"arguments": item["input"] if "input" in item else parsed(item["arguments"])}

    return [plain(item) for item in response["output"]]


def chat_items(said):
    calls = [entry["function"] for entry in said.get("tool_calls", [])]
    return [
        *([thought(said["reasoning_content"])] if "reasoning_content" in said else []),
        *([message(said["content"])] if said["content"] else []),
        *(call(function["name"]) | {"arguments": parsed(function["arguments"])} for function in calls),
    ]
