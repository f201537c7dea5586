"""The `conformance` command: refuses what may be live, asks, runs the steps and always cleans up."""

import asyncio
import signal
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import click

from contracts.brokers import Holdings
from executors.protocol import BrokerError
from gateway.cli.broker_calls import Connection, connected, is_live
from gateway.cli.checklist import Check, has_failed, print_checks
from gateway.cli.common import Misuse
from gateway.cli.conformance.orders import OwnOrders
from gateway.cli.conformance.plan import Plan, plan_for
from gateway.cli.conformance.steps import Steps
from gateway.cli.terminal import escaped
from gateway.config import ConfigError, Policy, load_config
from gateway.config.calendars import is_open
from gateway.core.signals import calendar_of
from gateway.core.wide_quotes import is_wide

_SIGNALS = [getattr(signal, it) for it in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, it)]
_LIVE = "is live, and this runs only on a paper account or a sandbox"


@click.command()
@click.option("--config", required=True, type=click.Path(path_type=Path), help="The TOML file that `serve` gets.")
@click.option("--account", required=True, metavar="NAME", help="One at a broker's paper host or sandbox.")
@click.option("--ticker", required=True, help="A listed instrument to trade.")
@click.option("--yes", is_flag=True, help="Go ahead without being asked.")
@click.option("--vouch-paper", is_flag=True, help="Your word that it is paper, where the executor cannot tell.")
@click.option("--wait", type=click.FloatRange(0.1, 600), default=15, show_default=True, help="Seconds for each answer.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def conformance(
    config: Path, account: str, ticker: str, yes: bool, vouch_paper: bool, wait: float, as_json: bool
) -> None:
    """Place, cancel and fill the smallest orders on a broker's PAPER account, to test its executor.

    Exits with 1 when a step fails, and with 2 when nothing was sent.
    """
    try:
        policy = load_config(config).policy
    except ConfigError as error:
        raise Misuse(str(error)) from None
    ticker = _vetted(policy, account, ticker)
    try:
        plan = asyncio.run(_planned(policy, account, ticker, vouch_paper))
        _ask(policy, account, plan, yes)
        checks = asyncio.run(_run(policy, account, plan, wait))
    except BrokerError as error:
        raise Misuse(escaped(f"{error}. No order was sent; `ordergate doctor` may say more")) from None
    print_checks(checks, as_json=as_json)
    sys.exit(has_failed(checks))


def _vetted(policy: Policy, account: str, written: str) -> str:
    """Returns the ticker. It makes no call."""
    if (settings := policy.accounts.get(account)) is None:
        raise Misuse(f"there is no account {account[:64]!a}; the file has {', '.join(policy.accounts) or 'none'}")
    if settings.is_paper:
        raise Misuse(f"{account} fills inside the gateway, and has no broker to test; name one with an `executor`")
    if is_live(settings, None):
        raise Misuse(f"{account} {_LIVE}")
    if policy.instrument(ticker := policy.aliases.get(written.upper(), written.upper())) is None:
        raise Misuse(f"{written[:64]!a} is not listed; add it under [instruments]")
    return ticker


async def _planned(policy: Policy, account: str, ticker: str, is_vouched: bool) -> Plan:
    """It only reads."""
    async with connected(account, settings := policy.accounts[account]) as connection:
        if live := is_live(settings, await connection.inspection()):
            raise Misuse(f"{account} {_LIVE}")
        if live is None and not is_vouched:
            raise Misuse(f"nothing says whether {account} is paper or live; if it is paper, give --vouch-paper")
        if (rules := (await connection.call(lambda: connection.broker.rules([ticker]), 3)).get(ticker)) is None:
            raise BrokerError(f"the broker does not offer {ticker}")
        quote = (await connection.call(lambda: connection.broker.quotes([ticker]))).get(ticker)
        if quote is None or not 0 < quote.bid <= quote.ask:
            raise BrokerError(f"the broker has no quote for {ticker}; if its market is closed, try when it is open")
        await _holdings(connection, ticker)
    calendar = calendar_of(policy, account, ticker)
    return plan_for(
        ticker,
        rules,
        quote,
        is_perpetual=settings.accounting.is_isolated,
        is_open=is_open(calendar, datetime.now(UTC)) if calendar else None,
        is_wide=is_wide(ticker, quote, policy),
    )


async def _holdings(connection: Connection, ticker: str) -> Holdings:
    """A buy would cover a short, and would change a perpetual's leverage and entry price."""
    holdings = await connection.call(connection.broker.holdings)
    held = holdings.positions[ticker].quantity if ticker in holdings.positions else 0
    if held < 0 or (held and connection.settings.accounting.is_isolated):
        raise BrokerError(f"the account has a position in {ticker} that a buy would change; choose another ticker")
    return holdings


def _ask(policy: Policy, account: str, plan: Plan, has_agreed: bool) -> None:
    lines = [f"On {account}, this will:"]
    lines += (f"  {at}. {it}" for at, it in enumerate(plan.in_words(policy.accounts[account].currency), 1))
    lines.append("Stop any gateway and any bot that trades this account first: each would see the other's orders.")
    click.echo("\n".join(lines), err=True)
    try:
        if has_agreed or click.confirm("Go ahead?", err=True):
            return
    except click.Abort:
        pass
    raise Misuse("no order was sent; answer y, or give --yes")


async def _run(policy: Policy, account: str, plan: Plan, wait: float) -> list[Check]:
    async with AsyncExitStack() as stack:
        connection, second = [
            await stack.enter_async_context(connected(account, policy.accounts[account])) for _ in range(2)
        ]
        await connection.call(lambda: connection.broker.rules([plan.ticker]), 3)
        orders = OwnOrders(connection, plan, await _holdings(connection, plan.ticker), wait)
        steps = Steps(connection, second, plan, orders)
        with _cancelled_by_signals(task := asyncio.create_task(steps.run())):
            await asyncio.wait([task])
            if task.cancelled() or task.exception():
                why = "it was interrupted" if task.cancelled() else f"it met a {type(task.exception()).__name__}"
                steps.checks.append(Check("fail", "run", why))
            return [*steps.checks, await orders.clean_up()]


@contextmanager
def _cancelled_by_signals(task: asyncio.Task[None]) -> Iterator[None]:
    """Only the steps are cancelled, so a second Ctrl-C cannot cut the clean-up short."""
    loop = asyncio.get_running_loop()
    earlier = {it: signal.signal(it, lambda *_: loop.call_soon_threadsafe(task.cancel)) for it in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
