"""The least that Litestar can spend on a chat completion: no template, engine, parser or store."""

import sys

import msgspec
import uvicorn
from litestar import Litestar, Request, Response, get, post
from litestar.response import Stream


async def chunks(count):
    for _ in range(count):
        chunk = {"id": "0", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": " word"}}]}
        yield b"data: %b\n\n" % msgspec.json.encode(chunk)
    yield b"data: [DONE]\n\n"


@post("/v1/chat/completions", status_code=200)
async def complete(request: Request) -> Response:
    body = await request.json()
    if body.get("stream"):
        return Stream(chunks(body["max_tokens"]), media_type="text/event-stream")
    return Response({"choices": [{"index": 0, "message": {"role": "assistant", "content": "word"}}]})


@get("/v1/models")
async def models() -> dict[str, list[str]]:
    return {"data": []}


if __name__ == "__main__":
    uvicorn.run(Litestar([complete, models]), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
