"""Inputs that no cache has seen, and outputs that no draft can guess."""

import json
import random
import secrets
import sysconfig
from functools import cache
from pathlib import Path

from tests.bench import loops


def mark():
    """Unlike any other, and always the same number of tokens."""
    return f"{secrets.randbelow(10**8):08}"


@cache
def _vocabulary(folder, shortest):
    pieces = (piece[1:] for piece in folder.tokenizer.get_vocab() if piece.startswith("Ġ"))
    return sorted(piece for piece in pieces if piece.isascii() and piece.isalpha() and len(piece) >= shortest)


def words(folder, count, shortest=3):
    """At random, one token each."""
    return " ".join(random.choices(_vocabulary(folder, shortest), k=count))


def answer(text, thought="Simple."):
    return loops.Turn(think=thought, say=text).written


@cache
def _source_code():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    return "".join(file.read_text(encoding="utf-8") for file in files[:40])


def many_tools(count):
    about = "Looks up records of kind {} in workspace {}, and returns those that match, the newest first."
    extra = [loops.tool(f"find_{n}", about.format(n, mark()), query="Words to match") for n in range(count - 4)]
    return loops.tools(mark()) + extra


def history(folder, tokens, characters_per_file=4000):
    """An agent that has read that many tokens of Python's own library, file by file."""
    messages = [{"role": "system", "content": loops.SYSTEM}, {"role": "user", "content": f"Review change {mark()}."}]
    for start in range(0, len(_source_code()), characters_per_file):
        name, text = mark(), _source_code()[start : start + characters_per_file]
        function = {"name": "read_file", "arguments": json.dumps({"path": f"{name}.py"})}
        call = {"id": f"call_{name}", "type": "function", "function": function}
        messages += [
            {"role": "assistant", "reasoning_content": f"Next is {name}.", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": f"# {name}.py\n{text}"},
        ]
        if (tokens := tokens - _length(folder, text)) <= 0:
            break
    return messages


@cache
def _length(folder, text):
    return len(folder.encode(text))


def form(folder, fields):
    """A strict response format of its own, and a JSON text that fits it."""
    document = {key: words(folder, 8) for key in words(folder, fields).split()}
    properties = {key: {"type": "string"} for key in document}
    schema = {"type": "object", "properties": properties, "required": list(document), "additionalProperties": False}
    format = {"type": "json_schema", "json_schema": {"name": "form", "strict": True, "schema": schema}}
    return format, json.dumps(document)
