"""What the Python programs share: the question, the tool, and a JSON line for each thing a user would see."""

import json

QUESTION = "What is the weather in Tromsø?"


def show(kind, text):
    if text:
        print(json.dumps({"kind": kind, "text": text}))


# Annotated, since the agent frameworks make the tool's schema from the signature.
def get_weather(city: str) -> str:
    """The weather in a city."""
    show("tool", city)
    return "rain, 9 C"
