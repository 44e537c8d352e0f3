"""The bytes behind an image's URL. Only hosts that the operator has listed are ever contacted."""

import asyncio
import base64
from collections.abc import Sequence
from fnmatch import fnmatchcase
from urllib.parse import unquote_to_bytes

import httpx

from responses.errors import InvalidRequest

MOST_BYTES = 20 << 20
FETCH_SECONDS = 15
MOST_REDIRECTS = 3


class BadImage(InvalidRequest):
    code = "invalid_image"

    def __init__(self, message: str) -> None:
        super().__init__(message, param="input")


class Fetcher:
    def __init__(self, hosts: Sequence[str]) -> None:
        self._hosts = [host.lower() for host in hosts]

    async def fetch(self, url: str | None) -> bytes:
        if not url:
            raise BadImage("An image has no `image_url`. Files are not fetched by id.")
        if url[:5].lower() == "data:":
            return await asyncio.to_thread(_inline, url)
        try:
            address = self._allowed(httpx.URL(url))
            async with asyncio.timeout(FETCH_SECONDS):
                return await self._download(address)
        except TimeoutError:
            raise BadImage(f"An image took more than {FETCH_SECONDS} s to fetch.") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise BadImage(f"An image could not be fetched: {str(error)[:200] or type(error).__name__}") from None

    async def _download(self, url: httpx.URL) -> bytes:
        # Asked for as it is stored, since a compressed body can hide its size.
        headers = {"accept": "image/*", "accept-encoding": "identity"}
        async with await asyncio.to_thread(httpx.AsyncClient, headers=headers, timeout=None) as client:
            for _ in range(MOST_REDIRECTS + 1):
                async with client.stream("GET", url) as reply:
                    if not reply.next_request:
                        return await _body(reply)
                    url = self._allowed(reply.next_request.url)
        raise BadImage(f"An image's URL was redirected more than {MOST_REDIRECTS} times.")

    def _allowed(self, url: httpx.URL) -> httpx.URL:
        if url.scheme not in ("http", "https"):
            raise BadImage("An image's URL must begin with data:, http: or https:.")
        host = url.netloc.decode()  # with its port, unless that is the usual one
        if not any(fnmatchcase(host, pattern) for pattern in self._hosts):
            raise BadImage(f"{host[:100]!r} is not among `server.image_hosts`. Send the image as a data: URL.")
        return url


async def _body(reply: httpx.Response) -> bytes:
    if not reply.is_success:
        raise BadImage(f"An image could not be fetched: {reply.url.host} answered {reply.status_code}.")
    data = bytearray()
    async for chunk in reply.aiter_raw():
        data += chunk
        _check_size(data)
    return bytes(data)


def _inline(url: str) -> bytes:
    kind, _, text = url.partition(",")
    data = unquote_to_bytes(text)
    try:
        # Takes either alphabet, and skips line breaks and surplus padding.
        data = base64.urlsafe_b64decode(data + b"==") if kind.lower().endswith(";base64") else data
    except ValueError:
        raise BadImage("An image's data: URL is not valid base64.") from None
    _check_size(data)
    return data


def _check_size(data: bytes | bytearray) -> None:
    if len(data) > MOST_BYTES:
        raise BadImage(f"An image is larger than {MOST_BYTES >> 20} MiB.")
