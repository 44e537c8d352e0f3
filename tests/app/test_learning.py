"""Kinds of template that the corpus lacks, each on a small template made for the purpose."""

import pytest

from app.dialect.check import self_check
from app.dialect.learn import learn_dialect
from app.prompt.prompter import Prompter
from app.prompt.template import Template
from config.layers import combine
from responses.request import parse_request
from tests.app.test_history import HISTORIES, TOOLS, words
from tests.reading import call, message, read_any_way, thought
from tests.tools.shapes import takes
from tools.choice import Demand
from tools.grammar.lark import accepts
from tools.grammar.turn import MUST_ANSWER, turn_grammar
from tools.toolbox import Toolbox

PARTS = {
    "top": "{% if tools %}<|turn|>tools\n{{ tools | tojson }}<|stop|>{% endif %}",
    "thought": "{% if m.reasoning %}<think>{{ m.reasoning }}</think>{% endif %}",
    "text": "{{ m.content }}",
    "call": "<call>{{ name }} {{ args | tojson }}</call>",
    "prompt": "",
}
SKELETON = """@top
{%- for m in messages %}<|turn|>{{ m.role }}
{% if m.role == "assistant" %}@thought{% endif %}@text
{%- for c in m.tool_calls or [] %}{% set name, args = c.function.name, c.function.arguments %}@call{% endfor -%}
<|stop|>
{%- endfor %}
{%- if add_generation_prompt %}<|turn|>assistant
@prompt{% endif %}"""

PLACE = takes(zip="string", floor="integer", open="boolean")
SAVE = takes(n="integer", code="string", at=PLACE, tags={"type": "array", "items": {"type": "string"}})
OFFERED = [{"name": "save", "parameters": SAVE, "strict": True}]
RAW = "{{ v if v is string else v | tojson }}"


def each(argument, separator=""):
    return f"{{% for k, v in args.items() %}}{argument}{{{{ '' if loop.last else '{separator}' }}}}{{% endfor %}}"


class Model:
    def __init__(self, **parts):
        source = SKELETON
        for name, part in (PARTS | parts).items():
            source = source.replace(f"@{name}", part)
        self.template = Template({"default": source}, {})
        self.dialect = learn_dialect(self.template, ["<|stop|>"], combine([]))

    def prompt(self, **body):
        request, prompter = parse_request(body), Prompter(self.template, self.dialect, combine([]))
        built = prompter.build(request, request.input, Toolbox(request.tools))
        return built.opening, prompter.shield.reveal(built.text)

    def read(self, raw, **body):
        return read_any_way(self.dialect, self.prompt(input="Hi", **body)[0], raw, {"save": SAVE})

    def admits(self, raw):
        request = parse_request({"tools": OFFERED, "tool_choice": "required"})
        demand = Demand.of(request, Toolbox(request.tools))
        grammar = turn_grammar(self.dialect.format, self.dialect.syntax, demand, parallel=True)
        return accepts(grammar, MUST_ANSWER + raw)


def marked(start, end):
    return f"{{% if m.reasoning %}}{start}{{{{ m.reasoning }}}}{end}{{% endif %}}"


REASONING = {
    "small letters in brackets": ({"thought": marked("[mull]", "[/mull]")}, "[mull]Hm.[/mull]Yes."),
    "brackets outside ASCII": ({"thought": marked("⟦think⟧", "⟦/think⟧"), "prompt": "⟦think⟧"}, "Hm.⟦/think⟧Yes."),
    "a sentence that only the prompt has": (
        {"thought": marked("", "\n[OVER]\n"), "prompt": "My reasoning follows:\n"},
        "Hm.\n[OVER]\nYes.",
    ),
    "a wrapper that only the instructions name": (
        {"top": "Put your reply in <answer> and </answer>."},
        "<think>Hm.</think>\n<answer>Yes.</answer>",
    ),
    "known phrases, of which the instructions name one": (
        {"thought": "", "top": "End with [BEGIN FINAL RESPONSE], the reply and [END FINAL RESPONSE]."},
        "Here are my reasoning steps:\nHm.\n[BEGIN FINAL RESPONSE]\nYes.\n[END FINAL RESPONSE]",
    ),
    "a known pair that the template never names": ({"thought": ""}, "◁think▷Hm.◁/think▷Yes."),
}


@pytest.mark.parametrize(("parts", "raw"), REASONING.values(), ids=REASONING)
def test_reasoning_is_told_from_the_answer(parts, raw):
    model = Model(**parts)
    assert model.read(raw) == [thought("Hm."), message("Yes.")]
    assert self_check(model.template, model.dialect) == []


def test_an_opener_of_several_markers_is_learnt_without_the_turns_header():
    start = "<|in|>think<|:|>"
    model = Model(thought=marked(start, "<|out|>think<|:|><|in|>reply<|:|>"), prompt=start)
    assert model.dialect.format.learnt.opener == start


def test_each_effort_may_open_a_block_of_its_own_name():
    model = Model(prompt="{{ '<think_briefly>' if reasoning_effort == 'low' else '<think>' }}")
    assert model.read("Hm.</think_briefly>Yes.", reasoning_effort="low") == [thought("Hm."), message("Yes.")]


def test_tags_around_results_are_not_taken_for_an_answers_wrapper():
    model = Model(text="{{ '<response>' ~ m.content ~ '</response>' if m.role == 'tool' else m.content }}")
    assert model.dialect.format.wrappers == ()


PYTHONIC = "<calls>[{{ name }}(" + each("{{ k }}={{ v | tojson }}", ", ") + ")]</calls>"
KEY_TAGS = "<use {{ name }}>" + each("<{{ k }}>" + RAW + "</{{ k }}>") + "</use>"
TYPED = "<use {{ name }}>" + each("<a {{ k }}:{{ 'string' if v is string else 'number' }}>" + RAW + "</a>") + "</use>"
IN_CDATA = "{{ '<![CDATA[' ~ v ~ ']]>' if v is string and '<' in v else v }}"
CALLS = {
    "the name is the tag": (
        "<{{ name }}>\n" + each("<{{ k }}>" + RAW + "</{{ k }}>\n") + "</{{ name }}>",
        "<save>\n<n>2</n>\n</save>",
        {"n": 2},
    ),
    "attributes": (
        '<use tool="{{ name }}"' + each(" {{ k }}={{ v | tojson }}") + " />",
        '<use tool="save" code="a b" n=2 tags=["c"] />',
        {"code": "a b", "n": 2, "tags": ["c"]},
    ),
    "options": (
        "<run>{{ name }}" + each(" --{{ k }} {{ v | tojson }}") + "</run>",
        '<run>save --n 2 --code "a"</run>',
        {"n": 2, "code": "a"},
    ),
    "a type beside each key": (TYPED, '<use save><a tags:array>["c"]</a></use>', {"tags": ["c"]}),
    "arguments before the name": (
        '<call>{"with": {{ args | tojson }}, "tool": "{{ name }}"}</call>',
        '<call>{"with": {"n": 2}, "tool": "save"}</call>',
        {"n": 2},
    ),
    "indented JSON": (
        "<call>{{ name }} {{ args | tojson(indent=2) }}</call>",
        '<call>save {\n  "n": 2,\n  "tags": [\n    "c"\n  ]\n}</call>',
        {"n": 2, "tags": ["c"]},
    ),
    "escaped letters": (PARTS["call"], r'<call>save {"code": "\u00fc"}</call>', {"code": "ü"}),
    "a template that forgets its commas": (
        PYTHONIC.replace("else ', '", "else ''"),
        '<calls>[save(n=2, code="a")]</calls>',
        {"n": 2, "code": "a"},
    ),
    "CDATA": (
        "<use {{ name }}>" + each('<a key="{{ k }}">' + IN_CDATA + "</a>") + "</use>",
        '<use save><a key="code"><![CDATA[1 < 2]]></a></use>',
        {"code": "1 < 2"},
    ),
}


@pytest.mark.parametrize(("written", "raw", "arguments"), CALLS.values(), ids=CALLS)
def test_a_call_is_read_and_the_grammar_admits_it(written, raw, arguments):
    model = Model(call=written)
    assert model.read(raw) == [call("save", **arguments)]
    assert model.admits(raw)
    assert model.dialect.manners.parallel_calls


@pytest.mark.parametrize("code", ['print("a")\nx = {"b": 1}', 'd["k"]'])
def test_quotes_that_a_template_leaves_unescaped_stay_in_the_string(code):
    assert Model(call=PYTHONIC).read(f'<calls>[save(code="{code}")]</calls>') == [call("save", code=code)]


@pytest.mark.parametrize("prefix", ["", "]<ns>["])
def test_values_nested_in_tags_are_typed_by_their_schema(prefix):
    model = Model(call=KEY_TAGS.replace("<{{ k", prefix + "<{{ k").replace("</", prefix + "</"))
    inside = "<at><zip>10115</zip><floor>3</floor></at><tags><item>1</item><item>b</item></tags><code>x</code></use>"
    found = model.read("<use save>" + inside.replace("<", prefix + "<"))
    assert found == [call("save", at={"zip": "10115", "floor": 3}, tags=["1", "b"], code="x")]
    assert model.read("<use save>" + "<tags></tags></use>".replace("<", prefix + "<")) == [call("save", tags=[])]


def test_tags_in_a_string_are_not_nested_values():
    assert Model(call=KEY_TAGS).read("<use save><code><b>x</b></code></use>") == [call("save", code="<b>x</b>")]


def test_a_call_after_text_may_begin_with_the_separator_that_ends_the_prompt():
    text = "{{ '>>>all\\n' if m.role == 'assistant' and m.content else '' }}{{ m.content }}"
    model = Model(thought="", text=text, call=">>>{{ name }}\n{{ args | tojson }}", prompt=">>>")
    assert model.read('all\nNow.>>>save\n{"n": 2}') == [message("Now."), call("save", n=2)]


BARE = '{"name": "{{ name }}", "arguments": {{ args | tojson }}}'


def test_markers_that_stand_only_around_text_before_a_call_are_removed():
    model = Model(thought="", text="{{ '<|a|>' ~ m.content ~ '<|b|>' if m.tool_calls else m.content }}", call=BARE)
    assert model.read('<|a|>Now.<|b|>{"name": "save", "arguments": {}}') == [message("Now."), call("save")]
    assert model.dialect.format.write_answer("Yes") == "Yes"


def test_an_opener_that_no_template_renders_is_removed():
    assert Model(call=BARE).read('functools[{"name": "save", "arguments": {}}]') == [call("save")]


def test_an_empty_block_of_text_is_no_part_of_a_call():
    model = Model(
        thought="{% if m.reasoning %}<|mind|>{{ m.reasoning }}<|end|><|turn|>assistant\n{% endif %}",
        text="<|text|>{{ m.content }}<|end|>",
        call="<|turn|>assistant\n<|tool|>" + BARE + "<|end|>",
    )
    assert model.read('<|tool|>{"name": "save", "arguments": {}}<|end|>') == [call("save")]


def refusing(condition):
    return f"{{% if {condition} %}}{{{{ raise_exception('No.') }}}}{{% endif %}}"


MANNERS = {
    "wants a field for reasoning on every answer": {
        "thought": refusing("m.reasoning is undefined") + PARTS["thought"],
    },
    "refuses an empty answer": {"thought": refusing("not m.content and not m.tool_calls")},
    "wants variables of its own": {"top": "{{ 'Today is ' + today }}"},
    "reads only parts": {"text": "{% for part in m.content %}{{ part.text }}{% endfor %}"},
    "shows tools only to a user": {"top": "{% if tools and messages[-1].role == 'user' %}{{ tools }}{% endif %}"},
    "moves the system message": {
        "text": "{% if m.role == 'user' and m == messages | selectattr('role', 'eq', 'user') | list | last %}"
        "{{ messages | selectattr('role', 'eq', 'system') | map(attribute='content') | join }}{% endif %}"
        "{{ m.content if m.role != 'system' }}",
    },
}


@pytest.mark.parametrize("parts", MANNERS.values(), ids=MANNERS)
def test_every_text_reaches_the_prompt_of_a_template_that(parts):
    model = Model(**parts)
    for title, history in HISTORIES.items():
        text = model.prompt(input=history, tools=TOOLS)[1]
        assert words(text) == words(str(history)), title
        assert "W91W" in text, title


@pytest.mark.parametrize(
    "written",
    [
        '<call>{"tool": "{{ name }}, "with": {{ args | tojson }}"}</call>',
        "<call>{{ args | tojson }} for {{ name }}</call>",
        "<call>{key} {{ name }} {{ args | tojson }}</call>",
    ],
)
def test_calls_that_cannot_be_read_give_way_to_ponders_own_and_the_self_check_says_so(written):
    model = Model(call=written)
    [problem] = self_check(model.template, model.dialect)
    assert "cannot be read" in problem
    text = model.prompt(input=HISTORIES["text with a call"], tools=TOOLS)[1]
    assert '<tool_call>\n{"name": "look"' in text
    assert "To call a function" in text
