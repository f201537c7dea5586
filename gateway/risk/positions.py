"""Holds an action to the position that it speaks of: which side is held, at what leverage, and with which exits."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from contracts.action_table import CLOSES, ENTRIES, OF_SHORTS, SIDE_OF, Intent
from contracts.actions import Action, noting
from contracts.amounts import ONE, ZERO, plain, round_down
from contracts.decisions import Verdict, verdict_on
from contracts.exits import Trigger
from contracts.findings import Finding, finding
from gateway.parsing.conflicts import settle_conflicts
from gateway.risk.snapshot import AccountSnapshot
from portfolio.armed_exits import price_of, unprotected

_REPEATED_LEVELS: tuple[Trigger, ...] = ("stop_loss", "take_profit")
_FLOAT_ERROR = Decimal("1e-14")


def resolved(entries: Sequence[Action | Verdict], snapshot: AccountSnapshot) -> list[Action | Verdict]:
    """Give a `close` its side, and make a `set_exits` of a hold whose levels are not those in force."""
    found, closed = list(entries), set()
    for at, it in enumerate(entries):
        if type(it) is not Action:
            continue
        if _has_levels(it) if it.action == "hold" else it.action == "close" or it.position_quantity is not None:
            found[at] = _resolved(it, snapshot)
            if it.action == "close" and it.ticker in snapshot.portfolio.positions:
                closed.add(it.ticker)
    if closed:
        # Beside an entry on the side that is held, a close reverses nothing.
        rivals = {at: it for at, it in enumerate(found) if it.ticker in closed and it.action in SIDE_OF}
        for at, it in zip(rivals, settle_conflicts(list(rivals.values())), strict=True):
            found[at] = it
    return found


def side_objection(ticker: str, intent: Intent, snapshot: AccountSnapshot) -> Finding | None:
    """Why an order cannot be, whatever its size: it has nothing to close, or it would cross zero."""
    short = intent in OF_SHORTS
    if not snapshot.kind.carries_shorts:
        if short:
            return finding("not_representable", what=f"a {intent} on a cash account")
        is_lacking = intent == "sell" and snapshot.portfolio.quantity(ticker) <= ZERO
        return finding("no_position", ticker=ticker) if is_lacking else None
    held = snapshot.portfolio.held(ticker, short)
    if intent in CLOSES:
        what = f"{'short' if short else 'long'} position in {ticker}" if short or held else ticker
        return finding("no_position", ticker=what) if held <= ZERO else None
    other = ENTRIES[not short]
    if held < ZERO:
        why = f"the account is {'long' if short else 'short'} {plain(-held)}"
    elif snapshot.unfilled(ticker, other) or (ticker, other) in snapshot.placed:
        why = f"a {other} is working"
    else:
        return None
    return finding("opposite_position", action=intent, ticker=ticker, why=why)


def with_leverage(action: Action, snapshot: AccountSnapshot) -> Action | Finding:
    """An entry with the leverage that its order is to have. A venue keeps one for a whole position."""
    ticker, stated = action.ticker, action.leverage
    if not snapshot.kind.is_isolated:
        if stated not in (None, ONE):
            return finding("not_representable", what=f"leverage {plain(stated)} on an account without perpetuals")
        return action
    if (held := _leverage_in_use(ticker, snapshot)) in (None, stated) or (stated is None and held == ONE):
        return action
    if stated is not None:
        return finding("leverage_conflict", ticker=ticker, held=held, stated=f"states {plain(stated)}")
    if action.pct is not None:
        return finding("leverage_conflict", ticker=ticker, held=held, stated="states none, which its pct depends on")
    note = finding("leverage_applied", ticker=ticker, leverage=held)
    return replace(action, leverage=held, notes=(*action.notes, note))


def _leverage_in_use(ticker: str, snapshot: AccountSnapshot) -> Decimal | None:
    if position := snapshot.portfolio.positions.get(ticker):
        return position.leverage or ONE
    cancelled = snapshot.cancelled.get(ticker, ())
    orders = [it.order for it in snapshot.working(ticker) if it.order.id not in cancelled]
    orders += snapshot.orders_on.get(ticker, ())
    return next((it.leverage for it in orders if it.leverage), None)


def _has_levels(hold: Action) -> bool:
    return bool(hold.stop_loss or hold.take_profit)


def _resolved(action: Action, snapshot: AccountSnapshot) -> Action | Verdict:
    if action.ticker in snapshot.policy.listings:
        return action  # Which position it speaks of is yet to be asked.
    held = snapshot.portfolio.quantity(action.ticker)
    if action.action == "hold":
        return _holding(action, held, snapshot)
    if action.action == "close":
        word = CLOSES[held < ZERO]
        why = f"the position is {'short' if held < ZERO else 'long'}"
        notes = (finding("position_applied", given="close", action=word, why=why),) if held else ()
        action = replace(action, action=word, notes=action.notes + notes)
    if not held or (stated := action.position_quantity) is None or stated in (held, abs(held)):
        return action
    instrument = snapshot.policy.instrument(action.ticker)
    if stated < ZERO < held or not (instrument and _is_same_size(abs(stated), abs(held), instrument.step)):
        return verdict_on(action, finding("position_mismatch", ticker=action.ticker, stated=stated, held=held))
    note = finding("value_repaired", key="quantity", given=stated, value=f"the position's {plain(abs(held))}")
    return noting(action, note)


def _is_same_size(stated: Decimal, held: Decimal, step: Decimal) -> bool:
    """Whether `stated` is the position as its entry gave it, before the step, or as a float prints it."""
    return round_down(stated, step) == held or abs(stated - held) <= held * _FLOAT_ERROR


def _holding(hold: Action, held: Decimal, snapshot: AccountSnapshot) -> Action:
    ticker, plain_hold = hold.ticker, replace(hold, stop_loss=None, take_profit=None)
    if not held:
        note = finding("field_dropped", key="its levels", why=f"the account holds no {ticker}")
        return noting(plain_hold, note)
    exits, entry = snapshot.exits_on(ticker), snapshot.portfolio.positions[ticker].avg_price
    is_covered = unprotected(exits, ticker, held) <= ZERO

    def is_in_force(key: Trigger, level: str) -> bool:
        return is_covered and {it.level(key) for it in exits.values()} == {price_of(level, key, entry, held < ZERO)}

    moved = {key: level for key in _REPEATED_LEVELS if (level := getattr(hold, key)) and not is_in_force(key, level)}
    if not moved:
        return hold
    why = f"its {' and '.join(moved)} {'are' if len(moved) > 1 else 'is'} not in force"
    note = finding("position_applied", given="hold", action="set_exits", why=why)
    return replace(plain_hold, action="set_exits", pct=None, notes=(*hold.notes, note), **moved)
