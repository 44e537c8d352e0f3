"""The tools that a request offers, and the choice that it leaves to the model."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

Schema = dict[str, Any]
ToolMode = Literal["none", "auto", "required"]

NAME = r"[\w.:/-]{1,128}"
ToolName = Annotated[str, Meta(pattern=rf"^{NAME}\Z")]


class FunctionTool(Struct, tag="function"):
    name: ToolName
    description: str | None = None
    parameters: Schema | None = None
    strict: bool | None = None


class FreeText(Struct, tag="text", frozen=True):
    pass


class Grammar(Struct, tag="grammar"):
    syntax: Literal["lark", "regex"]
    definition: str


class CustomTool(Struct, tag="custom"):
    """A tool whose input is one piece of text, such as Codex's apply_patch."""

    name: ToolName
    description: str | None = None
    format: FreeText | Grammar = FreeText()


class NamespaceTool(Struct, tag="namespace"):
    name: ToolName
    tools: list[FunctionTool | CustomTool]
    description: str | None = None


class HostedTool(Struct, tag="hosted"):
    """Stands for any tool that the server would have to run itself, such as web_search."""

    kind: str


Tool = FunctionTool | CustomTool | NamespaceTool | HostedTool


class NamedFunction(Struct, tag="function"):
    name: str
    namespace: str | UnsetType = UNSET


class NamedCustom(NamedFunction, tag="custom"):
    pass


class AllowedTools(Struct, tag="allowed_tools"):
    tools: list[NamedFunction | NamedCustom]
    mode: ToolMode = "auto"


ToolChoice = ToolMode | NamedFunction | NamedCustom | AllowedTools
