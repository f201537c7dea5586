"""Warns of tickers in limits that look misspelt. Such a limit binds nothing, while the real ticker trades."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from gateway.config.limits import EVERY_TICKER
from gateway.config.policy import Policy

_MOST_NAMED = 10
_ALIKE = 0.66


def likely_meant(ticker: str, policy: Policy, traded: Collection[str] = ()) -> str | None:
    known = sorted({*policy.instruments, *policy.aliases, *traded})
    letters = sorted(ticker)
    swapped = [it for it in known if sorted(it) == letters]
    close = swapped or get_close_matches(ticker, known, n=1, cutoff=_ALIKE)
    return policy.aliases.get(close[0], close[0]) if close else None


def ticker_warnings(policy: Policy, traded: Collection[str]) -> Iterator[str]:
    """Warnings, not errors, since a limit may precede a listing. `traded` holds the held or quoted tickers."""
    traded = traded if policy.unlisted_step else ()
    why = "is neither listed, held nor quoted" if policy.unlisted_step else "is not listed"
    for where, tickers in _named(policy):
        unknown = sorted(it for it in tickers if it not in policy.instruments and it not in traded)
        for ticker in unknown[:_MOST_NAMED]:
            meant = likely_meant(ticker, policy, traded)
            fix = f"did you mean {meant}?" if meant and meant not in tickers else "check its spelling"
            yield f"{where}: {ticker} {why}; {fix}"
        if rest := unknown[_MOST_NAMED:]:
            yield f"{where}: nor are {len(rest)} more: {', '.join(rest[:100])}"


def _named(policy: Policy) -> Iterator[tuple[str, Collection[str]]]:
    yield from ((f"groups.{name}", members) for name, members in policy.groups.items())
    for where, limits in policy.limit_tables().items():
        yield f"{where}.restricted", limits.restricted
        yield f"{where}.tickers", limits.tickers
        yield f"{where}.max_total_exposure", limits.max_total_exposure.keys() - policy.groups.keys() - {EVERY_TICKER}
