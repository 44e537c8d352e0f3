"""Runs raw output through a dialect's reader, and gives the items in the corpus's notation."""

import json
import random

from app.dialect.reader import Expectation, Reader
from responses.pieces import Arguments, Call, Close, Text, Thought


def read(dialect, opening, chunks, tools=None, *, cut=False, binding="nothing"):
    reader = Reader(Expectation(dialect.format, dialect.syntax, opening, tools or {}, binding))
    pieces = [piece for chunk in chunks for piece in reader.feed(chunk)]
    return items(pieces + reader.finish(cut=cut))


def items(pieces):
    found, is_open = [], None
    for piece in pieces:
        match piece:
            case Thought(text) | Text(text):
                if is_open is not type(piece):
                    found.append(thought("") if isinstance(piece, Thought) else message(""))
                found[-1]["text"] += text
            case Call(name):
                found.append(call(name) | {"arguments": ""})
            case Arguments(text):
                found[-1]["arguments"] += text
        is_open = None if isinstance(piece, Close) else type(piece)
    return [item | {"arguments": parsed(item["arguments"])} if "arguments" in item else item for item in found]


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def thought(text):
    return {"type": "reasoning", "text": text}


def message(text):
    return {"type": "message", "text": text}


def call(name, /, **arguments):
    return {"type": "function_call", "name": name, "arguments": arguments}


def chop(text, chance, longest=9):
    chunks = []
    while text:
        size = chance.randint(1, longest)
        chunks.append(text[:size])
        text = text[size:]
    return chunks


def read_any_way(dialect, opening, raw, tools=None, **options):
    """The items, having seen that they are the same whole, character by character, and in random chunks."""
    whole = read(dialect, opening, [raw], tools, **options)
    assert read(dialect, opening, raw, tools, **options) == whole
    assert read(dialect, opening, chop(raw, random.Random(raw)), tools, **options) == whole
    return whole
