"""Reads a request's body: all of it, within its limits, or not at all."""

import asyncio
import zlib

from aiohttp import HttpVersion11, StreamReader, web
from aiohttp.http import HttpProcessingError

from contracts.problems import Problem
from contracts.reading import MAX_BYTES
from gateway.config.convert import InvalidInput
from gateway.runtime.workers import LARGEST_INLINE, in_turn

_BODY_SECONDS = 30
_MOST_ARRIVING = 64 * MAX_BYTES
_ALWAYS_TAKEN = 32 * 1024
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_TOO_LARGE = f"the body is larger than {MAX_BYTES} bytes"


class Arrivals:
    """The bodies that have come in part. Large ones are read in turns, and together hold a bounded number of bytes."""

    def __init__(self) -> None:
        self._held = 0
        self._turn = asyncio.Lock()

    async def gather(self, content: StreamReader) -> bytes:
        body = bytearray()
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
        """Hundreds of uploads, all read as fast as they come, would keep a halt's connection from being accepted."""
        async with self._turn:
            await asyncio.sleep(0)
        if self._held > _MOST_ARRIVING:
            raise Problem("overloaded", "too many large bodies are arriving; send this one again shortly")


async def read_body(request: web.BaseRequest, arrivals: Arrivals) -> bytes:
    content = request.content
    try:
        body = content.read_nowait() if content.is_eof() else await arrivals.gather(await _invited(request))
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise InvalidInput("the body was cut off") from None
    if len(body) > MAX_BYTES:
        raise Problem("too_large", _TOO_LARGE)
    if "Content-Encoding" not in request.headers:
        return body
    encoding = ",".join(request.headers.getall("Content-Encoding")).lower()
    return body if encoding in ("", "identity") else await _unpacked(body, encoding)


async def _invited(request: web.BaseRequest) -> StreamReader:
    """A client may wait for leave to send its body, as curl does with a large one."""
    if request.headers.get("Expect", "").lower() == "100-continue" and request.version == HttpVersion11:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        # aiohttp takes any output for a reply that has begun.
        request.writer.output_size = 0
    return request.content


async def _unpacked(packed: bytes, encoding: str) -> bytes:
    if encoding not in _WINDOW_BITS:
        raise InvalidInput("Content-Encoding must be gzip or deflate, or be left out")
    body = _inflated(packed, encoding, LARGEST_INLINE) if len(packed) <= LARGEST_INLINE else None
    if body is None:
        body = await in_turn(len(packed), lambda: _inflated(packed, encoding, MAX_BYTES))
    if body is None:
        raise Problem("too_large", _TOO_LARGE)
    return body


def _inflated(packed: bytes, encoding: str, most: int) -> bytes | None:
    """None past `most` bytes. aiohttp's own passes a stream that was cut off, and the lost tail may change the plan."""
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
