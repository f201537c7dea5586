"""Collects the events, decisions and quotes of one commit."""

from datetime import datetime
from decimal import Decimal
from functools import cached_property
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from contracts.amounts import require_exact_arithmetic, to_json
from contracts.decisions import Decision
from contracts.loop import Proposed
from contracts.market import Quote
from contracts.orders import Report
from contracts.problems import Problem
from gateway.core.events import Decided, OrderPlaced, OrderReported
from gateway.core.journal import AnyEvent, Entry, Link, seal
from gateway.core.ledger import Ledger
from gateway.core.records import Context, Labels, Record, record_digest
from portfolio.orders import TrackedOrder
from portfolio.versioned import versioned_copy

Key = tuple[str, str]
"""An account, and an idempotency key."""
Speaker = tuple[str, str]
"""An account, and who talks to it."""
ConversationIndex = dict[str, tuple[int, int]]
"""A speaker's conversations by name: the slot of each, and its last turn. Turns are numbered across the index."""

MOST_CONVERSATIONS = 100
"""For one speaker. One more takes the slot of the one that has been silent longest."""


class Reply(Struct, frozen=True):
    """A decision as it was first answered."""

    id: str
    body: bytes
    refused: bool
    fingerprint: bytes | None = None
    repeated: bool = False


class Worth(Struct, frozen=True):
    equity: Decimal | None
    """None while a position has no quote."""
    net_deposits: Decimal


class Transfer(Struct, frozen=True):
    """A change in equity that is neither a gain nor a loss. Like the quotes behind it, it is not in the journal."""

    account: str
    time: datetime
    before: Worth
    after: Worth


class Transaction:
    """A fork of the ledger, and everything that the store must write to make it true."""

    is_stored = True

    def __init__(
        self,
        published: Ledger,
        now: datetime,
        replies: dict[Key, Reply] | None = None,
        indexes: dict[Speaker, ConversationIndex] | None = None,
    ) -> None:
        require_exact_arithmetic()
        self.ledger = published.fork()
        self.published = published
        self.now = now
        self.replies = dict(replies or {})
        """For each key in this commit that has been used before."""
        self.entries: list[Entry] = []
        self.links: list[Link] = []
        self.records: list[Record] = []
        self.orders: dict[str, TrackedOrder] = {}
        self.quotes: dict[str, Quote] = {}
        self.transfers: list[Transfer] = []
        self.conversations: dict[tuple[str, str, int], tuple[str, int, bytes]] = {}
        """By account, speaker and slot: the name, the turn and the body."""
        self.changes = 0
        self._indexes = dict(indexes or {})
        self._events: list[AnyEvent] = []

    @cached_property
    def _stamp(self) -> bytes:
        return self.now.isoformat().encode()

    def emit(self, event: AnyEvent) -> None:
        self.changes += 1
        self._events.append(event)
        if (tracked := event.apply(self.ledger, self.now)) is not None:
            self.orders[tracked.order.id] = tracked

    def emit_filled(self, placed: OrderPlaced, report: Report) -> TrackedOrder:
        """Emit an order and the report that fills it. It is never reserved for, nor among the working orders."""
        self.changes += 2
        self._events += placed, OrderReported(placed.account, placed.order.id, report)
        tracked = self.orders[placed.order.id] = placed.apply_filled(self.ledger, self.now, report)
        return tracked

    def set_quote(self, ticker: str, quote: Quote) -> None:
        self.changes += 1
        if not self.quotes:
            self.ledger.quotes = versioned_copy(self.ledger.quotes)
            self.ledger.quotes_version += 1
        self.quotes[ticker] = self.ledger.quotes[ticker] = quote

    def require_turn(self, speaker: Speaker, name: str, turn: int) -> None:
        """Refuse a message if its conversation has moved on. `turn` is the last that was read, or 0 for none."""
        if self._indexes[speaker].get(name, (0, 0))[1] != turn:
            detail = "another message reached this conversation first, so this one did nothing; read that one's reply"
            raise Problem("conversation_moved", detail)

    def keep_conversation(self, speaker: Speaker, name: str, body: bytes) -> None:
        self.changes += 1
        index = self._indexes[speaker] = self._indexes[speaker].copy()
        turn = max((last for _, last in index.values()), default=0) + 1
        if name in index or len(index) >= MOST_CONVERSATIONS:
            slot, _ = index.pop(name if name in index else min(index, key=lambda it: index[it][1]))
        else:
            slot = len(index)
        index[name] = slot, turn
        self.conversations[*speaker, slot] = name, turn, body

    def end_entry(self) -> None:
        if self._events:
            entry, self._events = Entry(self.now, self._events), []
            self.entries.append(entry)
            self.links.append(seal(self.ledger, entry))

    def next_id(self, tag: str = "") -> str:
        """Starts a new entry. The id is its place in the journal, a part unique to this store, and `tag`."""
        self.end_entry()
        unique = sha256(self.ledger.hash + self._stamp).hexdigest()
        return f"{self.ledger.seq + 1:010x}{unique[: 14 - len(tag)]}{tag}"

    def begin_decision(self, account: str, labels: Labels, tag: str = "") -> Context:
        return Context(self.next_id(tag), self.now, account, self.ledger.revision, labels, {})

    def end_decision(
        self, context: Context, decision: Decision, response: bytes | None, steps: bytes | None = None
    ) -> Reply:
        decision = replace(decision, revision=context.revision)
        if steps is not None:
            context = replace(context, steps_digest=sha256(steps).digest())
        body = to_json(Proposed(**asdict(decision), loop=context.loop) if context.loop else decision)
        context_json = msgspec.json.encode(context)
        response_digest = None if response is None else sha256(response).digest()
        self.emit(Decided(context.account, context.id, record_digest(context_json, body), response_digest))
        self.end_entry()
        self.records.append(Record(self.ledger.seq, context, decision, context_json, body, response, steps))
        reply = Reply(context.id, body, decision.status == "refused", context.fingerprint)
        if context.key is not None:
            self.replies[context.account, context.key] = reply
        return reply
