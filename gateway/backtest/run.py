"""One account's run through history: its core, and all that the report is made from."""

from collections import deque
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import HUNDRED
from contracts.backtests import Report
from contracts.corporate_actions import ActionRecord, CorporateAction
from contracts.market import Quote
from contracts.views import QuotesTaken
from gateway.backtest.core import Core, Unstored, on_paper
from gateway.backtest.curve import EquityCurve, Samples, rounded
from gateway.backtest.recorder import Recorder
from gateway.config import Policy
from gateway.core.corporate_actions import announce
from gateway.core.corporate_events import ActionRecorded
from gateway.core.policy import adopt_policy
from gateway.core.quotes import take_quotes
from gateway.core.transaction import Transaction
from gateway.core.upkeep import run_upkeep
from gateway.risk.market import Market
from portfolio.account import Account
from portfolio.ratios import new_price

AUTHOR = "backtest"
_MOST_CHARTS = 20


def time_of(action: CorporateAction) -> datetime:
    assert action.effective, "a backtest's schedule takes only actions with a time"
    return action.effective


class Run(Core):
    def __init__(
        self,
        policy: Policy,
        account: str,
        start: datetime,
        quotes: dict[str, Quote],
        actions: Iterable[CorporateAction] = (),
    ) -> None:
        """`quotes` are the first, at which the opening positions are valued. Both include the `actions` up to then."""
        super().__init__(start)
        self._tx = Unstored(self.ledger, start)
        self.name, self.since, self._recorder = account, start, None
        self.prices: dict[str, Samples] = {}
        self._first: dict[str, Decimal] = {}
        self._traded: set[str] = set()
        later = (it for it in actions if time_of(it) > start and policy.instrument(it.ticker or ""))
        self.schedule = deque(sorted(later, key=lambda it: (time_of(it), it.type != "split")))
        """The corporate actions to come. On one day a dividend is for the new shares."""
        policy = on_paper(policy, account)
        # Before the policy, or a loss limit would take the step from a fixed price to the first real one for a loss.
        self.run(take_quotes, {policy.aliases.get(it, it): quote for it, quote in quotes.items()})
        self.run(adopt_policy, policy, AUTHOR, from_file=True)
        self._recorder = Recorder(account, self.account.portfolio, start)
        self.start_equity = self.equity()
        self.curve = EquityCurve(policy.accounts[account].timezone, float(self.start_equity))

    @property
    def account(self) -> Account:
        return self.ledger.accounts[self.name]

    def begin(self) -> Transaction:
        return self._tx.begin(self.now)

    def committed(self, tx: Transaction) -> None:
        if self._recorder and (tx.entries or tx.records):
            self._recorder.take(tx)
            for event in (event for entry in tx.entries for event in entry.events):
                if type(event) is ActionRecorded and event.record.status == "applied" and event.record.action.ratio:
                    self._split_prices(event.record)

    def _split_prices(self, split: ActionRecord) -> None:
        """The report's prices are all in the last size of share."""
        ticker, ratio, until = split.action.ticker or "", split.action.factor, split.as_of
        if split.blocked or (samples := self.prices.get(ticker)) is None or (until and samples.points[0][0] >= until):
            return
        self._first[ticker] = new_price(self._first[ticker], ratio)
        samples.points = [(time, it if until and time >= until else it / float(ratio)) for time, it in samples.points]

    def take_actions(self, until: datetime) -> None:
        """Apply what is scheduled up to that time."""
        while self.schedule and time_of(action := self.schedule[0]) <= until:
            self.now = max(self.now, time_of(self.schedule.popleft()))
            self.run(announce, replace(action, effective=self.now), AUTHOR, is_exact=True)

    def move_to(self, time: datetime) -> None:
        """What a live gateway's upkeep would have done by then."""
        self.take_actions(time)
        self.now = time
        self.run(run_upkeep)

    def take(self, quotes: dict[str, Quote], *, confirm: bool = False) -> QuotesTaken:
        return self.run(take_quotes, quotes, confirm=confirm)

    def equity(self) -> Decimal:
        return Market(self.ledger, self.name).worth(self.account.portfolio)

    def note_price(self, ticker: str, time: datetime, price: Decimal) -> None:
        self._first.setdefault(ticker, price)
        self.prices.setdefault(ticker, Samples()).add(time, float(price))

    def report(self) -> Report:
        assert self._recorder
        books, final, recorder = self.account.portfolio, self.equity(), self._recorder
        trades, sharpe = recorder.trades, self.curve.sharpe_ratio()
        traded = [*dict.fromkeys([*(it.ticker for it in trades), *books.positions])]
        held = [it for it in traded if it in self._first] or list(self._first)
        gains = [self.ledger.quotes[it].mid / self._first[it] - 1 for it in held]
        return Report(
            account=self.name,
            currency=self.account.currency,
            since=self.since,
            until=self.now,
            start_equity=self.start_equity,
            final_equity=final,
            return_pct=rounded((final / self.start_equity - 1) * HUNDRED) if self.start_equity > 0 else None,
            buy_and_hold_pct=rounded(sum(gains) * HUNDRED / len(gains)) if gains else None,
            max_drawdown_pct=rounded(self.curve.max_drawdown * 100),
            sharpe_ratio=None if sharpe is None else rounded(sharpe),
            win_rate_pct=rounded(100 * sum(it.pnl > 0 for it in trades) / len(trades)) if trades else None,
            fees=books.fees,
            financing=books.financing,
            income=books.income,
            decisions=recorder.decisions,
            rejections=dict(recorder.rejections.most_common()),
            blocked=list(recorder.blocked),
            trades=list(trades),
            open_positions={ticker: it.quantity for ticker, it in books.positions.items()},
            stopped_by=next(iter(self.ledger.controls.values()), None),
            equity_curve=list(self.curve.points),
            prices={it: list(self.prices[it].points) for it in held[:_MOST_CHARTS]},
        )
