"""Interprets a message as the answer to the open question, if there is one."""

from msgspec import Struct
from msgspec.structs import replace

from gateway.assistant.cancelling import read_choice
from gateway.assistant.grammar.answers import read_answer
from gateway.assistant.grammar.cancels import read_reply
from gateway.assistant.grammar.meaning import Answer, Field, Intent, Understanding, Vocabulary
from gateway.assistant.grammar.message import read, read_any_name
from gateway.assistant.grammar.strategy.meaning import Change, Command, Reading
from gateway.assistant.state import Conversation, Message


class ParsedMessage(Struct, frozen=True):
    message: Message
    understanding: Understanding
    answer: Answer | None = None
    strategy: Reading | Change | Command | Field | None = None
    """What it says of a strategy. A `Field` answers the question about one."""

    @property
    def sole_intent(self) -> Intent | None:
        """The intent, if the message holds nothing else: no term, edit, answer or unread word."""
        it = self.understanding
        return None if self.answer or it.terms or it.edits or it.gaps or it.unread or it.forbidden else it.intent


def with_any_name(parsed: ParsedMessage, vocabulary: Vocabulary) -> ParsedMessage:
    """Asks about an unknown word in an order, once neither the grammar nor a model has made anything of the message."""
    it = parsed.understanding
    is_unread = it.unread and it.intent in (None, "orders") and not (it.terms or it.edits or it.gaps or it.forbidden)
    if parsed.answer or parsed.strategy or not is_unread:
        return parsed
    return replace(parsed, understanding=read_any_name(parsed.message.text, vocabulary) or it)


def parse_message(conversation: Conversation, text: str, vocabulary: Vocabulary) -> ParsedMessage:
    """Parses with the grammar alone. `model_calls.consult` can add to the result."""
    message, understanding = Message(text, conversation.messages + 1), read(text, vocabulary)
    draft = conversation.draft
    if draft and all(it.kind == "cancel" for it in draft.items) and (intent := read_reply(text, vocabulary)):
        return ParsedMessage(message, Understanding(intent))
    if not (draft and (asked := draft.open_gap)):
        return ParsedMessage(message, understanding)
    gap = asked[1]
    labels = [option.label.casefold() for option in gap.options]
    if (label := text.strip().casefold()) in labels:
        answer: Answer | None = Answer((labels.index(label),))
    elif understanding.intent == "reject":
        answer = None
    elif draft.offered:
        answer = read_choice(text, gap, draft.offered, vocabulary)
        if answer and not answer.chosen:
            # "Buy 10 SPY" describes these orders, and is no new one.
            return ParsedMessage(message, Understanding(unread=(message.whole,), forbidden=(message.whole,)))
    else:
        # "All five" does not count a last option that leaves the term out.
        offers = gap.options, gap.options if gap.options[-1].name else gap.options[:-1]
        # Words that made no term have nowhere to put a value.
        field = None if draft.items[asked[0]].kind == "words" else gap.field
        answer = next(filter(None, (read_answer(text, options, vocabulary, field) for options in offers)), None)
    return ParsedMessage(message, Understanding("answer"), answer) if answer else ParsedMessage(message, understanding)
