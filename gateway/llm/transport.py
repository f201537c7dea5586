"""Single HTTP requests to an OpenAI-compatible server, through the `openai` SDK."""

import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

from contracts.findings import printable, shortened
from contracts.reading import MAX_BYTES
from gateway.config.model import ModelSettings
from gateway.llm import replies

if TYPE_CHECKING:
    import httpx2

_STEP_HEADER = "X-Ordergate-Step"
_CONNECT_SECONDS = 10
_LONGEST_ERROR = 300
# A shorter key is a local server's placeholder, such as EMPTY, which a reply may hold by chance.
_SHORTEST_SECRET = 16
_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "identity",
    "Content-Type": "application/json",
    "User-Agent": "ordergate",
}


class MissingKey(Exception):
    """The API key is unset or malformed. The message names the variable, and never its value."""


class RequestFailed(Exception):
    """One HTTP request failed. `wait` is how many seconds the server asked for before a retry."""

    def __init__(self, why: str, *, transient: bool = False, wait: float = 0.0) -> None:
        super().__init__(why)
        self.transient = transient
        self.wait = wait


class Transport:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self._key = _key_in(settings.api_key_env) if settings.api_key_env else None
        import httpx2
        import openai

        client = httpx2.AsyncClient(
            follow_redirects=False,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32),
            event_hooks={"request": [self._set_headers], "response": [self._refuse_errors]},
        )
        self._client = openai.AsyncOpenAI(
            api_key="set-by-a-hook",
            base_url=settings.base_url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=client,
        )

    async def send(self, step: str, request: bytes) -> bytes:
        import httpx2
        import openai

        headers = {_STEP_HEADER: step}
        try:
            response = await self._client.post(
                "/chat/completions", cast_to=httpx2.Response, content=request, options={"headers": headers}, stream=True
            )
            body = await _read(response)
        except (openai.APIConnectionError, httpx2.RequestError) as error:
            # Only the type, since the message may quote the request.
            cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
            if isinstance(cause, RequestFailed):
                raise cause from None
            raise RequestFailed(f"the connection failed: {type(cause).__name__}", transient=True) from None
        if self._key and len(self._key) >= _SHORTEST_SECRET and self._key.encode() in body:
            raise RequestFailed("the reply holds the API key, and was thrown away")
        if not replies.is_completion(body):
            raise RequestFailed(f"the reply is not a chat completion{self._error_detail(body)}")
        return body

    async def close(self) -> None:
        await self._client.close()

    async def _set_headers(self, request: "httpx2.Request") -> None:
        """Replaces all headers, since the SDK adds some from OPENAI_* variables that are meant for another server."""
        own = {"Host": request.url.netloc.decode(), "Content-Length": str(len(request.content))}
        step = request.headers[_STEP_HEADER]
        request.headers.clear()
        request.headers.update(own | _HEADERS | {_STEP_HEADER: step})
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    async def _refuse_errors(self, response: "httpx2.Response") -> None:
        """Raises on an error status before the SDK does, since it would read a body of any size."""
        if (status := response.status_code) == 200:
            return
        body = b""
        with suppress(RequestFailed):
            body = await _read(response)
        if status == 403 and (flags := replies.flags_in(body)) is not None:
            why = f" ({self._quoted(', '.join(flags))})" if flags else ""
            raise RequestFailed(f"HTTP 403: moderation flagged the input{why}{self._error_detail(body)}")
        if status in (401, 403):
            # Providers quote part of the key here.
            raise RequestFailed(f"HTTP {status}: the server refused the credentials; check api_key_env")
        transient = (status in (408, 429) or status >= 500) and not replies.is_out_of_quota(body)
        wait = _retry_after(response.headers)
        raise RequestFailed(f"HTTP {status}{self._error_detail(body)}", transient=transient, wait=wait)

    def _error_detail(self, body: bytes) -> str:
        return f": {self._quoted(message)}" if (message := replies.error_in(body)) else ""

    def _quoted(self, text: str) -> str:
        return printable(shortened(text.replace(self._key, "[key]") if self._key else text, _LONGEST_ERROR))


def _key_in(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise MissingKey(f"model.api_key_env names {variable}, which is not set; set it, or leave api_key_env out")
    if not (key.isascii() and key.isprintable()):
        raise MissingKey(f"the variable {variable} holds characters that no key has; set it to the key alone")
    return key


async def _read(response: "httpx2.Response") -> bytes:
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_BYTES:
                raise RequestFailed(f"the reply is larger than {MAX_BYTES} bytes")
    finally:
        await response.aclose()
    return bytes(body)


def _retry_after(headers: Mapping[str, str]) -> float:
    """The seconds to wait before a retry, or 0 if the server does not say."""
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * scale)
    with suppress(KeyError, TypeError, ValueError):
        return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return 0.0
