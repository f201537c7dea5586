"""Checks that a new policy's parts agree with each other and with this installation.

A stored policy is never checked again: it must stay readable whatever has been uninstalled since.
"""

from collections.abc import Iterator
from difflib import get_close_matches

from contracts.amounts import AMOUNT_RULE, is_amount
from contracts.currencies import SUBUNIT_OF
from gateway.config.brokers import BUILT_IN, plugins
from gateway.config.calendars import check_calendar
from gateway.config.convert import InvalidInput
from gateway.config.dialects import dialect_faults
from gateway.config.functions import load_function
from gateway.config.limits import EVERY_TICKER, LIMIT_NAMES, AccountLimits, Limits
from gateway.config.policy import AccountSettings, Policy
from gateway.config.spelling import likely_meant


def check_policy(policy: Policy) -> None:
    for fault in _faults(policy):
        raise InvalidInput(fault)


def _faults(policy: Policy) -> Iterator[str]:
    taken = set(policy.instruments)
    for ticker, instrument in policy.instruments.items():
        for alias in instrument.aliases:
            if alias in taken:
                yield f"instruments.{ticker}.aliases: {alias} already names an instrument"
            taken.add(alias)
        subunit = SUBUNIT_OF.get(instrument.currency or "")
        if instrument.quoted_in not in (None, subunit and subunit.code):
            pairs = ", ".join(f"{it.code} of {it.currency}" for it in SUBUNIT_OF.values())
            yield f"instruments.{ticker}.quoted_in: must be the hundredth of its currency: {pairs}"
        for key in ("price", "tick"):
            if (given := getattr(instrument, key)) and not is_amount(instrument.in_books(given)):
                yield f"instruments.{ticker}.{key}: must be, in {instrument.currency}, {AMOUNT_RULE}"
    for name, members in policy.groups.items():
        if name in policy.instruments:
            yield f"groups.{name}: an instrument has that name; choose another"
        for ticker in members:
            yield from _untradable(ticker, policy, f"groups.{name}")
    yield from _limit_faults(policy.limits, policy, "limits")
    for name, account in policy.accounts.items():
        yield from _broker_faults(account, policy, f"accounts.{name}")
        yield from _position_faults(account, policy, f"accounts.{name}.positions")
        yield from _limit_faults(account.limits, policy, f"accounts.{name}.limits")
        yield from _ineffective_settings(policy.account_limits[name], f"accounts.{name}.limits")
    yield from _calendar_faults(policy)
    yield from dialect_faults(policy)


def _broker_faults(account: AccountSettings, policy: Policy, where: str) -> Iterator[str]:
    """The checks that need no key, so that a machine without keys can check a file and replay history."""
    executor = account.executor
    # Only a misspelling is refused here. A third party's executor has to be installed to serve, and not to replay.
    if executor not in BUILT_IN and get_close_matches(executor, BUILT_IN, cutoff=0.8) and executor not in plugins():
        yield f"{where}.executor: must be one of {', '.join(BUILT_IN)}, or an installed plug-in; not {executor}"
    for name, table in (("alpaca", account.alpaca), ("ccxt", account.ccxt)):
        if table is not None:
            if executor not in ("paper", name):
                yield f'{where}.{name}: the executor is {executor}; remove this table, or set executor = "{name}"'
            yield from (f"{where}.{name}.{fault}" for fault in table.faults())
    if account.alpaca and account.ccxt:
        yield f"{where}: a paper account takes quotes from one broker; remove alpaca or ccxt"
    if executor == "ccxt" and account.ccxt is None:
        yield f"{where}.ccxt: the table is missing; add it, with the key exchange"
    if executor == "ccxt" and account.accounting.lends:
        yield f'{where}.kind: the ccxt executor carries "cash" and "perpetual" accounts, and no "margin" account'
    if executor == "alpaca" and account.accounting.is_isolated:
        yield f'{where}.kind: Alpaca has no perpetuals; use "cash" or "margin", or set executor = "ccxt"'
    if account.ccxt and account.accounting.is_isolated:
        # A paper account may take quotes for tickers that nobody has listed.
        listed = () if account.is_paper and policy.unlisted_step else policy.instruments
        yield from (f"{where}.{fault}" for fault in account.ccxt.perpetual_faults(account.currency, listed))
    if (executor == "alpaca" or account.alpaca) and account.currency != "USD":
        yield f"{where}.currency: Alpaca's prices are in USD, not {account.currency}"
    if account.options and executor in BUILT_IN:
        yield f"{where}.options: only a third party's executor takes options; remove them"


def _untradable(ticker: str, policy: Policy, where: str) -> Iterator[str]:
    yield from _misnamed(ticker, policy, where)
    if policy.instrument(ticker) is None:
        guess = f"did you mean {meant}? If not, " if (meant := likely_meant(ticker, policy)) else ""
        yield f"{where}: {ticker} is not listed; {guess}add it under [instruments]"


def _misnamed(ticker: str, policy: Policy, where: str) -> Iterator[str]:
    if meant := policy.aliases.get(ticker) or " or ".join(policy.listings.get(ticker, ())):
        yield f"{where}: no order is ever for {ticker}; write {meant}"


def _position_faults(account: AccountSettings, policy: Policy, where: str) -> Iterator[str]:
    for ticker, position in account.positions.items():
        yield from _untradable(ticker, policy, where)
        if position.quantity < 0 and not account.accounting.carries_shorts:
            yield f'{where}.{ticker}.quantity: must be above 0; a short needs kind = "margin" or "perpetual"'
        if position.leverage not in (None, 1) and not account.accounting.is_isolated:
            yield f'{where}.{ticker}.leverage: only a position of kind = "perpetual" has one; remove it'
        if (instrument := policy.instrument(ticker)) and instrument.currency not in (None, account.currency):
            yield f"{where}: {ticker} trades in {instrument.currency}, and the account in {account.currency}"


def _limit_faults(limits: Limits, policy: Policy, where: str) -> Iterator[str]:
    for ticker in limits.tickers:
        yield from _untradable(ticker, policy, f"{where}.tickers")
    for ticker in limits.restricted:
        yield from _misnamed(ticker, policy, f"{where}.restricted")
    for group in limits.max_group_pct.keys() - policy.groups.keys():
        yield f"{where}.max_group_pct: there is no group {group}; add it under [groups]"
    for scope in limits.max_total_exposure.keys() - policy.groups.keys() - {EVERY_TICKER}:
        if scope != scope.upper():
            yield f"{where}.max_total_exposure: {scope} is neither a group nor a ticker in capitals"
        yield from _untradable(scope, policy, f"{where}.max_total_exposure")
    for name in (limits.shadow or frozenset()) - LIMIT_NAMES - limits.rules.keys() - policy.limits.rules.keys():
        yield f"{where}.shadow: {name} is neither a limit nor a rule"
    for name, function in limits.rules.items():
        if name in Limits.__struct_fields__:
            yield f"{where}.rules: a limit is called {name}; choose another name"
        try:
            load_function(function)
        except ValueError as error:
            yield f"{where}.rules.{name}: {error}"


def _ineffective_settings(limits: AccountLimits, where: str) -> Iterator[str]:
    """Refuses `min_hold_loss_pct` without `min_hold`: alone, it looks like a stop loss and does nothing."""
    layers = limits.general, *limits.by_ticker.values()
    if any(it.min_hold_loss_pct is not None for it in layers) and not any(it.min_hold for it in layers):
        yield f"{where}: min_hold_loss_pct lifts min_hold, which is not set; it never sells anything by itself"


def _calendar_faults(policy: Policy) -> Iterator[str]:
    named = {f"{where}.trading_hours": limits.trading_hours for where, limits in policy.limit_tables().items()}
    for where, limits in policy.limit_tables().items():
        named |= {f"{where}.tickers.{ticker}.trading_hours": it.trading_hours for ticker, it in limits.tickers.items()}
    named |= {f"instruments.{ticker}.calendar": it.calendar for ticker, it in policy.instruments.items()}
    for where, calendar in named.items():
        try:
            if calendar is not None:
                check_calendar(calendar)
        except ValueError as error:
            yield f"{where}: {error}"
