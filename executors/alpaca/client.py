"""The HTTP client for one Alpaca host. It never retries or follows a redirect, and no error quotes a key."""

import re
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import TypeVar
from weakref import WeakValueDictionary

import aiohttp
import msgspec

from executors.alpaca.rate_limit import Budget, RateLimiter
from executors.alpaca.wire import ErrorBody
from executors.keys import redacted
from executors.protocol import BrokerError, is_protective

_T = TypeVar("_T")
_LARGEST_REPLY = 16 * 2**20
# A longer wait for a slot would hold up the account's next order.
_LONGEST_WAIT_SECONDS = 1
# The parts of a decoding error that name a field. The rest may quote the reply.
_FIELD = re.compile(r"(missing required field `\w+`|at `\$[\w.\[\]]*`)(?=$| - at `)")
# Alpaca counts requests by key, so accounts that share a key share a limiter.
_LIMITERS: WeakValueDictionary[tuple[str, str], RateLimiter] = WeakValueDictionary()


class Refused(BrokerError):
    """The request certainly had no effect. `status` is None when it was never sent."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    def __init__(self, url: str, key_id: str, secret_key: str, timeout: float) -> None:
        self.url = url.rstrip("/")
        self._keys = {"APCA-API-KEY-ID": key_id, "APCA-API-SECRET-KEY": secret_key}
        # Connecting gives up before the caller's deadline, while it is still known that nothing was sent.
        self._timeout = aiohttp.ClientTimeout(total=None, connect=timeout / 2)
        self._limiter = _LIMITERS.setdefault((self.url, key_id), RateLimiter())
        self._session: aiohttp.ClientSession | None = None

    async def get(self, path: str, kind: type[_T], query: Mapping[str, str] = {}, budget: Budget = Budget.READS) -> _T:
        await self._take_slot(budget)
        return decoded(await self._request("GET", path, query), kind)

    async def post(self, path: str, kind: type[_T], body: Mapping[str, object]) -> _T:
        """Fails at once at the rate limit: a timeout while waiting would make an unsent order look unknown."""
        _require_slot(self._limiter.take(Budget.PROTECTIVE_SELLS if is_protective() else Budget.ORDERS))
        return decoded(await self._request("POST", path, body=body), kind)

    async def delete(self, path: str) -> None:
        await self._take_slot(Budget.ORDERS)
        await self._request("DELETE", path)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _take_slot(self, budget: Budget) -> None:
        _require_slot(await self._limiter.wait(Budget.PROTECTION if is_protective() else budget, _LONGEST_WAIT_SECONDS))

    async def _request(
        self, method: str, path: str, query: Mapping[str, str] = {}, body: Mapping[str, object] | None = None
    ) -> bytes:
        self._session = self._session or aiohttp.ClientSession(headers=self._keys, timeout=self._timeout)
        request = self._session.request(method, self.url + path, params=query, json=body, allow_redirects=False)
        try:
            async with request as response:
                self._read_limit_headers(response)
                reply = await _read(response)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Refused(f"not sent: no connection to Alpaca ({type(error).__name__})") from None
        except aiohttp.ClientError as error:
            raise BrokerError(f"the connection to Alpaca broke ({type(error).__name__})") from None
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise self._failure(response.status, reply)
        return reply

    def _read_limit_headers(self, response: aiohttp.ClientResponse) -> None:
        remaining, reset = (response.headers.get(f"X-RateLimit-{it}", "") for it in ("Remaining", "Reset"))
        if response.status == HTTPStatus.TOO_MANY_REQUESTS:
            remaining = "0"
        if remaining.isdecimal():
            self._limiter.apply_server_count(int(remaining), float(reset) - time.time() if reset.isdecimal() else 0)

    def _failure(self, status: int, reply: bytes) -> BrokerError:
        """The exception for an error status. A 4xx without Alpaca's message may be a proxy's, so it proves nothing."""
        try:
            message = redacted(decoded(reply, ErrorBody).message, self._keys.values())[:200]
        except BrokerError:
            message = ""
        text = f"Alpaca answered {status}: {message}".removesuffix(": ")
        is_explained = message and status // 100 == 4 and status != HTTPStatus.REQUEST_TIMEOUT
        return Refused(text, status) if is_explained or status == HTTPStatus.TOO_MANY_REQUESTS else BrokerError(text)


def _require_slot(delay: float) -> None:
    if delay:
        raise Refused(f"not sent: Alpaca's rate limit is used up for another {delay:.1f} s")


async def _read(response: aiohttp.ClientResponse) -> bytes:
    reply = bytearray()
    async for chunk in response.content.iter_any():
        reply += chunk
        if len(reply) > _LARGEST_REPLY:
            raise BrokerError("Alpaca's reply is too large")
    return bytes(reply)


def decoded(reply: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(reply, type=kind)
    except msgspec.ValidationError as error:
        where = " ".join(_FIELD.findall(str(error))) or "it has another shape"
        raise BrokerError(f"Alpaca's reply cannot be read ({where})") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise BrokerError("Alpaca's reply cannot be read") from None
