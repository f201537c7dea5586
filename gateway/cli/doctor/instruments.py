"""Judges one instrument's listing and quote as admission would meet them."""

from collections.abc import Iterator
from datetime import datetime

from contracts.amounts import HUNDRED, plain
from contracts.brokers import AssetRules
from contracts.market import Quote
from gateway.cli.checklist import Check
from gateway.config import Policy
from gateway.config.calendars import is_open
from gateway.config.policy import Instrument
from gateway.core.signals import calendar_of
from gateway.core.wide_quotes import is_wide
from gateway.risk.measures import age, staleness

_SEND_QUOTES = "Check its symbol and the feed, or send quotes with PUT /v1/quotes."


def tradable(name: str, policy: Policy) -> list[str]:
    currency, restricted = policy.accounts[name].currency, policy.account_limits[name].general.restricted
    return [key for key, it in policy.instruments.items() if it.currency in (None, currency) and key not in restricted]


def check_listing(ticker: str, rules: AssetRules | None, name: str, policy: Policy) -> Iterator[Check]:
    instrument, settings = policy.instruments[ticker], policy.accounts[name]
    if rules is None:
        fix = "Give the broker's name for it under `symbols`, or add it to this account's `restricted`."
        yield Check("fail", "listing", "the broker does not offer it", fix)
        return
    if instrument.quoted_in:
        fix = f'Keep the account in that unit, with currency = "{instrument.quoted_in}".'
        yield Check("fail", "listing", f"it is quoted in {instrument.quoted_in}, which only paper converts", fix)
        return
    yield Check("pass", "listing", "; ".join(_terms(instrument, rules)))
    least, limits = max(instrument.min_notional, rules.min_buy_notional), policy.account_limits[name].of(ticker)
    if (most := limits.max_order_notional) is not None and most < least and not limits.is_shadow("max_order_notional"):
        detail = f"the smallest buy is worth {plain(least)}, and max_order_notional is {plain(most)}"
        yield Check("fail", "minimums", detail, "Raise the limit.")
    if settings.accounting.carries_shorts and instrument.shortable and rules.short_step is None:
        yield Check("warn", "shorts", "the broker takes no short in it", "Set shortable = false.")
    if settings.exits_at == "broker":
        yield _stops(instrument, rules)


def _terms(instrument: Instrument, rules: AssetRules) -> Iterator[str]:
    yield "step " + ", ".join(f"{plain(max(it, instrument.step))} ({key})" for key, it in rules.steps.items())
    figures = {
        "tick": max(filter(None, (instrument.tick, rules.ticks[-1][1] if rules.ticks else None)), default=None),
        "least quantity": max(instrument.min_quantity, rules.min_quantity),
        "least value of a buy": max(instrument.min_notional, rules.min_buy_notional),
        "least value of a sell": max(instrument.min_notional, rules.min_sell_notional),
        "most quantity": rules.max_quantity,
        "most at the market": rules.max_market_quantity,
        "most value": rules.max_notional,
    }
    yield from (f"{what} {plain(figure)}" for what, figure in figures.items() if figure)


def _stops(instrument: Instrument, rules: AssetRules) -> Check:
    fix = "Keep the gateway running for what it holds."
    if rules.stop_orders is None or "gtc" not in rules.steps:
        return Check("warn", "stops", "the broker holds no stop, so the gateway holds every level", fix)
    held = "a stop" if rules.stop_orders == "stop" else "a stop-limit, which a gap can pass"
    held += ", with its take-profit" if rules.has_oco else ""
    rest = "trailing stops" if rules.has_oco else "take-profits and trailing stops"
    if (step := rules.steps["gtc"]) > max(instrument.step, min(rules.steps.values())):
        detail = f"the broker holds {held}, in steps of {plain(step)}; the gateway holds any fraction, and {rest}"
        return Check("warn", "stops", detail, f"Set step = {plain(step)} for the broker to hold it all.")
    return Check("pass", "stops", f"the broker holds {held}; the gateway holds {rest}")


def check_quote(
    ticker: str, fed: Quote | None, stored: Quote | None, name: str, policy: Policy, now: datetime
) -> Check:
    """`fed` is the broker's, just now. `stored` is the last that any feed sent."""
    instrument, settings = policy.instruments[ticker], policy.accounts[name]
    calendar = calendar_of(policy, name, ticker)
    is_closed = calendar is not None and not is_open(calendar, now)
    if (quote := fed or (stored and stored.repriced(instrument.as_quoted))) is None:
        if settings.is_paper and instrument.price:
            return Check("warn", "quote", f"it trades at the configured {plain(instrument.price)}", _SEND_QUOTES)
        return Check("warn" if is_closed else "fail", "quote", "there is none", _SEND_QUOTES)
    sides = (f"{side} {'none' if quote.missing == side else plain(getattr(quote, side))}" for side in ("bid", "ask"))
    detail = f"{', '.join(sides)}, {age(quote, now).total_seconds():.0f} s old{'' if fed else ', from the store'}"
    if not 0 < quote.bid <= quote.ask:
        return Check("fail", "quote", f"{detail}, which is no price", _SEND_QUOTES)
    if stored and stored.suspect:
        fix = "Check the feed. If the move is real, confirm it with PUT /v1/quotes?confirm=true."
        return Check("warn" if fed else "fail", "quote", f"{detail}; the store holds a suspect one", fix)
    if staleness(ticker, quote, policy.account_limits[name].of(ticker), now):
        if is_closed:
            return Check("warn", "quote", f"{detail}; {calendar} is closed", "Run this again when it is open.")
        fix = "If its market is closed, give it a `calendar`. Otherwise check the feed, or raise max_quote_age."
        return Check("fail", "quote", f"{detail}, which is past max_quote_age", fix)
    if is_wide(ticker, quote.repriced(instrument.in_books), policy):
        width = "one-sided" if quote.missing else f"{(quote.ask - quote.bid) * HUNDRED / quote.mid:.1f}% wide"
        fix = "Use a fuller feed, or raise max_spread_pct if that is usual for it."
        return Check("warn", "quote", f"{detail}; it is {width}, so stops wait", fix)
    return Check("pass", "quote", detail)
