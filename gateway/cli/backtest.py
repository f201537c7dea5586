"""`ordergate backtest`: runs a strategy, or a file of timed responses, through history."""

import os
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from contracts.amounts import to_json
from contracts.backtests import Report
from contracts.corporate_actions import CorporateAction
from contracts.extras import require_strategies
from contracts.problems import Problem
from contracts.strategies import Strategy
from gateway.backtest import timed_responses
from gateway.backtest.responses import policy_in, with_cash
from gateway.backtest.wording import report_lines
from gateway.cli.bar_options import bar_format, checked, format_options
from gateway.cli.common import Misuse
from gateway.cli.terminal import echo, escaped, progress_bar
from gateway.config import ConfigError, Policy
from gateway.config.convert import InvalidInput
from gateway.config.corporate_action_files import read_actions
from gateway.config.values import Moment, Positive, Ticker
from gateway.core.strategies import examine_strategy
from gateway.parsing.encoding import decode
from gateway.strategies.bar_format import MOST_BYTES, BarFormat
from portfolio.days import midnight

if TYPE_CHECKING:
    from gateway.strategies.bar_files import BarFile
    from gateway.strategies.bars import Bars

_Period = tuple[datetime | None, datetime | None]
_MOST_NAMED = 5


@click.command()
@click.argument("file", metavar="STRATEGY", type=click.File("rb"))
@click.option("--bars", multiple=True, metavar="[TICKER=]FILE", help="CSV or JSON. For responses, one for each ticker.")
@click.option("--corporate-actions", metavar="FILE", help="Splits and dividends, as CSV or JSON, for raw bars.")
@click.option("--config", type=click.Path(path_type=Path), help="Its limits and costs apply. Default: the sample one.")
@click.option("--account", help="One of its accounts. Default: its only one, or else paper.")
@click.option("--cash", help="What the account opens with, in place of its own.")
@click.option("--since", metavar="TIME", help="A date or a time. Earlier bars only warm the indicators up.")
@click.option("--until", metavar="TIME", help="A date, which is included, or a time, which is not.")
@format_options
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--html", type=click.Path(readable=False, path_type=Path), metavar="FILE", help="Write it as a page too.")
def backtest(
    file: Any, bars: tuple[str, ...], config: Path | None, account: str | None, as_json: bool, **options: Any
) -> None:
    """Run a strategy through history, under the same admission as live orders.

    STRATEGY holds a strategy as a model or a person wrote it, or JSON Lines of timed responses. The exit status is 1
    if the strategy is not admitted, and 2 on misuse.
    """
    if html := options["html"]:
        inputs = [getattr(file, "name", ""), config or "", options["corporate_actions"] or "", *bars]
        _require_writable(html, [*inputs, *(it.rpartition("=")[2] for it in bars)])
    try:
        policy = policy_in(config)
        account = account or (next(iter(policy.accounts)) if len(policy.accounts) == 1 else "paper")
        if account not in policy.accounts:
            raise Misuse(f"there is no account {account!r}; give --account, one of {', '.join(policy.accounts)}")
        policy = with_cash(policy, account, checked("--cash", options["cash"], Positive))
        job = _Job(policy, account, bar_format(options), _period(options, policy.accounts[account].timezone))
        if options["corporate_actions"]:
            job.read_actions(Path(options["corporate_actions"]))
        if len(content := file.read(MOST_BYTES + 1)) > MOST_BYTES:
            raise Misuse(f"STRATEGY is over {MOST_BYTES >> 20} MiB; split it")
        if timed_responses.is_timed(text := decode(content)):
            report = job.responses(text, bars)
        else:
            report = job.strategy(_admitted(policy, account, content, as_json=as_json), bars)
    except (ConfigError, InvalidInput, Problem) as error:
        raise Misuse(escaped(str(error))) from None
    if as_json:
        click.echo(to_json(report))
    else:
        for line in report_lines(report):
            echo(line)
    if html:
        from gateway.backtest.html_report import shown_report

        with _writing(html):
            html.write_text(shown_report(report).html, "utf-8")


def _require_writable(path: Path, inputs: Iterable[str | Path]) -> None:
    """It leaves the path as it was, so a run that fails costs no earlier report."""
    with _writing(path):
        if path.exists() and any(Path(it).is_file() and path.samefile(it) for it in inputs):
            raise Misuse(escaped(f"--html would overwrite {path}, which this run reads; give another name"))
        is_new = not os.path.lexists(path)
        path.open("ab").close()
        if is_new:
            path.unlink()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Misuse(escaped(f"cannot write {path}: {error.strerror}; give --html another file")) from None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Misuse(f"cannot read {path}: {error.strerror}") from None
    except InvalidInput as error:
        raise Misuse(escaped(f"{path}: {error}")) from None


def _admitted(policy: Policy, account: str, content: bytes, *, as_json: bool) -> Strategy:
    verdict = examine_strategy(policy, account, content)
    for it in verdict.findings:
        label = "note" if it.disposition in ("repair", "degrade") else it.code
        click.echo(escaped(f"{label}: {it.message}"), err=True)
    if verdict.strategy is None:
        click.echo(to_json(verdict) if as_json else f"The strategy is {verdict.status}, so nothing was run.")
        sys.exit(1)
    return verdict.strategy


def _period(options: dict[str, Any], zone: str) -> _Period:
    def bound(name: str, days_after: int) -> datetime | None:
        try:
            return midnight(zone, date.fromisoformat(options[name] or "") + timedelta(days=days_after))
        except (ValueError, OverflowError):
            time: datetime | None = checked(f"--{name}", options[name], Moment)
            return time

    since, until = bound("since", 0), bound("until", 1)
    if since and until and since >= until:
        raise Misuse("--since must be earlier than --until")
    return since, until


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    with progress_bar("Backtesting", 1000) as show:
        yield lambda done, total: show(1000 * done // max(1, total))


class _Job:
    def __init__(self, policy: Policy, account: str, format: BarFormat, period: _Period) -> None:
        self._policy, self._account, self._format, (self._since, self._until) = policy, account, format, period
        self._actions: list[CorporateAction] = []

    def read_actions(self, path: Path) -> None:
        with _reading(path), path.open("rb") as opened:
            found = read_actions(opened.read(MOST_BYTES + 1), self._policy.accounts[self._account].timezone)
        self._actions = [replace(it, ticker=self._policy.aliases.get(it.ticker or "", it.ticker)) for it in found]

    def _actions_on(self, tickers: Container[str]) -> list[CorporateAction]:
        if others := sorted({it.ticker or "" for it in self._actions if it.ticker not in tickers}):
            more = f" and {len(others) - _MOST_NAMED} more" * (len(others) > _MOST_NAMED)
            named = ", ".join(others[:_MOST_NAMED]) + more
            click.echo(f"note: left out the corporate actions of {named}, for which the run has no prices", err=True)
        return [it for it in self._actions if it.ticker in tickers]

    def strategy(self, rule: Strategy, files: tuple[str, ...]) -> Report:
        if len(files) != 1:
            raise Misuse(f"a strategy needs one --bars file, of {rule.timeframe} bars of {rule.ticker}")
        ticker, path = self._parted(files[0])
        if ticker not in (None, rule.ticker):
            raise Misuse(f"the strategy trades {rule.ticker}, and --bars is for {ticker}")
        bars = self._read(path, rule.ticker, rule.timeframe).bars
        from gateway.backtest.strategy_run import backtest_strategy

        since, until, actions = self._since, self._until, self._actions_on({rule.ticker})
        with _progress() as progress:
            return backtest_strategy(
                self._policy, self._account, rule, bars, since=since, until=until, progress=progress, actions=actions
            )

    def responses(self, text: str, files: tuple[str, ...]) -> Report:
        since, until = self._since, self._until
        lines = timed_responses.read_lines(text)
        lines = [it for it in lines if (not since or since <= it.fields.time) and (not until or it.fields.time < until)]
        if not files and not any(it.fields.quotes for it in lines):
            raise Misuse('no line has "quotes", so nothing has a price; add them, or give --bars TICKER=FILE')
        by_ticker: dict[str, Bars] = {}
        for ticker, path in map(self._parted, files):
            file = self._read(path, ticker, None)
            ticker = ticker or file.ticker or (self._only_ticker(lines) if len(files) == 1 else None)
            if ticker is None or ticker in by_ticker:
                raise Misuse(f"give each ticker one file, and name it, as in --bars SPY={path}")
            bars = file.bars[: file.bars.index_of(until)] if until else file.bars
            by_ticker[self._policy.aliases.get(ticker, ticker)] = bars[bars.index_of(since) :] if since else bars
        quoted = {self._policy.aliases.get(ticker, ticker) for it in lines for ticker in it.fields.quotes}
        actions = self._actions_on(quoted.union(by_ticker, self._policy.fixed_quotes))
        with _progress() as progress:
            return timed_responses.backtest_responses(self._policy, self._account, lines, by_ticker, progress, actions)

    def _only_ticker(self, lines: list[timed_responses.Line]) -> str | None:
        named = timed_responses.tickers_in(self._policy, self._account, lines)
        return named.pop() if len(named) == 1 else None

    def _parted(self, given: str) -> tuple[str | None, Path]:
        # A ticker such as GC=F has the sign too.
        name, _, path = given.rpartition("=")
        if not name or Path(given).exists():
            return None, Path(given)
        ticker = checked("--bars", name, Ticker)
        return self._policy.aliases.get(ticker, ticker), Path(path)

    def _read(self, path: Path, ticker: str | None, timeframe: str | None) -> "BarFile":
        require_strategies()
        from gateway.strategies.bar_files import read_bars

        zone = self._policy.accounts[self._account].timezone
        with _reading(path), path.open("rb") as opened:
            content = opened.read(MOST_BYTES + 1)
            file = read_bars(content, self._format, ticker=ticker, timeframe=timeframe, day_zone=zone)
        for note in file.notes:
            click.echo(escaped(f"note: {path}: {note}"), err=True)
        return file
