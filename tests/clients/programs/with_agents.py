"""A streamed tool loop with openai-agents."""

import asyncio
import sys

import agents
from openai import AsyncOpenAI
from screen import QUESTION, get_weather, show

KINDS = {"response.reasoning_summary_text.delta": "reasoning", "response.output_text.delta": "text"}


async def main(url, mode):
    agents.set_tracing_disabled(True)
    client = AsyncOpenAI(base_url=url, api_key="unused", max_retries=0)
    model = {"responses": agents.OpenAIResponsesModel, "chat": agents.OpenAIChatCompletionsModel}[mode]
    agent = agents.Agent("forecaster", model=model("test-model", client), tools=[agents.function_tool(get_weather)])
    async for event in agents.Runner.run_streamed(agent, QUESTION).stream_events():
        if event.type == "raw_response_event" and event.data.type in KINDS:
            show(KINDS[event.data.type], event.data.delta)


asyncio.run(main(*sys.argv[1:]))
