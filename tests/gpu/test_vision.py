"""A real vision tower, against transformers'."""

import random

import pytest
from PIL import Image

from tests.engine.any_device import endless
from tests.engine.driver import running
from tests.engine.random_model import prompt_of

TOLERANCE = 0.1


def noise(width, height, seed):
    return Image.frombytes("RGB", (width, height), random.Random(seed).randbytes(width * height * 3))


@pytest.mark.parametrize("mtp", [False, True])
def test_images_give_the_logits_of_transformers_and_a_follow_up_hits_the_cache(hybrid, monkeypatch, mtp):
    def ask(prompt, **options):
        return engine.finish(engine.submit(endless(hybrid, prompt, 24, images=(wide.name, tall.name), **options)))

    images = [noise(640, 320, 1), noise(96, 160, 2)]
    with running(hybrid.folder, mtp=mtp) as engine:
        wide, tall = (engine.wait(engine.engine.embed(image.size, image.tobytes())) for image in images)
        assert (len(wide.ids_at(0)), len(tall.ids_at(0))) == (202, 17)
        prompt = [*prompt_of(100, 0), *wide.ids_at(0), *tall.ids_at(0), 5, 6, *tall.ids_at(0), *prompt_of(200, 1)]
        first = ask(prompt)
        follow_up = [*prompt, *first.tokens, 7, 8]
        second = ask(follow_up, repetition_penalty=1.5)

    monkeypatch.setattr(hybrid, "images", [*images, images[1]])
    hybrid.check(prompt, first, TOLERANCE)
    hybrid.check(follow_up, second, TOLERANCE)
    assert (first.cached, second.cached) == (0, 512)
    hybrid.images[0] = noise(640, 320, 3).point(lambda value: value // 4)
    with pytest.raises(AssertionError):
        hybrid.check(prompt, first, TOLERANCE)
