"""One turn of a conversation. No I/O and no books: what a turn should cause comes back as an effect."""

import re

from msgspec.structs import replace

from gateway.assistant import drafting, wording
from gateway.assistant.drafting import Items, Unclear
from gateway.assistant.grammar import tickers_in
from gateway.assistant.interpretation import Heard
from gateway.assistant.state import Conversation, Item, Message, Plan, Value
from gateway.assistant.turn import CarryOut, Heading, LookUp, RunReplay, Scene, Turn

_MOST_ITEMS = 20
_MOST_MESSAGES = 30
"""That go into one draft."""
_TRADERS, _OPERATORS = ("bot", "operator"), ("operator",)
_POWERS = {
    "order": ("Giving orders", _TRADERS),
    "pause": ("Pausing", _TRADERS),
    "limit": ("Changing limits", _OPERATORS),
    "lift": ("Changing limits", _OPERATORS),
    "replay": ("A replay", _OPERATORS),
}
_HESITATES = re.compile(r"\b(wait|cancel|stop|hold (on|off)|no|not|never|don.?t)\b", re.IGNORECASE)
_FIXED = {"advice": wording.ADVICE, "help": wording.HELP}


def take_turn(conversation: Conversation, heard: Heard, scene: Scene) -> Turn:
    conversation, intent = conversation.at(scene.now), heard.understanding.intent
    if heard.sole_intent == "confirm":
        return _confirm(conversation, scene)
    if intent == "reject" and not heard.understanding.edits:
        said = "Discarded the draft. Nothing was done." if conversation.plan else "There is no draft to discard."
        if conversation.plan:
            conversation = replace(conversation, plan=None, closed="The last draft was discarded.")
        turn = _draft(conversation, heard, scene)
        return replace(turn, said=(said, *turn.said))
    if intent == "replay":
        return _replay(conversation, heard, scene)
    turn = _draft(conversation, heard, scene)
    if intent == "data":
        return replace(turn, effect=LookUp(heard.understanding.topic))
    return replace(turn, said=(_FIXED[intent], *turn.said)) if intent in _FIXED else turn


def forbidden_to(role: str, *kinds: str) -> str | None:
    for what, roles in (_POWERS[kind] for kind in kinds if kind in _POWERS):
        if role not in roles:
            return f"{what} needs the role {' or '.join(roles)}, not {role}."
    return None


def _confirm(conversation: Conversation, scene: Scene) -> Turn:
    if (plan := conversation.plan) is None:
        return Turn(conversation, "confirm", (f"There is no draft to confirm. {conversation.closed}".strip(),))
    # A stale view never keeps anyone from halting.
    if scene.pinned not in (None, plan.id) and not plan.only_pauses:
        why = wording.NOT_SHOWN
    elif plan.open_gap:
        why = "The draft has an open question."
    elif refusal := forbidden_to(scene.role, *(item.kind for item in plan.items)):
        why = refusal
    elif plan.figures is None and not plan.only_pauses:
        why = wording.NOT_SHOWN
    elif plan.unheeded and not plan.pauses:
        why = f'{wording.quoted(plan.unheeded)} did not change the draft. Say "yes" again to confirm it as it stands.'
        conversation = replace(conversation, plan=replace(plan, unheeded=None))
    else:
        closed = replace(conversation, plan=None, closed="The last draft was carried out already.")
        return Turn(closed, "confirm", ("Confirmed.",), CarryOut(plan))
    return Turn(conversation, "confirm", (f"Nothing was done. {why}",), shown=plan)


def _draft(conversation: Conversation, heard: Heard, scene: Scene) -> Turn:
    message, understanding, held = heard.message, heard.understanding, conversation.plan
    intent = _heading(heard)
    try:
        items, new = _changed(conversation, heard, scene)
    except Unclear as unclear:
        return Turn(_unheeding(conversation, message), intent, (f"Nothing was changed. {unclear}",), shown=held)
    explained = {gap.span for gap in understanding.gaps}
    unread = tuple(message.words(span) for span in understanding.unread if span not in explained)
    if not (new or heard.answer or understanding.edits):
        doubts = bool(unread or (intent != "reject" and _HESITATES.search(message.text)))
        if doubts or tickers_in(message.text, scene.vocabulary) - {conversation.memory.ticker}:
            conversation = _unheeding(conversation, message, doubts)
        return Turn(conversation, intent, _unmoved(heard, unread, conversation.phase == "asking"), shown=held)
    carried = held if held and any(item not in new for item in items) else Plan("", scene.now)
    if len(items) > _MOST_ITEMS or len(carried.words) >= _MOST_MESSAGES:
        full = f"Nothing was changed. A draft holds at most {_MOST_ITEMS} terms, from {_MOST_MESSAGES} messages."
        return Turn(_unheeding(conversation, message), intent, (full,), shown=held)
    plan = Plan(
        scene.fresh_id,
        scene.now + scene.ttl,
        tuple(drafting.completed(item, scene.vocabulary) for item in items if not item.block),
        (*carried.blocked, *(item for item in items if item.block))[-_MOST_ITEMS:],
        (*carried.unread, *unread),
        understanding.notes,
        (*carried.words, message.text),
        carried.unheeded if all(item in items for item in carried.items) else None,
    )
    conversation = replace(
        conversation,
        plan=plan if plan.items else None,
        memory=drafting.remembered(conversation.memory, new or items),
        last_limits=tuple(item for item in plan.limits if not item.gaps) or conversation.last_limits,
        closed="",
    )
    dropped = [item for item in held.items if item not in items] if held and new and not understanding.edits else []
    said = [f"No longer in the draft: {wording.in_words(item)}." for item in dropped]
    said += [] if plan.items else ["There is nothing to confirm."]
    return Turn(conversation, intent, tuple(said), shown=plan, fields=() if new else _objective(plan))


def _unheeding(conversation: Conversation, message: Message, doubts: bool = True) -> Conversation:
    """After words that took no effect, "it" may be something else, and a "yes" may be to those words."""
    plan = conversation.plan
    plan = replace(plan, unheeded=message.text) if plan and doubts else plan
    return replace(conversation, plan=plan, memory=replace(conversation.memory, ticker=None, action=None))


def _changed(conversation: Conversation, heard: Heard, scene: Scene) -> tuple[Items, Items]:
    """The draft's items after the message, and those of them that are new."""
    message, understanding, plan = heard.message, heard.understanding, conversation.plan
    items = plan.items if plan else ()
    if (heard.answer or understanding.edits) and plan is None:
        limits = [drafting.limit_in(edit, message, scene.vocabulary) for edit in understanding.edits]
        if not (limits and all(limits)) or understanding.terms:
            raise Unclear(f"There is no draft to change. {conversation.closed}".strip())
        items = tuple(filter(None, limits))
        return items, items
    if heard.answer and plan and plan.open_gap:
        return drafting.answered(items, plan.open_gap[0], heard.answer, message), ()
    items = drafting.edited(items, understanding, message, scene.vocabulary)
    new = drafting.items_in(understanding, message, conversation.memory)
    if understanding.intent == "pause":
        state = Value("state", "halted", "stated", message.whole, message.text, message.number)
        new = (*new, Item("pause", (state,), message.text))
        return new, new
    if understanding.edits:
        return (*items, *new), new
    return drafting.joined(items, new, message, scene.vocabulary) if new else items, new


def _heading(heard: Heard) -> Heading:
    it = heard.understanding
    if it.intent not in (None, "confirm"):
        return it.intent or "unknown"
    if it.terms:
        return "orders" if any(term.kind == "order" for term in it.terms) else "limits"
    return "edit" if it.edits else "orders" if it.gaps else "unknown"


def _unmoved(heard: Heard, unread: tuple[str, ...], asking: bool) -> tuple[str, ...]:
    """What to say of a message that leaves the draft as it was."""
    if heard.understanding.intent in ("advice", "help", "data", "reject", "replay"):
        return ()
    said = [f"I {note.message}." for note in heard.understanding.notes]
    if not said or (unread and not heard.understanding.forbidden):
        words = ", ".join(map(wording.quoted, unread or (heard.message.text,)))
        hint = 'Pick as in "option 2", or give a figure with its unit.' if asking else 'Say "help" for examples.'
        said.append(f"I could not read {words}. {hint}")
    return (*said, "Nothing was done.")


def _objective(plan: Plan) -> tuple[Value, ...]:
    objectives = ["orders"] * bool(plan.orders) + ["limits"] * bool(plan.limits)
    return tuple(Value("objective", objective, "derived") for objective in objectives)


def _replay(conversation: Conversation, heard: Heard, scene: Scene) -> Turn:
    """The limits in the message are only tried. They enter the draft when they come with orders, or with a gap."""
    message, understanding = heard.message, heard.understanding
    if refusal := forbidden_to(scene.role, "replay"):
        return Turn(conversation, "replay", (refusal,), shown=conversation.plan)
    period = tuple(map(message.value, understanding.period))
    period = period or tuple(Value(name, day, "derived") for name, day in conversation.memory.period.items())
    days = {field.name: field.value for field in period}
    conversation = replace(conversation, memory=replace(conversation.memory, period=days))
    stated = drafting.items_in(understanding, message, conversation.memory)
    turn = Turn(conversation, "replay", shown=conversation.plan)
    if understanding.edits or any(item.gaps or not item.is_limit for item in stated):
        turn = _draft(conversation, heard, scene)
    plan = turn.conversation.plan
    limits = tuple(it for it in stated if it.is_limit) or (plan and plan.limits) or conversation.last_limits
    if understanding.unread:
        # Those words may be the period, or the very limit to try.
        words = ", ".join(wording.quoted(message.words(span)) for span in understanding.unread)
        return replace(turn, said=(f"I could not read {words}, so I ran no replay.", *turn.said))
    if understanding.gaps or any(item.gaps for item in limits):
        return replace(turn, said=("I ran no replay. Ask for it again once this is settled.", *turn.said))
    ends = {"from": "the first decision", "to": scene.vocabulary.today.isoformat()}
    period += tuple(Value(name, day, "defaulted") for name, day in ends.items() if name not in days)
    under = "; ".join(map(wording.in_words, limits)) or "the limits in force"
    return replace(
        turn,
        conversation=replace(turn.conversation, last_limits=limits),
        said=(f"Replay, which changes nothing, with: {under}.", f"   {wording.whose(period)}", *turn.said),
        effect=RunReplay(limits, days),
        fields=(*period, *(field for item in limits if not (plan and item in plan.items) for field in item.fields)),
    )
