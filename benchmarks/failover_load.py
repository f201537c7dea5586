"""Bots that keep two nodes busy through a failure, and remember what each node told them."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count, cycle, pairwise
from json import loads
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from tests.harness import batch, buy

PAPER_ORDER = 100
"""What each paper order spends."""
_PAPER_BOTS = 4
_PATIENCE_SECONDS = 1
_RETRY_SECONDS = 0.05
# Alpaca allows 200 requests a minute.
_SECONDS_BETWEEN_BROKER_ORDERS = 0.5


class Load:
    def __init__(self, urls: Sequence[str], broker_accounts: Sequence[str]) -> None:
        self.answers: dict[str, Any] = {}
        """The decision that was acknowledged, by idempotency key."""
        self.answered_at: list[list[float]] = [[] for _ in urls]
        self._hosts = [urlsplit(url).netloc for url in urls]
        self._accounts = ["paper"] * _PAPER_BOTS + list(broker_accounts)
        self._enough, self._abandoned = Event(), Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """On the way out, each bot sees its last request through."""
        with ThreadPoolExecutor(len(self._accounts)) as pool:
            bots = [pool.submit(self._trade, *it) for it in enumerate(self._accounts)]
            try:
                yield
                self._enough.set()
                for bot in bots:
                    bot.result(60)
            finally:
                self._enough.set()
                self._abandoned.set()

    def longest_silences(self) -> list[float]:
        """For each node, the most seconds between two decisions."""
        return [max(after - before for before, after in pairwise(sorted(times))) for times in self.answered_at]

    def _trade(self, bot: int, account: str) -> None:
        """Send each response to the bot's own node, and then to each in turn until one answers."""
        is_paper, home = account == "paper", bot % len(self._hosts)
        body = batch(buy("GLD", notional=PAPER_ORDER) if is_paper else buy("BTC-USD", quantity="0.001"))
        for number in count():
            for node in cycle([home, 1 - home]):
                if self._send(node, account, f"{account}-{bot}-{number}", body) or self._abandoned.wait(_RETRY_SECONDS):
                    break
            if self._enough.wait(0 if is_paper else _SECONDS_BETWEEN_BROKER_ORDERS):
                return

    def _send(self, node: int, account: str, key: str, body: bytes) -> bool:
        with (
            suppress(OSError, HTTPException),
            closing(HTTPConnection(self._hosts[node], timeout=_PATIENCE_SECONDS)) as to,
        ):
            to.request("POST", f"/v1/accounts/{account}/decisions", body, {"Idempotency-Key": key})
            if (response := to.getresponse()).status == 200:
                self.answers[key] = loads(response.read())
                self.answered_at[node].append(time.monotonic())
                return True
        return False
