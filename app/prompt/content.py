"""The parts of a message or a result, as text."""

import base64
import binascii
import codecs
from itertools import groupby

from app.prompt.pictures import Seen
from app.prompt.shield import Shield
from responses.errors import InvalidRequest
from responses.items import InputFile, InputImage, Part, Refusal


def shown(content: str | list[Part], shield: Shield) -> str:
    """Shielded, with a marker for each image. Templates put nothing between an image and its neighbours."""
    if isinstance(content, str):
        return shield.hide(content)
    texts: list[str] = []
    for is_seen, run in groupby(content, lambda part: isinstance(part, Seen)):
        parts = list(run)
        texts += [p.picture.marker for p in parts if isinstance(p, Seen)] if is_seen else [shield.hide(text_of(parts))]
    return "".join(texts)


def text_of(content: str | list[Part]) -> str:
    return content if isinstance(content, str) else "\n".join(map(_part_text, content))


def _part_text(part: Part) -> str:
    match part:
        case Refusal():
            return part.refusal
        case InputImage():
            return "[An image was left out here: this model reads only text.]"
        case InputFile():
            return f"[File: {part.filename or 'unnamed'}]\n{_file_text(part)}"
    return part.text


def _file_text(file: InputFile) -> str:
    name = f"The file {file.filename[:100]!r}" if file.filename else "An input file"
    if file.file_data is None:
        raise InvalidRequest(f"{name} has no `file_data`. Files are not fetched by URL or id.", param="input")
    try:
        data = base64.b64decode("".join(file.file_data.rpartition(",")[2].split()), validate=True)
    except (binascii.Error, ValueError):
        raise InvalidRequest(f"{name} has `file_data` that is not base64.", param="input") from None
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_LE, codecs.BOM_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text or text.startswith("%PDF-"):
        raise InvalidRequest(f"{name} is not UTF-8 text, and only text files can be read.", param="input")
    return text
