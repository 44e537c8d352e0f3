"""The one client for every server. It only notes when bytes arrive, and parses afterwards, to stay off the cores."""

import http.client
import re
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import msgspec

CHAT, RESPONSES = "chat/completions", "responses"
_TEXT = re.compile(rb'"(?:reasoning_content|reasoning|content|delta)": ?"[^"]')


@dataclass
class Reply:
    sent: float
    first_token: float = 0
    arrivals: list[float] = field(default_factory=list)
    parts: list[bytes] = field(default_factory=list)

    @property
    def seconds(self):
        return self.arrivals[-1] - self.sent

    @property
    def json(self):
        return msgspec.json.decode(b"".join(self.parts))

    @property
    def events(self):
        return [msgspec.json.decode(data) for data in re.findall(rb"(?m)^data: ?(\{.*)", b"".join(self.parts))]

    @property
    def deltas(self):
        return [choice["delta"] for event in self.events for choice in event["choices"]]

    @property
    def message(self):
        """What an agent sends back of a streamed chat completion, reasoning included."""
        deltas, calls = self.deltas, {}
        for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or ()):
            function = {"name": piece["function"].get("name"), "arguments": ""}
            call = calls.setdefault(piece["index"], {"id": piece.get("id"), "type": "function", "function": function})
            call["function"]["arguments"] += piece["function"].get("arguments") or ""
        return {
            "role": "assistant",
            "reasoning_content": "".join(d.get("reasoning_content") or d.get("reasoning") or "" for d in deltas),
            "content": "".join(delta.get("content") or "" for delta in deltas),
        } | ({"tool_calls": list(calls.values())} if calls else {})


class Client:
    """One connection, which is kept alive."""

    def __init__(self, url, model):
        self._address, self._model = urlsplit(url), model
        kind = http.client.HTTPSConnection if self._address.scheme == "https" else http.client.HTTPConnection
        self._connection = kind(self._address.netloc, timeout=300)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._connection.close()

    def answers(self):
        try:
            self._connection.request("GET", f"{self._address.path}/models")
            return self._connection.getresponse().status == 200
        except OSError:
            return False

    def post(self, path, body, at_first_token=lambda: None, leave=lambda: False):
        encoded = msgspec.json.encode({"model": self._model, "temperature": 0} | body)
        reply = Reply(time.perf_counter())
        self._connection.request("POST", f"{self._address.path}/{path}", encoded, {"content-type": "application/json"})
        with self._connection.getresponse() as response:
            if response.status != 200:
                raise RuntimeError(f"{path} answered {response.status}: {response.read(500)!r}")
            while not leave() and (part := response.read1()):
                reply.arrivals.append(time.perf_counter())
                reply.parts.append(part)
                if not reply.first_token and _TEXT.search(part):
                    reply.first_token = reply.arrivals[-1]
                    at_first_token()
        return reply


def question(text, **options):
    return {"messages": [{"role": "user", "content": text}], "stream": True} | options


def for_responses(chat):
    """The same request to the Responses API, where it is not stored."""
    body = {"store": False} | chat
    body["input"] = [item for message in body.pop("messages") for item in _items(message)]
    body["tools"] = [{"type": "function"} | tool["function"] for tool in body.get("tools", ())]
    if "max_tokens" in body:
        body["max_output_tokens"] = body.pop("max_tokens")
    if format := body.pop("response_format", None):
        body["text"] = {"format": {"type": "json_schema"} | format["json_schema"]}
    if body.pop("logprobs", False):
        body["include"] = ["message.output_text.logprobs"]
    return body


def _items(message):
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        return
    if thought := message.get("reasoning_content"):
        yield {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": thought}]}
    if message["content"]:
        yield {"role": message["role"], "content": message["content"]}
    for call in message.get("tool_calls", ()):
        yield {"type": "function_call", "call_id": call["id"]} | call["function"]
