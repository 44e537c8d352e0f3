"""A task's sampling options, as a stack of ExLlamaV3's sampler steps."""

from exllamav3.generator.sampler import (
    CustomSampler,
    SS_Argmax,
    SS_Base,
    SS_LogitBias,
    SS_MinP,
    SS_PresFreqP,
    SS_RepP,
    SS_Sample,
    SS_Temperature,
    SS_TopK,
    SS_TopP,
)

from app.engine.protocol import Task
from config.settings import Sampling

# Below these only the likeliest token has a chance, and the arithmetic would leave float32's range.
MIN_TEMPERATURE = 1e-4
MIN_TOP_P = 1e-6


class TaskSampler(CustomSampler):
    """Made of the library's own step classes, since its fused kernel does not take subclasses."""

    def __init__(self, task: Task, vocabulary: int) -> None:
        options = task.sampling
        self._penalties = SS_PresFreqP(pres_p=options.presence_penalty or 0.0, freq_p=options.frequency_penalty or 0.0)
        adjustments = [
            SS_LogitBias(logit_bias=task.logit_bias),
            SS_RepP(rep_p=options.repetition_penalty or 1.0),
            self._penalties,
        ]
        super().__init__(steps=adjustments + _choice(options, vocabulary))

    def penalize_last(self, count: int) -> None:
        """Presence and frequency look at the output alone, as OpenAI's do; repetition sees the prompt too."""
        self._penalties.sustain_range = count


def _choice(options: Sampling, vocabulary: int) -> list[SS_Base]:
    temperature = 1.0 if options.temperature is None else options.temperature
    top_p = 1.0 if options.top_p is None else options.top_p
    top_k = options.top_k or 0
    if temperature < MIN_TEMPERATURE or top_p < MIN_TOP_P or top_k == 1:
        return [SS_Argmax()]
    return [
        SS_Temperature(temperature=temperature),
        SS_MinP(min_p=options.min_p or 0.0),
        SS_TopK(top_k=top_k if 0 < top_k < vocabulary else 0),
        SS_TopP(top_p=top_p),
        SS_Sample(),
    ]
