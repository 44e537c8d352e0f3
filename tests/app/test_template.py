import json
from datetime import datetime

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from app.models.files import read_files
from app.prompt.template import Refused, Template
from tests import corpus

MESSAGES = [
    {"role": "user", "content": "Grüße <b> & 你好"},
    {"role": "assistant", "content": "Hallo"},
    {"role": "user", "content": "Noch 'mal"},
]
PARAMETERS = {"type": "object", "properties": {"a": {"type": "string", "description": "é <"}}, "required": ["a"]}
TOOLS = [{"type": "function", "function": {"name": "f", "description": "ü", "parameters": PARAMETERS}}]


def render(source, **variables):
    return Template({"default": source}, {}).render(MESSAGES, None, variables)


@pytest.mark.parametrize("name", [name for name in corpus.ALL if "%H" not in corpus.template(name).source])
def test_a_template_renders_as_it_does_in_transformers(name):
    template = corpus.template(name)
    [expected], _ = render_jinja_template(
        [MESSAGES], TOOLS, chat_template=template.source, add_generation_prompt=True, **template.special_tokens
    )
    assert template.render(MESSAGES, TOOLS, {}) == expected
    tools = [tool["function"] for tool in TOOLS]
    if not corpus.dialect(name).explains_calls:
        assert corpus.prompt(name, input=MESSAGES, tools=tools)[1] == expected


def test_a_template_can_raise_and_tell_the_date():
    assert render("{{ strftime_now('%Y') }}") == str(datetime.now().year)
    with pytest.raises(Refused, match="No\\."):
        render("{{ raise_exception('No.') }}")


def test_a_template_is_sandboxed():
    with pytest.raises(Refused, match="unsafe"):
        render("{{ messages.__class__.__mro__ }}")


def test_variables_cannot_replace_the_conversation():
    assert render("{{ messages | length }}", messages=[]) == "3"


def test_a_named_template_is_used_for_tools(tmp_path):
    named = [{"name": name, "template": name + "{{ bos_token }}"} for name in ("rag", "tool_use", "default")]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": named, "bos_token": {"content": "!"}}))
    template = read_files(tmp_path, None).template
    assert [template.render(MESSAGES, tools, {}) for tools in (None, TOOLS)] == ["default!", "tool_use!"]
    (tmp_path / "chat_template.jinja").write_text("file")
    assert read_files(tmp_path, None).template.render(MESSAGES, TOOLS, {}) == "file"
