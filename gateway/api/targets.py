"""Resolves the account, bot or ticker that a halt names. A halt on a mistyped name must not seem to work."""

from typing import Any

from contracts.controls import Scope, State, Target
from contracts.problems import Problem
from gateway.api.access import TRADERS, Caller
from gateway.config.convert import InvalidInput, convert, shown
from gateway.config.tokens import Token
from gateway.config.values import Name, Ticker
from gateway.core.ledger import Ledger


def find_target(ledger: Ledger, tokens: dict[str, Token], scope: Scope, written: str, state: State) -> Target:
    target = Target(scope, written.upper() if scope == "ticker" else written)
    # Whatever was halted can be resumed, even if it has left the configuration since.
    if scope == "all" or (state == "active" and target.key in ledger.controls):
        return target
    if scope == "ticker":
        return Target(scope, _ticker(ledger, _parsed(written, Ticker, scope)))
    if scope == "bot":
        return Target(scope, _bot(ledger, tokens, _parsed(written, Name, scope)))
    ledger.settings(written)
    return target


def visible_targets(caller: Caller, tokens: dict[str, Token]) -> set[str] | None:
    """The keys of the accounts that a caller reaches, and of the bots that trade on them. None for all."""
    if caller.accounts is None:
        return None
    accounts = set(caller.accounts)
    bots = [name for name, it in tokens.items() if it.role == "bot" and accounts.intersection(it.accounts or ())]
    return {Target("account", name).key for name in accounts} | {Target("bot", name).key for name in bots}


def token_bots(tokens: dict[str, Token]) -> set[str]:
    return {name for name, token in tokens.items() if token.role in TRADERS.names}


def bots_in(ledger: Ledger) -> set[str]:
    """Those that need no token to trade: strategies, and the owners of orders, exits and questions."""
    names: set[str | None] = set()
    for account in ledger.accounts.values():
        names.update(it.strategy.name for it in account.strategies.values())
        names.update(it.bot for it in account.orders.values())
        names.update(it.bot for it in account.exits.values())
        names.update(it.bot for it in account.questions.values())
    return set(filter(None, names))


def _parsed(written: str, shape: Any, scope: Scope) -> str:
    try:
        return str(convert(written, shape))
    except InvalidInput as error:
        raise Problem("not_found", f"there is no such {scope}: {error}") from None


def _ticker(ledger: Ledger, written: str) -> str:
    policy = ledger.policy
    ticker = policy.aliases.get(written, written)
    if any(it.order.ticker == ticker for account in ledger.accounts.values() for it in account.orders.values()):
        return ticker
    if listings := policy.listings.get(ticker):
        raise Problem("not_found", f"no order is ever for {ticker}; write {' or '.join(listings)}")
    if policy.instrument(ticker) is None:
        raise Problem("not_found", f"{ticker} is not listed, so no order could be for it")
    return ticker


def _bot(ledger: Ledger, tokens: dict[str, Token], name: str) -> str:
    if not tokens or name in token_bots(tokens) or name in bots_in(ledger):
        return name
    raise Problem("not_found", f"there is no bot {shown(name)}; a bot goes by the name of its token or its strategy")
