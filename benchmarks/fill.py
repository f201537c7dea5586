"""Builds a large store through the production commands: `python -m benchmarks.fill /tmp/million.db`."""

import asyncio
import json
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random

import click

from benchmarks.batch import ACCOUNTS
from contracts.market import Quote
from gateway.api import server
from gateway.config import parse_config
from gateway.core.decide import Submission
from gateway.core.quotes import take_quotes
from gateway.core.records import Labels
from gateway.monitoring.stats import Stats
from gateway.parsing.contract import check
from gateway.runtime.engine import Engine, utc_now
from gateway.runtime.settings import Settings
from gateway.storage import open_store

BOTS = [f"bot{number}" for number in range(8)]
MODELS = ["large", "medium", "small", "local"]
PROMPTS = ["v1", "v2", "v3", "v4", "v5", "v6"]
RARE = Labels("rare-bot", "rare-model", "rare-prompt")

_PRICES = {"SPY": 500, "QQQ": 400, "GLD": 200, "TLT": 100, "AAPL": 250, "SAN.PA": 80, "SAN.MC": 8}
_TRADED = list(_PRICES)[:5]
_PER_COMMIT = 50
_COMMITS_PER_FLUSH = 5

_POSITIONS = "".join(f'positions.{it} = {{ quantity = "100000", avg_price = "{_PRICES[it]}" }}\n' for it in _TRADED)
CONFIG = (
    "[instruments]\n"
    + "".join(f'"{ticker}" = {{ step = "1", price = "{price}" }}\n' for ticker, price in _PRICES.items())
    + '[limits]\nmax_order_notional = "50000"\nprice_collar_pct = "3"\nshadow = ["price_collar_pct"]\n'
    + "".join(f'[accounts.{name}]\ncash = "100000000"\nfee_bps = "1"\n{_POSITIONS}' for name in ACCOUNTS)
)

# What is wrong with an action, if anything, and how often.
_FAULTS: list[tuple[dict[str, object], float]] = [
    ({}, 62),
    ({"action": "hold", "quantity": None}, 22),
    ({"action": "sell", "quantity": None, "pct": 0}, 5),
    ({"quantity": 5000}, 3),
    ({"ticker": "NOPE"}, 2),
    ({"quantity": None}, 2),
    ({"action": "short"}, 1),
    ({"quantity": None, "pct": "some"}, 1),
    ({"action": "buy", "limit_price": 900}, 1),
    ({"action": "buy", "limit_price": 50}, 0.3),
    ({"action": "buy", "ticker": "SAN"}, 0.3),
    ({"urgency": "high"}, 0.002),
]
_CHANGES, _WEIGHTS = zip(*_FAULTS, strict=True)


def submissions(seed: int) -> Iterator[Submission]:
    """Generate decisions for two bots on each account, with varied models and prompts: 768 mixes of labels."""
    random = Random(seed)
    while True:
        account = random.randrange(len(ACCOUNTS))
        bot = (account + random.randrange(2)) % len(BOTS)
        labels = Labels(BOTS[bot], random.choice(MODELS), random.choice(PROMPTS[bot % 2 :: 2]))
        key = random.randbytes(8).hex() if random.random() < 0.1 else None
        yield Submission(ACCOUNTS[account], _response(random), RARE if random.random() < 2e-5 else labels, key=key)


def _response(random: Random) -> bytes:
    tickers = random.sample(_TRADED, random.choice((1, 1, 2, 3)))
    actions = [
        {"ticker": ticker, "action": random.choice(("buy", "sell")), "quantity": random.randint(1, 20)} | change
        for ticker, change in zip(tickers, random.choices(_CHANGES, _WEIGHTS, k=len(tickers)), strict=True)
    ]
    text = json.dumps({"actions": actions, "reasoning": "Momentum has turned, so the book moves toward its targets."})
    forms = text, f"Here is my plan.\n```json\n{text}\n```", text[:40], "I would rather wait."
    return random.choices(forms, (88, 10, 1, 1))[0].encode()


class _Clock:
    def __init__(self, now: datetime) -> None:
        self.now = now

    def __call__(self) -> datetime:
        return self.now


async def fill(path: Path, decisions: int, days: int) -> None:
    clock, store = _Clock(utc_now() - timedelta(days)), await open_store(str(path))
    engine = Engine(store, await store.load(), clock)
    try:
        await Settings(engine, parse_config(CONFIG)).start()
        stats, stream, random = Stats(engine), submissions(seed=1), Random(2)
        for commit, done in enumerate(range(0, decisions, _PER_COMMIT)):
            batch = list(islice(stream, min(_PER_COMMIT, decisions - done)))
            clock.now += timedelta(days) * len(batch) / decisions
            await asyncio.gather(*map(engine.decide, batch))
            stats.count_check(batch[0].labels, check(batch[0].response), batch[0].response)
            if commit % _COMMITS_PER_FLUSH == 0:
                await engine.run(partial(take_quotes, given=_quotes(random)))
                await stats.flush()
        await stats.flush()
    finally:
        await engine.stop()
        await store.close()


def _quotes(random: Random) -> dict[str, Quote]:
    prices = {ticker: Decimal(price * random.randint(9900, 10100)) / 10000 for ticker, price in _PRICES.items()}
    return {ticker: Quote(price, price) for ticker, price in prices.items()}


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--decisions", type=click.IntRange(1), default=1_000_000, show_default=True)
@click.option("--days", type=click.IntRange(1), default=30, show_default=True, help="They end at the present.")
def main(path: Path, decisions: int, days: int) -> None:
    """Write a new store at PATH, and its configuration beside it. A million decisions take about 3 GB."""
    if path.exists():
        raise click.UsageError(f"{path} exists; give a new file")
    path.with_suffix(".toml").write_text(CONFIG)
    began = time.perf_counter()
    server.run(fill(path, decisions, days))
    click.echo(f"{decisions:,} decisions in {time.perf_counter() - began:.0f} s, {path.stat().st_size / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
