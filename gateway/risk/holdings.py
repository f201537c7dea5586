"""What an account's holdings add up to. Only those whose position or quote has changed are valued again."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import PERCENT, ZERO
from contracts.brokers import AssetRules
from contracts.market import Quote
from gateway.config.policy import Policy
from gateway.risk.state import TradingState
from portfolio import Portfolio, Position
from portfolio.kinds import AccountKind, isolated_excess
from portfolio.versioned import Versioned

_Change = tuple[str, Position | None, Quote | None]
"""A ticker, and the position and the live quote at which it was counted."""


class Holdings(Struct, frozen=True):
    """At the latest mid prices, however old, or else at cost."""

    worth: Decimal = ZERO
    """What they add to equity."""
    gross: Decimal = ZERO
    maintenance: Decimal = ZERO
    """The margin that must stand behind them, where the whole account does."""
    unquoted: frozenset[str] = frozenset()
    below_maintenance: frozenset[str] = frozenset()
    """The isolated positions that are."""
    oldest: datetime | None = None
    newest: datetime | None = None
    """No quote's time lies outside these. One that has since been replaced may have set them."""

    def may_be_older(self, most: timedelta | None, now: datetime) -> bool:
        """Whether a quote may be further than `most` from `now`."""
        return bool(most and self.oldest and self.newest and (now - self.oldest > most or self.newest - now > most))


_NOTHING = Holdings()


def maintenance_rate(
    policy: Policy, rules: dict[str, AssetRules], kind: AccountKind, ticker: str, short: bool
) -> Decimal:
    """The share of a position's value that must stand behind it: the instrument's, or the broker's if more."""
    instrument, asset = policy.instrument(ticker), rules.get(ticker)
    ours = instrument.maintenance_margin_pct if instrument else None
    theirs = ((short and asset.short_maintenance_margin_pct) or asset.maintenance_margin_pct) if asset else None
    return max(filter(None, (ours, theirs)), default=kind.usual_maintenance_pct) * PERCENT


def holdings_of(ledger: TradingState, name: str, books: Portfolio, is_paper: bool) -> Holdings:
    positions, quotes, rules = books.positions, ledger.quotes, ledger.accounts[name].broker.rules
    if name in ledger.recorded:
        return _from_record(ledger, name, books, is_paper)
    if type(positions) is not Versioned or type(quotes) is not Versioned:
        return _changed(_NOTHING, ((it, None, None) for it in positions), ledger, name, books, is_paper)
    # Each of these is replaced whole, so the comparison is by identity until one changes.
    terms = ledger.policy, ledger.split_prices, rules, is_paper
    known: tuple[Holdings, object, object, object] = positions.sums.get("holdings", (_NOTHING, None, None, None))
    was, at_terms, at_positions, at_quotes = known
    if at_positions is positions.version and at_quotes is quotes.version and at_terms == terms:
        return was
    traded = {} if at_positions is positions.version else positions.changes_since(at_positions)
    quoted = {} if at_quotes is quotes.version else _quoted_since(quotes, at_quotes)
    changes: list[_Change] = []
    if traded is None or quoted is None or at_terms != terms:
        was, changes = _NOTHING, [(it, None, None) for it in positions]
    else:
        for it in quoted:
            if it in positions and it not in traded:
                changes.append((it, positions[it], quoted[it]))
        for it in traded:
            changes.append((it, traded[it], quoted[it] if it in quoted else quotes.get(it)))
    now = _changed(was, changes, ledger, name, books, is_paper) if changes else was
    positions.sums["holdings"] = now, terms, positions.version, quotes.version
    return now


def with_exact_times(it: Holdings, ledger: TradingState, books: Portfolio) -> Holdings:
    """`it`, with the times of its oldest and its newest quote as they now are."""
    positions, quotes = books.positions, ledger.quotes
    times = [quote.time for ticker in positions if (quote := quotes.get(ticker)) and quote.time]
    exact = replace(it, oldest=min(times, default=None), newest=max(times, default=None))
    if type(positions) is Versioned and (known := positions.sums.get("holdings")) and known[0] is it:
        positions.sums["holdings"] = exact, *known[1:]
    return exact


def _quoted_since(quotes: Versioned[Quote], version: object) -> dict[str, Quote | None] | None:
    """After a batch of quotes, one account after another asks the same."""
    found: dict[str, Quote | None] | None
    since, until, found = quotes.sums.get("changes", (None, None, None))
    if since is not version or until is not quotes.version:
        found = quotes.changes_since(version)
        quotes.sums["changes"] = version, quotes.version, found
    return found


def _from_record(ledger: TradingState, name: str, books: Portfolio, is_paper: bool) -> Holdings:
    """In a replay: the recorded totals, moved by whatever these books hold that the recorded ones did not."""
    (totals, real), ours = ledger.recorded[name], books.positions
    unquoted = frozenset([totals.unquoted] if totals.unquoted else ())
    # A stale quote is among those that were recorded.
    was = with_exact_times(Holdings(totals.worth, totals.gross, totals.maintenance, unquoted), ledger, books)
    changes = ((it, real.get(it), ledger.quotes.get(it)) for it in real | ours if real.get(it) != ours.get(it))
    return _changed(was, changes, ledger, name, books, is_paper)


def _changed(
    was: Holdings, changes: Iterable[_Change], ledger: TradingState, name: str, books: Portfolio, is_paper: bool
) -> Holdings:
    kind, live, fixed = books.accounting, ledger.quotes, ledger.fixed_quotes if is_paper else {}
    policy, rules, has_margin = ledger.policy, ledger.accounts[name].broker.rules, kind.carries_shorts
    worth, gross, maintenance, oldest, newest = was.worth, was.gross, was.maintenance, was.oldest, was.newest
    counted: list[str] = []
    unquoted: list[str] = []
    below: list[str] = []
    for ticker, old, old_quote in changes:
        if old is not None:
            value = old.value(old_quote or fixed.get(ticker))
            worth, gross = worth - kind.worth(old, value), gross - abs(value)
            if kind.lends:
                maintenance -= abs(value) * maintenance_rate(policy, rules, kind, ticker, old.quantity < ZERO)
            counted.append(ticker)
        if (new := books.positions.get(ticker)) is None:
            continue
        value = new.value(quote := live.get(ticker) or fixed.get(ticker))
        worth, gross = worth + kind.worth(new, value), gross + abs(value)
        if has_margin:
            rate = maintenance_rate(policy, rules, kind, ticker, new.quantity < ZERO)
            if kind.lends:
                maintenance += abs(value) * rate
            elif isolated_excess(new, value, rate) < ZERO:
                below.append(ticker)
        if quote is None:
            unquoted.append(ticker)
        elif time := quote.time:
            oldest = time if oldest is None or time < oldest else oldest
            newest = time if newest is None or time > newest else newest
    # Both are nearly always empty, and stay so.
    lacking, under = was.unquoted, was.below_maintenance
    lacking = lacking.difference(counted).union(unquoted) if lacking or unquoted else lacking
    under = under.difference(counted).union(below) if under or below else under
    return Holdings(worth, gross, maintenance, lacking, under, oldest, newest)
