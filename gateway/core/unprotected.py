"""What a policy would leave unprotected, and what has to be kept from the last one to prevent that."""

from collections.abc import Container, Iterator

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import plain
from contracts.controls import UNCONFIGURED, Target
from contracts.findings import shortened
from gateway.config import AccountSettings, Policy
from gateway.config.limits import LIMIT_NAMES
from gateway.core.breakers import latest_equity
from gateway.core.ledger import Ledger
from gateway.core.transaction import Transaction
from portfolio.account import Account

_LONGEST_LIST = 400


class Stake(Struct, frozen=True):
    target: Target
    """The account or the ticker that the policy fails."""
    account: str
    what: str


def unprotected(ledger: Ledger, policy: Policy) -> Iterator[Stake]:
    for name, account in ledger.accounts.items():
        if name not in policy.accounts:
            target = Target("account", name)
            if live := [*_stopped(ledger, target), *_live(account, None)]:
                yield Stake(target, name, f"accounts.{name} is gone, and has {_listed(live)}")
            continue
        for ticker in sorted({*account.portfolio.positions, *(it.order.ticker for it in account.orders.values())}):
            if why := _why_unsellable(policy, account, ticker):
                what = f"instruments.{ticker} {why}, and {name} has {_listed(list(_live(account, ticker)))}"
                yield Stake(Target("ticker", ticker), name, what)


def at_stake(tx: Transaction, policy: Policy) -> list[Stake]:
    """List what the policy in force protects and `policy` would not."""
    ledger = tx.ledger
    known = {(it.target, it.account) for it in unprotected(ledger, ledger.policy)}
    stakes = [it for it in unprotected(ledger, policy) if (it.target, it.account) not in known]
    for name in sorted(ledger.policy.accounts.keys() - policy.accounts.keys() - {it.account for it in stakes}):
        if (marks := ledger.accounts[name].marks) and (lost := marks.day_start - latest_equity(tx, name)) > 0:
            what = f"accounts.{name} is gone, and has a loss of {plain(lost)} today that its limits count"
            stakes.append(Stake(Target("account", name), name, what))
    if not policy.accounts and ledger.file_policy:
        # An empty file is a mishap, and putting the right one back would not bring these back.
        for name, written in ledger.file_policy.accounts.items():
            if (now := ledger.policy.accounts.get(name)) and now.limits != written.limits:
                what = f"accounts.{name} is gone, and has limits that were set over HTTP or in plain language"
                stakes.append(Stake(Target("account", name), name, what))
    for alias, ticker in policy.aliases.items():
        target = Target("ticker", alias)
        is_new = alias not in ledger.policy.aliases and Target("ticker", ticker).key not in ledger.controls
        if is_new and (halt := _stopped(ledger, target)):
            stakes.append(Stake(target, "", f"instruments.{alias} becomes {ticker}, which sheds {halt[0]}"))
    stakes += changed_units(ledger, policy, {it.target for it in stakes})
    return [*stakes, *_lost_aliases(ledger, policy, {it.target for it in stakes})]


def changed_units(ledger: Ledger, policy: Policy, known: Container[Target] = ()) -> Iterator[Stake]:
    """List what was priced in one unit, and would meet quotes that are 100 times as large or as small."""
    for ticker in sorted(ledger.policy.in_subunits.keys() ^ policy.in_subunits.keys()):
        target = Target("ticker", ticker)
        change = "changes the unit of its prices" if ticker in policy.instruments else "is gone, and its unit with it"
        for name, account in ledger.accounts.items() if target not in known else ():
            rules = [it.strategy for it in account.strategies.values() if it.state == "active"]
            live = [*_live(account, ticker), *(f"the strategy {it.name}" for it in rules if it.ticker == ticker)]
            live += ("an open question" for it in account.questions.values() if it.action.ticker == ticker)
            if live:
                yield Stake(target, name, f"instruments.{ticker} {change}, and {name} has {_listed(live)}")


def _lost_aliases(ledger: Ledger, policy: Policy, known: set[Target]) -> Iterator[Stake]:
    """List the aliases of a stop's ticker that would go. A feed that quotes by one would no longer reach it."""
    for alias, ticker in ledger.policy.aliases.items():
        target = Target("ticker", ticker)
        if ticker in ledger.quotes and target not in known and not _is_named(policy, alias):
            for name in ledger.policy.accounts:
                if any(it.ticker == ticker for it in ledger.accounts[name].exits.values()):
                    what = f"instruments.{ticker} loses the alias {alias}, which a feed may quote it by"
                    yield Stake(target, name, f"{what}, and {name} has {next(_live(ledger.accounts[name], ticker))}")


def _is_named(policy: Policy, ticker: str) -> bool:
    return ticker in policy.instruments or ticker in policy.aliases or ticker in policy.listings


def lifted_limits(before: Policy, after: Policy) -> Iterator[str]:
    """List the limits that `policy` would lift. A file that was cut short is valid, so only this shows it."""
    for name in sorted(before.accounts.keys() & after.accounts.keys()):
        if lifted := _limit_names(before, name) - _limit_names(after, name):
            yield f"{name} no longer has these limits: {', '.join(sorted(lifted))}"


def _limit_names(policy: Policy, account: str) -> set[str]:
    limits = policy.account_limits[account]
    names = {name for layer in (limits.general, *limits.by_ticker.values()) for name in layer.in_force}
    return names & {*LIMIT_NAMES, "quarantine"} | limits.general.rules.keys()


def keeping(file: Policy, ledger: Ledger, targets: set[Target]) -> Policy:
    """`file`, with these accounts and instruments as the last file had them."""
    last, in_force = ledger.file_policy or Policy(), ledger.policy
    if last.accounts and not file.accounts:
        return last
    tickers = {it.name for it in targets if it.scope == "ticker"}
    instruments = {
        ticker: replace(it, aliases=tuple(alias for alias in it.aliases if alias not in tickers))
        for ticker, it in file.instruments.items()
    }
    taken = replace(file, instruments={key: it for key, it in instruments.items() if key not in tickers})
    for ticker in sorted(tickers):
        if instrument := last.instruments.get(ticker) or in_force.instrument(ticker):
            aliases = tuple(it for it in instrument.aliases if not _is_named(taken, it))
            instruments[ticker] = replace(instrument, aliases=aliases)
    file = replace(file, instruments=instruments)
    accounts = {
        name: _standing_alone(last.accounts.get(name, settings), file)
        for name, settings in in_force.accounts.items()
        if Target("account", name) in targets
    }
    return replace(file, accounts=file.accounts | accounts)


def _standing_alone(settings: AccountSettings, file: Policy) -> AccountSettings:
    """An account's settings without what refers to the rest of its old file. It can no longer buy."""
    own = settings.limits
    limits = replace(
        own,
        max_group_pct={},
        max_total_exposure={},
        rules={},
        shadow=own.shadow and own.shadow & LIMIT_NAMES,
        tickers={ticker: it for ticker, it in own.tickers.items() if file.instrument(ticker)},
    )
    is_known = settings.dialect in file.contract_rules().known_dialects
    return replace(settings, limits=limits, positions={}, dialect=settings.dialect if is_known else None)


def _why_unsellable(policy: Policy, account: Account, ticker: str) -> str | None:
    instrument = policy.instrument(ticker)
    if instrument is None or ticker in policy.aliases or ticker in policy.listings:
        return "is gone"
    if instrument.currency not in (None, account.currency):
        return f"trades in {instrument.currency}"
    least = max(instrument.step, instrument.min_quantity)
    if any(it.ticker == ticker and it.quantity < least for it in account.exits.values()):
        return f"trades no less than {plain(least)}"
    return None


def _live(account: Account, ticker: str | None) -> Iterator[str]:
    """Describe an account's positions, stops and working orders in `ticker`, or in any."""
    for it in account.exits.values():
        if ticker in (None, it.ticker):
            stop = it.nearest_stop
            kind, level = ("a stop", stop) if stop else ("a take-profit", it.take_profit)
            yield f"{kind} on {plain(it.quantity)} {it.ticker}" + (f" at {plain(level)}" if level else "")
    for held, position in account.portfolio.positions.items():
        if ticker in (None, held):
            yield f"a position of {plain(position.quantity)} {held}"
    for order in (it.order for it in account.orders.values()):
        if ticker in (None, order.ticker):
            yield f"a working order to {order.intent} {plain(order.quantity)} {order.ticker}"


def _stopped(ledger: Ledger, target: Target) -> list[str]:
    control = ledger.controls.get(target.key)
    if control is None or control.tripped == UNCONFIGURED:
        return []
    cause = f"tripped by {control.tripped}" if control.tripped else f"set by {control.by}"
    return [f"the state {control.state}, {cause}"]


def _listed(parts: list[str]) -> str:
    return shortened("; ".join(parts), _LONGEST_LIST)
