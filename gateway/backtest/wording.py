"""A backtest's report in words."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from contracts.amounts import plain
from contracts.backtests import Report
from gateway.strategies.wording import described

_SKIPS = {
    "max_trades_per_day": "entry signals came after the day's last trade",
    "window": "entry signals came outside the window",
    "no_next_bar": "responses had no bar in the week after them, and were not run",
}


def report_lines(it: Report) -> list[str]:
    rule = [*described(it.strategy), ""] if it.strategy else []
    period = f"Backtest of {it.account}, {it.since:%Y-%m-%d %H:%M} to {it.until:%Y-%m-%d %H:%M} UTC"
    return [*rule, period, *(f"{name:<14}{value}" for name, value in figures(it).items()), *remarks(it)]


def figures(it: Report) -> dict[str, str]:
    reasons = ", ".join(f"{count} by {reason}" for reason, count in Counter(t.reason for t in it.trades).most_common())
    return {
        "Equity": f"{it.start_equity:,.2f} to {it.final_equity:,.2f} {it.currency}",
        "Return": _percent(it.return_pct, "+"),
        "Buy and hold": _percent(it.buy_and_hold_pct, "+"),
        "Max drawdown": _percent(it.max_drawdown_pct),
        "Sharpe ratio": "none" if it.sharpe_ratio is None else f"{float(it.sharpe_ratio):.2f}",
        "Trades": f"{len(it.trades)} ({reasons})" if it.trades else "0",
        "Win rate": _percent(it.win_rate_pct),
        "Fees": f"{it.fees:,.2f}" + (f", and financing of {it.financing:,.2f}" if it.financing else ""),
    } | ({"Income": f"{it.income:,.2f}"} if it.income else {})


def remarks(it: Report) -> Iterator[str]:
    for code, count in it.rejections.items():
        first = next(each for each in it.blocked if each.code == code)
        yield f"{code} blocked {count}, first at {first.time:%Y-%m-%d %H:%M}: {first.reason}"
    yield from (f"{count} {_SKIPS[why]}." for why, count in it.skipped.items())
    if control := it.stopped_by:
        yield f"{control.target} was {control.state} from {control.time:%Y-%m-%d %H:%M} to the end: {control.reason}"
    if it.open_positions:
        held = ", ".join(f"{plain(quantity)} {ticker}" for ticker, quantity in it.open_positions.items())
        yield f"Still open, and valued at the last price: {held}."


def _percent(value: Decimal | None, sign: str = "") -> str:
    return "none" if value is None else f"{float(value):{sign}.2f}%"
