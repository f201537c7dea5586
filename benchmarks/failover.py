"""Fails PostgreSQL under two loaded nodes, and counts what is lost or sent twice: `python -m benchmarks.failover`."""

import json
import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click

from benchmarks.failover_load import PAPER_ORDER, Load
from gateway.core.records import seq_of
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import ORDERGATE, Gateway, eventually
from tests.postgres import Cluster, url_for
from tests.relay import Relay

_CASH = 100_000_000
_CONFIG = f"""[instruments]
GLD = {{ step = "0.001", price = "200" }}
"BTC-USD".step = "0.0001"
[accounts.paper]
cash = "{_CASH}"
"""
_BROKERS = 4
_LONGEST_SECONDS = 60
# On the wire, the status in the row of an order that is about to go to its broker.
_CLAIM = b"\x00\x00\x00\x04sent"
_HAS_REPLAYED = "SELECT NOT pg_is_in_recovery() OR pg_last_wal_replay_lsn() >= pg_last_wal_receive_lsn()"

Moment = Callable[[bytes, bytes], bool]
"""Told the last two things that a node sent on one connection."""


def _claim_committed(last: bytes, piece: bytes) -> bool:
    """The store will say that an order is sent, and its node will never hear that it may send it."""
    return _CLAIM in last and b"COMMIT" in piece


def _lock_held(last: bytes, piece: bytes) -> bool:
    return _CLAIM in piece


class Tally(NamedTuple):
    acknowledged: int
    lost: int
    """Acknowledged, and not on the standby as that decision."""
    admitted: int
    """Orders for a broker."""
    unsent: int
    doubled: int
    """Sends beyond the one that an admitted order is due."""
    books_agree: bool
    """On both nodes, with the brokers' cash and with what the paper bots were told."""
    verifies: bool


class Rig:
    """A primary, its synchronous standby, and two nodes that each reach the primary through a relay."""

    def __init__(self, stack: ExitStack, folder: Path, *, fsync: bool) -> None:
        self.primary = stack.enter_context(Cluster(fsync=fsync))
        self.standby = stack.enter_context(Cluster(fsync=fsync, standby_of=self.primary))
        self.relays = [stack.enter_context(Relay(self.primary.port)) for _ in range(2)]
        self.brokers = {f"live{number}": stack.enter_context(Alpaca()) for number in range(_BROKERS)}
        config = _CONFIG + "".join(broker.account(name) for name, broker in self.brokers.items())
        self.nodes = [
            stack.enter_context(Gateway(folder / f"node{number}", config, url_for(it, self.standby), os.environ | KEYS))
            for number, it in enumerate(self.relays)
        ]
        self.load = Load([node.url for node in self.nodes], list(self.brokers))
        self.failed_at = 0.0

    def cut_at(self, moment: Moment) -> Any:
        """Cut off the first node that comes to this moment, and return its relay."""

        def is_due(last: bytes, piece: bytes) -> bool:
            return moment(last, piece) and not any(it.is_cut for it in self.relays)

        for relay in self.relays:
            relay.cut_after = is_due
        cut = eventually(lambda: next((it for it in self.relays if it.is_cut), None), _LONGEST_SECONDS)
        self.failed_at = time.monotonic()
        for relay in self.relays:
            relay.cut_after = None
        return cut

    def await_sends(self) -> None:
        """Until every broker has had two more orders. One may have been on its way already."""
        wanted = [(broker, len(broker.posts) + 2) for broker in self.brokers.values()]
        eventually(lambda: all(len(broker.posts) >= posts for broker, posts in wanted), _LONGEST_SECONDS)

    def await_service(self) -> None:
        """Until each node has made some more decisions, and is ready."""
        wanted = [(times, len(times) + 20) for times in self.load.answered_at]
        eventually(lambda: all(len(times) >= length for times, length in wanted), _LONGEST_SECONDS)
        eventually(lambda: all(node.call("GET", "/readyz").status == 200 for node in self.nodes))

    def tally(self) -> Tally:
        answers, url = self.load.answers, url_for(self.primary, self.standby)
        orders = {key: order["id"] for key, it in answers.items() if (order := it["verdicts"][0].get("order"))}
        admitted = Counter(id for key, id in orders.items() if not key.startswith("paper"))
        books_agree = self._settles(_CASH - PAPER_ORDER * (len(orders) - len(admitted)))
        sent = Counter(json.loads(call.body)["client_order_id"] for it in self.brokers.values() for call in it.posts)
        eventually(lambda: self.standby.sql(self.standby.url(), _HAS_REPLAYED) == "t")
        stored = set(self.standby.sql(self.standby.url(), "SELECT key, seq FROM decisions").split())
        lost = sum(f"{key}|{seq_of(it['id'])}" not in stored for key, it in answers.items())
        audit = subprocess.run([ORDERGATE, "audit", "verify", "--db", url], capture_output=True, check=False)
        unsent, doubled = (admitted - sent).total(), (sent - admitted).total()
        return Tally(len(answers), lost, len(admitted), unsent, doubled, books_agree, audit.returncode == 0)

    def _settles(self, paper_cash: int) -> bool:
        def is_settled(node: Any, name: str) -> bool:
            cash = self.brokers[name].cash if name in self.brokers else paper_cash
            is_idle = not node.get(f"/v1/accounts/{name}/orders?working=true")["orders"]
            return is_idle and Decimal(node.get(f"/v1/accounts/{name}/portfolio")["cash"]) == cash

        try:
            eventually(lambda: all(is_settled(node, name) for node in self.nodes for name in ["paper", *self.brokers]))
        except AssertionError:
            return False
        return True


def kill_the_primary(rig: Rig) -> None:
    relay = rig.cut_at(_claim_committed)
    rig.primary.kill()
    relay.hang_up()
    rig.standby.promote()


def lose_the_primarys_machine(rig: Rig) -> None:
    rig.cut_at(_claim_committed)
    for relay in rig.relays:
        relay.is_cut = True
    rig.primary.kill()
    rig.standby.promote()


def promote_beside_a_live_primary(rig: Rig) -> None:
    rig.standby.promote()


def cut_a_node_off_after_a_commit(rig: Rig, moment: Moment = _claim_committed) -> None:
    """It is healed once the other node has taken over every broker."""
    relay = rig.cut_at(moment)
    rig.await_sends()
    relay.is_cut = False


def cut_a_node_off_with_the_lock(rig: Rig) -> None:
    cut_a_node_off_after_a_commit(rig, _lock_held)


@contextmanager
def rigged(folder: Path, *, fsync: bool = False) -> Iterator[Rig]:
    with ExitStack() as stack:
        yield Rig(stack, folder, fsync=fsync)


def suffer(rig: Rig, *faults: Callable[[Rig], None]) -> float:
    """Each fault in turn, under load, and with service back after each. Returns the seconds that the last one took."""
    with rig.load.running():
        rig.await_service()
        for fault in faults:
            rig.failed_at = time.monotonic()
            fault(rig)
            seconds = time.monotonic() - rig.failed_at
            rig.await_service()
        rig.await_sends()
    return seconds


_FAULTS = {
    it.__name__.replace("_", "-"): it
    for it in (
        *(kill_the_primary, lose_the_primarys_machine, promote_beside_a_live_primary),
        *(cut_a_node_off_after_a_commit, cut_a_node_off_with_the_lock),
    )
}


@click.command()
@click.argument("faults", nargs=-1, type=click.Choice(list(_FAULTS)))
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True, help="For each fault.")
def main(faults: tuple[str, ...], rounds: int) -> None:
    """Cause FAULTS, or all of them, and print a Markdown table. Counts are totals, and seconds are medians."""
    heads = "Fault", "It lasted", "Acknowledged", "Lost", "Broker orders", "Unsent", "Doubled", "Books and audit"
    click.echo(f"| {' | '.join(heads)} | No service, by node |\n|---{'|--:' * len(heads)}|")
    for name in faults or _FAULTS:
        tallies, times = [], []
        for _ in range(rounds):
            with TemporaryDirectory(prefix="ordergate-bench-") as folder, rigged(Path(folder), fsync=True) as rig:
                times.append([suffer(rig, _FAULTS[name]), *sorted(rig.load.longest_silences())])
                tallies.append(rig.tally())
        *counts, agreed, verified = map(sum, zip(*tallies, strict=True))
        lasted, *silences = (f"{median(it):.1f} s" for it in zip(*times, strict=True))
        audit = "right" if agreed == verified == rounds else "**wrong**"
        click.echo(f"| {' | '.join([name, lasted, *(f'{it:,}' for it in counts), audit, ', '.join(silences)])} |")


if __name__ == "__main__":
    main()
