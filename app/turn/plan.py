"""Plans a request: everything that can be decided, or refused, before the model writes a token."""

import logging
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from app.dialect.reader import Expectation
from app.engine.protocol import Steering, Task
from app.models.model import Model, Profile
from app.prompt.encoder import Encoded
from app.prompt.prompter import Prompt
from app.turn.fitting import fitted
from config.layers import first_set
from reasoning.format import Opening, ReasoningFormat
from responses import limits
from responses.errors import ContextExceeded, InvalidRequest
from responses.items import AdditionalTools, Item
from responses.request import Request
from responses.tools import HostedTool
from tools.choice import Demand
from tools.grammar.calls import writes_raw
from tools.grammar.lark import accepts
from tools.grammar.turn import MUST_ANSWER, binds, turn_grammar
from tools.parser import Binding
from tools.toolbox import Toolbox

log = logging.getLogger(__name__)


class Plan(Struct, frozen=True):
    model: Model
    owner: str
    request: Request
    items: Sequence[Item]  # those that the prompt shows
    encoded: Encoded
    toolbox: Toolbox
    demand: Demand
    expectation: Expectation
    task: Task
    continues: bool  # the prompt ends in the middle of the answer

    def grammar(self) -> str:
        return _grammar(self.model.profile, self.expectation, self.demand)


def make_plan(model: Model, owner: str, request: Request, items: Sequence[Item]) -> Plan:
    profile, context = model.profile, model.engine.ready.context_size
    toolbox = _toolbox(profile, request, items)
    demand = Demand.of(request, toolbox)
    if stranger := next((id for id in request.logit_bias if not 0 <= id < profile.vocabulary.size), None):
        raise InvalidRequest(f"`logit_bias` has {stranger}, which is not a token of this model.", param="logit_bias")

    items, prompt, encoded = fitted(model, owner, request, items, toolbox, refuses=True)
    ids = encoded.ids
    if len(ids) >= context:
        raise ContextExceeded(len(ids), context)
    if not ids:
        raise InvalidRequest("The prompt is empty.", param="input")

    expectation = _expect(profile, prompt, demand)
    task = Task(
        prompt=ids,
        max_tokens=min(request.max_output_tokens or context, context - len(ids)),
        sampling=first_set(request, profile.sampling),
        stop_tokens=profile.stop_ids,
        seed=request.seed,
        logit_bias=request.logit_bias,
        top_logprobs=request.top_logprobs if request.wants_logprobs else None,
        steering=_steer(profile, prompt, expectation, demand),
        cache_salt=owner or None,
        images=tuple(prompt.pictures),
    )
    return Plan(model, owner, request, items, encoded, toolbox, demand, expectation, task, bool(prompt.begun))


def count_tokens(model: Model, owner: str, request: Request, items: Sequence[Item]) -> int:
    return len(fitted(model, owner, request, items, _toolbox(model.profile, request, items)).encoded.ids)


def _expect(profile: Profile, prompt: Prompt, demand: Demand) -> Expectation:
    format, syntax, opening = profile.dialect.format, profile.dialect.syntax, prompt.opening
    if profile.settings.reasoning.disable:
        format, opening = ReasoningFormat(defaults=()), Opening("continuing")
    binding: Binding = "answer" if demand.answer is not None else "calls" if binds(demand, syntax) else "nothing"
    return Expectation(format, syntax, opening, {f.name: f.parameters for f in demand.allowed}, binding)


def _steer(profile: Profile, prompt: Prompt, expectation: Expectation, demand: Demand) -> Steering | None:
    may_think = bool(expectation.format.pairs or expectation.format.channels)
    budget = prompt.budget if may_think and expectation.opening.state != "continuing" else None
    if expectation.binding == "nothing" and budget is None:
        return None
    grammar = _grammar(profile, expectation, demand)
    begun = prompt.begun and expectation.format.write_answer(prompt.begun)
    if begun and not accepts(grammar, MUST_ANSWER + begun, whole=False):
        raise InvalidRequest(
            "The last assistant message cannot be continued in the format or with the call that is required.",
            param="input",
        )
    return Steering(expectation.untyped(), grammar, budget, begun)


def _grammar(profile: Profile, expectation: Expectation, demand: Demand) -> str:
    parallel = profile.dialect.manners.parallel_calls
    return turn_grammar(expectation.format, expectation.syntax, demand, parallel=parallel)


def _toolbox(profile: Profile, request: Request, items: Sequence[Item]) -> Toolbox:
    tools = [*request.tools, *(tool for item in items if isinstance(item, AdditionalTools) for tool in item.tools)]
    toolbox = Toolbox(tools)
    limits.check_count(functions := list(toolbox.functions.values()), limits.MOST_TOOLS, "tools")
    limits.check_schemas((function.grammar or function.parameters for function in functions), "tools")
    limits.check_schemas([request.text.format], "text.format")
    for tool in tools:
        if isinstance(tool, HostedTool):
            _log_once("The tool type %.64r is left out: Ponder runs no tools itself.", tool.kind)
    for function in functions:
        if function.grammar and not writes_raw(profile.dialect.syntax):
            _log_once("The grammar of %r is shown but not enforced: this model escapes its strings.", function.name)
    return toolbox


@lru_cache(maxsize=256)
def _log_once(message: str, subject: str) -> None:
    log.warning(message, subject)
