"""Renders and encodes a history, and fits it into the context."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from app.history.truncation import cut, cuts
from app.models.model import Model, Profile
from app.prompt.encoder import Encoded
from app.prompt.prompter import Prompt
from responses.errors import ContextExceeded
from responses.items import Item
from responses.request import Request
from tools.toolbox import Toolbox

_PLENTY = 16  # characters for each token of the window


class Shown(NamedTuple):
    items: Sequence[Item]
    prompt: Prompt
    encoded: Encoded


def fitted(
    model: Model, owner: str, request: Request, items: Sequence[Item], toolbox: Toolbox, *, refuses: bool = False
) -> Shown:
    """With `truncation: auto`, only as much of the history is shown as leaves room to answer."""
    profile, context = model.profile, model.engine.ready.context_size
    most = context - min(request.max_output_tokens or context, context // 8)

    def show(items: Sequence[Item]) -> Shown:
        prompt = profile.prompter.build(request, items, toolbox)
        if refuses and request.truncation == "disabled":
            _refuse_if_huge(profile, prompt.text, context)
        return Shown(items, prompt, profile.encoder.encode(owner, prompt.text, prompt.pictures))

    whole = show(items)
    if request.truncation == "disabled" or len(whole.encoded.ids) <= most:
        return whole
    places = cuts(items, step=context // 2)
    first = bisect_left(places, True, hi=len(places) - 1, key=lambda at: len(show(cut(items, at)).encoded.ids) <= most)
    return show(cut(items, places[first]))


def _refuse_if_huge(profile: Profile, text: str, context: int) -> None:
    """Counting all of a prompt that is far too long would take far too long, so only its start is counted."""
    if len(text) > context * _PLENTY:
        tokens = len(profile.vocabulary.encode(text[: context * _PLENTY], profile.prompter.shield.reveal))
        if tokens > 2 * context:
            raise ContextExceeded(tokens - 1, context, counted=False)
