"""Turns journal entries into notices. It does no I/O, so a restart makes the same ones again."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from msgspec import Struct

from contracts.amounts import plain, trimmed
from contracts.controls import Control
from contracts.orders import Order
from gateway.config.notify import EventType
from gateway.core.broker_events import Adopted, Reconciled
from gateway.core.events import Decided, OrderPlaced, OrderReported, QuestionAsked, QuestionClosed
from gateway.core.exit_events import ExitHeld, ExitReached
from gateway.core.journal import AnyEvent, Entry, Link
from gateway.core.margin_events import Liquidated
from gateway.core.risk_events import StateSet
from gateway.core.suspect_events import QuoteSuspected
from portfolio.orders import TrackedOrder

_BURST_WINDOW = timedelta(minutes=5)
_QUIET_AFTER_A_BURST = timedelta(minutes=30)
_MOST_LISTED = 20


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

    def copy(self) -> "Memory":
        return Memory(self.reached, self.drifts.copy(), self.tallies.copy())


class Facts(Struct, frozen=True):
    """What the store knows about an entry, beside its events."""

    orders: Mapping[str, TrackedOrder]
    """Those in `order_ids`, as they stand now."""
    failures: Mapping[str, int]
    """Of its decision, by code."""


_Found = tuple[EventType, dict[str, Any], str]


def order_ids(entry: Entry) -> set[str]:
    """The orders that have to be looked up, since they were placed in an earlier entry."""
    reports = (it for it in entry.events if isinstance(it, OrderReported))
    wanted = {it.order_id for it in reports if it.report.filled_quantity or it.report.status == "unknown"}
    return wanted.difference(it.order.id for it in entry.events if isinstance(it, OrderPlaced))


def notices_in(link: Link, entry: Entry, facts: Facts, memory: Memory, burst: int) -> list[Notice]:
    """The entry's notices, in the order of its events. It updates `memory`."""
    placed = {it.order.id: it for it in entry.events if isinstance(it, OrderPlaced)}
    notices = []
    for index, event in enumerate(entry.events):
        if isinstance(event, OrderReported):
            found = list(
                _of_a_report(event, entry.time, placed.get(event.order_id) or facts.orders.get(event.order_id))
            )
        elif isinstance(event, Decided):
            found = list(_of_failures(event.account, facts.failures, entry.time, memory, burst))
        else:
            found = list(_of_an_event(event, memory))
        for type, data, page in found:
            notices.append(
                Notice(f"{link.hash.hex()[:24]}_{index}_{type.replace('.', '_')}", type, entry.time, data, page)
            )
    return notices


def _of_an_event(event: AnyEvent, memory: Memory) -> Iterator[_Found]:
    match event:
        case QuestionAsked(account=account, asked=asked):
            it = asked.question
            data = {"account": account, "question": it.id, "bot": asked.bot, "ticker": asked.action.ticker}
            data |= {"code": asked.code, "text": it.text}
            yield "question.opened", data | {"options": it.options, "expires_at": it.expires_at}, _decision_page(it.id)
        case QuestionClosed(account=account, id=id, outcome="expired"):
            yield "question.expired", {"account": account, "question": id}, _decision_page(id)
        case StateSet(control=control):
            yield "control.changed", _of_a_control(control), "/control"
        case ExitReached(id=id, trigger=trigger):
            memory.reached = id, trigger
        case OrderPlaced(account=account, order=order, exit_id=str(id)) if order.stop_price is None:
            fired = {"exit": id, "trigger": memory.reached[1] if memory.reached[0] == id else None, "by": "gateway"}
            yield "exit.fired", _of_an_order(account, order, event.bot) | fired, _decision_page(order.id)
        case ExitHeld(account=account, id=id, code=str(code)):
            yield "exit.held", {"account": account, "exit": id, "code": code}, _portfolio_page(account)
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
            yield "quote.suspect", {"ticker": ticker} | prices, "/portfolio"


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


def _decision_page(id: str) -> str:
    return f"/decisions/{id.partition('-')[0]}"


def _portfolio_page(account: str) -> str:
    return f"/portfolio?{urlencode({'account': account})}"
