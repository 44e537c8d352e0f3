"""The scripted server, with two things scaled to a run of a minute.

The back-off stays at its first pause, which ten kills in a row would take to minutes. And the caches of tokens are
small enough to fill early, so that whatever grows after that is a leak.
"""

import runpy

from app.models import slot
from app.prompt import encoder

if __name__ == "__main__":
    slot.LONGEST_PAUSE = slot.FIRST_PAUSE
    encoder._CACHED_TOKENS //= 20
    encoder._REMEMBERED_TOKENS //= 20
    runpy.run_module("tests.scripted.serve", run_name="__main__")
