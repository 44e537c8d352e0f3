"""A streamed tool loop with pydantic-ai."""

import asyncio
import sys

from pydantic_ai import Agent, messages
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from screen import QUESTION, get_weather, show


async def display(_context, events):
    async for event in events:
        match event:
            case messages.PartStartEvent(part=messages.ThinkingPart(content=text)):
                show("reasoning", text)
            case messages.PartDeltaEvent(delta=messages.ThinkingPartDelta(content_delta=text)):
                show("reasoning", text)
            case messages.PartStartEvent(part=messages.TextPart(content=text)):
                show("text", text)
            case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                show("text", text)


async def main(url, mode):
    model = OpenAIChatModel if mode == "chat" else OpenAIResponsesModel
    agent = Agent(
        model("test-model", provider=OpenAIProvider(base_url=url, api_key="unused")),
        tools=[get_weather],
        model_settings={"openai_send_reasoning_ids": True} if mode == "reasoning-ids" else {},
    )
    await agent.run(QUESTION, event_stream_handler=display)


asyncio.run(main(*sys.argv[1:]))
