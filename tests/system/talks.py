"""Conversations in each of the ways that clients hold one. A turn that fails is tried again, as clients do."""

import json
import random
import string
import time
from contextlib import ExitStack

import httpx
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

STYLES = ["chained", "conversation", "keyed", "resent", "chat", "socket"]
KEY = {"authorization": "Bearer key"}
SYSTEM = "You are a careful assistant."


class Talk(ExitStack):
    """`said` holds the questions whose answers were acknowledged, and `responses` those answers."""

    def __init__(self, style, seed):
        super().__init__()
        self.style, self.said, self.responses, self.cached, self.retries = style, [], [], 0, 0
        self._chance, self._name = random.Random(seed), f"talk-{seed}"
        self._http = self.enter_context(httpx.Client(headers=KEY, timeout=60))
        self._history, self._conversation, self._socket = [], None, None

    def turn(self, root):
        question = "".join(self._chance.choices(string.digits, k=600))
        deadline = time.monotonic() + 60
        while True:
            try:
                return self._turn(f"{root}/v1", question)
            except (httpx.HTTPError, WebSocketException, OSError):
                assert time.monotonic() < deadline
                self.retries, self._socket = self.retries + 1, None
                time.sleep(0.1)

    def _turn(self, url, question):
        asked = [*self._history, {"role": "user", "content": question}]
        if self.style == "chat":
            reply = self._post(
                f"{url}/chat/completions", messages=[{"role": "system", "content": SYSTEM}, *asked]
            ).json()
            self._history = [*asked, reply["choices"][0]["message"]]
            self.cached += reply["usage"]["prompt_tokens_details"]["cached_tokens"]
        else:
            response = self._respond(url, {"instructions": SYSTEM} | self._body(url, asked))
            self._history = [*asked, *response["output"]]
            self.cached += response["usage"]["input_tokens_details"]["cached_tokens"]
            self.responses.append(response)
        self.said.append(question)

    def _body(self, url, asked):
        if self.style == "conversation":
            self._conversation = self._conversation or self._post(f"{url}/conversations").json()["id"]
            return {"input": asked[-1:], "conversation": self._conversation}
        if self.style in ("chained", "socket"):
            previous = self.responses[-1]["id"] if self.responses else None
            return {"input": asked[-1]["content"], "previous_response_id": previous}
        return {"input": asked, "prompt_cache_key": self._name if self.style == "keyed" else None}

    def _respond(self, url, body):
        if self.style == "socket":
            address = f"ws{url.removeprefix('http')}/responses"
            self._socket = self._socket or self.enter_context(connect(address, additional_headers=KEY, proxy=None))
            self._socket.send(json.dumps({"type": "response.create", **body}))
            lines = iter(lambda: self._socket.recv(60), None)
        else:
            text = self._post(f"{url}/responses", stream=True, **body).text
            lines = (line.removeprefix("data: ") for line in text.splitlines() if line.startswith("data: {"))
        for event in map(json.loads, lines):
            assert event["type"] != "error", event
            if event["type"] == "response.completed":
                return event["response"]
        raise ConnectionError

    def _post(self, url, **body):
        reply = self._http.post(url, json=body)
        assert not reply.is_client_error, reply.text
        return reply.raise_for_status()
