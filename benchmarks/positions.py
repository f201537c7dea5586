"""The benchmarks of large books: a one-order decision among 1,000 positions, and a checkpoint."""

import asyncio
import json
import zlib
from collections.abc import Iterator
from decimal import Decimal
from itertools import cycle
from pathlib import Path
from statistics import median
from time import perf_counter

import click

from benchmarks import batch
from benchmarks.in_process import in_turns
from benchmarks.report import Row, duration
from contracts.market import Quote
from gateway.api.server import run
from gateway.config import parse_config
from gateway.core.decide import Submission, decide
from gateway.core.ledger import Ledger
from gateway.core.policy import adopt_policy
from gateway.core.quotes import take_quotes
from gateway.core.transaction import Transaction
from gateway.runtime.checkpoints import ENTRIES_APART, checkpoint_if_due
from gateway.runtime.engine import Engine, utc_now
from gateway.storage import open_store
from gateway.storage.checkpoints import checkpoint_row
from gateway.storage.rows import writes_for

_ACCOUNT = batch.ACCOUNTS[0]
_BYTES_A_NUMBER = 8
_CHECKPOINTS = 5


def _orders(word: str, tickers: list[str]) -> bytes:
    return json.dumps({"actions": [{"ticker": it, "action": word, "quantity": 1} for it in tickers]}).encode()


def _open(tx: Transaction, positions: int, accounts: list[str], kind: str = "cash") -> None:
    """Accounts that have traded each of their positions, all of which have a live quote."""
    tickers = [f"T{number}" for number in range(positions)]
    config = batch.config(dict.fromkeys(tickers, 100), accounts).replace("[limits]", '[limits]\nmax_quote_age = "1h"')
    config = config.replace("fee_bps", f'kind = "{kind}"\nfee_bps')
    adopt_policy(tx, parse_config(config).policy, "benchmark", from_file=True)
    take_quotes(tx, dict.fromkeys(tickers, Quote(Decimal("99.99"), Decimal("100.01"))))
    for name in accounts:
        decide(tx, Submission(name, _orders("sell", tickers)))
    tx.end_entry()


class _Trader:
    """Buys and sells one share in turn, each in a commit of its own, from the response's bytes to the rows."""

    def __init__(self, positions: int, kind: str) -> None:
        _open(tx := Transaction(Ledger(), utc_now()), positions, [_ACCOUNT], kind)
        self._ledger, self._bodies = tx.ledger, cycle([_orders("buy", ["T0"]), _orders("sell", ["T0"])])

    def decide(self) -> list[object]:
        decide(tx := Transaction(self._ledger, utc_now()), Submission(_ACCOUNT, next(self._bodies)))
        tx.end_entry()
        if [it.status for it in tx.orders.values()] != ["filled"]:
            raise click.ClickException(f"the order did not fill: {tx.records[0].reply!r}")
        self._ledger = tx.ledger
        return [rows for _, rows in writes_for(tx)]

    def checkpoint(self) -> bytes:
        body: bytes = checkpoint_row(self._ledger)[1]
        return body

    def stored_bytes(self) -> float:
        """Of a buy and a sell on average, with their share of a checkpoint."""
        return (_size(self.decide()) + _size(self.decide())) / 2 + len(self.checkpoint()) / ENTRIES_APART


def _size(value: object) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else _BYTES_A_NUMBER * (value is not None)


def one_order() -> Iterator[Row]:
    for kind in "cash", "margin":
        many, few = _Trader(1000, kind), _Trader(10, kind)
        work, peer = f"one order, 1,000 positions, {kind}", "10 positions"
        ours, theirs = many.stored_bytes(), few.stored_bytes()
        yield _row(f"Bytes for {work}", f"{ours:,.0f}", peer, f"{theirs:,.0f}", ours / theirs)
        # Timed apart, since whichever round follows a checkpoint is slowed by it, and the same one always would.
        decisions, (large, small) = in_turns(many.decide, few.decide), in_turns(many.checkpoint, few.checkpoint)
        ours, theirs = decisions[0] + large / ENTRIES_APART, decisions[1] + small / ENTRIES_APART
        yield _row(f"Time for {work}", duration(ours), peer, duration(theirs), ours / theirs)


def _row(work: str, ours: str, peer: str, theirs: str, ratio: float) -> Row:
    return Row(work, ours, peer, theirs, f"{ratio:.2f}x the cost", "2x at most", ratio <= 2)


def checkpoint(folder: Path) -> Iterator[Row]:
    megabytes, during, otherwise = run(_longest_waits(folder / "checkpoint.db"))
    work = f"Slowest decision during a checkpoint of {megabytes:.1f} MB"
    yield Row(work, duration(during), "With none under way", duration(otherwise))


async def _longest_waits(path: Path) -> tuple[float, float, float]:
    """The ledger's size, and the slowest of a stream of decisions, each the median over several checkpoints."""
    store = await open_store(str(path))
    engine = Engine(store, await store.load())
    await engine.run(lambda tx: _open(tx, 1000, batch.ACCOUNTS))
    bodies = cycle([_orders("buy", ["T0"]), _orders("sell", ["T0"])])

    async def slowest_during(work: asyncio.Task[None]) -> float:
        slowest = 0.0
        while not work.done():
            began = perf_counter()
            await engine.decide(Submission(_ACCOUNT, next(bodies)))
            slowest = max(slowest, perf_counter() - began)
        return slowest

    during, otherwise = [], []
    for _ in range(_CHECKPOINTS):
        store.checkpointed, began = -ENTRIES_APART, perf_counter()
        during.append(await slowest_during(asyncio.create_task(checkpoint_if_due(store, engine.writer))))
        otherwise.append(await slowest_during(asyncio.create_task(asyncio.sleep(perf_counter() - began))))
    size = len(zlib.decompress(checkpoint_row(engine.ledger)[1]))
    await engine.stop()
    await store.close()
    return size / 1e6, median(during), median(otherwise)
