"""Feeds a real server 2,000 quotes a second, while exits, strategies and a bot trade: `python -m benchmarks.feed`.

Each request is timed from when it was due, so a server that falls behind cannot hide it by slowing the feed.
"""

import argparse
import asyncio
import json
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count
from math import ceil
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp
import msgspec

from benchmarks import processes
from benchmarks.feed_model import Levels, Share, Tick
from benchmarks.report import HEADER, Row, duration
from benchmarks.usage import cpu_seconds, resident_megabytes
from gateway.api.server import run

_QUOTES_A_SECOND, _TICKERS, _ACCOUNTS, _EXITS, _STRATEGIES = 2000, 500, 50, 2000, 100
_DECISIONS_A_SECOND = 50
_BAR_SECONDS, _FIRST_BAR_SECONDS, _BARS_OF_HISTORY = 60, 5, 300
_AIM_SECONDS = 0.05
_MOST_GROWTH = 0.02
# Until then, the server is still filling its caches.
_SHORTEST_RUN_FOR_MEMORY = 600
_LIMITS = """[limits]
max_daily_loss_pct = "5"
max_drawdown_pct = "10"
max_position_pct = "20"
max_order_notional = "50000"
max_quote_age = "30s"
"""
_STRATEGY = {
    "timeframe": "1m",
    "direction": "long",
    "entry": {"all": [{"left": "close", "op": ">", "right": "ema(5)"}, {"left": "rsi(14)", "op": "<", "right": 90}]},
    "exit": {"left": "close", "op": "<", "right": "ema(5)"},
    "size": {"quantity": 10},
    "stop_loss": "2%",
}


class Failed(Exception):
    """The work that was to be timed did not happen."""


class Run:
    def __init__(self, session: aiohttp.ClientSession, served: processes.Served, seconds: int, batch: int) -> None:
        self.session, self.served, self.seconds, self.batch = session, served, seconds, batch
        self.shares = [Share(f"T{it}") for it in range(_TICKERS)]
        self.random = random.Random(0)
        self.tasks = asyncio.TaskGroup()
        self.began = self.ended = 0.0
        self.quotes = 0
        self.crossings: dict[str, Tick] = {}
        """By exit: the quote that crossed it."""
        self.quote_times: list[float] = []
        self.exit_times: list[float] = []
        self.admission_times: list[float] = []
        self.megabytes: list[float] = []
        self.armed: list[int] = []

    async def call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else msgspec.json.encode(body)
        async with self.session.request(method, self.served.url + path, data=data) as response:
            reply = await response.read()
        if response.status != 200:
            raise Failed(f"{method} {path} answered {response.status}: {reply.decode()}")
        return msgspec.json.decode(reply)

    async def submit(self, account: str, action: dict[str, object]) -> Any:
        decision = await self.call("POST", f"/v1/accounts/{account}/decisions?bot=bench", {"actions": [action]})
        if (order := decision["verdicts"][0].get("order")) is None or order["status"] != "filled":
            raise Failed(f"an order did not fill: {decision}")
        return order

    def share_of(self, account: int, place: int) -> Share:
        """Spread over the feed's batches. An account's exits, strategies and bot each have tickers of their own."""
        return self.shares[(account * 10 + place * 11) % _TICKERS]

    async def prepare(self) -> int:
        """Returns when the first live bar ends."""
        await self.call("PUT", "/v1/quotes", {it.ticker: it.tick(0)[0].sides for it in self.shares})
        for word in ("buy",) * 6 + ("sell",) * 6:
            await asyncio.gather(*(self.give_past(account, word) for account in range(_ACCOUNTS)))
            await self.call("PUT", "/v1/quotes", {it.ticker: it.ticks[-1].sides for it in self.shares})
        for at in range(_EXITS):
            await self.arm(f"a{at % _ACCOUNTS}", self.share_of(at % _ACCOUNTS, at // _ACCOUNTS))
        # The time that the rest of this takes must not make the first live bar one that closed before the activation.
        end = int(time.time()) + 2 * _FIRST_BAR_SECONDS
        times = range(end - _BAR_SECONDS * (_BARS_OF_HISTORY + 1), end - _BAR_SECONDS, _BAR_SECONDS)
        for at, share in enumerate(self.followed()):
            await self.call("PUT", f"/v1/bars/{share.ticker}?timeframe=1m", share.history(times))
            rule = _STRATEGY | {"name": f"s{at}", "ticker": share.ticker}
            draft = await self.call("POST", f"/v1/accounts/a{at % _ACCOUNTS}/strategies", rule)
            await self.call("POST", f"/v1/strategies/{draft['id']}/activate")
        await self.call("PUT", "/v1/quotes", {it.ticker: it.ticks[-1].sides for it in self.shares})
        return end

    async def give_past(self, account: int, word: str) -> None:
        """The books keep each position's last 12 trades, which the feed alone would take an hour to fill.

        Each is a decision of its own, as later ones are: the trades of one batch share their time in memory.
        """
        for place in range((_EXITS + _STRATEGIES) // _ACCOUNTS):
            action = {"ticker": self.share_of(account, place).ticker, "action": word, "quantity": 1}
            await self.submit(f"a{account}", action)

    def followed(self) -> list[Share]:
        return [self.share_of(at % _ACCOUNTS, _EXITS // _ACCOUNTS + at // _ACCOUNTS) for at in range(_STRATEGIES)]

    async def arm(self, account: str, share: Share) -> None:
        """Half get a stop and a target, and half a trailing stop."""
        away, bid = Decimal(self.random.randint(30, 100)) / 10_000, share.ticks[-1].bid
        stop, target, trail = (
            (bid * (1 - away), bid * (1 + away), None) if self.random.random() < 0.5 else (None, None, away)
        )
        levels = {"trailing_stop": f"{trail * 100}%"} if trail else {"stop_loss": stop, "take_profit": target}
        order = await self.submit(account, {"ticker": share.ticker, "action": "buy", "quantity": 10, **levels})
        entry = Decimal(order["fill_price"])
        if crossed_at := share.follow(Levels(order["id"], account, entry, stop, target, trail), entry):
            self.crossings[order["id"]] = crossed_at
            await self.arm(account, share)

    async def due(self, every: float, offset: float = 0) -> AsyncIterator[float]:
        for turn in count():
            if (elapsed := offset + turn * every) >= self.seconds:
                return
            await asyncio.sleep(self.began + elapsed - time.monotonic())
            yield self.began + elapsed

    async def quote(self, first: int) -> None:
        """One batch's tickers. Each batch has a task of its own, so that only a ticker's own quotes wait in line."""
        shares = self.shares[first : first + self.batch]
        async for due in self.due(_TICKERS / _QUOTES_A_SECOND, first / _QUOTES_A_SECOND):
            stamp = {"time": datetime.now(UTC)}
            ticks = [(it, *it.tick(time.time() - (time.monotonic() - due))) for it in shares]
            body = {it.ticker: tick.sides | stamp for it, tick, _ in ticks}
            taken = await self.call("PUT", "/v1/quotes", body)
            self.ended = time.monotonic()
            self.quote_times.append(self.ended - due)
            self.quotes += taken["accepted"]
            for share, tick, crossed in ticks:
                for armed in crossed:
                    self.crossings[armed.id] = tick
                    self.tasks.create_task(self.arm(armed.account, share))

    async def trade(self, account: int) -> None:
        ticker = self.share_of(account, (_EXITS + _STRATEGIES) // _ACCOUNTS).ticker
        word = "buy"
        async for due in self.due(_ACCOUNTS / _DECISIONS_A_SECOND, account / _DECISIONS_A_SECOND):
            await self.submit(f"a{account}", {"ticker": ticker, "action": word, "quantity": 1})
            self.admission_times.append(time.monotonic() - due)
            word = "sell" if word == "buy" else "buy"

    async def send_bars(self, end: int) -> None:
        """All close in the same second, and are sent one after another a second later."""
        async for _ in self.due(_BAR_SECONDS, end + 1 - time.time()):
            for share in self.followed():
                await self.call("PUT", f"/v1/bars/{share.ticker}?timeframe=1m", [share.close_bar(end - _BAR_SECONDS)])
            end += _BAR_SECONDS

    async def watch(self) -> None:
        async for _ in self.due(1):
            self.megabytes.append(resident_megabytes(self.served.pid))
            self.armed.append(sum(len(it.exits) for it in self.shares))

    async def measure(self) -> float:
        """Returns the server's CPU time."""
        end = await self.prepare()
        self.began, cpu = time.monotonic(), cpu_seconds(self.served.pid)
        feeds = (self.quote(first) for first in range(0, _TICKERS, self.batch))
        async with self.tasks:
            for work in (*feeds, *map(self.trade, range(_ACCOUNTS)), self.send_bars(end), self.watch()):
                self.tasks.create_task(work)
        return cpu_seconds(self.served.pid) - cpu

    def check(self, log: Path) -> int:
        """Hold what the server did to the model. Returns the number of the strategies' orders."""
        lines = [json.loads(it) for it in log.read_text().splitlines()]
        fired = {it["exit"]: it for it in lines if it["event"] == "exit_fired"}
        if wrong := [id for id, it in self.crossings.items() if id not in fired or Decimal(fired[id]["bid"]) != it.bid]:
            raise Failed(
                f"{len(wrong)} of {len(self.crossings)} exits did not sell on their crossing quote: {wrong[0]}"
            )
        if early := [it.id for share in self.shares for it in share.exits if it.id in fired]:
            raise Failed(f"{len(early)} exits sold that no quote had crossed: {early[0]}")
        if troubles := Counter(it["event"] for it in lines if it["level"] != "info"):
            raise Failed(f"the server logged {dict(troubles)}")
        # The line is written once the order's commit is durable, which is when a broker's order would be sent.
        self.exit_times = [
            datetime.fromisoformat(fired[id]["time"]).timestamp() - it.due for id, it in self.crossings.items()
        ]
        served = self.served
        signals = served.total("ordergate_caller_verdicts_total", 'prompt="strategy",status="admitted"')
        checks = {
            "a quote was not applied": self.quotes == self.seconds * _QUOTES_A_SECOND,
            "no exit fired": bool(self.exit_times),
            "too few exits were armed": min(self.armed) >= 0.98 * _EXITS and served.total("ordergate_exits") >= _EXITS,
            "a strategy stopped": served.total("ordergate_active_strategies") == _STRATEGIES,
            "a strategy lacks its last bar": not served.total("ordergate_stalled_strategies"),
            "too few strategies traded": signals >= _STRATEGIES / 5 * ceil((self.seconds - 15) / _BAR_SECONDS),
        }
        if failed := [what for what, is_fine in checks.items() if not is_fine]:
            raise Failed("; ".join(failed))
        return int(signals)


def _percentiles(times: list[float]) -> tuple[str, float]:
    p99 = sorted(times)[ceil(len(times) * 0.99) - 1]
    return f"p50 {duration(median(times))}, p99 {duration(p99)}, most {duration(max(times))}", p99


def _rows(it: Run, cpu: float, signals: int) -> list[Row]:
    elapsed = max(it.seconds, it.ended - it.began)
    (exits, p99), rate = _percentiles(it.exit_times), it.quotes / elapsed
    tenths = [median(it.megabytes[at * it.seconds // 10 : (at + 1) * it.seconds // 10]) for at in range(10)]
    growth = tenths[-1] / tenths[4] - 1
    is_flat = growth <= _MOST_GROWTH if it.seconds >= _SHORTEST_RUN_FOR_MEMORY else None
    return [
        Row(
            f"Quotes a second, {it.batch} a request",
            f"{rate:,.0f}",
            aim="2,000",
            is_met=rate >= 0.99 * _QUOTES_A_SECOND,
        ),
        Row(
            f"Crossing quote to order, {len(it.exit_times):,} exits", exits, aim="p99 50 ms", is_met=p99 <= _AIM_SECONDS
        ),
        Row(f"Quotes to their reply, {len(it.quote_times):,} requests", _percentiles(it.quote_times)[0]),
        Row(f"Admission, {len(it.admission_times):,} decisions", _percentiles(it.admission_times)[0]),
        Row("Orders from strategies", f"{signals:,}"),
        Row("Server CPU", f"{cpu / elapsed:.0%} of a core"),
        Row(
            "Resident MB, in each tenth of the run",
            " ".join(f"{it:.0f}" for it in tenths),
            result=f"{growth:+.1%} in the second half",
            aim=f"at most {_MOST_GROWTH:+.0%}",
            is_met=is_flat,
        ),
    ]


async def _measure(seconds: int, batch: int) -> list[Row]:
    instruments = "".join(f'T{it}.step = "1"\n' for it in range(_TICKERS))
    accounts = "".join(f'[accounts.a{it}]\ncash = "100000"\n' for it in range(_ACCOUNTS))
    with tempfile.TemporaryDirectory() as name:
        config, log = Path(name, "gateway.toml"), Path(name, "log")
        config.write_text(f"[instruments]\n{instruments}{_LIMITS}{accounts}")  # noqa: ASYNC240
        with processes.gateway(config, Path(name, "gateway.db"), log) as served:
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
                it = Run(session, served, seconds, batch)
                cpu = await it.measure()
                return _rows(it, cpu, it.check(log))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="at least 20; memory is judged from 600")
    parser.add_argument("--batch", type=int, default=10, choices=(5, 10, 20, 50, 100), help="quotes in a request")
    given = parser.parse_args()
    if given.seconds < 20:
        parser.error("--seconds must be at least 20, or no bar closes")
    try:
        rows = run(_measure(given.seconds, given.batch))
    except* Failed as failures:
        sys.exit(f"failed: {failures.exceptions[0]}")
    print(HEADER, *rows, sep="\n")
    sys.exit(any(it.is_met is False for it in rows))


if __name__ == "__main__":
    main()
