"""What the benchmark and a rigged engine tell each other, through files in the model's folder."""

import struct

import msgspec

METER = struct.Struct("dq")  # CPU seconds spent inside ExLlamaV3's generator, and its steps


class Script(msgspec.Struct):
    """A job writes the first line whose cue is near the end of its prompt. Without one, the model has its way."""

    lines: dict[str, list[int]] = {}
    pace: float = 0  # seconds for a step of the instant model

    def write(self, folder):
        draft = folder / "script.new"
        draft.write_bytes(msgspec.msgpack.encode(self))
        draft.replace(folder / "script")

    @classmethod
    def read(cls, folder):
        return msgspec.msgpack.decode((folder / "script").read_bytes(), type=cls)


def meter_file(folder, pid):
    return folder / f"meter-{pid}"


def read_meter(folder, pid):
    file = meter_file(folder, pid)
    return METER.unpack(file.read_bytes()) if file.exists() else (0.0, 0)
