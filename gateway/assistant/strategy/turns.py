"""Computes a turn that is about a strategy, with no I/O. Any other goes on to the state machine."""

from msgspec.structs import replace

from contracts.findings import Finding
from contracts.strategies import StrategyRecord
from gateway.assistant import state_machine, wording
from gateway.assistant.drafting import Unclear
from gateway.assistant.grammar.meaning import Field, Gap, Option, Understanding
from gateway.assistant.grammar.strategy.meaning import Change, Command, Reading
from gateway.assistant.grammar.strategy.message import objection
from gateway.assistant.interpretation import ParsedMessage
from gateway.assistant.state import Conversation, Draft, Item, Memory, Message, Rule, Value
from gateway.assistant.state_machine import StrategyWork, Turn, TurnContext, TurnIntent, after_ignoring, role_refusal
from gateway.assistant.strategy import editing
from gateway.assistant.strategy import rule as rules
from gateway.assistant.strategy.interpretation import purpose_of, rule_in_hand
from gateway.assistant.strategy.questions import question_of
from gateway.assistant.strategy.wording import INTRADAY, NO_STRATEGY, explanation

_DISCARD = "Discard the strategy"
_MOST_NAMES = 10


def take_turn(conversation: Conversation, parsed: ParsedMessage, context: TurnContext) -> Turn:
    conversation = conversation.at(context.now)
    try:
        turn = _turn(conversation, parsed, context)
    except Unclear as unclear:
        turn = _unchanged(conversation, parsed.message, "edit", f"Nothing was changed. {unclear}")
    turn = turn or state_machine.take_turn(conversation, parsed, context)
    turn = replace(turn, said=(*_choice_by_number(conversation, parsed), *turn.said))
    item = turn.effect.draft.items[0] if isinstance(turn.effect, state_machine.ExecuteDraft) else None
    if item and item.rule and item.strategy:
        # With its name fixed, an edit of any term replaces it, and does not run beside it.
        name = item.rule.values.get("name") or Value("name", item.strategy.name, "derived")
        rule = rules.with_values(item.rule, name)
        return replace(turn, conversation=replace(turn.conversation, strategy=rule, confirmed_strategy=rule))
    if turn.intent == "reject" and conversation.draft and conversation.draft.rule == conversation.strategy:
        return replace(turn, conversation=replace(turn.conversation, strategy=conversation.confirmed_strategy))
    return turn


def _choice_by_number(conversation: Conversation, parsed: ParsedMessage) -> tuple[str, ...]:
    """Says what a bare number picked, in case it was meant as a figure. A working order's label is not stored."""
    text, draft = parsed.message.text.strip(" ."), conversation.draft
    if not (text.isdigit() and parsed.answer and parsed.answer.chosen and draft and draft.open_gap) or draft.offered:
        return ()
    at = parsed.answer.chosen[0]
    return (f'I took "{text}" for option {at + 1}: {draft.open_gap[1].options[at].label}.',)


def _turn(conversation: Conversation, parsed: ParsedMessage, context: TurnContext) -> Turn | None:
    said, message, rule = parsed.strategy, parsed.message, rule_in_hand(conversation)
    if isinstance(said, Command):
        return _command(conversation, said, parsed, context)
    if isinstance(said, Reading):
        return _reading(conversation, said, parsed, context)
    if rule and isinstance(said, Change):
        return drafted(conversation, editing.with_change(rule, said, message), "edit", context)
    if rule and isinstance(said, Field):
        return drafted(conversation, editing.with_answer(rule, said, message), "answer", context)
    if not (rule and parsed.answer and (question := question_of(rule, context.vocabulary))):
        return None
    if len(parsed.answer.chosen) != 1:
        raise Unclear("Only one of these options can apply.")
    if choice := question.options.get(_chosen(conversation, parsed.answer.chosen[0])):
        return drafted(conversation, choice(rule, message), "answer", context)
    return state_machine.take_turn(conversation, ParsedMessage(message, Understanding("reject")), context)


def _chosen(conversation: Conversation, index: int) -> str:
    """By its label, since the policy may have changed the options since they were shown."""
    return conversation.draft.items[0].gaps[0].options[index].label if conversation.draft else _DISCARD


def _reading(conversation: Conversation, it: Reading, parsed: ParsedMessage, context: TurnContext) -> Turn | None:
    message, vocabulary, rule = parsed.message, context.vocabulary, rule_in_hand(conversation)
    purpose, is_open = purpose_of(it, conversation, message.text, vocabulary), bool(conversation.draft and rule)
    if not (purpose or is_open):
        return None
    if why := objection(it, message.text, vocabulary):
        return _unchanged(conversation, message, "unknown", f"I {why.message}.", "Nothing was done.")
    passed_over = tuple(map(message.words, it.passed_over))
    if purpose == "new":
        rule = rules.rule_in(it, message)
        # With "sell" for its exit, or on an account that carries no shorts, it can only be long.
        if (
            "direction" not in rule.values
            and "entry" in rule.logic
            and (it.direction == "long" or not vocabulary.shorts)
        ):
            rule = rules.with_values(rule, Value("direction", "long", "derived"))
        turn = drafted(conversation, rule, "strategy", context, passed_over)
        return replace(turn, said=(*turn.said, INTRADAY)) if "intraday" in it.kinds else turn
    if purpose and rule:
        asked = question.name if (question := question_of(rule, vocabulary)) else ""
        return drafted(conversation, editing.with_reading(rule, it, message, asked), "edit", context, passed_over)
    words = ", ".join(wording.quoted(message.words(span)) for span in it.unread or (message.whole,))
    return _unchanged(conversation, message, "unknown", f"I could not read {words}.", "Nothing was changed.")


def _unchanged(conversation: Conversation, message: Message, intent: TurnIntent, *said: str) -> Turn:
    return Turn(after_ignoring(conversation, message), intent, said, shown=conversation.draft)


def drafted(
    conversation: Conversation, rule: Rule, intent: TurnIntent, context: TurnContext, unread: tuple[str, ...] = ()
) -> Turn:
    """Makes `rule` the draft, with its next question or else the contract's verdict."""
    item, notes = Item("strategy", rules.shown_values(rule), "a strategy", rule=rule), list[Finding]()
    if question := question_of(rule, context.vocabulary):
        item = replace(
            item, gaps=(Gap(question.finding, (0, 0), options=tuple(map(Option, (*question.options, _DISCARD)))),)
        )
    elif (verdict := context.judge(rules.written(rule))).strategy:
        named = () if "name" in rule.values else (Value("name", verdict.strategy.name, "defaulted"),)
        item = replace(item, fields=(*item.fields, *named), strategy=verdict.strategy)
        notes = [it for it in verdict.findings if it.disposition == "degrade"]
    held = conversation.draft
    carried = held.unread if held and held.rule and intent != "strategy" else ()
    turn = _with_item(conversation, item, intent, context, (*carried, *unread)[-_MOST_NAMES:], tuple(notes))
    return replace(
        turn, conversation=replace(turn.conversation, strategy=conversation.strategy if intent == "improve" else rule)
    )


def _with_item(
    conversation: Conversation,
    item: Item,
    intent: TurnIntent,
    context: TurnContext,
    unread: tuple[str, ...] = (),
    notes: tuple[Finding, ...] = (),
) -> Turn:
    """A strategy is confirmed alone, so it replaces whatever the draft held."""
    held = conversation.draft.items if conversation.draft else ()
    dropped = [it for it in held if not (it.rule and item.rule) or intent == "strategy"]
    draft = Draft(context.fresh_id, context.now + context.ttl, (item,), unread=unread, notes=notes)
    said = tuple(f"No longer in the draft: {wording.in_words(it)}." for it in dropped)
    conversation = replace(conversation, draft=draft, memory=Memory(period=conversation.memory.period), closed="")
    return Turn(conversation, intent, said, shown=draft)


def _command(conversation: Conversation, it: Command, parsed: ParsedMessage, context: TurnContext) -> Turn:
    message, draft = parsed.message, conversation.draft
    if it.verb == "explain":
        return Turn(conversation, "help", explanation(it.subject), shown=draft)
    if it.verb in ("list", "bars"):
        return Turn(conversation, "data", effect=StrategyWork(it), shown=draft)
    if it.verb in ("activate", "stop") and (refusal := role_refusal(context.role, it.verb)):
        return _unchanged(conversation, message, "strategy", refusal)
    if it.verb == "stop":
        return _stop(conversation, it.subject, message, context)
    if it.verb == "activate" and draft and draft.rule and not it.subject:
        return state_machine.take_turn(conversation, ParsedMessage(message, Understanding("confirm")), context)
    if (rule := _subject(conversation, it, context)) is None:
        return Turn(conversation, "strategy", (NO_STRATEGY,), shown=draft)
    if it.verb == "activate":
        return drafted(conversation, rule, "strategy", context)
    intent: TurnIntent = "backtest" if it.verb == "backtest" else "improve"
    question = question_of(rule, context.vocabulary)
    verdict = None if question else context.judge(rules.written(rule))
    if not (verdict and verdict.strategy):
        why = question.finding.message if question else verdict and verdict.reason
        return Turn(conversation, intent, (f"I ran no backtest, since {why}.",), shown=draft)
    period = tuple(map(message.value, it.period))
    said = (f"Period: {wording.with_sources(period)}",) if period else ()
    conversation = replace(conversation, strategy=rule) if it.subject else conversation
    return Turn(conversation, intent, said, StrategyWork(it, rule, verdict.strategy), draft, period)


def _subject(conversation: Conversation, it: Command, context: TurnContext) -> Rule | None:
    """The strategy that is named, or the conversation's, or else the account's only one."""
    if not it.subject and (rule := rule_in_hand(conversation) or conversation.strategy):
        return rule
    found = [each for each in context.strategies if it.subject in ("", each.strategy.name)]
    if len({each.strategy.name for each in found}) != 1:
        return None
    return rules.rule_of(max(found, key=lambda each: (each.state == "active", each.time)).strategy)


def _stop(conversation: Conversation, name: str, message: Message, context: TurnContext) -> Turn:
    running: dict[str, StrategyRecord] = {it.strategy.name: it for it in context.strategies if it.state == "active"}
    own = conversation.strategy and conversation.strategy.values.get("name")
    meant = name or (own.value if own else next(iter(running)) if len(running) == 1 else "")
    if meant not in running:
        names = ", ".join(list(running)[:_MOST_NAMES])
        what = f'Say "stop" and the name of one that is running: {names}.' if running else "No strategy is running."
        return _unchanged(
            conversation,
            message,
            "strategy",
            f"Nothing was done. {f'{meant} is not running. ' * bool(meant and running)}{what}",
        )
    at = message.text.rfind(name)
    value = message.value(Field("name", name, span=(at, at + len(name)))) if name else Value("name", meant, "derived")
    return _with_item(
        conversation, Item("stop", (value,), message.text, strategy=running[meant].strategy), "strategy", context
    )
