"""Turns a transaction into the rows to write."""

from msgspec.json import encode

from contracts.action_table import KIND_OF
from gateway.core.events import PolicyChanged
from gateway.core.records import Record, seq_of
from gateway.core.risk_events import StateSet
from gateway.core.transaction import Transaction
from gateway.storage import schema
from gateway.storage.database import Row, Writes, micros
from gateway.storage.orders import order_rows
from gateway.storage.outcomes import OF_KIND, SHADOW, outcome_of
from gateway.storage.times import time_rows

_CONTROLS_PER_ENTRY = 1_000_000
_MARKS_A_KIND = ("target_pct", "trailing_stop")


def writes_for(tx: Transaction) -> Writes:
    records, version = tx.records, tx.ledger.quotes_version
    return [
        (schema.JOURNAL, [(link.seq, link.body, link.hash) for link in tx.links]),
        (schema.DECISIONS, [decision_row(record) for record in records]),
        (schema.DECISION_CODES, [row for record in records for row in code_rows(record)]),
        (schema.DECISION_TIMES, time_rows(tx)),
        (schema.RESPONSES, [(record.seq, record.response) for record in records if record.response is not None]),
        (schema.LOOP_STEPS, [(record.seq, record.steps) for record in records if record.steps is not None]),
        (schema.ORDERS, order_rows(tx)),
        (schema.POLICIES, _policy_rows(tx)),
        (schema.CONTROLS, _control_rows(tx)),
        (schema.QUOTES, [(ticker, version, encode(quote)) for ticker, quote in tx.quotes.items()]),
        (schema.CONVERSATIONS, [(*place, *kept) for place, kept in tx.conversations.items()]),
    ]


def decision_row(record: Record) -> Row:
    context, labels = record.context, record.context.labels
    parent = seq_of(context.answer.decision_id) if context.answer else None
    origin = micros(context.time), context.account, labels.bot, labels.model, labels.prompt
    # A stop order at a broker is no action of its bot's, so the statistics count nothing for it.
    result = record.decision.status, "" if context.stop_order else outcome_of(record.decision)
    return record.seq, *origin, *result, context.key, parent, record.context_json, record.reply


def code_rows(record: Record) -> list[Row]:
    decision, account, labels = record.decision, record.context.account, record.context.labels
    codes = {decision.code} if decision.code else {verdict.code for verdict in decision.verdicts if verdict.code}
    codes.update(SHADOW + breach.name for verdict in decision.verdicts for breach in verdict.shadow)
    for it in decision.verdicts:
        if it.action in KIND_OF:
            codes.add(OF_KIND + KIND_OF[it.action])
        elif it.target_pct is not None or it.trailing_stop:
            codes.update(OF_KIND + KIND_OF[key] for key in _MARKS_A_KIND if getattr(it, key) is not None)
    return [(code, record.seq, account, labels.bot, labels.model, labels.prompt, decision.status) for code in codes]


def _policy_rows(tx: Transaction) -> list[Row]:
    if tx.ledger.revision == tx.published.revision:
        return []
    changes = [event for entry in tx.entries for event in entry.events if isinstance(event, PolicyChanged)]
    return [
        (revision, micros(tx.now), change.author, "file" if change.from_file else "http", encode(change.policy))
        for revision, change in enumerate(changes, tx.published.revision + 1)
    ]


def _control_rows(tx: Transaction) -> list[Row]:
    if tx.ledger.controls is tx.published.controls:
        return []
    return [
        (link.seq * _CONTROLS_PER_ENTRY + index, control.target.scope, control.target.name, encode(control))
        for link, entry in zip(tx.links, tx.entries, strict=True)
        for index, control in enumerate(event.control for event in entry.events if isinstance(event, StateSet))
    ]
