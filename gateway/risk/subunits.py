"""Catches a price that names the wrong one of pounds and pence, as "450 GBP" does for a share at 450p."""

from decimal import Decimal

from contracts.actions import Action
from contracts.amounts import plain
from contracts.currencies import to_subunits
from contracts.findings import Finding, finding
from contracts.market import Quote
from gateway.config.policy import Instrument
from gateway.parsing.subunits import PRICES

# Beyond it, the price would be nearer to the market in the other unit.
_FURTHEST = 10


def unit_objection(action: Action, instrument: Instrument | None, quote: Quote) -> Finding | None:
    if instrument is None or instrument.quoted_in is None:
        return None
    for key in PRICES:
        if (given := getattr(action, key)) is None or str(given).endswith("%"):
            continue
        price = Decimal(given)
        if price * _FURTHEST <= quote.bid or price > quote.ask * _FURTHEST:
            market = (
                f"{plain(quote.mid)} {instrument.currency}, or {plain(to_subunits(quote.mid))} {instrument.quoted_in}"
            )
            why = f"{action.ticker} trades at {market}, so its unit may be wrong"
            return finding("unit_ambiguous", key=key, given=f"{plain(price)} {instrument.currency}", why=why)
    return None
