"""Runs the backtests and the look-ups that a message asks for. Only a backtest's `summary` is stored."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from contracts.backtests import Report
from contracts.bars import BarSeries
from contracts.problems import Problem
from contracts.strategies import Strategy
from gateway.assistant.replay import bounds_of
from gateway.assistant.reports import capped
from gateway.assistant.state import Rule, Value
from gateway.assistant.state_machine import StrategyWork, Turn, TurnContext
from gateway.assistant.strategy import rule as rules
from gateway.assistant.strategy.turns import drafted
from gateway.assistant.wording import in_prose
from gateway.backtest.wording import figures, remarks
from gateway.config import Policy
from gateway.runtime.backtests import on_stored_bars
from gateway.runtime.engine import Engine
from gateway.storage.bars import all_series, one_series
from gateway.strategies.wording import described

if TYPE_CHECKING:
    from gateway.backtest.improve import Improvement
    from gateway.backtest.strategy_run import Progress
    from gateway.strategies.bars import Bars

_READ_BACK_SECONDS, _ASKED_SECONDS = 10, 45
# A length of time that ends now. "Last month" is none.
_RECENT = re.compile(
    r"\b(past|the last|(day|week|month|quarter|year)s|hours?|hrs?|min(ute)?s?|[0-9]+h)\b", re.IGNORECASE
)
_RATIOS = ("Return", "Buy and hold", "Max drawdown", "Sharpe ratio", "Trades", "Win rate")


class StrategyWorker(Struct, frozen=True):
    engine: Engine
    account: str
    has_left: Callable[[], bool]

    async def run(self, turn: Turn, work: StrategyWork, context: TurnContext) -> tuple[Turn, list[str]]:
        """Returns the turn, and the lines to show."""
        if work.command.verb == "bars":
            return turn, _bar_lines(
                await all_series(self.engine.store.database, work.command.subject), work.command.subject
            )
        if not (work.rule and work.strategy):
            latest = sorted(context.strategies, key=lambda it: (it.state == "active", it.time), reverse=True)
            lines = [f"- {it.id}, {it.state}: {' '.join(described(it.strategy))}" for it in latest]
            return turn, capped(lines) or [f"{self.account} has no strategies."]
        if work.command.verb == "improve":
            return await self._improve(turn, work.rule, work.strategy, context)
        turn, lines = await self.backtest(turn, work.strategy, turn.fields, _ASKED_SECONDS)
        is_read_back = turn.shown and turn.shown.items[0].strategy == work.strategy
        return turn, lines if is_read_back else [*described(work.strategy), *lines]

    async def backtest(
        self, turn: Turn, strategy: Strategy, period: tuple[Value, ...], seconds: float = _READ_BACK_SECONDS
    ) -> tuple[Turn, list[str]]:
        zone = self.engine.ledger.settings(self.account).timezone
        since, until = bounds_of({it.name: it.value for it in period}, zone)
        until = until and min(until, self.engine.clock())
        lines = []
        if since and until and _RECENT.search(period[0].words or ""):
            series = await one_series(self.engine.store.database, strategy.ticker, strategy.timeframe)
            if series and series.last < since:
                since, until = series.last - (until - since), None
                lines.append("The stored bars end before that period, so it is counted back from the last of them.")

        def run(policy: Policy, bars: "Bars", progress: "Progress") -> Report:
            from gateway.backtest.strategy_run import backtest_strategy

            return backtest_strategy(policy, self.account, strategy, bars, since=since, progress=progress)

        try:
            report = await on_stored_bars(
                self.engine, self.account, strategy, run, until=until, has_left=self.has_left, seconds=seconds
            )
        except Problem as problem:
            stored = await all_series(self.engine.store.database, strategy.ticker)
            return turn, [
                f"No backtest was run: {problem.detail}.",
                *(_bar_lines(stored, strategy.ticker) if stored else ()),
            ]
        lines.append(f"Backtest on the stored bars, {_dates(report)}, which changes nothing:")
        lines += [
            f"- {in_prose(line)}"
            for line in (*(f"{name}: {it}" for name, it in figures(report).items()), *remarks(report))
        ]
        return replace(turn, conversation=replace(turn.conversation, last_backtest=summary(report))), lines

    async def _improve(
        self, turn: Turn, rule: Rule, strategy: Strategy, context: TurnContext
    ) -> tuple[Turn, list[str]]:
        def run(policy: Policy, bars: "Bars", progress: "Progress") -> "Improvement":
            from gateway.backtest.improve import improve

            return improve(policy, self.account, strategy, bars, progress)

        try:
            found = await on_stored_bars(
                self.engine, self.account, strategy, run, has_left=self.has_left, seconds=_ASKED_SECONDS
            )
        except Problem as problem:
            return turn, [f"No variants were compared: {problem.detail}."]
        conversation = replace(turn.conversation, last_backtest=summary(found.choice.later))
        chosen = rules.with_numbers_of(rule, strategy, found.choice.strategy)
        return drafted(conversation, chosen, "improve", context), improvement_lines(found)


def summary(it: Report) -> str:
    """Ratios and counts, which say nothing of the account's size or holdings. A model may see this."""
    return "; ".join([_dates(it), _ratios(it), *(f"{code} blocked {count}" for code, count in it.rejections.items())])


def _ratios(it: Report) -> str:
    shown = figures(it)
    return ", ".join(f"{name.lower()} {shown[name]}" for name in _RATIOS)


def _dates(it: Report) -> str:
    return f"{it.since:%Y-%m-%d %H:%M} to {it.until:%Y-%m-%d %H:%M} UTC"


def improvement_lines(it: "Improvement") -> list[str]:
    original, choice = it.original, it.choice
    lines = [
        f"I tried {it.tried} variants, each with one number changed, and chose by return on the earlier bars, "
        f"{_dates(original.earlier)}."
    ]
    later = f"On the later bars, {_dates(original.later)}, which had no part in the choice:"
    if choice is original:
        return [
            *lines,
            "None did better there, so the strategy is unchanged.",
            later,
            f"- Original: {_ratios(original.later)}",
        ]
    before, after = rules.rule_of(original.strategy).values, rules.rule_of(choice.strategy).values
    changes = (f"{name} from {before[name].value} to {new.value}" for name, new in after.items() if new != before[name])
    returns = (figures(each.earlier)["Return"] for each in (choice, original))
    verdict = (
        "The choice did better on the later bars too. That is one test, and no forecast."
        if it.is_better_later
        else "The choice is no better on the later bars, so its gain on the earlier ones may be chance."
    )
    return [
        *lines,
        f"The choice changes {', '.join(changes)}. It returned {' against '.join(returns)} there.",
        later,
        f"- Original: {_ratios(original.later)}",
        f"- Choice: {_ratios(choice.later)}",
        verdict,
    ]


def _bar_lines(stored: list[BarSeries], ticker: str) -> list[str]:
    lines = [
        f"- {it.ticker}: {it.count} {it.timeframe} bars are stored, "
        f"from {it.first:%Y-%m-%d %H:%M} to {it.last:%Y-%m-%d %H:%M} UTC"
        for it in stored
    ]
    fix = f"Send some with PUT /v1/bars/{ticker or 'TICKER'}?timeframe=5m, or `ordergate bars`."
    return capped(lines) or [f"No bars{f' of {ticker}' * bool(ticker)} are stored. {fix}"]
