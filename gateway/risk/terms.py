"""The terms on which one action would trade: the configuration's, narrowed to the broker's own rules."""

from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from contracts.action_table import ENTRIES, OF_SHORTS, SIDE_OF, Intent, Side
from contracts.actions import Action, TimeInForce
from contracts.amounts import ONE, ZERO, common_step, plain, round_down
from contracts.brokers import AssetRules
from contracts.findings import Finding, finding
from contracts.market import Quote
from gateway.config.calendars import ALWAYS_OPEN
from gateway.config.policy import Instrument
from gateway.risk.snapshot import AccountSnapshot


class Terms(Struct, frozen=True, gc=False):
    instrument: Instrument
    in_force: TimeInForce
    limit_price: Decimal | None
    rules: AssetRules | None = None
    leverage: Decimal | None = None


def instrument_of(ticker: str, snapshot: AccountSnapshot) -> Instrument | Finding:
    if (instrument := snapshot.policy.instrument(ticker)) is None:
        return finding("unknown_ticker", ticker=ticker)
    if instrument.currency and instrument.currency != (currency := snapshot.account.currency):
        return finding(
            "currency_mismatch", ticker=ticker, instrument_currency=instrument.currency, account_currency=currency
        )
    return instrument


def believed_quote(ticker: str, snapshot: AccountSnapshot) -> Quote | Finding:
    if (quote := snapshot.market.quote(ticker)) is None:
        why = finding("no_quote", ticker=ticker)
        advice = "; it is not listed, so send its price with put_quotes or PUT /v1/quotes"
        return why if ticker in snapshot.policy.instruments else replace(why, message=why.message + advice)
    if quote.suspect:
        price, believed = quote.suspect.furthest_from(quote)
        return finding("suspect_quote", ticker=ticker, price=price, believed=believed)
    return quote


def terms_of(action: Action, intent: Intent, instrument: Instrument, snapshot: AccountSnapshot) -> Terms | Finding:
    usual: TimeInForce = "gtc" if instrument.calendar == ALWAYS_OPEN else "day"
    leverage = action.leverage or ONE if snapshot.kind.is_isolated and intent in ENTRIES else None
    if intent == "short" and not instrument.shortable:
        return finding("not_shortable", ticker=action.ticker, where="")
    if snapshot.settings.is_paper:
        if action.limit_price and (why := _off_tick(action, instrument, None)):
            return why
        return Terms(instrument, action.time_in_force or usual, action.limit_price, None, leverage)
    side, ticker = SIDE_OF[intent], action.ticker
    if instrument.quoted_in:  # Nothing says which of the two units an executor's prices and fills are in.
        return finding("quoted_in_subunits", ticker=ticker, unit=instrument.quoted_in, what="a broker's prices")
    broker = snapshot.account.broker
    if not broker.opened or (rules := broker.rules.get(action.ticker)) is None:
        return finding("not_tradable", ticker=action.ticker)
    in_force = action.time_in_force or (usual if usual in rules.steps else next(iter(rules.steps)))
    if (step := rules.steps.get(in_force)) is None:
        return finding("not_representable", what=f"time_in_force {in_force} for {action.ticker} at this broker")
    if intent == "short" and rules.short_step is None:
        return finding("not_shortable", ticker=ticker, where=" at this broker")
    if intent in OF_SHORTS and rules.short_step:
        step = common_step(step, rules.short_step)
    if leverage and (why := _leverage_objection(ticker, leverage, rules)):
        return why
    if why := _off_tick(action, instrument, rules):
        return why
    limit = action.limit_price and _on_tick(action.limit_price, side, rules)
    if limit == 0:
        return finding("price_invalid", detail=f"limit_price is below the smallest tick of {action.ticker}")
    least = rules.min_buy_notional if intent == "buy" else rules.min_sell_notional
    if snapshot.kind.is_isolated and intent not in ENTRIES:
        least = ZERO  # Venues waive it for a reduce-only close, and a stop must not be held under it.
    narrowed = replace(
        instrument,
        step=common_step(instrument.step, step),
        min_quantity=max(instrument.min_quantity, rules.min_quantity),
        min_notional=max(instrument.min_notional, least),
    )
    return Terms(narrowed, in_force, limit, rules, leverage)


def tick_at(price: Decimal, instrument: Instrument | None, rules: AssetRules | None) -> Decimal | None:
    """The step of a price that suits both the configuration and the broker."""
    ours = instrument.in_books(instrument.tick) if instrument and instrument.tick else None
    theirs = rules.tick(price) if rules else None
    return common_step(ours, theirs) if ours and theirs else ours or theirs


def _off_tick(action: Action, instrument: Instrument, rules: AssetRules | None) -> Finding | None:
    """Only a configured tick rejects. A broker's own rounds, in `_on_tick`."""
    price = action.limit_price
    if not (price and instrument.tick and (tick := tick_at(price, instrument, rules)) and price % tick):
        return None

    def shown(amount: Decimal) -> str:
        return f"{plain(instrument.as_quoted(amount))} {instrument.quoted_in or ''}".rstrip()

    below = round_down(price, tick)
    nearest = " and ".join(map(shown, (below, below + tick) if below else (tick, 2 * tick)))
    return finding("price_off_tick", price=shown(price), ticker=action.ticker, tick=shown(tick), nearest=nearest)


def missing_side(ticker: str, intent: Intent, quote: Quote, snapshot: AccountSnapshot) -> Finding | None:
    """A protective exit at a broker needs no price: its quantity is known, and the broker has its own market."""
    if not quote.lacks(SIDE_OF[intent]) or (snapshot.exit_id and not snapshot.settings.is_paper):
        return None
    return finding("one_sided_quote", ticker=ticker, side=quote.missing)


def _leverage_objection(ticker: str, leverage: Decimal, rules: AssetRules) -> Finding | None:
    if rules.max_leverage is None:
        return finding("not_tradable", ticker=f"{ticker} as a perpetual")
    if leverage % ONE or leverage > rules.max_leverage:
        why = f"is not a whole number up to {plain(rules.max_leverage)}, as the broker requires for {ticker}"
        return finding("leverage_invalid", given=leverage, why=why)
    return None


def _on_tick(price: Decimal, side: Side, rules: AssetRules) -> Decimal:
    """Round a limit price to the broker's tick: a buy's down, and a sell's up."""
    if (tick := rules.tick(price)) is None or not price % tick:
        return price
    return round_down(price, tick) if side == "buy" else round_down(price, tick) + tick
