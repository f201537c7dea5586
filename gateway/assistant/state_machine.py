"""Computes one turn of a conversation, with no I/O. Work to be done is returned as an effect."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from contracts.action_table import LEVELS
from contracts.strategies import Strategy, StrategyRecord, StrategyVerdict
from gateway.assistant import cancelling, drafting, wording
from gateway.assistant.drafting import Items, Unclear
from gateway.assistant.grammar.cancels import read_reply
from gateway.assistant.grammar.meaning import Intent, Topic, Vocabulary
from gateway.assistant.grammar.message import tickers_in
from gateway.assistant.grammar.strategy.meaning import Command
from gateway.assistant.interpretation import ParsedMessage
from gateway.assistant.state import Conversation, Draft, Item, Message, Rule, Value, WorkingOrder

TurnIntent = Intent | Literal["strategy", "backtest", "improve", "unknown"]

_MOST_ITEMS = 20
_MOST_MESSAGES = 30
_TRADERS, _OPERATORS = ("bot", "operator"), ("operator",)
_REQUIRED_ROLES = {
    "order": ("Giving orders", _TRADERS),
    "cancel": ("Cancelling", _TRADERS),
    "pause": ("Pausing", _TRADERS),
    "limit": ("Changing limits", _OPERATORS),
    "lift": ("Changing limits", _OPERATORS),
    "replay": ("A replay", _OPERATORS),
    "strategy": ("Keeping a strategy", _TRADERS),
    "activate": ("Activating a strategy", _OPERATORS),
    "stop": ("Stopping a strategy", _OPERATORS),
}
_HESITATES = re.compile(r"\b(wait|cancel|stop|hold (on|off)|no|not|never|don.?t)\b", re.IGNORECASE)
_SAYS_CANCEL = re.compile(r"\bcancel\b", re.IGNORECASE)
_FIXED_REPLIES = {"advice": wording.ADVICE, "help": wording.HELP}


class TurnContext(Struct, frozen=True):
    now: datetime
    role: str
    vocabulary: Vocabulary
    fresh_id: str
    """The id to use if this turn makes a draft."""
    ttl: timedelta
    judge: Callable[[dict[str, Any]], StrategyVerdict]
    """Gives a strategy's JSON its verdict on this account."""
    strategies: tuple[StrategyRecord, ...]
    shown_draft_id: str | None = None
    """The draft that the caller last saw, if they say. `none` means that they saw no draft."""
    working: tuple[WorkingOrder, ...] = ()
    """The account's working orders. Only a cancel needs them."""


class ExecuteDraft(Struct, frozen=True):
    draft: Draft


class RunReplay(Struct, frozen=True):
    limits: Items
    period: dict[str, str]


class LookUp(Struct, frozen=True):
    topic: Topic | None


class StrategyWork(Struct, frozen=True):
    """A look-up, or with a strategy, its backtests."""

    command: Command
    rule: Rule | None = None
    strategy: Strategy | None = None


class Turn(Struct, frozen=True):
    conversation: Conversation
    intent: TurnIntent
    said: tuple[str, ...] = ()
    effect: ExecuteDraft | RunReplay | LookUp | StrategyWork | None = None
    shown: Draft | None = None
    """What is read back. Every reply shows the open draft, so a "yes" always follows the draft that it confirms."""
    fields: tuple[Value, ...] = ()
    """Values to report that belong to no term of the draft."""


def take_turn(conversation: Conversation, parsed: ParsedMessage, context: TurnContext) -> Turn:
    conversation = conversation.at(context.now)
    turn = _turn(conversation, parsed, context)
    changed_nothing = _items_of(turn.conversation) == _items_of(conversation) and not _items_of(conversation, "cancel")
    if changed_nothing and turn.intent != "cancel" and _SAYS_CANCEL.search(parsed.message.text):
        return replace(turn, said=(*turn.said, wording.HOW_TO_CANCEL))
    return turn


def _items_of(conversation: Conversation, kind: str | None = None) -> Items:
    return tuple(it for it in conversation.draft.items if kind in (None, it.kind)) if conversation.draft else ()


def _turn(conversation: Conversation, parsed: ParsedMessage, context: TurnContext) -> Turn:
    intent = parsed.understanding.intent
    if parsed.sole_intent == "confirm":
        return _confirm(conversation, context)
    if _may_mean_yes(conversation.draft, parsed, context):
        return Turn(conversation, "unknown", (wording.CANCEL_WHAT,), shown=conversation.draft)
    if intent == "cancel" and (refusal := role_refusal(context.role, "cancel")):
        return Turn(after_ignoring(conversation, parsed.message), intent, (refusal,), shown=conversation.draft)
    if intent == "reject" and not parsed.understanding.edits:
        said = "Discarded the draft. Nothing was done." if conversation.draft else "There is no draft to discard."
        if conversation.draft:
            said += " No order was cancelled." * bool(conversation.draft.cancels)
            conversation = replace(conversation, draft=None, closed="The last draft was discarded.")
        turn = _update_draft(conversation, parsed, context)
        return replace(turn, said=(said, *turn.said))
    if intent == "replay":
        return _replay(conversation, parsed, context)
    turn = _update_draft(conversation, parsed, context)
    if intent == "data":
        return replace(turn, effect=LookUp(parsed.understanding.topic))
    return replace(turn, said=(_FIXED_REPLIES[intent], *turn.said)) if intent in _FIXED_REPLIES else turn


def _may_mean_yes(draft: Draft | None, parsed: ParsedMessage, context: TurnContext) -> bool:
    """Whether words that would drop a draft, such as "cancel it", were said to the read-back of a cancel."""
    text, understanding = parsed.message.text, parsed.understanding
    drops = understanding.intent == "reject" or any(edit.drops for edit in understanding.edits)
    return bool(draft and draft.cancels and drops and _SAYS_CANCEL.search(text)) and not read_reply(
        text, context.vocabulary
    )


def role_refusal(role: str, *kinds: str) -> str | None:
    for what, roles in (_REQUIRED_ROLES[kind] for kind in kinds if kind in _REQUIRED_ROLES):
        if role not in roles:
            return f"{what} needs the role {' or '.join(roles)}, not {role}."
    return None


def _confirm(conversation: Conversation, context: TurnContext) -> Turn:
    if (draft := conversation.draft) is None:
        return Turn(conversation, "confirm", (f"There is no draft to confirm. {conversation.closed}".strip(),))
    # A stale view never keeps anyone from halting.
    if context.shown_draft_id not in (None, draft.id) and not draft.only_pauses:
        why = wording.NOT_SHOWN
    elif draft.open_gap:
        why = "The draft has an open question."
    elif refusal := role_refusal(context.role, *(item.kind for item in draft.items)):
        why = refusal
    elif draft.figures is None and not draft.only_pauses:
        why = wording.NOT_SHOWN
    elif draft.ignored_text and not draft.pauses:
        ignored = wording.quoted(draft.ignored_text)
        why = f'{ignored} did not change the draft. Say "yes" again to confirm it as it stands.'
        conversation = replace(conversation, draft=replace(draft, ignored_text=None))
    else:
        closed = replace(conversation, draft=None, closed="The last draft was carried out already.")
        return Turn(closed, "confirm", ("Confirmed.",), ExecuteDraft(draft))
    return Turn(conversation, "confirm", (f"Nothing was done. {why}",), shown=draft)


def _update_draft(conversation: Conversation, parsed: ParsedMessage, context: TurnContext) -> Turn:
    message, understanding, held = parsed.message, parsed.understanding, conversation.draft
    intent = _intent_of(parsed)
    try:
        if intent == "cancel":
            stated = drafting.items_in(understanding, message, conversation.memory)
            items, new, remarks = cancelling.with_cancels(
                _items_of(conversation), stated, message, context.vocabulary, context.working, context.role
            )
        else:
            (items, new), remarks = _items_after(conversation, parsed, context), []
    except Unclear as unclear:
        return Turn(after_ignoring(conversation, message), intent, (f"Nothing was changed. {unclear}",), shown=held)
    explained = {gap.span for gap in understanding.gaps}
    unread = tuple(message.words(span) for span in understanding.unread if span not in explained)
    if not (new or parsed.answer or understanding.edits or intent == "cancel"):
        may_object = bool(unread or (intent != "reject" and _HESITATES.search(message.text)))
        if may_object or tickers_in(message.text, context.vocabulary) - {conversation.memory.ticker}:
            conversation = after_ignoring(conversation, message, may_object)
        return Turn(conversation, intent, _no_change_reply(parsed, unread, conversation.phase == "asking"), shown=held)
    carried = held if held and any(item not in new for item in items) else Draft("", context.now)
    if len(items) > _MOST_ITEMS or len(carried.words) >= _MOST_MESSAGES:
        full = f"Nothing was changed. A draft holds at most {_MOST_ITEMS} terms, from {_MOST_MESSAGES} messages."
        return Turn(after_ignoring(conversation, message), intent, (full,), shown=held)
    draft = Draft(
        context.fresh_id,
        context.now + context.ttl,
        tuple(drafting.completed(item, context.vocabulary) for item in items if not item.block),
        (*carried.blocked, *(item for item in items if item.block))[-_MOST_ITEMS:],
        (*carried.unread, *unread),
        understanding.notes,
        (*carried.words, message.text),
        carried.ignored_text if all(item in items for item in carried.items) else None,
    )
    conversation = replace(
        conversation,
        draft=draft if draft.items else None,
        memory=drafting.remembered(conversation.memory, new or items),
        last_limits=tuple(item for item in draft.limits if not item.gaps) or conversation.last_limits,
        closed="",
    )
    is_replaced = intent == "cancel" or (new and (not understanding.edits or new[0].sets_exits))
    dropped = [item for item in held.items if item not in items] if held and is_replaced else []
    dropped = [item for item in dropped if not (item.working and all(it in draft.cancels for it in item.working))]
    said = [f"No longer in the draft: {wording.in_words(item)}." for item in dropped] + remarks
    said += [] if draft.items else ["There is nothing to confirm."]
    return Turn(conversation, intent, tuple(said), shown=draft, fields=() if new else _objective(draft))


def after_ignoring(conversation: Conversation, message: Message, may_object: bool = True) -> Conversation:
    """The state after a message that changed nothing: "it" is forgotten, and a "yes" may need repeating.

    The next "it" or "yes" could refer to the ignored words.
    """
    draft = conversation.draft
    draft = replace(draft, ignored_text=message.text) if draft and may_object else draft
    return replace(conversation, draft=draft, memory=replace(conversation.memory, ticker=None, action=None))


def _items_after(conversation: Conversation, parsed: ParsedMessage, context: TurnContext) -> tuple[Items, Items]:
    """The draft's items after the message, and those of them that are new."""
    message, understanding, draft = parsed.message, parsed.understanding, conversation.draft
    items = draft.items if draft else ()
    if not understanding.terms and (exits := drafting.exits_in(items, understanding, message, context.vocabulary)):
        return drafting.joined(items, exits, message, context.vocabulary), exits
    if (parsed.answer or understanding.edits) and draft is None:
        limits = [drafting.limit_in(edit, message, context.vocabulary) for edit in understanding.edits]
        if not (limits and all(limits)) or understanding.terms:
            names = {name for edit in understanding.edits for name in (*edit.unsets, *(it.name for it in edit.sets))}
            hint = wording.HOW_TO_SET_EXITS if names & set(LEVELS) else ""
            hint = wording.HOW_TO_LEVER if "leverage" in names else hint
            raise Unclear(" ".join(filter(None, ("There is no draft to change.", conversation.closed, hint))))
        items = tuple(filter(None, limits))
        return items, items
    if parsed.answer and draft and draft.open_gap:
        return drafting.answered(items, draft.open_gap[0], parsed.answer, message), ()
    items = drafting.edited(items, understanding, message, context.vocabulary)
    new = drafting.items_in(understanding, message, conversation.memory)
    if understanding.intent == "pause":
        state = Value("state", "halted", "stated", message.whole, message.text, message.number)
        new = (*new, Item("pause", (state,), message.text))
        return new, new
    if understanding.edits:
        return (*items, *new), new
    return drafting.joined(items, new, message, context.vocabulary) if new else items, new


def _intent_of(parsed: ParsedMessage) -> TurnIntent:
    it = parsed.understanding
    if it.intent not in (None, "confirm"):
        return it.intent or "unknown"
    if it.terms:
        return "orders" if any(term.kind == "order" for term in it.terms) else "limits"
    return "edit" if it.edits else "orders" if it.gaps else "unknown"


def _no_change_reply(parsed: ParsedMessage, unread: tuple[str, ...], asking: bool) -> tuple[str, ...]:
    """The reply to a message that leaves the draft as it was."""
    if parsed.understanding.intent in ("advice", "help", "data", "reject", "replay"):
        return ()
    said = [f"I {note.message}." for note in parsed.understanding.notes]
    if not said or (unread and not parsed.understanding.forbidden):
        words = ", ".join(map(wording.quoted, unread or (parsed.message.text,)))
        hint = "Pick an option by its number, or give a figure with its unit." if asking else 'Say "help" for examples.'
        said.append(f"I could not read {words}. {hint}")
    return (*said, "Nothing was done.")


def _objective(draft: Draft) -> tuple[Value, ...]:
    objectives = ["orders"] * bool(draft.orders) + ["limits"] * bool(draft.limits)
    return tuple(Value("objective", objective, "derived") for objective in objectives)


def _replay(conversation: Conversation, parsed: ParsedMessage, context: TurnContext) -> Turn:
    """Plans a replay. The message's limits are only tried, and enter the draft only beside orders or a gap."""
    message, understanding = parsed.message, parsed.understanding
    if refusal := role_refusal(context.role, "replay"):
        return Turn(conversation, "replay", (refusal,), shown=conversation.draft)
    period = tuple(map(message.value, understanding.period))
    period = period or tuple(Value(name, day, "derived") for name, day in conversation.memory.period.items())
    days = {field.name: field.value for field in period}
    conversation = replace(conversation, memory=replace(conversation.memory, period=days))
    stated = drafting.items_in(understanding, message, conversation.memory)
    turn = Turn(conversation, "replay", shown=conversation.draft)
    if understanding.edits or any(item.gaps or not item.is_limit for item in stated):
        turn = _update_draft(conversation, parsed, context)
    draft = turn.conversation.draft
    limits = tuple(it for it in stated if it.is_limit) or (draft and draft.limits) or conversation.last_limits
    if understanding.unread:
        # Those words may be the period, or the very limit to try.
        words = ", ".join(wording.quoted(message.words(span)) for span in understanding.unread)
        return replace(turn, said=(f"I could not read {words}, so I ran no replay.", *turn.said))
    if understanding.gaps or any(item.gaps for item in limits):
        return replace(turn, said=("I ran no replay. Ask for it again once this is settled.", *turn.said))
    ends = {"from": "the first decision", "to": context.vocabulary.today.isoformat()}
    period += tuple(Value(name, day, "defaulted") for name, day in ends.items() if name not in days)
    under = "; ".join(map(wording.in_words, limits)) or "the limits in force"
    return replace(
        turn,
        conversation=replace(turn.conversation, last_limits=limits),
        said=(f"Replay, which changes nothing, with: {under}.", f"   {wording.with_sources(period)}", *turn.said),
        effect=RunReplay(limits, days),
        fields=(*period, *(field for item in limits if not (draft and item in draft.items) for field in item.fields)),
    )
