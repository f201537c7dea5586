"""The record that is stored for each decision."""

import re
from datetime import datetime
from decimal import Decimal
from hashlib import sha256

from msgspec import Struct

from contracts.action_table import CLOSES, Kind
from contracts.amounts import to_json
from contracts.decisions import Decision
from contracts.exits import Exit, StopOrder
from contracts.loop import UNRESTRAINED, Loop, Restraint
from contracts.market import Quote, Totals
from contracts.strategies import Signal

RULES = 2
"""The version of the rules of reading and admission. Raise it in a release that changes any verdict."""

_ID = re.compile(r"[0-9a-f]{24}(-q?[0-9]{1,4})?")


class Labels(Struct, frozen=True, omit_defaults=True):
    """Who sent a response, and what they said produced it."""

    bot: str | None = None
    model: str | None = None
    prompt: str | None = None


class AnswerRecord(Struct, frozen=True, omit_defaults=True):
    question_id: str
    option: str
    decision_id: str
    """The decision that holds the model's response."""
    by: str | None = None


class Context(Struct, frozen=True, omit_defaults=True):
    """What a decision ran under. With its response and the journal before it, this reproduces its verdicts."""

    id: str
    time: datetime
    account: str
    revision: int
    labels: Labels
    quotes: dict[str, Quote]
    atomic: bool = False
    key: str | None = None
    fingerprint: bytes | None = None
    """Of the body and the parameters that came with `key`."""
    answer: AnswerRecord | None = None
    exit_id: str | None = None
    """The protective exit that asked for it, when no model did."""
    restraint: Restraint = UNRESTRAINED
    loop: Loop | None = None
    steps_digest: bytes | None = None
    """Of the loop's steps, which are stored apart, so that a list never reads them."""
    dialect: str | None = None
    """The one that the response was read in, whether the request or the account chose it."""
    rules: int = 1
    """The version of the rules that judged it."""
    supports: tuple[Kind, ...] = ()
    """For a check: the kinds of action that its caller named, or its dialect did."""
    signal: Signal | None = None
    """For a strategy's decision, whose response is in the contract's own words whatever the account's dialect."""
    stop_order: StopOrder | None = None
    """With `exit_id`: the exit has not fired, and this order is to hold it at the broker."""
    totals: dict[str, Totals] = {}
    """By account, in place of the quotes of many holdings."""
    all_filled: bool = False
    """Whether it placed a few orders, and each filled at once. The store then keeps no further copy of them."""


class Record(Struct, frozen=True):
    """A decision that is ready to be stored, with the exact bytes that the journal's digest covers."""

    seq: int
    context: Context
    decision: Decision
    context_json: bytes
    reply: bytes
    response: bytes | None
    steps: bytes | None = None


def exit_response(armed: Exit, quantity: Decimal, why: str) -> bytes:
    """The text that is stored in place of a model's response, so that the record says why an exit placed an order."""
    close = {"ticker": armed.ticker, "action": CLOSES[armed.short], "quantity": quantity}
    return to_json({"actions": [close], "reasoning": why})


def record_digest(context_json: bytes, reply: bytes) -> bytes:
    return sha256(context_json + reply).digest()


def seq_of(id: str) -> int:
    """The journal entry that the id of a decision, an order or a question names. 0 for any other text."""
    return int(id[:10], 16) if _ID.fullmatch(id) else 0
