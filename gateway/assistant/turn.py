"""What `machine` is given for one turn, and what it gives back."""

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from gateway.assistant.drafting import Items
from gateway.assistant.grammar import Intent, Topic, Vocabulary
from gateway.assistant.state import Conversation, Draft, Value

TurnIntent = Intent | Literal["unknown"]


class TurnContext(Struct, frozen=True):
    now: datetime
    role: str
    vocabulary: Vocabulary
    fresh_id: str
    """For a draft that this turn makes."""
    ttl: timedelta
    shown_draft_id: str | None = None
    """The draft that the speaker was shown, if they say. `none` is the id of no draft."""


class ExecuteDraft(Struct, frozen=True):
    draft: Draft


class RunReplay(Struct, frozen=True):
    limits: Items
    period: dict[str, str]


class LookUp(Struct, frozen=True):
    topic: Topic | None


class Turn(Struct, frozen=True):
    conversation: Conversation
    intent: TurnIntent
    said: tuple[str, ...] = ()
    effect: ExecuteDraft | RunReplay | LookUp | None = None
    shown: Draft | None = None
    """What is read back. Every reply shows the open draft, so a "yes" always follows the draft that it confirms."""
    fields: tuple[Value, ...] = ()
    """Those that belong to no term of the draft."""
