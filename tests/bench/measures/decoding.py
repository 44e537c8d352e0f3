"""How fast SmolLM2 writes when nothing is scripted."""

from functools import partial

from tests.bench import texts
from tests.bench.client import question
from tests.bench.contestants import Decoder
from tests.bench.figures import Goal, compared, streams

REWRITE = '''Rename the function to `merge_spans`. Repeat the code and change nothing else.

```python
def merge(spans, gap=0):
    """Join the spans that overlap or lie within `gap` of each other."""
    merged = []
    for start, end in sorted(spans):
        if end < start:
            raise ValueError(f"The span from {start} to {end} runs backwards.")
        if merged and start <= merged[-1][1] + gap:
            previous_start, previous_end = merged.pop()
            merged.append((previous_start, max(previous_end, end)))
        else:
            merged.append((start, end))
    return merged
```'''
PROSE = [
    f"Write a long {form} about {subject}."
    for form in ("story", "essay")
    for subject in ("a lighthouse", "bees", "a night train", "glass", "a lost map", "winter", "a market", "rivers")
]
CASES = [
    ("Rewriting code", [REWRITE], 128, 3),
    ("Prose", PROSE[:1], 64, 0.97),
    ("Prose, 16 streams", PROSE, 32, 0.97),
]


def drafting(arena):
    """Real output through HTTP, against the bare generator, which does not draft."""
    ponder, bare = arena.ponder("plain"), arena.decoder("plain")
    for title, prompts, limit, least in CASES:
        results = _race(arena, [ponder, bare], prompts, limit)
        yield from compared(title, "tokens/s", results, ponder, [bare], Goal(least, at_least=True))


def unscripted(arena):
    """The same against the peers, which need no rig for it. Only when named."""
    ponder, peers = arena.ponder("plain"), arena.peers("plain")
    for title, prompts, limit, _ in CASES:
        yield from compared(title, "tokens/s", _race(arena, [ponder, *peers], prompts, limit), ponder, peers or [None])


def cpu_path(arena):
    """The CPU adapter without drafting, against transformers' generate."""
    folder = arena.folder("plain")
    bare, *others = (arena.decoder("plain", dtype, on_cpu=True) for dtype in (None, "float32", "bfloat16"))

    def rate(count, decoder):
        # Only the generator has a prefix cache, so the prompts are short and begin differently each time.
        prompts = [folder.encode(f"{texts.mark()[:3]}. {text}") for text in PROSE[:count]]
        written, seconds = decoder.decode(prompts, arena.size(32), may_stop=False)
        return written / seconds

    for count in (1, 8):
        results = arena.interleave(3, [bare, *others], partial(rate, count))
        for other in others:
            goal = Goal(1.5, at_least=True)
            yield from compared(f"Plain decoding, {streams(count)}", "tokens/s", results, bare, [other], goal)


def _race(arena, contestants, prompts, limit):
    folder = arena.folder("plain")

    def rate(contestant, limit):
        bodies = [question(prompt, stream=False, max_tokens=limit) for prompt in prompts]
        if isinstance(contestant, Decoder):
            encoded = [folder.encode(folder.render(body["messages"])) for body in bodies]
            written, seconds = contestant.decode(encoded, limit)
        else:
            replies, seconds = contestant.post_together(bodies)
            written = sum(len(folder.encode(reply.json["choices"][0]["message"]["content"])) for reply in replies)
            contestant.rest()
        return written / seconds

    for contestant in contestants:
        rate(contestant, 1)  # caches the prompts, so that the rounds time decoding alone
    return arena.interleave(3, contestants, lambda contestant: rate(contestant, arena.size(limit)))
