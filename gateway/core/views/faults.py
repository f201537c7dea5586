"""Finds the part of a raw response that a rejection or a refusal is about."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

from contracts.action_table import LEVELS, PLAIN_SIZES, TARGETS
from contracts.actions import ContractRules
from contracts.decisions import Verdict
from contracts.findings import Finding
from contracts.reading import Location, Span
from gateway.parsing.quoting import quoted
from gateway.parsing.reader import locate_refusal

_SIZES = (*PLAIN_SIZES, *TARGETS)
# The contract fields that each code is about. One that is not here is about the account, or the action as a whole.
_FIELDS_BY_CODE = {
    code: fields
    for fields, codes in (
        (("ticker",), "ticker_missing ticker_invalid ambiguous_ticker unknown_ticker not_tradable currency_mismatch"),
        (("ticker",), "no_quote stale_quote suspect_quote one_sided_quote no_position not_shortable restricted"),
        (("action",), "action_missing unknown_action opposite_position"),
        (("pct",), "pct_not_a_number pct_out_of_range"),
        (_SIZES, "size_missing size_conflict target_missing order_too_small order_too_large position_mismatch"),
        (_SIZES, "insufficient_position insufficient_cash insufficient_margin review_above_notional min_cash_pct"),
        (_SIZES, "max_order_notional max_position_pct max_group_pct max_total_exposure max_gross_exposure_pct"),
        ((*_SIZES, "stop_loss"), "max_risk_per_trade_pct"),
        (TARGETS, "target_out_of_range target_conflict"),
        (("limit_price", "order_type"), "price_invalid"),
        (("limit_price",), "price_off_tick price_collar_pct"),
        (("leverage",), "leverage_invalid leverage_conflict max_leverage min_liquidation_distance_pct"),
        (tuple(LEVELS), "tighten_only level_missing"),
        (("order_id",), "nothing_to_cancel"),
    )
    for code in codes.split()
}
# Any field can be at fault under these, and the reason names it.
_NAME_A_FIELD = frozenset({"duplicate_key", "unknown_field", "not_representable", "unit_ambiguous", "size_invalid"})
_QUOTATION = re.compile(r"""(?<!\w)(["'])(.{2,}?)(?:…|\.\.\.)?\1(?!\w)""")
_MOST_PLACES = 20
_END_SHOWN = 20


def faulty_values(verdict: Verdict, location: Location, written: Iterable[tuple[str, str | None, Any]]) -> list[Span]:
    """`written` is the action as the model wrote it: the path, the contract field and the value of each member."""
    if verdict.code is None or verdict.reason is None:
        return []
    fields = {path: field for path, field, value in written if value is not None and path in location.values}
    if verdict.code in _NAME_A_FIELD:
        paths = _first_named(verdict.reason, fields)
    else:
        paths = [path for path, field in fields.items() if field in _FIELDS_BY_CODE.get(verdict.code, ())]
    return [location.values[path] for path in paths]


def faulty_text(why: Finding, text: str, response: bytes, rules: ContractRules) -> list[Span]:
    """Where the reader stopped, or the words that its reason quotes, or the end of a cut text, or else all of it."""
    if found := locate_refusal(response, rules) or _quoted_in(why.message, text):
        return found[:_MOST_PLACES]
    end = len(text.rstrip())
    return [Span(max(0, end - _END_SHOWN) if why.code == "response_truncated" else 0, end)] if end else []


def _first_named(reason: str, fields: dict[str, str | None]) -> list[str]:
    """The paths of the field that comes first in `reason`, by its own key or the contract's."""
    places = {}
    for path, field in fields.items():
        # The reason may quote a longer path that begins with this one.
        in_quotes = re.escape(quoted(path)[:-1]) + '[".]'
        if found := re.search(rf"{in_quotes}|\b({field}|{re.escape(path)})\b" if field else in_quotes, reason):
            places[path] = found.start()
    return [path for path, at in places.items() if at == min(places.values())]


def _quoted_in(reason: str, text: str) -> list[Span]:
    spans: list[Span] = []
    for _, words in _QUOTATION.findall(reason):
        places = re.finditer(r"\s+".join(map(re.escape, words.split())) or "(?!)", text, re.IGNORECASE)
        spans += (Span(*it.span()) for it in islice(places, _MOST_PLACES))
    return spans
