"""Compares the books with the broker, and lets an operator take the broker's side."""

from datetime import datetime
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import HUNDRED, ONE, ZERO
from contracts.brokers import AssetRules, Holding, Holdings
from contracts.controls import DRIFT
from contracts.problems import Problem
from gateway.core.breakers import check_breakers, lift
from gateway.core.broker_events import Adopted, LostOrdersEnded, Reconciled, RulesLearned
from gateway.core.controls import GATEWAY
from gateway.core.ledger import Ledger
from gateway.core.restore import spend_exits
from gateway.core.split_lag import explained_by_blocks, unposted_splits
from gateway.core.transaction import Transaction
from gateway.core.transfers import apart_from_pnl
from gateway.risk.market import Market
from portfolio import Position
from portfolio.account import Account
from portfolio.broker_state import BrokerState, Difference, Drift
from portfolio.position import FLAT

_NOTHING = Holding(ZERO)


def differences(ledger: Ledger, name: str, holdings: Holdings) -> tuple[Difference, ...]:
    """Those beyond the account's tolerances."""
    settings, account = ledger.settings(name), ledger.accounts[name]
    books, found = account.portfolio, []
    if abs((balance := books.cash + books.margin) - holdings.cash) > settings.cash_tolerance:
        found.append(Difference("cash", account.currency, balance, holdings.cash))
    for ticker in sorted(books.positions.keys() | holdings.positions.keys()):
        ours, theirs = books.quantity(ticker), holdings.positions.get(ticker, _NOTHING).quantity
        if abs(ours - theirs) * HUNDRED > abs(ours) * settings.position_tolerance_pct:
            found.append(Difference("position", ticker, ours, theirs))
    for ticker in sorted(books.positions.keys() & holdings.positions.keys()):
        leverage, held = books.positions[ticker].leverage, holdings.positions[ticker]
        if leverage and held.quantity and held.leverage and held.leverage != leverage:
            found.append(Difference("leverage", ticker, leverage, held.leverage))
    confirmed = {id for id, tracked in account.orders.items() if tracked.status in ("open", "partially_filled")}
    strangers = holdings.open_orders - account.orders.keys() - account.broker.foreign_orders
    found += [Difference("order", id, ONE, ZERO) for id in sorted(confirmed - holdings.open_orders)]
    found += [Difference("order", id, ZERO, ONE) for id in sorted(strangers)]
    return tuple(found)


def steadied(ledger: Ledger, name: str, holdings: Holdings, earlier: Holdings | None) -> Holdings:
    """`holdings` without what moves with the price, so that a broker can say the same twice.

    A venue may give its balance and margins with unrealised P&L in them, and taking that out leaves a rounding error.
    """
    positions = {ticker: replace(it, liquidation_price=None) for ticker, it in holdings.positions.items()}
    holdings = replace(holdings, positions=positions)
    if earlier is None or not ledger.accounts[name].portfolio.accounting.is_isolated:
        return holdings
    noise = ledger.settings(name).cash_tolerance / HUNDRED

    def is_same(now: Holding, then: Holding) -> bool:
        return replace(now, margin=then.margin) == then and abs((now.margin or ZERO) - (then.margin or ZERO)) <= noise

    is_alike = (positions.keys(), holdings.open_orders) == (earlier.positions.keys(), earlier.open_orders)
    is_alike = is_alike and all(is_same(it, earlier.positions[ticker]) for ticker, it in positions.items())
    return earlier if is_alike and abs(holdings.cash - earlier.cash) <= noise else holdings


def is_owed_to_doubt(account: Account, found: tuple[Difference, ...]) -> bool:
    """Whether the fills of unknown orders could be all there is to it. Their own timeout then stops the account."""
    doubtful = [tracked.order for tracked in account.orders.values() if tracked.is_in_doubt]

    def fits(difference: Difference) -> bool:
        gap = difference.broker - difference.books
        side = "buy" if gap > 0 else "sell"
        room = sum(it.quantity for it in doubtful if (it.ticker, it.side) == (difference.name, side))
        return difference.kind == "position" and abs(gap) <= room

    others = [difference for difference in found if difference.kind != "cash"]
    return bool(others) and all(map(fits, others))


def ended_lost_orders(broker: BrokerState, holdings: Holdings) -> tuple[str, ...]:
    return tuple(it.id for it in broker.lost_orders if it.id not in holdings.open_orders)


def reconcile(tx: Transaction, name: str, holdings: Holdings, confirmed: tuple[Difference, ...]) -> None:
    """Record the differences that the caller has `confirmed`. A new account takes `holdings` as its opening state."""
    broker = tx.ledger.accounts[name].broker
    if not broker.opened:
        with apart_from_pnl(tx, name):
            tx.emit(_adoption(tx, name, holdings, tx.now, GATEWAY, "the opening state"))
        return
    found, known = differences(tx.ledger, name, holdings), broker.drift
    # The books moved while this waited its turn, so `holdings` may be older than they are.
    if found != confirmed:
        return
    if not found and (ended := ended_lost_orders(broker, holdings)):
        tx.emit(LostOrdersEnded(name, ended))
    drift = Drift(tx.now, holdings, found, explained=explained_by_blocks(tx.ledger, name, found)) if found else None
    is_known = known and replace(known, time=tx.now) == drift
    is_awaited = broker.restored and broker.restore and not broker.restore.is_compared
    if is_awaited or ((found or known) and not is_known):
        tx.emit(Reconciled(name, drift, _deposited(tx.ledger.accounts[name], drift)))
        check_breakers(tx, name)


def adopt(tx: Transaction, name: str, by: str, reason: str) -> None:
    account = tx.ledger.accounts[name]
    if (drift := account.broker.drift) is None or not drift.is_current:
        raise Problem("nothing_to_adopt", "the books match the broker, or have moved since they were compared")
    # Its fills would be counted twice: once in the broker's figures, and once when it is found.
    lost = {it.name for it in drift.differences if it.kind == "order" and it.books}
    if doubtful := [id for id, tracked in account.orders.items() if tracked.is_in_doubt or id in lost]:
        raise Problem("order_in_doubt", f"order {doubtful[0]} may be part of the difference; resolve it first")
    if split := [it for it in unposted_splits(tx.ledger, name, drift.holdings, tx.now) if account.exits.on(it)]:
        why = f"the broker's average price of {split[0]} suggests a split, and its exits would keep their old levels"
        raise Problem("split_unposted", f"{why}; post the split to /v1/corporate-actions, or else remove those exits")
    spend_exits(tx, name, drift.holdings)
    # What a backup missed was trading, and so is a liquidation. Their losses must not be forgiven.
    was_trading = account.broker.restored or _may_be_liquidation(account, drift)
    with apart_from_pnl(tx, name, counting_losses=was_trading, deposited=account.broker.deposited):
        tx.emit(_adoption(tx, name, drift.holdings, drift.time, by, reason))
    lift(tx, name, DRIFT, by, reason)


def learn_rules(tx: Transaction, name: str, rules: dict[str, AssetRules]) -> None:
    if rules != tx.ledger.accounts[name].broker.rules:
        tx.emit(RulesLearned(name, rules))


def _may_be_liquidation(account: Account, drift: Drift) -> bool:
    """Whether the broker has less of a position than the books, on an account where it may close one unasked."""
    lacks = (it.kind == "position" and it.books * (it.books - it.broker) > 0 for it in drift.differences)
    return account.portfolio.accounting.carries_shorts and any(lacks)


def _deposited(account: Account, drift: Drift | None) -> Decimal:
    """The cash that has come in since a liquidation was seen, which must not hide its loss."""
    known = account.broker.drift
    if not (known and drift and _may_be_liquidation(account, known) and _may_be_liquidation(account, drift)):
        return ZERO
    then, now = (sum(it.broker - it.books for it in each.differences if it.kind == "cash") for each in (known, drift))
    was, held = ([it for it in each.differences if it.kind == "position"] for each in (known, drift))
    return max(ZERO, account.broker.deposited + (now - then if was == held else ZERO))


def _adoption(tx: Transaction, name: str, holdings: Holdings, read_at: datetime, by: str, reason: str) -> Adopted:
    positions = {
        ticker: _position(tx.ledger, name, ticker, it) for ticker, it in holdings.positions.items() if it.quantity
    }
    cash = holdings.cash - sum(it.margin for it in positions.values())
    foreign = holdings.open_orders.difference(tx.ledger.accounts[name].orders)
    return Adopted(name, cash, positions, foreign, by, reason, read_at)


def _position(ledger: Ledger, name: str, ticker: str, holding: Holding) -> Position:
    books = ledger.accounts[name].portfolio
    cost = holding.quantity * _unit_cost(ledger, name, ticker, holding)
    position = books.accounting.position(
        holding.quantity, cost, holding.leverage or books.positions.get(ticker, FLAT).leverage
    )
    if position.leverage is None or holding.margin is None:
        return position
    # It is below 0 once unrealised profit has been taken out, which the account's cash then owes.
    return replace(position, margin=max(ZERO, holding.margin))


def _unit_cost(ledger: Ledger, name: str, ticker: str, holding: Holding) -> Decimal:
    """Exchanges keep no cost. It bears on P&L only, never on an order's size."""
    if holding.avg_price is not None:
        return holding.avg_price
    if held := ledger.accounts[name].portfolio.positions.get(ticker):
        return held.avg_price
    quote = Market(ledger, name).quote(ticker)
    return quote.mid if quote else ZERO
