"""The pure core on a clock that its caller moves, with no store and no server."""

from collections.abc import Callable
from datetime import datetime
from typing import Concatenate, ParamSpec, TypeVar

from msgspec.structs import replace

from contracts.decisions import Decision
from contracts.problems import Problem
from gateway.config import Policy
from gateway.core.corporate_actions import apply_due
from gateway.core.journal import Entry
from gateway.core.ledger import Ledger
from gateway.core.records import Context, Record
from gateway.core.transaction import Reply, Transaction

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Core:
    def __init__(self, now: datetime) -> None:
        self.ledger, self.now = Ledger(), now

    def run(self, command: Callable[Concatenate[Transaction, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        tx = self.begin()
        apply_due(tx)
        result = command(tx, *args, **kwargs)
        tx.end_entry()
        self.ledger = tx.ledger
        self.committed(tx)
        return result

    def begin(self) -> Transaction:
        return Transaction(self.ledger, self.now)

    def committed(self, tx: Transaction) -> None:
        """For a subclass that keeps something of each commit."""


class Unstored(Transaction):
    """For a run that keeps no journal. It hashes and encodes nothing, and serves one command after another."""

    is_stored = False

    def begin(self, now: datetime) -> "Unstored":
        self.now, self.entries, self.records, self.orders = now, [], [], {}
        return self

    def end_entry(self) -> None:
        if self._events:
            self.entries.append(Entry(self.now, self._events))
            self._events = []

    def next_id(self, tag: str = "") -> str:
        self.ledger.seq += 1
        return f"{self.ledger.seq:010x}{0:014}"

    def end_decision(
        self, context: Context, decision: Decision, response: bytes | None, steps: bytes | None = None
    ) -> Reply:
        self.records.append(Record(0, context, replace(decision, revision=context.revision), b"", b"", None))
        return Reply(context.id, b"", decision.status == "refused")


def on_paper(policy: Policy, account: str) -> Policy:
    """`policy` for a backtest of one account, which reaches no broker."""
    if (settings := policy.accounts.get(account)) is None:
        raise Problem(
            "unknown_account", f"there is no account {account[:64]!a}; there are {', '.join(policy.accounts)}"
        )
    if not settings.cash and not settings.positions:
        raise Problem("invalid_request", f"{account} opens with nothing; give it cash, or start the backtest with some")
    # Other accounts matter only to the one limit that adds them up.
    others = policy.accounts if policy.account_limits[account].general.max_total_exposure else {}
    kept = {name: it for name, it in others.items() if it.is_paper} | {account: settings}
    accounts = {name: replace(it, executor="paper", alpaca=None, ccxt=None, options={}) for name, it in kept.items()}
    return replace(policy, accounts=accounts)
