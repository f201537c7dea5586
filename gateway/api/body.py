"""Reads a request's body: all of it, within its limits, or not at all."""

import asyncio
import zlib

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from contracts.problems import Problem
from contracts.reading import MAX_BYTES
from gateway.config.convert import InvalidInput
from gateway.runtime.workers import run_queued

_BODY_SECONDS = 30
_MOST_ARRIVING = 64 * MAX_BYTES
_ALWAYS_TAKEN = 32 * 1024
_UNPACKED_INLINE = 16 * 1024
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_TOO_LARGE = f"the body is larger than {MAX_BYTES} bytes"


class BodyReader:
    """Reads bodies. Large ones take turns, and those that are still arriving hold a bounded number of bytes."""

    def __init__(self) -> None:
        self._held = 0
        self._turn = asyncio.Lock()

    async def read(self, request: web.Request) -> bytes:
        """The whole body, decompressed."""
        try:
            body = request.content.read_nowait() if request.content.is_eof() else await self._receive(request)
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise InvalidInput("the body was cut off") from None
        if len(body) > MAX_BYTES:
            raise Problem("too_large", _TOO_LARGE)
        encoding = ",".join(request.headers.getall("Content-Encoding", ())).lower()
        return body if encoding in ("", "identity") else await _decompress(body, encoding)

    async def _receive(self, request: web.Request) -> bytes:
        # A client may wait for permission to send its body, as curl does with a large one.
        expects = request.headers.get("Expect", "").lower() == "100-continue" and request.version == HttpVersion11
        if expects and request.transport and not request.transport.is_closing():
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        content, body = request.content, bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while not content.at_eof() and len(body) <= MAX_BYTES:
                    if content.total_bytes > _ALWAYS_TAKEN and not content.is_eof():
                        await self._wait_for_room()
                    chunk = await content.readany()
                    body += chunk
                    self._held += len(chunk)
            return bytes(body)
        except TimeoutError:
            raise Problem("request_timeout", f"the body did not arrive within {_BODY_SECONDS} s") from None
        finally:
            self._held -= len(body)
            body.clear()

    async def _wait_for_room(self) -> None:
        # Hundreds of uploads, all read as fast as they come, would keep a halt's connection from being accepted.
        async with self._turn:
            await asyncio.sleep(0)
        if self._held > _MOST_ARRIVING:
            raise Problem("overloaded", "too many large bodies are arriving; send this one again shortly")


async def _decompress(packed: bytes, encoding: str) -> bytes:
    if encoding not in _WINDOW_BITS:
        raise InvalidInput("Content-Encoding must be gzip or deflate, or be left out")
    body = _inflate(packed, encoding, _UNPACKED_INLINE) if len(packed) <= _UNPACKED_INLINE else None
    if body is None:
        body = await run_queued(len(packed), lambda: _inflate(packed, encoding, MAX_BYTES))
    if body is None:
        raise Problem("too_large", _TOO_LARGE)
    return body


def _inflate(packed: bytes, encoding: str, most: int) -> bytes | None:
    """Decompress, or return None past `most` bytes. Unlike aiohttp's decoder, it refuses a stream that was cut off."""
    stream = zlib.decompressobj(_WINDOW_BITS[encoding])
    try:
        body = stream.decompress(packed, most + 1)
    except zlib.error:
        raise InvalidInput(f"the body is not valid {encoding}, as its Content-Encoding says") from None
    if len(body) > most:
        return None
    if not stream.eof or stream.unused_data:
        raise InvalidInput(f"the body is not one whole {encoding} stream")
    return body
