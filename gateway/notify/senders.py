"""Sends one message: as a signed Standard Webhook, or through apprise. No error shows a URL or a secret."""

import asyncio
import base64
import logging
import os
import threading
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from importlib.util import find_spec
from typing import Protocol

import aiohttp
from msgspec import Struct
from standardwebhooks import Webhook

from contracts.extras import install_command
from gateway.config.notify import Destination

_TIMEOUT_SECONDS = 15
_APPRISE_SECONDS = 60
_SECRET_BYTES = range(24, 65)
_NEW_SECRET = 'make one with: echo "whsec_$(openssl rand -base64 32)"'


class Unusable(Exception):
    """A destination cannot be used as it is set up. The message gives the fix."""


class NotDelivered(Exception):
    def __init__(self, why: str, *, retry_after: int = 0, is_gone: bool = False) -> None:
        super().__init__(why)
        self.retry_after, self.is_gone = retry_after, is_gone


class Message(Struct, frozen=True):
    id: str
    payload: bytes
    """For a program."""
    title: str
    text: str
    """These two are for a person."""


class Sender(Protocol):
    async def send(self, message: Message) -> None:
        """Raises `NotDelivered`."""


def sender_for(name: str, destination: Destination) -> Sender:
    """It sends nothing. Importing apprise is slow, so call it in a thread."""
    key, variable = (
        ("secret_env", destination.secret_env) if destination.url else ("apprise_env", destination.apprise_env)
    )
    try:
        if not (secret := os.environ.get(variable or "", "").strip()):
            raise Unusable(f"the variable {variable} is not set" + (f"; {_NEW_SECRET}" if destination.url else ""))
        return _Webhook(destination.url, secret) if destination.url else _Apprise(secret)
    except Unusable as error:
        raise Unusable(f"notify.{name}.{key}: {error}") from None


class _Webhook:
    def __init__(self, url: str, secrets: str) -> None:
        """With two secrets, each message carries both signatures, so the receiver can change over at any time."""
        self._url, self._signers = url, [Webhook(_key_in(it)) for it in secrets.split()]

    async def send(self, message: Message) -> None:
        # The receiver checks this time against its own clock.
        now = datetime.now(UTC)
        headers = {
            "Content-Type": "application/json",
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(it.sign(message.id, now, message.payload.decode()) for it in self._signers),
        }
        timeout = aiohttp.ClientTimeout(_TIMEOUT_SECONDS)
        try:
            async with aiohttp.request(
                "POST", self._url, data=message.payload, headers=headers, allow_redirects=False, timeout=timeout
            ) as reply:
                status, wait = reply.status, reply.headers.get("Retry-After", "")
        except TimeoutError:
            raise NotDelivered(f"it did not answer within {_TIMEOUT_SECONDS} s") from None
        except (aiohttp.ClientError, UnicodeError) as error:
            raise NotDelivered(f"it could not be reached: {type(error).__name__}") from None
        if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
            seconds = _seconds_in(wait, now)
            raise NotDelivered(f"it answered {status}", retry_after=seconds, is_gone=status == HTTPStatus.GONE)


class _Apprise:
    def __init__(self, url: str) -> None:
        if find_spec("apprise") is None:
            raise Unusable(f"messages for people need an extra; run: {install_command('notify')}")
        import apprise

        # Their log lines may quote the URL.
        logging.getLogger("apprise").disabled = True
        logging.getLogger("urllib3").setLevel(logging.CRITICAL)
        # With a timeout of its own, it would send from a pool that the process waits for as it exits.
        self._service = apprise.Apprise(asset=apprise.AppriseAsset(service_timeout=0, async_mode=False))
        if not self._service.add(url) or len(self._service) != 1:
            raise Unusable("the variable must hold one apprise URL, such as slack://TOKEN/CHANNEL")
        if len(self._service[0]) > 1:
            why = "while one of them failed, the rest would get each message again and again"
            raise Unusable(f"the URL names several recipients, and {why}; give each a destination of its own")
        self._sending: tuple[str, asyncio.Future[bool]] | None = None

    async def send(self, message: Message) -> None:
        """A thread cannot be cancelled, so a retry waits for the send that is still running."""
        if self._sending is None or (self._sending[0] != message.id and self._sending[1].done()):
            self._sending = message.id, self._start(message)
        id, outcome = self._sending
        await asyncio.wait([outcome], timeout=_APPRISE_SECONDS)
        if not outcome.done() or id != message.id:
            raise NotDelivered(f"it did not answer within {_APPRISE_SECONDS} s")
        self._sending = None
        if not outcome.result():
            raise NotDelivered("the service refused it, or could not be reached")

    def _start(self, message: Message) -> asyncio.Future[bool]:
        """Not in the loop's pool: a hung service would hold up reloads, strategies and the exit from the process."""
        outcome = Future[bool]()

        def notify() -> None:
            is_sent = False
            with suppress(Exception):  # Its text may quote the URL.
                is_sent = bool(self._service.notify(message.text, message.title, body_format="text"))
            outcome.set_result(is_sent)

        threading.Thread(target=notify, daemon=True).start()
        return asyncio.wrap_future(outcome)


def _seconds_in(retry_after: str, now: datetime) -> int:
    """It is a number of seconds, or a date."""
    try:
        return int(retry_after if retry_after.isdigit() else (parsedate_to_datetime(retry_after) - now).total_seconds())
    except (ValueError, TypeError, OverflowError):
        return 0


def _key_in(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) not in _SECRET_BYTES:
        raise Unusable(f"a secret is whsec_ and the base64 of 24 to 64 random bytes; {_NEW_SECRET}")
    return key
