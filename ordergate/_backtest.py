"""`ordergate.Backtest`: a gateway in process, on a clock that the caller moves."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal, localcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from contracts.amounts import EXACT
from contracts.backtests import Report
from contracts.corporate_actions import ActionRecord
from contracts.decisions import Decision
from contracts.problems import Problem
from contracts.views import Headroom, PortfolioView, QuotesTaken
from gateway.clients.encoding import response_body
from gateway.config import ConfigError
from gateway.config.convert import InvalidInput, convert
from gateway.config.corporate_actions import Announcement
from gateway.config.quotes import QuoteTable, quotes_in
from gateway.config.values import Moment, Positive
from ordergate._name_clashes import check_names

if TYPE_CHECKING:
    from gateway.backtest.responses import ResponseRun

_T = TypeVar("_T")


class Backtest:
    """Gives a model's responses the verdicts that a live gateway would have given them, and fills them on paper.

    It opens no server and no store, and never reads the wall clock. A misuse raises ValueError.

    Args:
        config: The path of a configuration file. Left out, the sample one applies, without its prices.
        account: One of its accounts. One with a broker runs on paper.
        cash: What the account opens with, in place of its own.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | None = None,
        account: str = "paper",
        *,
        cash: Decimal | int | str | None = None,
    ) -> None:
        # Only now, so that `from ordergate import *` works beside a bot's own `portfolio`.
        check_names("executors", "portfolio")
        from gateway.backtest.core import on_paper
        from gateway.backtest.responses import ResponseRun, policy_in, with_cash

        with _as_a_call():
            policy = policy_in(None if config is None else Path(config))
            policy = with_cash(policy, account, None if cash is None else convert(cash, Positive))
            on_paper(policy, account)
        self._start = partial(ResponseRun, policy, account)
        self._run: ResponseRun | None = None

    def at(
        self, time: datetime | str, quotes: Mapping[str, Any] | None = None, *, confirm: bool = False
    ) -> QuotesTaken:
        """Move the clock forward, and then set quotes. Orders expire, resting ones fill and exits fire.

        Args:
            time: With its zone, as in "2026-03-02T14:30:00Z".
            quotes: A price for each ticker, or its `bid` and `ask`.
            confirm: Believe them even past `max_quote_jump_pct`.
        """
        with _as_a_call():
            moment = convert(time.isoformat() if isinstance(time, datetime) else time, Moment)
            given = quotes_in(convert(_exact(quotes or {}), QuoteTable))
            self._run = self._run or self._start(moment, given)
            return self._run.at(moment, given, confirm=confirm)

    def submit(
        self,
        response: Any,
        *,
        bot: str | None = None,
        model: str | None = None,
        prompt: str | None = None,
        dialect: str | None = None,
        atomic: bool = False,
    ) -> Decision:
        """Takes whatever `Client.submit` does. A response that cannot be read has the status `refused`."""
        body = response_body(response)
        return self._with_run(lambda run: run.submit(body, (bot, model, prompt), dialect, atomic=atomic))

    def answer(self, question_id: str, option: str) -> Decision:
        """Answer a pending action, as an operator would."""
        return self._with_run(lambda run: run.answer(question_id, option))

    def corporate_action(self, action: Mapping[str, Any] | None = None, /, **fields: Any) -> ActionRecord:
        """Apply a split, a dividend, interest or a fee: now, or at its `effective` time. Quotes must then be raw.

        It takes the fields of `POST /v1/corporate-actions`, as a dict or as keywords.
        """
        given = {key: it for key, it in {**(action or {}), **fields}.items() if it is not None}
        return self._with_run(lambda run: run.announce(convert(_exact(given), Announcement).action()))

    def halt(self, *, reducing: bool = False) -> None:
        """Halt the account, or let only closes through."""
        self._with_run(lambda run: run.halt(reducing=reducing))

    def resume(self) -> None:
        """Lift every halt, breaker and quarantine. As in a live gateway, none lifts by itself."""
        self._with_run(lambda run: run.resume())

    def portfolio(self, *, bot: str | None = None) -> PortfolioView:
        return self._with_run(lambda run: run.portfolio(bot))

    def headroom(self, *, bot: str | None = None) -> Headroom:
        return self._with_run(lambda run: run.headroom(bot))

    def report(self) -> Report:
        """The result so far. The run can go on."""
        return self._with_run(lambda run: run.report())

    def _with_run(self, work: "Callable[[ResponseRun], _T]") -> _T:
        if self._run is None:
            raise ValueError('the backtest has no time yet; begin with at("2026-03-02T14:30:00Z")')
        with _as_a_call():
            return work(self._run)


@contextmanager
def _as_a_call() -> Iterator[None]:
    """The caller's own decimal context is left as it was."""
    try:
        with localcontext(EXACT):
            yield
    except (ConfigError, InvalidInput, Problem) as error:
        raise ValueError(str(error)) from None


def _exact(value: Any) -> Any:
    """A float, as pandas gives prices, stands for the digits that it prints."""
    if isinstance(value, Mapping):
        return {key: _exact(it) for key, it in value.items()}
    return value.isoformat() if isinstance(value, datetime) else value if isinstance(value, str) else str(value)
