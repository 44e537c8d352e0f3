"""`ponder inspect`: the dialect, where each part of it came from, a sample prompt and the self-check."""

import click

from app.dialect.check import self_check
from app.dialect.description import sections
from app.dialect.learn import learn_dialect
from app.models.files import read_files
from app.models.locate import Source
from app.models.model import Profile
from app.prompt.prompter import Prompter
from responses.items import ItemReference
from responses.request import parse_request
from tools.toolbox import Toolbox

_PARAMETERS = {"type": "object", "properties": {"city": {"type": "string", "description": "Its name."}}}
_SAMPLE = {
    "instructions": "Be brief.",
    "tools": [{"name": "get_weather", "description": "The weather in a city.", "parameters": _PARAMETERS}],
    "input": [
        {"role": "user", "content": "Is it raining in Oslo?"},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "I should look it up."}]},
        {"type": "function_call", "call_id": "1", "name": "get_weather", "arguments": '{"city": "Oslo"}'},
        {"type": "function_call_output", "call_id": "1", "output": "Rain, 9 °C"},
    ],
}


def inspect(source: Source) -> bool:
    """Returns whether the self-check passed."""
    if source.path.is_file():
        template = read_files(source.path, None).template
        dialect = learn_dialect(template, ["</s>"], source.settings)
    else:
        profile = Profile.read(source)
        template, dialect = profile.template, profile.dialect
    request = parse_request(_SAMPLE)
    prompter = Prompter(template, dialect, source.settings)
    items = [item for item in request.input if not isinstance(item, ItemReference)]
    prompt = prompter.build(request, items, Toolbox(request.tools))
    problems = self_check(template, dialect)

    for heading, origin, lines in sections(dialect):
        click.echo(f"{click.style(heading, bold=True)}, from {origin}")
        click.echo("".join(f"  {line}\n" for line in lines))
    click.echo(f"{click.style('Sample prompt', bold=True)}, which leaves the model {prompt.opening.state}")
    click.echo(prompter.shield.reveal(prompt.text) + "\n")
    click.echo(f"{click.style('Self-check', bold=True)} {'failed' if problems else 'passed'}")
    for problem in problems:
        click.echo(problem)
    return not problems
