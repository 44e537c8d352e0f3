"""How often a small model at temperature 1 completes a constrained request, and whether what completes is valid."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


SHORT = {"type": "string", "maxLength": 24}
SCHEMAS = {
    "get_weather": closed(city=SHORT, unit={"enum": ["celsius", "fahrenheit"]}),
    "set_alarm": closed(hour={"type": "integer", "minimum": 0, "maximum": 23}, repeat={"type": "boolean"}),
    "tag_note": closed(
        tags={"type": "array", "items": SHORT, "maxItems": 3}, owner={"anyOf": [SHORT, {"type": "null"}]}
    ),
}
QUESTIONS = ["hello", "What is the weather in Lima?", "Wake me at seven.", "Tag my note on tides.", "Tell me a joke."]
DEMANDS = ["required", "named", "strict", "schema"]


def trial(server, number):
    """Returns whether the request completed. Raises if it did, and is not valid."""
    combinations = list(itertools.product(["responses", "chat"], [True, False], DEMANDS))
    api, thinks, demand = combinations[number % len(combinations)]
    name = list(SCHEMAS)[number % len(SCHEMAS)]
    tools = [{"name": key, "parameters": schema, "strict": demand == "strict"} for key, schema in SCHEMAS.items()]
    options = {
        "required": {"tools": tools, "tool_choice": "required"},
        "named": {"tools": tools, "tool_choice": {"type": "function", "name": name}},
        "strict": {"tools": tools, "tool_choice": "required"},
        "schema": {"text": {"format": {"type": "json_schema", "name": name, "schema": SCHEMAS[name]}}},
    }[demand]
    options |= {"enable_thinking": thinks, "thinking_budget": 24, "temperature": 1, "seed": number}
    items, complete = server.ask((api, number % 3 == 0), QUESTIONS[number % 5], max_output_tokens=320, **options)
    if complete:
        answers = [item for item in items if item["type"] != "reasoning"]
        assert answers and (thinks or answers == items), items
        for item in answers:
            assert item["type"] == ("message" if demand == "schema" else "function_call"), items
            assert demand != "named" or item["name"] == name, items
            value = json.loads(item["text"]) if demand == "schema" else item["arguments"]
            jsonschema.validate(value, SCHEMAS[item.get("name", name)])
    return complete


def completed(server, count):
    server.use(reasoning={"prompted": True})
    with ThreadPoolExecutor(16) as pool:
        return sum(pool.map(lambda number: trial(server, number), range(count)))
