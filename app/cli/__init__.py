"""The `ponder` command. Each subcommand imports what it needs, so that none waits for another's libraries."""

from pathlib import Path
from typing import Any

import click

from config.errors import ConfigError
from config.files import Layer

_model = click.argument("model", required=False)
_config = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A YAML file with the server's settings and defaults for all models.",
)
_reasoning_parser = click.option("--reasoning-parser", help="A preset, in place of the learnt reasoning format.")
_tool_call_parser = click.option("--tool-call-parser", help="A preset, in place of the learnt call syntax.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ConfigError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands)
@click.version_option(package_name="ponder")
def main() -> None:
    """The Open Responses API for local reasoning models, on ExLlamaV3."""


@main.command()
@_model
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="[default: 8080]")
@_config
@_reasoning_parser
@_tool_call_parser
def serve(model: str | None, config: Path | None, **flags: str | int | None) -> None:
    """Serve MODEL: a model's folder, a hub id (org/name[@revision]), a YAML file, or a folder of those.

    Without MODEL, a small starter model is served.
    """
    from app.cli.serve import serve

    serve(model, config, _layer(flags))


@main.command()
@_model
@_config
@_reasoning_parser
@_tool_call_parser
def inspect(model: str | None, config: Path | None, **flags: str | None) -> None:
    """Show what is learnt about MODEL, or about a .jinja template, without loading weights."""
    from app.cli.inspect import inspect
    from app.models.locate import locate

    raise SystemExit(0 if inspect(locate(model, config, _layer(flags), weights=False)) else 1)


@main.command()
def doctor() -> None:
    """Check the GPU, its driver, torch and ExLlamaV3's kernels, and say how to mend each."""
    from app.cli.doctor import doctor

    raise SystemExit(0 if doctor() else 1)


@main.command()
def schema() -> None:
    """Print a JSON Schema for the YAML files, for editors."""
    from config.schema import schema_text

    click.echo(schema_text())


def _layer(flags: dict[str, Any]) -> Layer:
    keys = {
        "host": ("server", "host"),
        "port": ("server", "port"),
        "reasoning_parser": ("reasoning", "parser"),
        "tool_call_parser": ("tools", "parser"),
    }
    layer: Layer = {}
    for flag, value in flags.items():
        if value is not None:
            section, key = keys[flag]
            layer.setdefault(section, {})[key] = value
    if "tools" in layer:
        layer["tools"]["syntax"] = None  # or the YAML's own would win over the flag
    return layer
