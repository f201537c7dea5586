"""Backtests a model's responses, each at its own time."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from contracts.controls import Target
from contracts.corporate_actions import ActionRecord, CorporateAction
from contracts.decisions import Decision
from contracts.market import Quote
from contracts.problems import Problem
from contracts.views import Headroom, PortfolioView, QuotesTaken
from gateway.backtest.run import AUTHOR, Run
from gateway.config import Policy, load_config, sample_config
from gateway.core.breakers import set_state
from gateway.core.corporate_actions import announce
from gateway.core.decide import Submission, answer, decide
from gateway.core.records import Labels
from gateway.core.transaction import Transaction
from gateway.core.views.headroom import headroom
from gateway.core.views.portfolio import described_portfolio


def policy_in(config: Path | None) -> Policy:
    """With no file it is the sample one, less its prices, which were never a market's."""
    if config:
        return load_config(config).policy
    policy = sample_config().policy
    return replace(policy, instruments={name: replace(it, price=None) for name, it in policy.instruments.items()})


def with_cash(policy: Policy, account: str, cash: Decimal | None) -> Policy:
    if cash is None or account not in policy.accounts:
        return policy
    return replace(policy, accounts=policy.accounts | {account: replace(policy.accounts[account], cash=cash)})


class ResponseRun(Run):
    def at(self, time: datetime, quotes: dict[str, Quote], *, confirm: bool = False) -> QuotesTaken:
        if time < self.now:
            raise Problem("invalid_request", f"time only moves forward, and it is {self.now.isoformat()} already")
        self.move_to(time)
        taken = self.take(quotes, confirm=confirm)
        for written in quotes:
            ticker = self.ledger.policy.aliases.get(written, written)
            self.note_price(ticker, time, self.ledger.quotes[ticker].mid)
        self.note_equity()
        return taken

    def submit(self, body: bytes, labels: tuple[str | None, ...], dialect: str | None, *, atomic: bool) -> Decision:
        """`labels` are the bot, the model and the prompt."""
        return self._decision_of(decide, Submission(self.name, body, Labels(*labels), atomic, dialect=dialect))

    def answer(self, question_id: str, option: str) -> Decision:
        return self._decision_of(answer, self.name, question_id, option, Labels(), AUTHOR)

    def announce(self, action: CorporateAction) -> ActionRecord:
        return self.run(announce, action, AUTHOR)

    def portfolio(self, bot: str | None) -> PortfolioView:
        return described_portfolio(self.ledger, self.name, bot)

    def headroom(self, bot: str | None) -> Headroom:
        return headroom(self.ledger, self.name, self.now, bot)

    def _decision_of(self, command: Callable[..., object], *arguments: Any) -> Decision:
        def deciding(tx: Transaction) -> Decision:
            command(tx, *arguments)
            return tx.records[-1].decision

        decision = self.run(deciding)
        self.note_equity()
        return decision

    def halt(self, *, reducing: bool) -> None:
        self.run(
            set_state,
            Target("account", self.name),
            "reducing" if reducing else "halted",
            AUTHOR,
            "halted by its caller",
        )

    def resume(self) -> None:
        for control in list(self.ledger.controls.values()):
            self.run(set_state, control.target, "active", AUTHOR, "resumed by its caller")

    def note_equity(self) -> None:
        self.curve.add(self.now, float(self.equity()))
