"""What Ponder itself tells a model, where its template does not."""

from collections.abc import Iterable

from app.prompt.template import Messages
from reasoning.format import Pair
from responses.request import Format, JsonObject, JsonSchema, Verbosity
from tools.syntax import Invocation, Syntax, dumps

_EXAMPLES = 3
_VERBOSITY = {"low": "Keep your answers brief.", "medium": "", "high": "Give thorough, detailed answers."}


def about_tools(tools: Messages) -> str:
    listed = "\n".join(dumps(tool["function"]) for tool in tools)
    return f"# Tools\n\nYou can call these functions:\n{listed}"


def about_calls(tools: Messages, syntax: Syntax, thinking: Pair | None) -> str:
    """Small models copy an example, so it is made of the real tools, and begins with a thought if one is due."""
    forms = []
    for function in (tool["function"] for tool in tools[:_EXAMPLES]):
        keys = function["parameters"].get("properties")
        call = Invocation(function["name"], dict.fromkeys(keys if isinstance(keys, dict) else (), "..."), "a1b2c3d4e")
        thought = f"{thinking.start}This needs {call.name}.{thinking.end}" if thinking else ""
        forms.append(thought + syntax.write([call]))
    return "\n\n".join(["To call a function, reply in one of these forms, with your own values:", *forms])


def about_thinking(pair: Pair) -> str:
    return f"Think first, between {pair.opener} and {pair.closer}, and then give your answer."


def about_answer(format: Format, verbosity: Verbosity) -> Iterable[str]:
    yield _VERBOSITY[verbosity]
    if isinstance(format, JsonObject):
        yield "Give your final answer as a JSON object, and nothing else."
    elif isinstance(format, JsonSchema):
        yield format.description or ""
        yield f"Give your final answer as JSON that follows this schema, and nothing else:\n{dumps(format.schema)}"
