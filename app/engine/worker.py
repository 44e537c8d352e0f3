"""The engine's process: loads one model, then steps its generator for as long as there are jobs.

Importing ExLlamaV3 loads or builds its CUDA extension, so it is imported only once the device is known.
"""

import gc
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from app.engine.channel import Channel
from app.engine.errors import EngineError, describe
from app.engine.protocol import Cancel, Command, Embed, Load, LoadFailed, Prefill, Pulse, Start, Step
from app.watch import logs
from config.settings import EngineSettings

if TYPE_CHECKING:
    from app.engine.scheduler import Scheduler

log = logging.getLogger(__name__)


def load(folder: Path, settings: EngineSettings) -> "Scheduler":
    for pattern in ("config.json", "tokenizer.json", "*.safetensors"):
        if not any(folder.glob(pattern)):
            raise EngineError(f"There is no {pattern} in {folder}.")

    from app.engine.device import use_gpu

    if on_gpu := use_gpu():
        from app.engine.gpu import load_model
    else:
        from app.engine.cpu.loader import load_model
    from app.engine.rehearsal import rehearse
    from app.engine.scheduler import Scheduler

    loaded = load_model(folder, settings)
    if on_gpu:
        rehearse(loaded)
    return Scheduler(loaded)


def serve(load: Callable[[Path, EngineSettings], "Scheduler"]) -> None:
    channel = Channel()
    request = channel.receive()
    assert isinstance(request, Load)
    logs.set_up(request.log_format)
    gc.disable()  # loading makes a million objects that live for good; no collection need ever walk them
    try:
        scheduler = load(Path(request.folder), request.settings)
    except Exception as error:
        if not isinstance(error, EngineError):
            log.exception("Loading the model failed")
        channel.send(LoadFailed(describe(error)))
        return
    gc.freeze()
    gc.enable()
    channel.send(scheduler.ready)

    while True:
        if not scheduler.has_work:
            _obey(scheduler, channel, channel.receive())
        for command in channel.waiting():
            _obey(scheduler, channel, command)
        if progress := scheduler.step():
            channel.send(Step(progress))


def _obey(scheduler: "Scheduler", channel: Channel, command: Command) -> None:
    match command:
        case Start(job, task):
            scheduler.start(job, task)
        case Cancel(job):
            scheduler.cancel(job)
        case Prefill():
            scheduler.prefill_when_idle(command)
        case Embed():
            channel.send(scheduler.embeddings.add(command))
        case Pulse():
            channel.send(command)


if __name__ == "__main__":
    serve(load)
