"""Builds the HTTP reply to a message."""

from datetime import datetime

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from contracts.decisions import Decision
from contracts.findings import printable
from gateway.assistant import wording
from gateway.assistant.effects import Preview
from gateway.assistant.state import Draft, Value
from gateway.assistant.state_machine import ExecuteDraft, Turn, TurnIntent


class ShownField(Value, frozen=True):
    """One value of the draft. If stated, `words` is the `span` of message number `message`. `term` counts from 1."""

    term: int | None = None


class OpenGap(Struct, frozen=True):
    """The open question. The next message is read as its answer."""

    text: str
    options: tuple[str, ...]


class ShownDraft(Struct, frozen=True):
    id: str
    expires_at: datetime


class MessageReply(Struct, frozen=True):
    """`draft` is null unless there is one that the speaker can confirm. `decision` follows confirmed orders."""

    conversation: str
    intent: TurnIntent
    reply: str
    fields: list[ShownField]
    question: OpenGap | None
    draft: ShownDraft | None
    decision: Decision | UnsetType = UNSET
    closing: str = ""
    """The end of `reply` that asks for an answer or a yes. It holds only until the next message."""


def stored_reply(turn: Turn) -> str:
    """The reply without account data. This is the version that the conversation stores."""
    draft = turn.conversation.draft
    lines = list(turn.said)
    if draft:
        lines += ["Read the draft back.", *(["Asked which orders."] if draft.offered else wording.closing_lines(draft))]
    return "\n".join(lines) or "Answered from the gateway's data, which is not shown here."


def reply_to(
    name: str, account: str, turn: Turn, found: list[str], previewed: Preview, decision: Decision | None
) -> MessageReply:
    """`found` holds the lines from the turn's effect. `previewed` is the dry run of the open draft."""
    draft, obstacle = turn.conversation.draft, previewed.obstacle
    lines = [*turn.said, *found, *(wording.read_back(turn.shown, account) if turn.shown else ()), *previewed.lines]
    if obstacle:
        lines.append(f'This draft cannot be confirmed. {obstacle} Remove that term, or say "no" to discard it all.')
    closing = wording.closing_lines(draft) if draft and (draft.open_gap or not obstacle) else []
    question = wording.question_in(draft) if draft else None
    described = turn.effect.draft if isinstance(turn.effect, ExecuteDraft) else turn.shown
    return MessageReply(
        conversation=name,
        intent=turn.intent,
        # Line by line, so that quoted words cannot pass for a line of the read-back.
        reply="\n".join(map(printable, (*lines, *closing))),
        closing="\n".join(map(printable, closing)),
        fields=[*(ShownField(**asdict(it)) for it in turn.fields), *(_fields_of(described) if described else ())],
        question=OpenGap(*question) if question else None,
        draft=ShownDraft(draft.id, draft.expires_at) if draft and not question and not obstacle else None,
        decision=decision or UNSET,
    )


def _fields_of(draft: Draft) -> list[ShownField]:
    fields = [
        ShownField(**asdict(field), term=number)
        for number, item in enumerate(draft.items, 1)
        for field in (*item.fields, *wording.defaults_of(item))
    ]
    return fields + [ShownField("instruction", it.words, "unsupported", words=it.words) for it in draft.blocked]
