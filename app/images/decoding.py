"""An image file as the upright RGB pixels that a person would see, in as much detail as was asked for."""

import io
import math

from PIL import Image, ImageOps

from app.images.fetching import BadImage

FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")  # the library's others include some that run programs
MOST_PIXELS = 64_000_000
_AREAS = {"low": 512 * 512, "original": MOST_PIXELS}
_USUAL_AREA = 2048 * 2048


def decode(data: bytes, detail: str) -> tuple[tuple[int, int], bytes]:
    too_large = BadImage(f"An image has more than {MOST_PIXELS:,} pixels.")
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as file:
            if (area := file.width * file.height) > MOST_PIXELS:
                raise too_large
            image = _opaque(ImageOps.exif_transpose(file))
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise BadImage(f"An image is damaged, or is none of {', '.join(FORMATS)}.") from None
    if (scale := math.sqrt(_AREAS.get(detail, _USUAL_AREA) / area)) < 1:
        image = image.resize((max(int(image.width * scale), 1), max(int(image.height * scale), 1)), reducing_gap=2)
    return image.size, image.tobytes()


def _opaque(image: Image.Image) -> Image.Image:
    """A plain conversion would clip 16-bit grey to white, and show a transparent background as black."""
    if image.mode.startswith("I"):
        image = image.point(lambda value: value / 257)
    if not image.has_transparency_data:
        return image.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
