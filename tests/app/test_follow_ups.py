"""What a follow-up turn has to prefill, counted in tokens."""

import datetime
import json
import random

import pytest
from msgspec import structs

from app.dialect.reader import Expectation, Reader
from app.prompt import clock
from app.prompt.encoder import Encoder
from app.prompt.prompter import Prompter
from app.prompt.turns import Turn
from app.prompt.vocabulary import Vocabulary
from config.layers import combine
from reasoning.markers import markers
from responses.builder import Builder
from responses.request import parse_request
from responses.response import Response, Usage
from tests import corpus
from tests.reading import chop
from tests.scripted import make_model
from tests.server import until
from tools.syntax import Invocation, fill
from tools.toolbox import Toolbox

PARAMETERS = {
    "type": "object",
    "properties": {key: {"type": "string", "description": "A."} for key in ("path", "mode")},
}
TOOLS = [{"type": "function", "name": "read", "description": "Reads.", "parameters": PARAMETERS}]
THOUGHT = "Let me think about what the user asks, and about the tools that there are."

NEVER_SHOW_REASONING = {
    *("qwq", "deepseek-r1-distill", "deepseek-v3.1", "exaone-4", "nemotron-nano-v2"),
    *("granite-3.3", "smollm3", "olmo-3-think", "hunyuan-a13b"),
}
DROP_A_LOOPS_REASONING = {
    *("envelope", "channels", "qwen3", "qwen3-thinking", "qwen3.5", "deepseek-v3.2", "glm-4.5", "gpt-oss", "gemma-4"),
    *("minimax-m2", "kimi-k2-thinking", "nemotron-3", "command-r7b", "step-3.5", "lfm2.5", "lfm3", "solar-open"),
}
MOVE_THE_TOOLS = {"mistral-nemo", "mistral-small-3.2"}
REFRAME_A_RESULT = {"hermes-3", "apertus"}
WRITE_THEIR_OWN_IDS = {"mistral-nemo", "mistral-small-3.2", "solar-open"}  # which Ponder replaces
REWRITE_IN_A_LOOP = NEVER_SHOW_REASONING | REFRAME_A_RESULT | WRITE_THEIR_OWN_IDS
REWRITE_FOR_A_USER = NEVER_SHOW_REASONING | REFRAME_A_RESULT | DROP_A_LOOPS_REASONING | MOVE_THE_TOOLS
REWRITE_FOR_A_USER |= {"llama-4-json"}  # by one newline


class Conversation:
    """A client and a model, without an engine. The model splits its words where no tokenizer would."""

    def __init__(self, name, folder):
        self.name, self.dialect = name, corpus.dialect(name)
        known = {*self.dialect.format.markup, *markers(" ".join(self.dialect.syntax.texts))}
        self.vocabulary = Vocabulary(make_model(folder, "", sorted(known), stop_tokens=self.dialect.stop_tokens))
        self.prompter = Prompter(corpus.template(name), self.dialect, combine([]), list(self.vocabulary.controls))
        self.encoder = Encoder(self.vocabulary, self.prompter.shield, self.dialect.stop_tokens)
        self.request = parse_request({"tools": TOOLS, "instructions": "Be brief.", "enable_thinking": True})
        self.items, self.cached = [], []

    def send(self, item):
        """Returns how many of the tokens that the engine has cached are of no more use."""
        self.items += parse_request({"input": [item]}).input
        self.prompt = self.prompter.build(self.request, self.items, Toolbox(self.request.tools))
        self.encoded = self.encoder.encode("", self.prompt.text)
        shared = next(
            (i for i, (a, b) in enumerate(zip(self.cached, self.encoded.ids, strict=False)) if a != b), len(self.cached)
        )
        return len(self.cached) - shared

    def answer(self, text="", call=None):
        format, opening = self.dialect.format, self.prompt.opening
        pair = format.own_pair if opening.state != "answering" else None
        raw = ("" if opening.pair else pair.start) + THOUGHT + pair.end if pair else ""
        if call:
            number = str(sum(hasattr(item, "arguments") for item in self.items))
            syntax = structs.replace(self.dialect.syntax, call=fill(self.dialect.syntax.call, index=number))
            raw += syntax.write([call]).removeprefix(format.channels.start if pair and format.channels else "")
        else:
            raw += format.write_answer(text)
        tokens = [id for chunk in chop(raw, random.Random(0)) for id in self.vocabulary.encode(chunk)]
        expectation = Expectation(format, self.dialect.syntax, opening, {"read": PARAMETERS})
        reader, builder = Reader(expectation), Builder(Response.answering(self.request, "", self.request), "text", str)
        builder.add(reader.feed(raw) + reader.finish())
        builder.complete(Usage.count(0, 0, 0, 0))
        self.encoder.remember(self.encoded, expectation, tokens)
        self.items += builder.response.output
        self.cached = [*self.encoded.ids, *tokens]
        return builder.response.output[-1]


@pytest.mark.parametrize("name", corpus.ALL)
def test_a_follow_up_keeps_all_that_is_cached_unless_the_template_rewrites_it(name, tmp_path):
    talk = Conversation(name, tmp_path)
    talk.send({"role": "user", "content": "Read both files."})
    lost = []
    for path in ("a.py", "b.py"):
        call = talk.answer(call=Invocation("read", {"path": path, "mode": "all"}, "zzzzzzzzz"))
        lost.append(talk.send({"type": "function_call_output", "call_id": call.call_id, "output": "Its text."}))
    talk.answer("Both are fine, and there is nothing more to do in either of them.")
    after_user = talk.send({"role": "user", "content": "Thanks."})
    assert (max(lost) == 0, after_user == 0) == (name not in REWRITE_IN_A_LOOP, name not in REWRITE_FOR_A_USER), (
        lost,
        after_user,
    )


RAW = '<think>\nHm.\n</think>\n\n<tool_call>\n{"arguments":{"path":"a"},"name":"read"}\n</tool_call>'


def follow_up(server, script, change=lambda output: output):
    question = {"role": "user", "content": f"Read it. {random.random()}"}
    script.say([token for char in RAW for token in script.encode(char)])
    first = server.respond(input=[question], tools=TOOLS)
    result = {"type": "function_call_output", "call_id": first["output"][1]["call_id"], "output": "a"}
    second = server.respond(input=[question, *change(first["output"]), result], tools=TOOLS)
    return first["usage"], second["usage"], script.prompts[-1]


def test_a_replayed_turn_gets_the_tokens_that_the_model_wrote(server, script):
    first, second, prompt = follow_up(server, script)
    assert RAW in script.decode(prompt)
    assert second["input_tokens_details"]["cached_tokens"] >= first["total_tokens"]


@pytest.mark.parametrize(
    "change",
    [
        lambda output: [output[0], output[1] | {"arguments": json.dumps({"path": "b"})}],
        lambda output: [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Other."}]}, output[1]],
    ],
    ids=["arguments", "reasoning"],
)
def test_a_turn_that_the_client_changed_gets_a_fresh_encode(server, script, change):
    prompt = follow_up(server, script, change)[2]
    assert prompt == script.encode(script.decode(prompt))
    assert '{"name": "read", "arguments": {"path": "' in script.decode(prompt)


def test_the_cache_of_text_changes_no_ids(server, script):
    profile, chance = server.profile, random.Random(3)
    words = ["<|im_end|>", "<|im_start|>", "<think>", "the", " weather", "\n", "é", "<"]
    for _ in range(300):
        text = "".join(chance.choices(words, k=chance.randint(1, 9)))
        assert profile.encoder.encode("", text).ids.tolist() == script.encode(text)


def test_the_rewritten_history_is_read_into_the_cache_during_a_pause(server, script):
    script.say(f"<think>\n{'Hm. ' * 50}\n</think>\n\n{'An answer that is long enough. ' * 30}")
    history = [{"role": "user", "content": f"Think. {random.random()}"}]
    history += server.respond(input=history)["output"]
    until(lambda: any(history[0]["content"] in script.decode(prompt) for prompt in script.prefilled))
    usage = server.respond(input=[*history, {"role": "user", "content": "So?"}], max_output_tokens=1)["usage"]
    assert "Hm." not in script.decode(script.prompts[-1])
    assert usage["input_tokens"] - usage["input_tokens_details"]["cached_tokens"] <= 16


def test_the_clock_stands_still_for_a_conversation_and_not_for_a_new_one(monkeypatch):
    class Ticking(datetime.datetime):
        ticks = iter(range(1, 9))

        @classmethod
        def now(cls):
            return datetime.datetime(2027, 1, next(cls.ticks))

    monkeypatch.setattr(clock, "datetime", Ticking)
    time_for, opening = clock.Clock().time_for, [Turn("system", "a"), Turn("user", "b")]
    longer = [*opening, Turn("assistant", "c"), Turn("user", "d")]
    assert [time_for(turns).day for turns in (opening, longer, longer, opening)] == [1, 1, 1, 2]
