"""Opens what a history holds sealed, and applies the compactions in it."""

from collections.abc import Iterable, Sequence

from app.history.sealing import Sealer
from responses.errors import InvalidRequest
from responses.items import AdditionalTools, Compaction, CompactionTrigger, Item, Message, Reasoning, ReasoningText

_SUMMARY = "The conversation so far has been replaced by this summary of it. Go on from there.\n\n"


def standing(items: Iterable[Item]) -> list[Item]:
    """What holds for the whole conversation, and so outlasts a compaction."""
    return [
        item
        for item in items
        if isinstance(item, AdditionalTools) or (isinstance(item, Message) and item.role in ("system", "developer"))
    ]


def opened(items: Sequence[Item], sealer: Sealer, owner: str) -> list[Item]:
    history: list[Item] = []
    for previous, item in zip([None, *items], items, strict=False):
        match item:
            case Reasoning(encrypted_content=str(blob)) if (text := sealer.open(blob, "reasoning", owner)) is not None:
                history.append(Reasoning(content=[ReasoningText(text)]))
            case Compaction():
                if (summary := sealer.open(item.encrypted_content, "compaction", owner)) is None:
                    raise InvalidRequest(
                        "A compaction item cannot be opened. It was changed, or made by another server or key.",
                        param="input",
                        code="invalid_encrypted_content",
                    )
                if isinstance(previous, CompactionTrigger):  # a chain still has all that was compacted
                    history = standing(history)
                history.append(Message("user", _SUMMARY + summary))
            case CompactionTrigger():
                pass
            case _:
                history.append(item)
    return history
