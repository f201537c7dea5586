"""One action against the contract. The order of the steps here is the precedence that docs/contract.md lists."""

from decimal import Decimal
from typing import Any

from contracts.action_table import PLAIN_SIZES, WORDS, ActionWord
from contracts.actions import Action, ContractRules
from contracts.amounts import HUNDRED, ONE, ZERO, is_amount
from contracts.decisions import Verdict
from contracts.findings import Finding, finding
from gateway.parsing.exit_levels import read_exits
from gateway.parsing.fields import COMMENTARY, foreign_amount, is_commentary, judge_other_fields, sort_fields
from gateway.parsing.kinds import unsupported
from gateway.parsing.order_terms import (
    has_target,
    note_unused_terms,
    pct_objection,
    read_choices,
    read_limit_price,
    read_order_id,
    read_pct,
    read_size,
    refuse_order_terms,
)
from gateway.parsing.position_terms import take_leverage, take_margin_terms, take_side
from gateway.parsing.quoting import quoted
from gateway.parsing.subunits import in_account_currency
from gateway.parsing.units import unit_objection
from gateway.parsing.vetoes import Vetoes
from gateway.parsing.words import ACTION_WORDS, LONGEST_TICKER, has_ticker_shape, read_action_word, read_ticker

_ORDINARY_KEYS = {size: COMMENTARY | {"ticker", "action", size} for size in PLAIN_SIZES}
_ORDINARY_TYPES = frozenset({str, int, Decimal})
_WHOLE_PCTS = tuple(map(Decimal, range(101)))


def judge_ordinary(index: int, item: Any, rules: ContractRules) -> Action | Verdict | None:
    """What `judge` would say of an exact ticker, an action and a numeric size, only sooner. Else None."""
    try:
        key = "pct" if "pct" in item else "quantity" if "quantity" in item else "notional"
        ticker, word, size = item["ticker"], item["action"], item[key]
        action = ACTION_WORDS.get(word)
    except (KeyError, TypeError):
        return None
    if type(ticker) is not str or len(ticker) > LONGEST_TICKER or not has_ticker_shape(ticker):
        return None
    if ticker in rules.aliases or (len(item) > 3 and not _rest_is_commentary(item, key)):
        return None
    if type(size) is int:
        if action and key == "pct" and 1 < size <= 100:
            return Action(index, ticker, action, _WHOLE_PCTS[size])
        size = _WHOLE_PCTS[size] if 0 <= size <= 100 else Decimal(size)
    elif type(size) is not Decimal or not size.is_finite():
        return None
    elif action and key == "pct" and ONE < size <= HUNDRED:
        return Action(index, ticker, action, size)
    if len(item) > 3 and key == "pct" and 0 < size <= 1:
        return None  # Its reason may show it to be a fraction.
    notes: list[Finding] = []
    if action is None:
        if type(word) is not str:
            return None
        repaired = read_action_word(word, rules.supports, notes)
        if type(repaired) is Finding:
            return _rejected(index, repaired, notes, ticker, None)
        if repaired not in ACTION_WORDS:
            return None
        action = repaired
    if key == "pct":
        if objection := pct_objection(size, action):
            return _rejected(index, objection, notes, ticker, action)
        return Action(index, ticker, action, size, notes=tuple(notes))
    if action == "hold" or size <= ZERO or not is_amount(size):
        return None
    quantity, notional = (size, None) if key == "quantity" else (None, size)
    return Action(index, ticker, action, None, quantity, notional, notes=tuple(notes))


def _rest_is_commentary(item: dict[str, Any], size_key: str) -> bool:
    return _ORDINARY_KEYS[size_key].issuperset(item) and _ORDINARY_TYPES.issuperset(map(type, item.values()))


def judge(index: int, item: Any, rules: ContractRules) -> Action | Verdict:
    """The action that `item` states, or its rejection for the first rule that it breaks."""
    notes: list[Finding] = []
    if not isinstance(item, dict):
        return _rejected(index, finding("action_not_an_object", given=quoted(item)), notes, None, None)
    stated, others, duplicate = sort_fields(item, rules, notes)
    ticker = read_ticker(stated.get("ticker"), rules.aliases, notes)
    word = read_action_word(stated.get("action"), rules.supports, notes)
    if type(ticker) is Finding:
        return _rejected(index, duplicate or ticker, notes, None, None if type(word) is Finding else word)
    if type(word) is Finding:
        return _rejected(index, duplicate or word, notes, ticker, None)
    if others and not duplicate and "shorts" in rules.supports:
        if type(sided := take_side(word, others, notes)) is Finding:
            return _rejected(index, sided, notes, ticker, word)
        word = sided
    why = duplicate
    if word != "hold" and not why:
        why = foreign_amount(item, rules) or in_account_currency(ticker, stated, others, rules, notes)
    terms = why or _read_terms(stated, others, word, rules, notes)
    if type(terms) is Finding:
        return _rejected(index, terms, notes, ticker, word)
    return Action(index, ticker, word, notes=tuple(notes), **terms)


def _read_terms(
    stated: dict[str, Any], others: dict[str, Any], word: ActionWord, rules: ContractRules, notes: list[Finding]
) -> dict[str, Any] | Finding:
    """The fields of an Action beyond its ticker and its word."""
    if others and word != "hold" and (veto := _veto_in(others, stated, rules)):
        return veto
    makes_order = bool(WORDS[word].intents)
    choices = read_choices(stated, notes) if makes_order else {}
    if type(choices) is Finding:
        return choices
    if has_target(stated) and (objection := unsupported("target_pct", "a target", rules.supports)):
        return objection
    if type(order_id := read_order_id(others) if word == "cancel" else None) is Finding:
        return order_id
    if type(leverage := _read_other_fields(others, word, rules, notes) if others else None) is Finding:
        return leverage
    exits = read_exits(stated, word, rules.supports, notes)
    if type(exits) is Finding:
        return exits
    if word == "hold":
        pct = read_pct(stated["pct"], word, notes) if "pct" in stated else None
        if type(pct) is Finding:
            return pct
        note_unused_terms(stated, notes)
        return {"pct": pct}
    if not makes_order:
        return refuse_order_terms(stated, word, notes) or {**exits, "order_id": order_id}
    size = read_size(stated, word, notes)
    if type(size) is Finding:
        return size
    for key in size.keys() & stated.keys() & {"pct", "target_pct"}:
        if objection := unit_objection(size[key], stated[key], others, key):
            return objection
    price = read_limit_price(stated.get("limit_price"), choices.get("order_type"), notes)
    if type(price) is Finding:
        return price
    return {**size, **exits, "limit_price": price, "time_in_force": choices.get("time_in_force"), "leverage": leverage}


def _read_other_fields(
    others: dict[str, Any], word: ActionWord, rules: ContractRules, notes: list[Finding]
) -> Decimal | Finding | None:
    """The objection to them, or else the leverage among them, if any."""
    if "shorts" not in rules.supports:
        return judge_other_fields(others, rules, notes)
    leverage = take_leverage(word, others, notes)
    return take_margin_terms(word, others, notes) or judge_other_fields(others, rules, notes) or leverage


def _veto_in(others: dict[str, Any], stated: dict[str, Any], rules: ContractRules) -> Finding | None:
    fields = {key.rpartition(".")[2]: value for key, value in others.items() if not is_commentary(key)}
    path = next(Vetoes([stated], rules).within(fields), None) if fields else None
    return finding("not_representable", what=f"the veto in {quoted(path)}") if path else None


def _rejected(index: int, why: Finding, notes: list[Finding], ticker: str | None, word: ActionWord | None) -> Verdict:
    return Verdict(
        index, "rejected", tuple(notes), ticker, word, code=why.code, disposition=why.disposition, reason=why.message
    )
