"""Asks one account's broker about its key, its clock, its markets and its quotes. No call changes anything."""

from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from contracts.amounts import plain
from contracts.brokers import Inspection
from contracts.currencies import SUBUNIT_OF
from contracts.market import Quote
from executors.protocol import BrokerError
from gateway.cli.broker_calls import Connection, connected, is_live
from gateway.cli.checklist import Check
from gateway.cli.doctor.instruments import check_listing, check_quote, tradable
from gateway.config import Policy
from gateway.core.quote_checks import CLOCK_SKEW

_NOTICEABLE_SKEW = timedelta(seconds=1)
_KEY_FIX = "Check the key, that it is for this host (paper and live keys differ), the network and the clock."


async def check_account(name: str, policy: Policy, stored: dict[str, Quote]) -> list[Check]:
    """It never raises, so that one account hides no other."""
    checks: list[Check] = []
    try:
        async for it in _checks(name, policy, stored):
            checks.append(it)
    except BrokerError as error:
        checks.append(Check("fail", "credentials", str(error), "Put that right where `ordergate serve` will run."))
    except Exception as error:
        detail = f"its answers could not be read ({type(error).__name__})"
        checks.append(Check("fail", "executor", detail, "Report it to the executor's authors."))
    return [replace(it, account=name) for it in checks]


async def _checks(name: str, policy: Policy, stored: dict[str, Quote]) -> AsyncIterator[Check]:
    settings, tickers, fed = policy.accounts[name], tradable(name, policy), dict[str, Quote]()
    if settings.is_paper:
        yield Check("pass", "mode", "paper, inside the gateway: no order leaves it")
    if policy.instruments and not (tickers or policy.unlisted_step):
        yield Check("fail", "instruments", f"none can be traded in {settings.currency}", "List one that can.")
    subunit = SUBUNIT_OF.get(settings.currency)
    if subunit and subunit.code in {it.currency for it in policy.instruments.values()}:
        detail = f"it can trade nothing that is priced in {subunit.code}, since another account is kept in that"
        yield Check("warn", "instruments", detail, "Keep both accounts in one unit, or on two gateways.")
    if settings.connection:
        async with connected(name, settings) as connection:
            if not settings.is_paper:
                # First, since an executor inspects, and lists the orders of, the markets that it was asked about.
                listings, tickers = await _listings(connection, name, policy, tickers)
                yield await _credentials(connection)
                for it in [*await _inspected(connection), *listings]:
                    yield it
            try:
                fed = await connection.call(lambda: connection.broker.quotes(tickers)) if tickers else {}
            except BrokerError as error:
                yield Check("warn", "feed", str(error), "Check the key's access to market data, and the network.")
    now = datetime.now(UTC)
    for ticker in tickers:
        yield replace(check_quote(ticker, fed.get(ticker), stored.get(ticker), name, policy, now), ticker=ticker)


async def _credentials(connection: Connection) -> Check:
    try:
        held = await connection.call(connection.broker.holdings)
    except BrokerError as error:
        return Check("fail", "credentials", str(error), _KEY_FIX)
    detail = (
        f"accepted; cash: {plain(held.cash)} {connection.settings.currency}; "
        f"positions: {len(held.positions)}; open orders: {len(held.open_orders)}"
    )
    if held.cash <= 0 and not held.positions:
        return Check("fail", "credentials", detail, "Fund the account, or correct its `currency`.")
    return Check("pass", "credentials", detail)


async def _inspected(connection: Connection) -> list[Check]:
    before = datetime.now(UTC)
    try:
        inspection = await connection.inspection()
    except BrokerError as error:
        return [_mode(connection, None), Check("fail", "permissions", f"they could not be read: {error}", _KEY_FIX)]
    clock = _clock(inspection.time if inspection else None, before, datetime.now(UTC))
    return [_mode(connection, inspection), *_permissions(connection, inspection), clock]


def _mode(connection: Connection, inspection: Inspection | None) -> Check:
    if (live := is_live(connection.settings, inspection)) is None:
        return Check("warn", "mode", "nothing says whether it is paper or live", "Check what its address leads to.")
    if live:
        return Check(
            "warn", "mode", "LIVE: orders spend real money", "If that is not meant, use the paper host and keys."
        )
    return Check("pass", "mode", "the broker's paper account or sandbox")


def _permissions(connection: Connection, inspection: Inspection | None) -> Iterator[Check]:
    for it in inspection.obstacles if inspection else ():
        yield Check("fail" if it.blocks_trading else "warn", "permissions", *map(connection.shown, (it.what, it.fix)))
    if not (inspection and inspection.has_checked_permissions):
        yield Check("warn", "permissions", "they are not known", "Check at the broker that the key may trade.")
    elif not inspection.obstacles:
        yield Check("pass", "permissions", "it may trade")


def _clock(theirs: datetime | None, before: datetime, after: datetime) -> Check:
    """Only what the time of the request cannot explain counts as skew."""
    if theirs is None:
        return Check("skip", "clock", "the broker gives no time")
    if (skew := max(theirs - after, before - theirs)) <= _NOTICEABLE_SKEW:
        return Check("pass", "clock", "it agrees with the broker's")
    detail = f"this machine is {skew.total_seconds():.1f} s {'behind' if theirs > after else 'ahead of'} the broker"
    fix = "Synchronise it with NTP. Quotes' ages and signed requests depend on it."
    return Check("fail" if skew > CLOCK_SKEW else "warn", "clock", detail, fix)


async def _listings(
    connection: Connection, name: str, policy: Policy, tickers: list[str]
) -> tuple[list[Check], list[str]]:
    """With the tickers that the broker offers."""
    try:
        rules = await connection.call(lambda: connection.broker.rules(tickers), 3)
    except BrokerError as error:
        return [Check("fail", "markets", str(error), _KEY_FIX)], []
    checks = [replace(it, ticker=key) for key in tickers for it in check_listing(key, rules.get(key), name, policy)]
    if tickers and not rules:
        checks.append(Check("fail", "markets", "the broker offers none of the instruments", "List one that it does."))
    return checks, [it for it in tickers if it in rules]
