"""What Ponder itself tells a model, where its template does not."""

from collections.abc import Iterable

from app.prompt.template import Messages
from reasoning.format import Pair
from responses.request import Format, JsonObject, JsonSchema, Verbosity
from tools.syntax import Invocation, Syntax, dumps

_EXAMPLE = Invocation("function_name", {"parameter_name": "value"}, "a1b2c3d4e")
_VERBOSITY = {"low": "Keep your answers brief.", "medium": "", "high": "Give thorough, detailed answers."}


def about_tools(tools: Messages) -> str:
    listed = "\n".join(dumps(tool["function"]) for tool in tools)
    return f"# Tools\n\nYou can call these functions:\n{listed}"


def about_calls(syntax: Syntax) -> str:
    return f"To call a function, reply in this form and wait for its result:\n{syntax.write([_EXAMPLE])}"


def about_thinking(pair: Pair) -> str:
    return (
        f"Think first: write a few sentences of reasoning between {pair.opener} and {pair.closer}, "
        "and then give your answer."
    )


def about_answer(format: Format, verbosity: Verbosity) -> Iterable[str]:
    yield _VERBOSITY[verbosity]
    if isinstance(format, JsonObject):
        yield "Give your final answer as a JSON object, and nothing else."
    elif isinstance(format, JsonSchema):
        yield format.description or ""
        yield f"Give your final answer as JSON that follows this schema, and nothing else:\n{dumps(format.schema)}"
