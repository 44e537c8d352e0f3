"""Builds the text of a request's prompt, and knows in what state it leaves the model."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from app.dialect.dialect import Dialect
from app.prompt import instructions
from app.prompt.clock import Clock
from app.prompt.layout import Layout
from app.prompt.pictures import Picture, pictures_in
from app.prompt.shield import Shield
from app.prompt.template import Messages, Refused, Template
from app.prompt.turns import Turn, after_system, to_turns
from config.settings import DEFAULT_BUDGETS, ModelSettings
from reasoning.format import Opening, Pair
from reasoning.markers import markers
from responses.errors import InvalidRequest
from responses.items import Item
from responses.request import Request
from tools.schema import spelt_out
from tools.toolbox import Toolbox

# The tools that the template is given, and what Ponder adds to the system message.
_Brief = tuple[Messages, list[str]]


class Prompt(Struct, frozen=True):
    text: str  # users' markers in it are still shielded
    opening: Opening
    budget: int | None = None
    begun: str = ""  # the start of the answer, where the request gives it
    pictures: dict[str, Picture] = {}  # by name


class Prompter:
    def __init__(
        self, template: Template, dialect: Dialect, settings: ModelSettings, controls: Sequence[str] = ()
    ) -> None:
        self._dialect = dialect
        self._settings = settings
        self._clock = Clock() if "strftime_now" in template.variables else None
        self._layout = Layout(template, dialect.manners, dialect.format, dialect.syntax)
        # A template's logic looks for its own markers, whether or not they are tokens.
        known = [marker for text in template.strings for marker in markers(text)]
        self.shield = Shield([*controls, *known, *dialect.format.markup, *dialect.stop_tokens])

    def build(self, request: Request, items: Sequence[Item], toolbox: Toolbox) -> Prompt:
        reasoning = self._settings.reasoning
        effort = request.effort or (None if request.thinks and reasoning.effort == "none" else reasoning.effort)
        thinks = request.thinks if request.thinks is not None or effort is None else effort != "none"

        turns = to_turns(items, self._dialect.format, self.shield)
        if request.instructions:
            turns.insert(0, Turn("system", self.shield.hide(request.instructions)))
        if not turns:
            raise InvalidRequest("The request has no input.", param="input", code="missing_required_parameter")
        continues = request.continue_final_message and turns[-1].role == "assistant" and not turns[-1].calls
        begun = turns.pop() if continues else Turn("assistant")

        switches = self._dialect.switches
        variables = {True: switches.preserve, False: switches.forget, None: {}}[reasoning.preserve]
        variables = variables | self._settings.template.kwargs | switches.variables(thinks, effort, reasoning.levels)
        variables |= self.shield.hide_all(request.variables)
        notes = list(map(self.shield.hide, instructions.about_answer(request.text.format, request.text.verbosity)))
        prompted = self._dialect.format.own_pair if reasoning.prompted and thinks is not False else None
        text, opening = self._open(
            self._render(turns, self._briefs(toolbox, prompted), notes, variables), thinks, begun
        )

        budget = request.budget
        if budget is None and (reasoning.budgets or not switches.shortens_thinking):
            budgets = reasoning.budgets if switches.shortens_thinking else DEFAULT_BUDGETS | reasoning.budgets
            budget = budgets.get(effort or ("minimal" if reasoning.prompted else "max"))
        pictures = {picture.name: picture for picture in pictures_in(items)}
        return Prompt(text, opening, budget, self.shield.reveal(begun.text), pictures)

    def _render(self, turns: list[Turn], briefs: Iterator[_Brief], notes: list[str], variables: dict[str, Any]) -> str:
        first = after_system(turns)
        refusals, now = [], self._clock.time_for(turns) if self._clock else None
        for tools, told in briefs:
            added = [Turn("system", text) for text in (*told, *notes) if text]
            try:
                return self._layout.render([*turns[:first], *added, *turns[first:]], tools, variables, now=now)
            except Refused as refusal:
                refusals.append(self.shield.reveal(str(refusal)))
        raise InvalidRequest(f"The model's chat template refused the request: {refusals[-1][:500]}", param="input")

    def _briefs(self, toolbox: Toolbox, prompted: Pair | None) -> Iterator[_Brief]:
        """The ways to offer the tools, best first: templates that take a schema apart raise on some valid ones."""
        functions = [
            {"name": f.name, "description": f.description, "parameters": f.parameters}
            for f in toolbox.functions.values()
        ]
        tools = [{"type": "function", "function": function} for function in self.shield.hide_all(functions)]
        think = [instructions.about_thinking(prompted)] if prompted else []
        if not tools:
            yield [], think
            return
        how = instructions.about_calls(tools, self._dialect.syntax, prompted)
        if self._dialect.manners.shows_tools:
            told = [*think, how] if self._dialect.explains_calls else think
            yield tools, told
            yield list(map(_spelt_out, tools)), told
        yield [], [instructions.about_tools(tools), *think, how]

    def _open(self, text: str, thinks: bool | None, begun: Turn) -> tuple[str, Opening]:
        """Opens or closes the block where the template has not, and writes the start of a turn to continue."""
        format, reasoning = self._dialect.format, self._settings.reasoning
        opening = format.opening(text, reasoning.thinking_start_tokens)
        pair = opening.pair or format.own_pair
        opens = "" if opening.pair or not pair else pair.start
        if pair and opening.state != "answering":
            has_no_switch = thinks is False and not self._dialect.switches.off and not reasoning.prompted
            if begun.text and (begun.thought or opening.pair):
                text, opening = text + opens + begun.thought + pair.end, Opening("answering")
            elif thinks is False and (opening.pair or has_no_switch):
                text, opening = text + opens + pair.end, Opening("answering")
            elif thinks is False:
                opening = Opening("answering")
            elif not begun.text and (begun.thought or reasoning.prompted):
                return text + opens + begun.thought, Opening("thinking", pair)
        if begun.text:
            return text + format.write_answer(begun.text), Opening("continuing")
        return text, Opening("fresh") if reasoning.disable_reasoning_tag_prefill else opening


def _spelt_out(tool: dict[str, Any]) -> dict[str, Any]:
    return tool | {"function": tool["function"] | {"parameters": spelt_out(tool["function"]["parameters"])}}
