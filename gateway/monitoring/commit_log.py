"""The log lines of a commit: rejections, protective exits, strategies, and each change of state, policy or cash."""

from contracts.amounts import plain
from contracts.corporate_actions import ActionRecord
from contracts.exits import Levels
from contracts.orders import WORKING, Report
from contracts.strategies import StrategyRecord
from gateway.core.corporate_events import ActionRecorded, IncomeBooked
from gateway.core.events import Decided, OrderPlaced, OrderReported, PolicyChanged
from gateway.core.exit_events import ExitAdded, ExitHeld, ExitMoved, ExitReached, ExitRemoved
from gateway.core.journal import AnyEvent
from gateway.core.margin_events import Liquidated
from gateway.core.restore_events import ExitsSpent
from gateway.core.risk_events import CashMoved, StateSet
from gateway.core.strategy_events import StrategySet
from gateway.core.transaction import Transaction
from gateway.monitoring.logs import log
from gateway.monitoring.quote_log import log_quotes
from gateway.monitoring.rejection_log import log_all_rejections
from portfolio.orders import TrackedOrder


def log_commit(tx: Transaction) -> None:
    log_all_rejections((record.context.account, record.decision) for record in tx.records)
    log_quotes(tx)
    revision, trigger = tx.published.revision, None
    active: dict[str, bool] = {}
    for event in _worth_a_look(tx):
        if type(event) is StateSet:
            it = event.control
            target = {"scope": it.target.scope, "name": it.target.name}
            log.warning("state_set", **target, state=it.state, by=it.by, reason=it.reason, tripped=it.tripped)
        elif type(event) is PolicyChanged:
            revision += 1
            log.info("policy_changed", revision=revision, author=event.author, from_file=event.from_file)
        elif type(event) is CashMoved:
            log.info("cash_moved", account=event.account, amount=plain(event.amount), by=event.by, reason=event.reason)
        elif type(event) is ActionRecorded:
            _log_action(event.record)
        elif type(event) is IncomeBooked:
            booked = {"account": event.account, "type": event.kind, "ticker": event.ticker or None}
            log.info("income_booked", **booked, amount=plain(event.amount))
        elif type(event) is StrategySet:
            _log_strategy(tx, event.record, active)
        elif type(event) is Liquidated:
            closed = {"ticker": event.ticker, "quantity": plain(event.quantity), "price": plain(event.price)}
            log.warning("position_liquidated", account=event.account, **closed)
        elif type(event) is ExitReached:
            trigger = event.trigger
        elif type(event) is OrderReported and (tracked := tx.orders[event.order_id]).order.stop_price:
            _log_stop_order(tracked, event.report)
        elif type(event) is OrderPlaced and event.exit_id and not event.order.stop_price:
            order, fired = event.order, {"account": event.account, "exit": event.exit_id, "trigger": trigger}
            sell = {"decision": event.decision_id, "ticker": order.ticker, "quantity": plain(order.quantity)}
            log.info("exit_fired", **fired, **sell, bid=plain(order.price))
        elif type(event) is ExitHeld and event.code:
            log.warning("exit_held", account=event.account, exit=event.id, code=event.code)
        elif type(event) is ExitsSpent:
            for id, quantity in event.quantities.items():
                log.warning("exit_spent", account=event.account, exit=id, quantity=plain(quantity))
        elif type(event) is ExitRemoved:
            log.info("exit_removed", account=event.account, exit=event.id, by=event.by)
        elif type(event) is ExitMoved:
            log.info("exit_moved", account=event.account, exit=event.id, by=event.by, **_levels(event.levels))
        elif type(event) is ExitAdded:
            added = {"account": event.account, "exit": event.id, "ticker": event.ticker, "by": event.by}
            log.info("exit_added", **added, **_levels(event.levels))


def _worth_a_look(tx: Transaction) -> list[AnyEvent]:
    """Nearly all events are of a decision or of its orders, which have a line only where they are an exit's."""
    usual = (Decided,) if any(it.exit_id for it in tx.orders.values()) else (Decided, OrderPlaced, OrderReported)
    return [event for entry in tx.entries for event in entry.events if type(event) not in usual]


def _log_action(it: ActionRecord) -> None:
    action = {"id": it.action.id, "type": it.action.type, "ticker": it.action.ticker}
    log.info("corporate_action", **action, status=it.status, by=it.by)


def _log_stop_order(it: TrackedOrder, report: Report) -> None:
    fields = {"account": it.account, "exit": it.exit_id, "order": it.order.id, "ticker": it.order.ticker}
    if report.filled_quantity:
        log.info("stop_order_filled", **fields, quantity=plain(report.filled_quantity))
    elif report.status == "rejected" or (it.sent_at and report.status not in WORKING and not it.cancel_reason):
        log.warning("stop_order_failed", **fields, status=report.status, reason=report.reason)


def _log_strategy(tx: Transaction, it: StrategyRecord, active: dict[str, bool]) -> None:
    """`active` is by id, for those that this commit has set already. One that never ran is not logged as stopped."""
    account = tx.published.accounts.get(it.account)
    before = account.strategies.get(it.id) if account else None
    fields = {"account": it.account, "strategy": it.id, "name": it.strategy.name, "by": it.by}
    if it.state == "active":
        # A split sets it again, with its time as it was.
        if it.time == tx.now:
            log.info("strategy_activated", **fields)
    elif active.get(it.id, before is not None and before.state == "active"):
        log.info("strategy_stopped", **fields)
    active[it.id] = it.state == "active"


def _levels(it: Levels) -> dict[str, str | None]:
    stop, target = (plain(price) if price else None for price in (it.stop_loss, it.take_profit))
    return {"stop_loss": stop, "take_profit": target, "trailing_stop": it.trailing_stop}
