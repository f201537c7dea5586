"""Exports a store's records as CSV or JSON Lines, oldest first."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import asdict

from contracts.action_table import LEVELS
from contracts.amounts import to_json
from contracts.decisions import Verdict
from gateway.core.journal import decode_entry
from gateway.core.records import Context
from gateway.core.views.orders import order_record
from gateway.history.books import BookRow, Books
from gateway.history.spreadsheet import BOM, csv_lines
from gateway.storage.database import StoreError
from gateway.storage.history import History, decode_context, decode_decision
from gateway.storage.orders import BODIES, WITH_ENTRIES, orders_in
from gateway.storage.sql import Conditions, time_range

_Fields = dict[str, Any]
_ARCHIVE_FILE = """CASE WHEN r.seq IS NULL AND d.parent IS NULL THEN (
    SELECT CASE WHEN first_seq <= d.seq THEN file END FROM archives WHERE last_seq >= d.seq ORDER BY last_seq LIMIT 1
) END"""


class Filter(Struct, frozen=True):
    account: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def spans(self, time: datetime) -> bool:
        return not (self.since and time < self.since) and not (self.until and time >= self.until)

    def on_decisions(self) -> Conditions:
        return {"d.account = ?": self.account, **time_range("d.time", self.since, self.until)}


class _Kind(Struct, frozen=True):
    source: str
    key: str
    blobs: tuple[str, ...]
    conditions: Callable[[Filter], Conditions]
    records: Callable[..., Iterable[_Fields]]
    """Builds the records of one row, from the filter, the key and the blobs."""
    columns: str
    """The CSV's columns. JSON Lines has every field."""
    rows: Callable[[_Fields, Filter], Iterable[_Fields]] = lambda record, _: [record]


class _AnyEntry(Struct, frozen=True):
    time: datetime
    events: list[_Fields]


async def exported(history: History, name: str, wanted: Filter, *, as_csv: bool) -> AsyncIterator[bytes]:
    kind = _books() if name == "books" else _KINDS[name]
    columns = kind.columns.split()
    if as_csv:
        yield BOM + csv_lines([columns])
    async for page in history.scan(kind.source, kind.key, kind.blobs, kind.conditions(wanted)):
        records: list[_Fields] = []
        for key, *blobs in page:
            try:
                records += kind.records(wanted, key, *blobs)
            except (ValueError, TypeError, LookupError) as error:
                raise StoreError(f"row {key} of the {name} cannot be read; run `ordergate audit verify`") from error
        if as_csv:
            yield csv_lines(map(row.get, columns) for record in records for row in kind.rows(record, wanted))
        else:
            yield b"".join(to_json(record) + b"\n" for record in records)


def _origin(context: Context) -> _Fields:
    return {"time": context.time, "account": context.account, **asdict(context.labels), "revision": context.revision}


def _verdicts(_: Filter, seq: int, context_json: bytes, reply: bytes) -> Iterator[_Fields]:
    """One record for each verdict. A refused response has none, and gets one record so that it is not lost."""
    context, decision = decode_context(context_json), decode_decision(reply)
    origin = {"decision_id": context.id} | _origin(context)
    if decision.status == "refused":
        blank = dict.fromkeys(Verdict.__struct_fields__) | dict.fromkeys(("notes", "shadow", "cancels", "exits"), ())
        yield origin | blank | {"status": decision.status, "code": decision.code, "reason": decision.reason}
    for verdict in decision.verdicts:
        yield origin | asdict(verdict)


def _verdict_rows(record: _Fields, _: Filter) -> Iterator[_Fields]:
    order = {f"order_{name}": value for name, value in asdict(record["order"]).items()} if record["order"] else {}
    order |= {"order_intent": record["order"].intent} if order else {}
    notes, shadow = " ".join(it.code for it in record["notes"]), " ".join(it.name for it in record["shadow"])
    # The column `order_id` is for the order that the action made, and not the one that a cancel names.
    cancel = {"order_id": None, "cancel_order_id": record["order_id"], "cancels": " ".join(record["cancels"])}
    prices = {key: Decimal(level) for key in LEVELS if (level := record[key]) and not level.endswith("%")}
    yield record | cancel | prices | order | {"notes": notes, "shadow": shadow}


def _order_rows(record: _Fields, _: Filter) -> Iterator[_Fields]:
    yield record | {name: " ".join(record[name]) for name in ("funded_by", "replaces")}


def _decisions(
    _: Filter, seq: int, context_json: bytes, reply: bytes, response: bytes | None, archive: bytes | None
) -> Iterator[_Fields]:
    context, decision = decode_context(context_json), decode_decision(reply)
    text = None if response is None else response.decode(errors="replace")
    how: _Fields = {name: getattr(context, name) for name in ("atomic", "key", "answer", "quotes")}
    how |= {"totals": context.totals} if context.totals else {}
    how |= {"loop": context.loop} if context.loop else {}
    how |= {"signal": context.signal} if context.signal else {}
    how |= {"stop_order": context.stop_order} if context.stop_order else {}
    how |= {"archived_in": archive.decode(errors="replace")} if archive else {}
    # JSON holds bytes as base64.
    exact = {"response_base64": response} if text is not None and text.encode() != response else {}
    tally = {name: sum(it.status == name for it in decision.verdicts) for name in ("admitted", "rejected", "pending")}
    yield {"id": context.id} | _origin(context) | asdict(decision) | tally | how | {"response": text} | exact


def _orders(wanted: Filter, position: int, body: bytes | None, entry: bytes) -> Iterator[_Fields]:
    for tracked in orders_in(body, entry):
        if wanted.spans(tracked.placed_at):
            yield asdict(order_record(tracked)) | {"bot": tracked.bot, "intent": tracked.order.intent}


def _entries(wanted: Filter, seq: int, body: bytes, hash: bytes) -> Iterator[_Fields]:
    """One journal entry. `entry` is the exact bytes that were hashed, so the export alone can verify the chain."""
    entry = msgspec.json.decode(body, type=_AnyEntry)
    if wanted.spans(entry.time) and any(wanted.account in (None, _account_of(event)) for event in entry.events):
        yield {"seq": seq, "hash": hash.hex(), "entry": Raw(body)}


def _event_rows(record: _Fields, wanted: Filter) -> Iterator[_Fields]:
    entry = msgspec.json.decode(record["entry"], type=_AnyEntry)
    for event in entry.events:
        if wanted.account in (None, account := _account_of(event)):
            yield record | {"time": entry.time, "type": event.get("type"), "account": account, "event": event}


def _book_rows(books: Books, wanted: Filter, seq: int, body: bytes) -> Iterator[_Fields]:
    for row in books.rows(seq, decode_entry(body)):
        if wanted.spans(row.time) and wanted.account in (None, row.account):
            yield asdict(row)


def _books() -> _Kind:
    """Made for each export, since it carries the ledger from one entry to the next."""
    columns = " ".join(BookRow.__struct_fields__)
    return _Kind("journal", "seq", ("body",), lambda _: {}, partial(_book_rows, Books()), columns)


def _account_of(event: _Fields) -> Any:
    if action := event.get("record", {}).get("action"):
        return action.get("account")
    target = event.get("control", {}).get("target", {})
    return target.get("name") if target.get("scope") == "account" else event.get("account")


_KINDS = {
    "verdicts": _Kind(
        "decisions d",
        "d.seq",
        ("d.context", "d.reply"),
        Filter.on_decisions,
        _verdicts,
        """decision_id time account bot model prompt revision index status ticker action pct quantity notional
        limit_price code disposition reason notes shadow order_id order_quantity order_price order_status
        order_side target_pct stop_loss take_profit trailing_stop cancel_order_id cancels leverage order_intent
        order_leverage order_stop_price order_target_price""",
        _verdict_rows,
    ),
    "decisions": _Kind(
        "decisions d LEFT JOIN responses r ON r.seq = d.seq",
        "d.seq",
        ("d.context", "d.reply", "r.body", _ARCHIVE_FILE),
        Filter.on_decisions,
        _decisions,
        """id time account bot model prompt revision status code reason admitted rejected pending key answer response
        archived_in""",
    ),
    "orders": _Kind(
        WITH_ENTRIES,
        "position",
        BODIES,
        lambda wanted: {"account = ?": wanted.account},
        _orders,
        """id decision_id placed_at account bot ticker side quantity price limit_price time_in_force expires_at status
        filled_quantity fill_price fees reason funded_by replaces intent leverage stop_price target_price""",
        _order_rows,
    ),
    "journal": _Kind(
        "journal", "seq", ("body", "hash"), lambda _: {}, _entries, "seq time hash type account event", _event_rows
    ),
}
