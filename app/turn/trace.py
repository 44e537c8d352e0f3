"""A turn as the model saw and wrote it, for whoever is tuning its YAML."""

from itertools import groupby

from app.dialect.description import sections
from app.prompt.vocabulary import Tokens, Vocabulary
from app.turn.plan import Plan
from responses.response import Trace

INCLUDE = "ponder.trace"


def trace(plan: Plan, written: Tokens) -> Trace:
    profile = plan.model.profile
    parts = ("\n  ".join([f"{heading}, from {origin}", *lines]) for heading, origin, lines in sections(profile.dialect))
    output = None if profile.settings.reasoning.strip_reasoning_only else _text(written, profile.vocabulary)
    return Trace(_text(plan.task.prompt, profile.vocabulary), output, "\n\n".join(parts))


def _text(ids: Tokens, vocabulary: Vocabulary) -> str:
    runs = groupby(ids, lambda id: id < vocabulary.size)
    return "".join(vocabulary.decode(run) if is_text else f"[{len(list(run))} image tokens]" for is_text, run in runs)
