"""Reads amounts on an account that trades shares quoted in pence, or in another hundredth of its currency.

Charts show such a price as 450 and the books as 4.5, so a bare number has two readings and is refused.
"""

import re
from decimal import Decimal
from typing import Any

from contracts.actions import ContractRules
from contracts.amounts import is_amount, plain
from contracts.currencies import SUBUNIT_OF, SUBUNITS, Subunit, from_subunits, to_subunits
from contracts.dialects import folded
from contracts.findings import Finding, finding
from gateway.parsing.numerals import number_in
from gateway.parsing.quoting import quoted

PRICES = ("limit_price", "stop_loss", "take_profit")
_MARKED = re.compile(r"([^\d\s.+-]{0,8}) ?([\d.,]{1,60}) ?([^\d\s.,]{0,8})")


def in_account_currency(
    ticker: str, stated: dict[str, Any], others: dict[str, Any], rules: ContractRules, notes: list[Finding]
) -> Finding | None:
    """Rewrites the amounts in `stated` as plain numbers, and takes a `currency` that it has used out of `others`."""
    currency = rules.currency or ""
    if (subunit := SUBUNIT_OF.get(currency) or SUBUNITS.get(currency)) is None:
        return None
    keys = [key for key in others if folded(key) == "currency" and isinstance(others[key], str)]
    said = subunit.unit_of(others[keys[0]].strip()) if keys else None
    reads_units = bool(rules.subunit_tickers) or currency == subunit.code
    if said and reads_units:
        del others[keys[0]]
    is_quoted_so = ticker in rules.subunit_tickers
    for key in (*PRICES, "notional"):
        value, is_price = stated.get(key), key != "notional"
        if reads_units and (marked := _marked(value, subunit)):
            amount, unit = marked
            is_unclear = is_price and said not in (None, unit)
        elif number := number_in(value, "$"):
            amount, unit = number, said or currency
            # A notional is in the account's currency, so a `currency` beside it may be only the prices'.
            is_unclear = is_quoted_so and (said is None if is_price else unit != currency)
            if unit == currency and not is_unclear:
                continue
        else:
            continue
        if not is_amount(amount.copy_abs()):
            continue  # Its own field refuses it.
        if is_unclear:
            return _two_readings(key, value, amount, subunit)
        if unit != currency and not is_quoted_so:
            return finding("not_representable", what=f"{key} in {unit}, for a ticker that is priced in {currency},")
        stated[key] = amount if unit == currency else from_subunits(amount)
        notes.append(finding("value_repaired", key=key, given=quoted(value), value=f"{plain(stated[key])} {currency}"))
    return None


def _marked(value: object, subunit: Subunit) -> tuple[Decimal, str] | None:
    """The amount and the unit of text such as "450p" or "£4.50"."""
    found = _MARKED.fullmatch(value.strip()) if isinstance(value, str) else None
    if found is None:
        return None
    # Beside these, as after a dollar sign, the comma of "1,250" parts thousands.
    is_english = found[1] == "£" or found[3].lower() in ("p", "pence")
    if (amount := number_in("$" * is_english + found[2], "$")) is None:
        return None
    units = {subunit.unit_of(mark) for mark in (found[1], found[3]) if mark}
    return (amount, unit) if len(units) == 1 and (unit := units.pop()) else None


def _two_readings(key: str, value: object, amount: Decimal, subunit: Subunit) -> Finding:
    number = plain(amount)
    why = (
        f'write "{number} {subunit.code}", which is {plain(from_subunits(amount))} {subunit.currency}, '
        f'or "{number} {subunit.currency}", which is {plain(to_subunits(amount))} {subunit.code}'
    )
    return finding("unit_ambiguous", key=key, given=quoted(value), why=why)
