"""Formats account data as lines of a reply. They are never stored in a conversation or shown to a model."""

from collections.abc import Callable
from decimal import Decimal

from msgspec import UNSET
from msgspec.structs import asdict

from contracts.amounts import plain, trimmed
from contracts.controls import MAINTENANCE
from contracts.decisions import Decision, Verdict
from contracts.exits import Exit
from contracts.loop import Shown
from contracts.orders import OrderView
from contracts.views import PositionView
from gateway.assistant.grammar.meaning import Topic
from gateway.assistant.state import WorkingOrder
from gateway.assistant.wording import code_in_words, in_prose
from gateway.core.views.headroom import headroom
from gateway.core.views.portfolio import portfolio_view
from gateway.history.replay_report import Change, Outcome, Summary
from gateway.risk import AccountSnapshot
from gateway.risk.exit_checks import shown_price
from gateway.storage.lookups import StoredDecision
from portfolio.account import Account
from portfolio.orders import TrackedOrder

_MOST_LINES = 20
_CENT = Decimal("0.01")
_ASKABLE = (
    "I can say why an order was rejected, and show positions, cash, P&L, margin, working orders, exits, limits,"
    ' headroom and status. To try a limit on the past, say "replay the last hour with positions capped at 5%".'
)
# A question may name a period, which these answers do not cover.
_HEADINGS: dict[Topic | None, str] = {
    "positions": "Positions now:",
    "cash": "The balance now:",
    "pnl": "Since the account opened:",
    "orders": "Working orders now:",
}
_MOST_LIQUIDATIONS = 3


def decision_lines(decision: Decision) -> list[str]:
    if decision.status == "refused":
        return [f"- Refused: {in_prose(decision.reason or '')}"]
    return [line for it in _without_cancels(decision) for line in (_verdict_line(it), *_remarks(it))]


def preview_lines(
    decision: Decision, shown: dict[int, Shown], risks: dict[int, str], currency: str, tolerance: Decimal
) -> list[str]:
    """Formats a dry run, with the largest quantity and amount that a confirmation allows."""
    if not shown:
        return decision_lines(decision)
    lines = []
    for it in _without_cancels(decision):
        lines.append(_verdict_line(it) + _at_most(shown.get(it.index), currency))
        lines += _remarks(it)
        lines += [f"  {risks[it.index]}"] if it.index in risks else []
    return [*lines, f"A yes trades no more than that, which allows for a rise of {plain(tolerance)}% in the market."]


def _without_cancels(decision: Decision) -> list[Verdict]:
    """The order itself says better what came of a cancel."""
    return [it for it in decision.verdicts if it.action != "cancel" or it.code not in (None, "nothing_to_cancel")]


def working_orders(account: Account, bot: str | None) -> tuple[WorkingOrder, ...]:
    return tuple(_working_order(it, bot) for it in account.orders.values())


def _working_order(tracked: TrackedOrder, bot: str | None) -> WorkingOrder:
    order = tracked.order
    values = {"order_id": order.id, "ticker": order.ticker, "side": order.intent, "quantity": plain(order.quantity)}
    values |= {"status": "working", "priced": "limit" if order.limit_price else "market"}
    values |= {"limit_price": plain(order.limit_price)} if order.limit_price else {}
    filled = f", {plain(tracked.filled_quantity)} filled" if tracked.filled_quantity else ""
    by = "" if tracked.bot == bot else f" by {tracked.bot or 'a caller with no name'}"
    label = f"{order_words(tracked)}{filled}, placed {tracked.placed_at:%d %b %H:%M:%S} UTC{by} ({order.id})"
    # On a gateway without tokens the speaker has no name, and every bot is theirs.
    is_own = bot in (None, tracked.bot)
    return WorkingOrder(
        order.id, order.ticker, label, "exit" if tracked.exit_id else "own" if is_own else "other", values
    )


def order_words(tracked: TrackedOrder) -> str:
    order = tracked.order
    price = f"limit {plain(order.limit_price)}" if order.limit_price else "at market"
    price = f"on a stop at {plain(order.stop_price)}" if order.stop_price else price
    return f"{order.intent} {plain(order.quantity)} {order.ticker} {price}{_levered(order.leverage)}"


def _priced(order: OrderView, price: Decimal) -> str:
    return f"{order.intent} {plain(order.quantity)} {order.ticker} at {plain(price)}{_levered(order.leverage)}"


def _levered(leverage: Decimal | None) -> str:
    return f", leverage {plain(leverage)}" if leverage else ""


def cancel_preview(account: Account, orders: tuple[WorkingOrder, ...]) -> list[str]:
    lines = []
    for it in orders:
        if (tracked := account.orders.get(it.id)) is None:
            lines.append(f"- {it.label}: is no longer working")
        else:
            effect = "the broker would be asked to cancel it" if tracked.sent_at else "would be cancelled"
            lines.append(f"- {order_words(tracked)}: {effect}")
    return lines


def cancel_line(tracked: TrackedOrder, was_cancelled: bool) -> str:
    """What became of an order, as it is now. `was_cancelled` says whether the decision's cancel reached it."""
    if tracked.status == "filled":
        return f"- {order_words(tracked)}: not cancelled, it had filled"
    if tracked.is_working and tracked.cancel_reason is not None:
        outcome = "the broker has yet to confirm the cancel, and it can still fill"
    elif tracked.is_working:
        outcome = "not cancelled, and still working"
    else:
        outcome = tracked.status if was_cancelled else f"had ended already, as {tracked.status}"
    filled = f"; {plain(tracked.filled_quantity)} filled" if tracked.filled_quantity else ""
    return f"- {order_words(tracked)}: {outcome}{filled}"


def exit_lines(decision: Decision) -> tuple[str, ...]:
    """What each `set_exits` leaves, without the peaks, which move with the market."""
    return tuple("; ".join(map(exit_words, it.exits)) for it in decision.verdicts if it.action == "set_exits")


def exit_words(armed: Exit) -> str:
    levels = {"stop": armed.stop_loss, "trailing stop": armed.trailing_stop, "take profit": armed.take_profit}
    named = ", ".join(f"{name} {setting(level)}" for name, level in levels.items() if level)
    return f"{plain(armed.quantity)} {armed.ticker}{' short' * armed.short} with {named}"


def _at_most(shown: Shown | None, currency: str) -> str:
    if shown is None:
        return ""
    worth = f", worth up to {plain(shown.amount)} {currency}" if shown.amount else ""
    return f" (at most {plain(shown.quantity)}{worth})"


def _verdict_line(verdict: Verdict) -> str:
    what = f"{code_in_words(verdict.action or 'action')} {verdict.ticker or verdict.index}"
    if order := verdict.order:
        status = "would be admitted" if order.status == "dry_run" else order.status
        return f"- {_priced(order, order.fill_price or order.price)}: {status.replace('_', ' ')}"
    if verdict.exits:
        return f"- {what}: leaves {'; '.join(map(exit_words, verdict.exits))}"
    outcome = "waits for an answer" if verdict.status == "pending" else verdict.status
    return f"- {what}: {outcome}" + (f", since {in_prose(verdict.reason)}" if verdict.reason else "")


def _remarks(verdict: Verdict) -> list[str]:
    """Every note, since each says how the order differs from what was asked, and each limit that it only shadows."""
    lines = [f"  Note: {in_prose(it.message)}." for it in verdict.notes]
    for it in verdict.shadow:
        figures = f" ({_money(it.observed)} against {_money(it.limit)})" * (None not in (it.observed, it.limit))
        lines.append(f"  It breaches {code_in_words(it.name)}{figures}, which is in shadow mode and blocks nothing.")
    return lines


def why_rejected(stored: StoredDecision | None) -> list[str]:
    if stored is None:
        return ["No decision on this account was rejected."]
    decision = stored.decision
    lines = [_verdict_line(it) for it in decision.verdicts if it.status == "rejected"] or decision_lines(decision)
    return [f"In decision {decision.id}, at {stored.context.time:%Y-%m-%d %H:%M} UTC:", *capped(lines)]


def replay_lines(summary: Summary, changes: list[Change]) -> list[str]:
    lines = [
        f"- {it.time:%Y-%m-%d} {it.action} {it.ticker}: was {it.before.status}, would be {it.after.status}"
        + (_outcome_words(it.after))
        for it in changes
    ]
    lines += [f"Equity: {_money(it.equity_before)}, and would be {_money(it.equity_after)}." for it in summary.accounts]
    return lines + [f"Note: {note}" for note in summary.notes]


def _outcome_words(it: Outcome) -> str:
    if it.code:
        return f": {in_prose(it.reason or it.code)}"
    return f" for {plain(it.quantity)}" if it.quantity else ""


def about(topic: Topic | None, snapshot: AccountSnapshot) -> list[str]:
    if topic not in _TOPICS:
        return [_ASKABLE]
    heading = [_HEADINGS[topic]] if topic in _HEADINGS else []
    return heading + capped(_TOPICS[topic](snapshot))


def setting(value: object) -> str:
    """Formats a limit's value."""
    if isinstance(value, dict):
        return ", ".join(f"{key} {setting(each)}" for key, each in value.items())
    if isinstance(value, frozenset):
        return ", ".join(sorted(value)) or "none"
    if isinstance(value, Decimal):
        return plain(value)
    if value is None or isinstance(value, bool):
        return "on" if value else "off"
    return str(value).removesuffix(", 0:00:00")


def _money(amount: Decimal | None) -> str:
    return "unknown" if amount is None else plain(trimmed(amount, _CENT))


def _positions(snapshot: AccountSnapshot) -> list[str]:
    positions = portfolio_view(snapshot.ledger, snapshot.name).positions
    return [_position(*it) for it in positions.items()] or ["The account holds no positions."]


def _position(ticker: str, it: PositionView) -> str:
    side = "short " if it.quantity < 0 else "long " * (it.leverage is not UNSET)
    line = f"- {side}{plain(abs(it.quantity))} {ticker}, worth {_money(it.value and abs(it.value))}"
    if it.leverage is UNSET or it.margin is UNSET or it.liquidation_price is UNSET:
        return line
    price = (
        f"liquidation price {plain(shown_price(it.liquidation_price))}" if it.liquidation_price else "no liquidation"
    )
    return f"{line}{_levered(it.leverage)}, margin {_money(it.margin)}, {price}"


def _margin(snapshot: AccountSnapshot) -> list[str]:
    it, kind = portfolio_view(snapshot.ledger, snapshot.name), snapshot.portfolio.accounting
    gross = f"Equity: {_money(it.equity)} {it.currency}. Gross exposure: {_money(it.gross_exposure)}."
    if not kind.carries_shorts:
        return [f"{gross} A cash account has no margin, and cannot be liquidated."]
    if kind.is_isolated:
        margin = f"Margin posted: {_money(it.margin)}. Each position is liquidated alone, at its own price."
    else:
        margin = f"A margin call comes if equity falls below the maintenance margin of {_money(it.maintenance_margin)}."
    called = _status(snapshot) if _is_called(snapshot) else []
    return [f"{gross} {margin}", *called, _financing(snapshot), *_liquidations(snapshot), *_positions(snapshot)]


def _liquidations(snapshot: AccountSnapshot) -> list[str]:
    latest = [it for it in reversed(snapshot.account.adjustments) if it.type == "liquidation"][:_MOST_LIQUIDATIONS]
    return [f"{it.ticker} was liquidated on {it.time:%Y-%m-%d at %H:%M} UTC, for {_money(it.amount)}." for it in latest]


def _is_called(snapshot: AccountSnapshot) -> bool:
    return (control := snapshot.control(None)) is not None and control.tripped == MAINTENANCE


def _financing(snapshot: AccountSnapshot) -> str:
    books = snapshot.portfolio
    what = "Funding" if books.accounting.is_isolated else "Borrow fees"
    return f"{what} {'received' if books.financing < 0 else 'paid'} so far: {_money(abs(books.financing))}."


def _exits(snapshot: AccountSnapshot) -> list[str]:
    return [f"- {exit_words(it)}" for it in snapshot.account.exits.values()] or ["No exit is set."]


def _headroom(snapshot: AccountSnapshot) -> list[str]:
    return headroom(snapshot.ledger, snapshot.name, snapshot.now, snapshot.bot).text.splitlines()


def _cash(snapshot: AccountSnapshot) -> list[str]:
    it = portfolio_view(snapshot.ledger, snapshot.name)
    posted = f" Margin posted: {_money(it.margin)}." if it.margin else ""
    cash = f"Cash is {_money(it.cash)} {it.currency}, {_money(it.available_cash)} available."
    return [f"{cash}{posted} Equity: {_money(it.equity)}."]


def _pnl(snapshot: AccountSnapshot) -> list[str]:
    it = portfolio_view(snapshot.ledger, snapshot.name)
    realised, unrealised = _money(it.realised_pnl), _money(it.unrealised_pnl)
    line = f"P&L in {it.currency}, before fees of {_money(it.fees)}: {realised} realised, {unrealised} unrealised."
    return [line, f"{_financing(snapshot)} That is not in the P&L."] if it.financing else [line]


def _orders(snapshot: AccountSnapshot) -> list[str]:
    orders = [tracked.view() for tracked in snapshot.account.orders.values()]
    lines = [f"- {_priced(it, it.price)}{', as a stop' * bool(it.stop_price)}: {it.status}" for it in orders]
    return lines or ["No order is working."]


def _limits(snapshot: AccountSnapshot) -> list[str]:
    merged = snapshot.policy.account_limits[snapshot.name]
    general = asdict(merged.general)
    lines = [f"- {key}: {setting(value)}" for key, value in general.items() if value not in (None, {}, frozenset())]
    for ticker, limits in merged.by_ticker.items():
        own = asdict(limits).items()
        lines += [f"- {key} for {ticker}: {setting(value)}" for key, value in own if general[key] != value]
    if snapshot.portfolio.accounting.carries_shorts and merged.general.max_leverage is None:
        lines.append("- max_leverage: 1, since it is not set")
    return lines or ["No limit is set."]


def _status(snapshot: AccountSnapshot) -> list[str]:
    if (control := snapshot.control(None)) is None:
        return [f"{snapshot.name} is active."]
    called = ["That is a margin call: only sells and covers are admitted."] * _is_called(snapshot)
    return [f"{snapshot.name} is {control.state}, set by {control.by}: {control.reason}", *called]


def capped(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], f"And {len(lines) - _MOST_LINES} more."]


_TOPICS: dict[Topic | None, Callable[[AccountSnapshot], list[str]]] = {
    "positions": _positions,
    "cash": _cash,
    "pnl": _pnl,
    "orders": _orders,
    "limits": _limits,
    "status": _status,
    "margin": _margin,
    "exits": _exits,
    "headroom": _headroom,
}
