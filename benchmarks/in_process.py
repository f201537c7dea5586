"""The benchmarks that need no server."""

import json
import subprocess
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path
from statistics import median
from timeit import Timer

import click
import json_repair

from benchmarks import batch
from benchmarks.peers import openpit_limit, pydantic_check
from benchmarks.report import Row, duration
from gateway import check
from gateway.config import parse_config
from gateway.core.decide import Submission, decide
from gateway.core.ledger import Ledger
from gateway.core.policy import adopt_policy
from gateway.core.transaction import Transaction
from gateway.parsing.contract import apply_contract
from gateway.risk import AccountSnapshot, Admission, admit
from gateway.runtime.engine import utc_now
from gateway.storage.rows import writes_for

_ROUNDS = 101
_SECONDS_A_ROUND = 0.005
_ACCOUNT = batch.ACCOUNTS[0]


def in_turns(*functions: Callable[[], object]) -> list[float]:
    """The median seconds of a call to each, over short rounds in which they take turns. The collector stays on."""
    timers = [Timer(function, setup="gc.enable()") for function in functions]
    calls = [max(1, int(_SECONDS_A_ROUND / (timer.timeit(3) / 3))) for timer in timers]
    rounds = [[timer.timeit(n) / n for timer, n in zip(timers, calls, strict=True)] for _ in range(_ROUNDS)]
    return [median(times) for times in zip(*rounds, strict=True)]


def contract() -> Iterator[Row]:
    passed = [verdict.status == "admitted" for verdict in check(batch.BATCH).verdicts]
    _require(
        sum(passed) == batch.PASSING and passed == [type(it) is not str for it in pydantic_check.check(batch.BATCH)]
    )
    times = in_turns(lambda: check(batch.BATCH), lambda: pydantic_check.check(batch.BATCH))
    yield _row("`gateway.check`", "`json.loads`, then Pydantic", *times, aim=1.2)


def admission() -> Iterator[Row]:
    ledger = _opened(batch.config())
    entries = apply_contract(json.loads(batch.BATCH, parse_float=Decimal)["actions"], ledger.policy.contract_rules())

    def ours() -> Admission:
        return admit(entries, AccountSnapshot(ledger, _ACCOUNT, utc_now()))

    theirs = openpit_limit.admitting(ours().orders.values())
    _require(len(ours().orders) == theirs() == batch.ORDERS)
    yield _row("Admission: sizing and five limits", "OpenPit: one size limit", *in_turns(ours, theirs), aim=1)


def repair() -> Iterator[Row]:
    for fault, body in batch.NEEDING_REPAIR.items():
        text = body.decode()
        _require(check(text).verdicts == check(batch.BATCH).verdicts)
        _require(json_repair.loads(text) == json.loads(batch.BATCH))
        times = in_turns(partial(check, text), partial(json_repair.loads, text))
        yield _row(f"`gateway.check`, with {fault}", "`json_repair.loads`", *times, aim=1.5)


def guardrails(python: Path) -> Iterator[Row]:
    # From inside this package, whose own imports the peer's environment lacks.
    argv, here = [str(python.absolute()), "-m", "peers.guardrails_parse"], Path(__file__).parent
    theirs = float(subprocess.run(argv, cwd=here, input=batch.BATCH, stdout=subprocess.PIPE, check=True).stdout)
    (ours,) = in_turns(lambda: check(batch.BATCH))
    yield Row("`gateway.check`", duration(ours), "Guardrails: `Guard.parse`", duration(theirs), f"{theirs / ours:.0f}x")


def batch_size() -> Iterator[Row]:
    large, small = batch.scaled(1000), batch.scaled(100)
    for work, times in {
        "`gateway.check`": in_turns(partial(check, large), partial(check, small)),
        "A whole decision": in_turns(_deciding(large, 1000), _deciding(small, 100)),
    }.items():
        ratio = times[0] / times[1]
        shown = duration(times[0]), "100 actions", duration(times[1])
        yield Row(f"{work}, 1,000 actions", *shown, f"{ratio:.1f}x the cost", "12x at most", ratio <= 12)


def _deciding(body: bytes, actions: int) -> Callable[[], object]:
    """A function that takes a response from its bytes to the rows of its commit."""
    ledger = _opened(batch.config({f"T{number}": 100 for number in range(actions)}, [_ACCOUNT]))

    def run() -> Transaction:
        decide(tx := Transaction(ledger, utc_now()), Submission(_ACCOUNT, body))
        tx.end_entry()
        writes_for(tx)
        return tx

    _require(sum(it.status == "filled" for it in run().orders.values()) > actions * 0.6)
    return run


def _opened(config: str) -> Ledger:
    adopt_policy(tx := Transaction(Ledger(), utc_now()), parse_config(config).policy, "benchmark", from_file=True)
    tx.end_entry()
    return tx.ledger


def _row(work: str, peer: str, ours: float, theirs: float, *, aim: float) -> Row:
    ratio = theirs / ours
    return Row(work, duration(ours), peer, duration(theirs), f"{ratio:.2f}x", f"{aim:.1f}x", ratio >= aim)


def _require(is_the_same_work: bool) -> None:
    if not is_the_same_work:
        raise click.ClickException("the batch does not get the verdicts that it should, so its time would mean nothing")
