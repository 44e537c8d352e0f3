import pytest

from app.dialect.reader import Expectation, Reader
from reasoning.format import DEFAULT_PAIRS, THINK, Opening
from tests import corpus
from tests.reading import call, items, message, read_any_way, thought

OPENED, FRESH, CLOSED = Opening("thinking", THINK), Opening("fresh"), Opening("answering")

PAIRS = {
    "framing is dropped": (OPENED, "Six sevens.\n</think>\n\n42", [thought("Six sevens."), message("42")]),
    "the model opens the block": (FRESH, "\n<think>\nHm.\n</think>\n\nYes.", [thought("Hm."), message("Yes.")]),
    "an opener is repeated": (OPENED, "<think>\nHm.</think>Yes.", [thought("Hm."), message("Yes.")]),
    "an empty block is nothing": (FRESH, "<think>\n\n</think>\n\nOslo.", [message("Oslo.")]),
    "thinking is off": (CLOSED, "Oslo.", [message("Oslo.")]),
    "a closer too many": (CLOSED, "</think>\nOslo.", [message("Oslo.")]),
    "two blocks": (OPENED, "a</think><think>b</think>c", [thought("a"), thought("b"), message("c")]),
    "indentation stays": (OPENED, "a</think>\n\n    x = 1\n", [thought("a"), message("    x = 1\n")]),
    "an answer keeps its own whitespace": (FRESH, "\n Hi \n", [message("\n Hi \n")]),
    "a continuation keeps its space": (Opening("continuing"), " noon.", [message(" noon.")]),
    "tags in the answer": (
        OPENED,
        "ok</think>Wrap it in <think> and </think> tags.",
        [thought("ok"), message("Wrap it in <think> and </think> tags.")],
    ),
    "a tag in a sentence": (FRESH, "Use <think> to think.", [message("Use <think> to think.")]),
    "a learnt pair on a later line": (FRESH, "Hi.\n<think>a</think>b", [message("Hi."), thought("a"), message("b")]),
    "a default pair on a later line": (FRESH, "Hi.\n<thinking>a</thinking>", [message("Hi.\n<thinking>a</thinking>")]),
    "a quoted closer": (
        OPENED,
        "The log has a stray `</think>` in it.\n</think>\n\nRemove it.",
        [thought("The log has a stray `</think>` in it."), message("Remove it.")],
    ),
    "a closer in double backticks": (OPENED, "``</think>``</think>a", [thought("``</think>``"), message("a")]),
    "a closer after a span": (OPENED, "Use `x`</think>Done.", [thought("Use `x`"), message("Done.")]),
    "a closer in an open fence": (OPENED, "```py\nx\n</think>a", [thought("```py\nx"), message("a")]),
    "a closer after a fence": (OPENED, "```\nx\n```</think>a", [thought("```\nx\n```"), message("a")]),
    "a stray backtick earlier": (OPENED, "it`s so</think>a", [thought("it`s so"), message("a")]),
    "another pair's closer": (OPENED, "a</thinking>b</think>c", [thought("a</thinking>b"), message("c")]),
    "half a marker at the end": (CLOSED, "a <thi", [message("a <thi")]),
}


@pytest.mark.parametrize(("opening", "raw", "expected"), PAIRS.values(), ids=PAIRS)
def test_a_pair_of_markers_splits_thought_from_answer(opening, raw, expected):
    assert read_any_way(corpus.dialect("envelope"), opening, raw) == expected


def test_reasoning_that_is_cut_off_stays_reasoning():
    assert read_any_way(corpus.dialect("envelope"), OPENED, "Six sev", cut=True) == [thought("Six sev")]


@pytest.mark.parametrize("pair", DEFAULT_PAIRS, ids=lambda pair: pair.opener)
def test_default_pairs_apply_where_the_template_knows_nothing_of_thinking(pair):
    dialect, expected = corpus.dialect("plain"), [thought("a"), message("b")]
    assert read_any_way(dialect, FRESH, f"{pair.start}a{pair.end}b") == expected
    assert read_any_way(dialect, dialect.format.opening(f"assistant\n{pair.start}"), f"a{pair.end}b") == expected


def test_a_configured_pair_opens_anywhere_but_in_a_quote():
    dialect = corpus.dialect_with("plain", reasoning={"tag_pairs": [{"start": "<hm>", "end": "</hm>"}]})
    expected = [message("See `<hm>`."), thought("a"), message("b")]
    assert read_any_way(dialect, FRESH, "See `<hm>`. <hm>a</hm> b") == expected


def test_an_opener_in_a_call_is_an_argument():
    raw = "<tool_call>\n<function=save>\n<parameter=text>\n<think>\nx\n</parameter>\n</function>\n</tool_call>"
    assert read_any_way(corpus.dialect("tagged"), FRESH, raw, {"save": {}}) == [call("save", text="<think>\nx")]


def test_a_wrapper_goes_but_its_mention_stays():
    raw = "[MUSE]a[/MUSE][SAY]End with [/SAY] always.[/SAY]"
    assert read_any_way(corpus.dialect("named"), FRESH, raw) == [thought("a"), message("End with [/SAY] always.")]


NEXT = "<|end|><|start|>assistant"
THOUGHT = f"<|channel|>analysis<|message|>Hm.{NEXT}"
FIND = [call("find", q="todo")]
HARMONY = {
    "no call, though there are tools": (
        f"{THOUGHT}<|channel|>final<|message|>Hi.<|return|>",
        [thought("Hm."), message("Hi.")],
    ),
    "the recipient first": (' to=functions.find<|channel|>commentary json<|message|>{"q":"todo"}<|call|>', FIND),
    "the recipient last": ('<|channel|>commentary to=functions.find <|constrain|>json<|message|>{"q":"todo"}', FIND),
    "a call on the analysis channel": (
        '<|channel|>analysis to=functions.find code<|message|>{"q":"todo"}<|call|>',
        FIND,
    ),
    "no namespace": ('<|channel|>commentary to=find<|message|>{"q":"todo"}<|end|>', FIND),
    "a raw argument": ("<|channel|>commentary to=functions.find<|message|>todo<|call|>", FIND),
    "no body": ("<|channel|>commentary to=functions.find<|message|><|call|>", [call("find")]),
    "an odd header": (f"<|channel|>comment??{NEXT}<|channel|>final<|message|>Done.<|return|>", [message("Done.")]),
    "a constrained answer": ("<|channel|>final <|constrain|>JSON<|message|>{}", [message("{}")]),
    "a header that never ends": ("<|channel|>final Done.<|return|>", [message("Done.")]),
    "no header": ("Just this.", [message("Just this.")]),
    "no start": ("<|channel|>analysis<|message|>a<|end|><|channel|>final<|message|>b", [thought("a"), message("b")]),
    "no end": (
        "<|channel|>analysis<|message|>a<|start|>assistant<|channel|>final<|message|>b",
        [thought("a"), message("b")],
    ),
    "markers in a string": (
        '<|channel|>commentary to=functions.find<|message|>{"q":"a<|end|>b<|call|>c"}',
        [call("find", q="a<|end|>b<|call|>c")],
    ),
    "a preamble": (
        f'<|channel|>commentary<|message|>Looking.{NEXT} to=functions.find<|message|>{{"q":"todo"}}',
        [message("Looking."), *FIND],
    ),
}


@pytest.mark.parametrize(("raw", "expected"), HARMONY.values(), ids=HARMONY)
def test_untidy_harmony_is_understood_and_no_marker_leaks(raw, expected):
    tools = {"find": {"properties": {"q": {"type": "string"}}}}
    assert read_any_way(corpus.dialect("channels"), FRESH, raw, tools) == expected


def test_a_header_that_is_cut_off_leaks_nothing():
    assert read_any_way(corpus.dialect("channels"), FRESH, f"{THOUGHT}<|channel|>fin", cut=True) == [thought("Hm.")]


@pytest.mark.parametrize("name", [name for name in corpus.ALL if corpus.dialect(name).format.own_pair])
def test_thoughts_and_text_come_out_with_their_first_word(name):
    dialect = corpus.dialect(name)
    pair, reader = dialect.format.own_pair, Reader(Expectation(dialect.format, dialect.syntax, FRESH, {"ls": {}}))
    assert items(reader.feed(f"{pair.start}Hm.")) == [thought("Hm.")]
    assert items(reader.feed(pair.end + dialect.format.write_answer("Yes."))) == [message("Yes.")]
