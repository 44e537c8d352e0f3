"""Images in a prompt. Each goes through the template as a marker, which the encoder swaps for the image's ids."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.prompt.shield import PICTURE
from app.prompt.vocabulary import Tokens
from responses.items import FunctionCallOutput, InputImage, Item, Message, Part

MARKER = re.compile(rf"{PICTURE}(\w+){PICTURE}")


@dataclass(frozen=True, eq=False)
class Picture:
    """An embedding that an engine keeps for as long as this object lives."""

    name: str  # random, so that nothing remembered of a prompt outlasts the ids in it
    spellings: list[Tokens]
    memory: int

    @property
    def marker(self) -> str:
        return f"{PICTURE}{self.name}{PICTURE}"

    def ids_at(self, position: int) -> Tokens:
        return self.spellings[position % len(self.spellings)]


class Seen(InputImage, kw_only=True):
    """Stands in a history for an image that has been embedded."""

    picture: Picture


def parts_of(item: Item) -> Sequence[Part]:
    """Those among which a model can be shown an image."""
    match item:
        case Message(content=list(parts)) if item.role != "assistant":
            return parts
        case FunctionCallOutput(output=list(parts)):
            return parts
    return ()


def pictures_in(items: Sequence[Item]) -> Iterator[Picture]:
    return (part.picture for item in items for part in parts_of(item) if isinstance(part, Seen))
