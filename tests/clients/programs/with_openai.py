"""A streamed tool loop with the openai SDK."""

import json
import sys

from openai import OpenAI
from screen import QUESTION, get_weather, show

url, mode = sys.argv[1:]
client = OpenAI(base_url=url, api_key="unused", max_retries=0)
question = {"role": "user", "content": QUESTION}
function = {"name": "get_weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
options = {"model": "test-model", "tools": [{"type": "function", **function}]}


def display(event):
    if event.type == "response.reasoning_summary_text.delta":
        show("reasoning", event.delta)
    elif event.type == "response.output_text.delta":
        show("text", event.delta)


def results(response):
    return [
        {"type": "function_call_output", "call_id": item.call_id, "output": get_weather(**json.loads(item.arguments))}
        for item in response.output
        if item.type == "function_call"
    ]


def streamed(**body):
    with client.responses.stream(**options, **body) as events:
        for event in events:
            display(event)
        return events.get_final_response()


def stateless():
    history = [question]
    while owed := results(response := streamed(input=history, store=False)):
        history += [*response.output, *owed]


def stored():
    response = streamed(input=[question])
    while owed := results(response):
        response = streamed(input=owed, previous_response_id=response.id)


def websocket():
    with client.responses.connect() as connection:
        connection.response.create(**options, input=[question], store=False)
        for event in connection:
            display(event)
            if event.type in ("error", "response.failed", "response.incomplete"):
                sys.exit(event.to_json())
            if event.type == "response.completed":
                if not (owed := results(event.response)):
                    return
                connection.response.create(**options, input=owed, previous_response_id=event.response.id, store=False)


def chat():
    history, tools = [question], [{"type": "function", "function": function}]
    while history[-1]["role"] != "assistant":
        with client.chat.completions.stream(model="test-model", messages=history, tools=tools) as events:
            for delta in (choice.delta for event in events if event.type == "chunk" for choice in event.chunk.choices):
                show("reasoning", getattr(delta, "reasoning_content", None))
                show("text", delta.content)
            message = events.get_final_completion().choices[0].message
        history.append(message.to_dict())
        for call in message.tool_calls or []:
            result = get_weather(**json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})


{"stateless": stateless, "stored": stored, "websocket": websocket, "chat": chat}[mode]()
