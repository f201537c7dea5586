"""Sends calls over HTTP. With no redirects and no proxy from the environment, the token goes to one host only."""

import asyncio
import ssl
import time
from typing import Any

import httpx2

from gateway.clients.calls import Call, Result
from gateway.clients.retries import Retry, RetryState
from gateway.clients.settings import Settings

_CONNECT_SECONDS = 5
_LARGEST_REPLY = 64 * 1024 * 1024
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)


class Transport:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._http = httpx2.Client(follow_redirects=False, trust_env=False, verify=_authorities(settings))

    def send(self, call: Call[Result]) -> Result:
        retries = RetryState(self.settings, call)
        while isinstance(outcome := self._attempt(call, retries), Retry):
            time.sleep(outcome.seconds)
        return outcome

    def close(self) -> None:
        self._http.close()

    def _attempt(self, call: Call[Result], retries: RetryState[Result]) -> Result | Retry:
        content = bytearray()
        try:
            with self._http.stream(**_request(self.settings, call)) as response:
                for chunk in response.iter_bytes():
                    _append_bounded(content, chunk)
        except httpx2.RequestError as error:
            failure = error
        else:
            return retries.replied(response.status_code, response.headers, bytes(content))
        return _failed(retries, failure)


class AsyncTransport:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._http = httpx2.AsyncClient(follow_redirects=False, trust_env=False, verify=_authorities(settings))

    async def send(self, call: Call[Result]) -> Result:
        retries = RetryState(self.settings, call)
        while isinstance(outcome := await self._attempt(call, retries), Retry):  # noqa: ASYNC110
            await asyncio.sleep(outcome.seconds)
        return outcome

    async def close(self) -> None:
        await self._http.aclose()

    async def _attempt(self, call: Call[Result], retries: RetryState[Result]) -> Result | Retry:
        content = bytearray()
        try:
            async with self._http.stream(**_request(self.settings, call)) as response:
                async for chunk in response.aiter_bytes():
                    _append_bounded(content, chunk)
        except httpx2.RequestError as error:
            failure = error
        else:
            return retries.replied(response.status_code, response.headers, bytes(content))
        return _failed(retries, failure)


def _authorities(settings: Settings) -> ssl.SSLContext:
    """Of the environment, only `SSL_CERT_FILE` and `SSL_CERT_DIR` count, for a gateway with a private certificate."""
    return httpx2.create_ssl_context(trust_env=settings.url.lower().startswith("https:"))


def _request(settings: Settings, call: Call[Any]) -> dict[str, Any]:
    headers = {"Authorization": settings.token and f"Bearer {settings.token}", "Idempotency-Key": call.key}
    seconds = call.timeout or settings.timeout
    return {
        "method": call.method,
        "url": settings.url + call.path,
        "content": call.body,
        "headers": {name: value for name, value in headers.items() if value},
        "timeout": httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
    }


def _append_bounded(content: bytearray, chunk: bytes) -> None:
    content += chunk
    if len(content) > _LARGEST_REPLY:
        raise httpx2.ReadError(f"the reply is larger than {_LARGEST_REPLY} bytes")


def _failed(retries: RetryState[Any], error: httpx2.RequestError) -> Retry:
    """Reports a network error. Call it outside the `except`, or its exception would chain to one with the token."""
    why = str(error).rstrip(".") or type(error).__name__
    return retries.not_connected(why) if isinstance(error, _NEVER_SENT) else retries.no_reply(why)
