"""Turns journal entries into notices. It does no I/O, so a restart makes the same ones again."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from msgspec import Struct
from msgspec.structs import astuple

from contracts.amounts import plain, trimmed
from contracts.controls import Control
from contracts.orders import Order
from gateway.config.notify import Destination, EventType
from gateway.core.broker_events import Adopted, Reconciled
from gateway.core.events import Decided, OrderPlaced, OrderReported, QuestionAsked, QuestionClosed
from gateway.core.exit_events import ExitHeld, ExitReached
from gateway.core.journal import AnyEvent, Entry, Link
from gateway.core.margin_events import Liquidated
from gateway.core.restore_events import Restored
from gateway.core.risk_events import StateSet
from gateway.core.suspect_events import QuoteSuspected
from portfolio.account import Account
from portfolio.orders import TrackedOrder

_BURST_WINDOW = timedelta(minutes=5)
_QUIET_AFTER_A_BURST = timedelta(minutes=30)
_MOST_LISTED = 20
_MOST_REMEMBERED = 500

TRANSIENT = {
    "insufficient_position",
    "one_sided_quote",
    "opposing_order",
    "order_not_filled",
    "order_not_sent",
    "order_unknown",
    "stale_quote",
    "suspect_quote",
    "wide_spread",
}
"""What holds an exit only while its broker answers, or until the next quote."""


class Notice(Struct, frozen=True):
    id: str
    """The same at each delivery, and unique through a restore."""
    type: EventType
    time: datetime
    data: dict[str, Any]
    page: str
    """The console's page for it, after the `#`."""


class Tally(Struct, frozen=True):
    since: datetime
    codes: dict[str, int] = {}
    told_at: datetime | None = None


class Memory(Struct, omit_defaults=True):
    """What earlier entries mean for later ones. It is stored with a destination's place in the journal."""

    reached: tuple[str, str] = ("", "")
    """The last exit that was about to sell, and its trigger."""
    drifts: dict[str, list[str]] = {}
    tallies: dict[str, Tally] = {}
    """These two are by account."""
    holds: dict[str, list[str]] = {}
    """For each exit that is held, the causes that have made a notice."""
    closes: dict[str, str] = {}
    """For each exit that has fired and sold nothing since, its latest order."""
    tickers: dict[str, str] = {}
    """Of the open questions."""

    def copy(self) -> "Memory":
        return Memory(self.reached, *(it.copy() for it in astuple(self)[1:]))


class Facts(Struct, frozen=True):
    """What the store knows about an entry, beside its events."""

    orders: Mapping[str, TrackedOrder]
    """Those in `order_ids`, as they stand now."""
    failures: Mapping[str, int]
    """Of its decision, by code."""
    accounts: Mapping[str, Account]
    """As they stand now."""


_Found = tuple[EventType, dict[str, Any], str]


def order_ids(entry: Entry) -> set[str]:
    """The orders that have to be looked up, since they were placed in an earlier entry. An exit has its entry's id."""
    reports = (it for it in entry.events if isinstance(it, OrderReported))
    wanted = {it.order_id for it in reports if it.report.filled_quantity or it.report.status == "unknown"}
    wanted.update(it.id for it in entry.events if isinstance(it, ExitHeld) and it.code)
    return wanted.difference(it.order.id for it in entry.events if isinstance(it, OrderPlaced))


def notices_in(link: Link, entry: Entry, facts: Facts, memory: Memory, to: Destination) -> list[Notice]:
    """The entry's notices for a destination, in the order of its events. It updates `memory`."""
    placed = {it.order.id: it for it in entry.events if isinstance(it, OrderPlaced)}
    notices = []
    for index, event in enumerate(entry.events):
        if isinstance(event, OrderReported):
            if event.report.filled_quantity and memory.closes:
                memory.closes = {exit: id for exit, id in memory.closes.items() if id != event.order_id}
            if event.order_id in placed and not to.wants("order.filled", event.account):
                continue  # Paper fills are most of a busy journal.
            found = list(
                _of_a_report(event, entry.time, placed.get(event.order_id) or facts.orders.get(event.order_id))
            )
        elif isinstance(event, Decided):
            found = list(_of_failures(event.account, facts.failures, entry.time, memory, to.burst))
        elif isinstance(event, QuestionAsked | QuestionClosed):
            found = list(_of_a_question(event, entry, memory))
        elif isinstance(event, ExitHeld):
            found = list(_of_a_hold(event, facts, memory))
        else:
            found = list(_of_an_event(event, facts, memory))
        for type, data, page in found:
            notices.append(
                Notice(f"{link.hash.hex()[:24]}_{index}_{type.replace('.', '_')}", type, entry.time, data, page)
            )
    return [it for it in notices if to.wants(it.type, it.data.get("account"))]


def _of_a_question(event: QuestionAsked | QuestionClosed, entry: Entry, memory: Memory) -> Iterator[_Found]:
    if isinstance(event, QuestionAsked):
        asked, it = event.asked, event.asked.question
        _remember(memory.tickers, it.id, asked.action.ticker)
        data = {"account": event.account, "question": it.id, "bot": asked.bot, "ticker": asked.action.ticker}
        data |= {"code": asked.code, "text": it.text}
        yield "question.opened", data | {"options": it.options, "expires_at": it.expires_at}, _decision_page(it.id)
        return
    closed = {"account": event.account, "question": event.id, "ticker": memory.tickers.pop(event.id, None)}
    if event.outcome == "expired":
        restored = any(isinstance(it, Restored) for it in entry.events)
        yield "question.expired", closed | {"restored": restored}, _decision_page(event.id)


def _of_a_hold(event: ExitHeld, facts: Facts, memory: Memory) -> Iterator[_Found]:
    if event.code is None:
        memory.holds.pop(event.id, None)
        memory.closes.pop(event.id, None)
        return
    # Each retry of a sell goes through the transient causes again, so they count as one.
    cause, told = "transient" if event.code in TRANSIENT else event.code, memory.holds.get(event.id, [])
    if cause in told:
        return
    _remember(memory.holds, event.id, [*(it for it in told if it != "transient"), cause])
    armed = account.exits.get(event.id) if (account := facts.accounts.get(event.account)) else None
    known = armed or (entry.order if (entry := facts.orders.get(event.id)) else None)
    data = {"account": event.account, "exit": event.id, "ticker": known.ticker if known else None, "code": event.code}
    yield "exit.held", data, _portfolio_page(event.account)


def _of_an_event(event: AnyEvent, facts: Facts, memory: Memory) -> Iterator[_Found]:
    match event:
        case StateSet(control=control):
            yield "control.changed", _of_a_control(control), "/control"
        case ExitReached(id=id, trigger=trigger):
            memory.reached = id, trigger
        case OrderPlaced(account=account, order=order, exit_id=str(id)) if order.stop_price is None:
            fired = {"exit": id, "trigger": memory.reached[1] if memory.reached[0] == id else None, "by": "gateway"}
            # A sell that the broker keeps refusing is placed again every minute.
            if id not in memory.closes:
                yield "exit.fired", _of_an_order(account, order, event.bot) | fired, _decision_page(order.id)
            _remember(memory.closes, id, order.id)
        case Liquidated(account=account, ticker=ticker):
            closed = {"ticker": ticker, "quantity": plain(event.quantity), "price": plain(event.price)}
            yield "position.liquidated", {"account": account} | closed, _portfolio_page(account)
        case Reconciled(account=account, drift=drift) if drift:
            # Its figures move with every fill, so only a difference that is new is told.
            known, memory.drifts[account] = memory.drifts.get(account, []), [it.name for it in drift.differences]
            if not set(known).issuperset(memory.drifts[account]):
                differences = [str(it) for it in drift.differences[:_MOST_LISTED]]
                yield "drift.found", {"account": account, "differences": differences}, _portfolio_page(account)
        case Reconciled(account=account) | Adopted(account=account):
            memory.drifts.pop(account, None)
        case QuoteSuspected(ticker=ticker):
            prices = {"price": plain(event.price), "believed": plain(event.believed)}
            # Only a position shows a suspect quote.
            holders = (name for name, it in facts.accounts.items() if ticker in it.portfolio.positions)
            yield "quote.suspect", {"ticker": ticker} | prices, next(map(_portfolio_page, holders), "/portfolio")


def _of_a_report(event: OrderReported, time: datetime, known: OrderPlaced | TrackedOrder | None) -> Iterator[_Found]:
    if known is None:
        return
    report, about = event.report, _of_an_order(event.account, known.order, known.bot)
    if report.status == "unknown":
        yield "order.unknown", about | {"reason": report.reason}, _portfolio_page(event.account)
    if not report.filled_quantity:
        return
    # A report repeats its totals when only the status or a fee is new. An order lists only its latest fills.
    fills = [it.time for it in known.fills if it.quantity] if isinstance(known, TrackedOrder) else [time]
    if fills and time not in fills and time > fills[0]:
        return
    price = plain(trimmed(report.filled_value / report.filled_quantity))
    about |= {"status": report.status, "filled_quantity": plain(report.filled_quantity), "fill_price": price}
    if known.order.stop_price and fills[:1] == [time]:
        yield (
            "exit.fired",
            about | {"exit": known.exit_id, "trigger": None, "by": "broker"},
            _decision_page(event.order_id),
        )
    yield "order.filled", about, _decision_page(event.order_id)


def _of_failures(
    account: str, codes: Mapping[str, int], time: datetime, memory: Memory, burst: int
) -> Iterator[_Found]:
    tally = memory.tallies.get(account)
    if not codes or (tally and tally.told_at and abs(time - tally.told_at) < _QUIET_AFTER_A_BURST):
        return
    if tally is None or abs(time - tally.since) > _BURST_WINDOW:
        tally = Tally(time)
    counts = Counter(tally.codes) + Counter(codes)
    is_burst = counts.total() >= burst
    memory.tallies[account] = Tally(tally.since, dict(counts), time if is_burst else None)
    if is_burst:
        data = {"account": account, "count": counts.total(), "since": tally.since, "codes": dict(counts.most_common(5))}
        query = {"account": account, "code": counts.most_common(1)[0][0], "since": tally.since.isoformat()}
        yield "rejections.burst", data, f"/decisions?{urlencode(query)}"


def _of_a_control(it: Control) -> dict[str, Any]:
    target = {"account": it.target.name if it.target.scope == "account" else None}
    target |= {"scope": it.target.scope, "name": it.target.name or None}
    return target | {"state": it.state, "by": it.by, "reason": it.reason, "tripped": it.tripped}


def _of_an_order(account: str, order: Order, bot: str | None) -> dict[str, Any]:
    terms = {"ticker": order.ticker, "action": order.intent, "quantity": plain(order.quantity)}
    return {"account": account, "order": order.id, "bot": bot} | terms


def _remember(known: dict[str, Any], key: str, value: object) -> None:
    """The journal does not mark every exit's end, so the oldest are forgotten."""
    known[key] = value
    if len(known) > _MOST_REMEMBERED:
        del known[next(iter(known))]


def _decision_page(id: str) -> str:
    return f"/decisions/{id.partition('-')[0]}"


def _portfolio_page(account: str) -> str:
    return f"/portfolio?{urlencode({'account': account})}"
