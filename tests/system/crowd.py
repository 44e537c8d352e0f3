"""One client of the soak. Each kind of request gives its outcome in a word, and raises if it had no clear one."""

import asyncio
import json

import httpx
from PIL import Image
from websockets.asyncio.client import connect

from tests import spec
from tests.images import data_url

IMAGES = [data_url(Image.new("L", (64, 64), shade)) for shade in range(20)]
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


class Visitor:
    def __init__(self, url, chance):
        self.url, self.chance = url, chance
        self.http = httpx.AsyncClient(base_url=url, timeout=None, verify=False)
        self.stored = []
        self._previous = None
        self.kinds = {
            **dict.fromkeys([self.chained, self.streamed, self.chat, self.leaving], 4),
            **dict.fromkeys([self.strict, self.image, self.background, self.socket, self.refused], 1),
        }

    async def visit(self):
        (kind,) = self.chance.choices(list(self.kinds), self.kinds.values())
        async with asyncio.timeout(120):
            return kind.__name__, await kind()

    async def chained(self):
        outcome = await self._post("responses", previous_response_id=self._previous, store=True)
        self._previous = self.stored[-1] if outcome == "completed" and self.chance.random() < 0.7 else None
        return outcome

    async def streamed(self):
        return await self._post("responses", stream=True, tools=[{"name": "f"}], input=f"Call. {self._words()}")

    async def chat(self):
        options = {"stream": self.chance.random() < 0.5, "n": self.chance.choice([1, 1, 2])}
        return await self._post("chat/completions", messages=[{"role": "user", "content": self._words()}], **options)

    async def strict(self):
        return await self._post("responses", text={"format": {"type": "json_schema", "schema": SCHEMA}}, input="Data.")

    async def image(self):
        content = [{"type": "input_image", "image_url": self.chance.choice(IMAGES)}]
        return await self._post("responses", input=[{"role": "user", "content": content}])

    async def refused(self):
        return await self._post("responses", **self.chance.choice([{"input": 7}, {"input": "~ " * 9000}]))

    async def leaving(self):
        """Anywhere: before the body is sent, while it waits, in the prefill or in the stream."""
        body = {"input": f"At length. {self._words()}", "stream": self.chance.random() < 0.7, "store": False}
        data = json.dumps(body).encode()
        request = b"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%b" % (len(data), data)
        _, writer = await asyncio.open_connection(self.http.base_url.host, self.http.base_url.port)
        writer.write(request[: self.chance.choice([None, None, None, -5])])
        await asyncio.sleep(self.chance.choice([0, 0.002, 0.05, 0.3]))
        writer.transport.abort()
        return "left"

    async def background(self):
        cancels = self.chance.random() < 0.5
        reply = await self.http.post("responses", json={"input": "At length." if cancels else "Hi", "background": True})
        if not reply.is_success:
            return _error(reply.json())
        path = f"responses/{reply.json()['id']}"
        if cancels:
            await self.http.post(f"{path}/cancel")
        return _outcome(await self.http.get(path, params={"stream": True}))

    async def socket(self):
        async with connect(f"ws{self.url.removeprefix('http')}/responses", proxy=None, open_timeout=None) as socket:
            await socket.send(json.dumps({"type": "response.create", "input": self._words(), "store": False}))
            async for frame in socket:
                if (event := json.loads(frame))["type"] in spec.TERMINAL:
                    return _ending(event["response"])
                if "status" in event:
                    return _error(event)
        raise AssertionError("The socket closed without an ending.")

    async def _post(self, path, **body):
        reply = await self.http.post(path, json={"input": self._words(), "store": False} | body)
        if body.get("store") and reply.is_success:
            self.stored.append(reply.json()["id"])
        return _outcome(reply)

    def _words(self):
        """Few different ones, since the tokenizer keeps thousands for each thread, and would fill up for minutes."""
        return " ".join(map(str, self.chance.choices(range(1000, 1200), k=self.chance.choice([4, 12, 120]))))


def _outcome(reply):
    if "event-stream" not in reply.headers["content-type"]:
        return reply.json().get("status", "completed") if reply.is_success else _error(reply.json())
    *_, last, done = (line.removeprefix("data: ") for line in reply.text.splitlines() if line.startswith("data: "))
    assert done == "[DONE]"
    if "response" in (event := json.loads(last)):
        assert event["type"] in spec.TERMINAL
        return _ending(event["response"])
    if "error" in event:
        return _error(event)
    assert event["choices"][0]["finish_reason"]
    return "completed"


def _ending(response):
    return _error(response) if response["error"] else response["status"]


def _error(body):
    assert body["error"]["message"]
    return body["error"]["code"]
