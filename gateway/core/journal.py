"""Journal entries, and the hash chain over them."""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256

import msgspec
from msgspec import Struct

from contracts.amounts import require_exact_arithmetic
from gateway.core.broker_events import (
    Adopted,
    CancelRequested,
    LiquidationPricesLearned,
    LostOrdersEnded,
    PaymentsCounted,
    Reconciled,
    RulesLearned,
    SplitsFollowed,
)
from gateway.core.corporate_events import (
    ActionRecorded,
    DividendEarned,
    DividendsLapsed,
    FixedPriceSplit,
    IncomeBooked,
    SharesSplit,
)
from gateway.core.events import (
    AccountOpened,
    Decided,
    OrderPlaced,
    OrderReported,
    PolicyChanged,
    QuestionAsked,
    QuestionClosed,
    RungPlaced,
)
from gateway.core.exit_events import (
    ExitAdded,
    ExitHeld,
    ExitMoved,
    ExitReached,
    ExitRemoved,
    LevelsSet,
    PeaksRaised,
    StopOrderReached,
    StopOrderRefused,
)
from gateway.core.ledger import Ledger
from gateway.core.margin_events import Charged, Financed, Liquidated
from gateway.core.restore_events import ExitsSpent, OrdersMissed, RecoveryBegan, RecoveryEnded, Restored
from gateway.core.risk_events import CashMoved, DayExtended, Kept, Marked, StateSet, Struck
from gateway.core.strategy_events import BarSpent, ClosedWithinBar, StrategySet
from gateway.core.suspect_events import QuoteSuspected

AnyEvent = (
    PolicyChanged
    | AccountOpened
    | Decided
    | OrderPlaced
    | OrderReported
    | QuestionAsked
    | QuestionClosed
    | RungPlaced
    | StateSet
    | Kept
    | Marked
    | DayExtended
    | CashMoved
    | Struck
    | CancelRequested
    | RulesLearned
    | Reconciled
    | Adopted
    | LostOrdersEnded
    | SplitsFollowed
    | ExitReached
    | ExitHeld
    | ExitRemoved
    | LevelsSet
    | ExitMoved
    | ExitAdded
    | PeaksRaised
    | StopOrderReached
    | StopOrderRefused
    | Restored
    | RecoveryBegan
    | OrdersMissed
    | ExitsSpent
    | RecoveryEnded
    | Charged
    | Financed
    | Liquidated
    | PaymentsCounted
    | LiquidationPricesLearned
    | QuoteSuspected
    | StrategySet
    | BarSpent
    | ClosedWithinBar
    | ActionRecorded
    | SharesSplit
    | FixedPriceSplit
    | DividendEarned
    | IncomeBooked
    | DividendsLapsed
)


class Entry(Struct, frozen=True):
    """Events that happened as one. An entry holds at most one decision."""

    time: datetime
    events: list[AnyEvent]


class Link(Struct, frozen=True):
    """An entry as it is stored: its place in the journal, its JSON and its hash."""

    seq: int
    body: bytes
    hash: bytes


class BrokenJournal(Exception):
    """The stored journal is not the one that was written."""


decode_entry = msgspec.json.Decoder(Entry).decode


def seal(ledger: Ledger, entry: Entry) -> Link:
    """Append to the chain an entry whose events `ledger` has applied."""
    body = msgspec.json.encode(entry)
    ledger.seq += 1
    ledger.hash = sha256(ledger.hash + body).digest()
    return Link(ledger.seq, body, ledger.hash)


def follow(ledger: Ledger, links: Iterable[Link]) -> None:
    """Apply stored entries, each of which must continue the chain."""
    require_exact_arithmetic()
    for link in links:
        if link.seq != ledger.seq + 1:
            raise BrokenJournal(f"journal entry {ledger.seq + 1} is missing")
        if sha256(ledger.hash + link.body).digest() != link.hash:
            raise BrokenJournal(f"journal entry {link.seq} does not match its hash")
        entry = decode_entry(link.body)
        for event in entry.events:
            event.apply(ledger, entry.time)
        ledger.seq, ledger.hash = link.seq, link.hash
