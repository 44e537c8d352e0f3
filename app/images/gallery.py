"""Embeds a history's images, and keeps the embeddings by hash: the prefix cache knows an image only by its ids."""

import asyncio
import hashlib
from collections.abc import Sequence

from cachetools import LRUCache
from msgspec import structs

from app.engine.client import Engine, EngineError
from app.images.decoding import decode
from app.images.fetching import BadImage, Fetcher
from app.prompt.pictures import Picture, Seen, parts_of
from responses.errors import Unavailable
from responses.items import InputImage, Item, Message

MOST_IMAGES = 500
CAPACITY = 2 << 30  # bytes of embeddings, in the engines' RAM


class Gallery:
    def __init__(self, hosts: Sequence[str]) -> None:
        self._fetcher = Fetcher(hosts)
        self._pictures: LRUCache[object, Picture] = LRUCache(CAPACITY, lambda picture: min(picture.memory, CAPACITY))

    async def show(self, engine: Engine, owner: str, items: Sequence[Item]) -> Sequence[Item]:
        """The items with their images as `Seen`. It goes from the newest, and stops when they fill the context:
        the rest will be truncated away, or the request refused."""
        if not engine.ready.sees:
            return items
        places = [
            (i, j, part)
            for i, item in enumerate(items)
            for j, part in enumerate(parts_of(item))
            if isinstance(part, InputImage)
        ]
        if len(places) > MOST_IMAGES:
            raise BadImage(f"The input has more than {MOST_IMAGES} images.")
        shown, room = list(items), engine.ready.context_size
        while places and room > 0:
            i, j, image = places.pop()
            parts = list(parts_of(shown[i]))
            parts[j] = seen = Seen(picture=await self._picture(engine, owner, image))
            shown[i] = structs.replace(shown[i], **{"content" if isinstance(shown[i], Message) else "output": parts})
            room -= len(seen.picture.ids_at(0))
        return shown

    async def _picture(self, engine: Engine, owner: str, image: InputImage) -> Picture:
        data = await self._fetcher.fetch(image.image_url)
        key = engine, owner, image.detail, (await asyncio.to_thread(hashlib.sha256, data)).digest()
        if picture := self._pictures.get(key):
            return picture
        try:
            picture = await engine.embed(*await asyncio.to_thread(decode, data, image.detail))
        except EngineError as error:
            if not engine.alive:
                raise Unavailable(error.reason) from None
            raise BadImage(f"The model cannot take an image. {error.reason[:300]}") from None
        return self._pictures.setdefault(key, picture)  # another request may have been quicker
