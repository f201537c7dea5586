"""Parses a whole message. Unless the patterns account for every word, it yields no order or limit."""

from msgspec.structs import replace

from contracts.action_table import SIZES
from contracts.findings import finding
from gateway.assistant.grammar import non_orders
from gateway.assistant.grammar.cancels import read_cancel
from gateway.assistant.grammar.clauses import clauses_of, sentences_of
from gateway.assistant.grammar.edits import edit_with, read_edit
from gateway.assistant.grammar.indicators import splits_of
from gateway.assistant.grammar.limits import read_limit
from gateway.assistant.grammar.meaning import Intent, Option, Understanding, Vocabulary
from gateway.assistant.grammar.modifiers import attach, modifiers_of
from gateway.assistant.grammar.names import candidates, which_instrument, with_names
from gateway.assistant.grammar.orders import read_order
from gateway.assistant.grammar.parse_state import ParseState, Unreadable
from gateway.assistant.grammar.patterns import fits, mentions
from gateway.assistant.grammar.periods import period_of, read_replay
from gateway.assistant.grammar.sides import is_carried
from gateway.assistant.grammar.tokens import Tokens, is_fraction, span_of, tokens_of

LONGEST_MESSAGE = 2000
_LONGEST_CLAUSE = 40
_MOST_CLAUSES = 40

_YES = (
    "yes | y | yep | yeah | yup | ok | okay | sure | [i] confirm [it | that] | confirmed | approve | approved "
    "| correct | go ahead | go for it | proceed | (do | send | place | submit | apply | execute) (it | that | them) "
    "| (looks | sounds) (good | right) [to me] | that's (right | correct) | lgtm"
)
_NO = (
    "no | n | nope | nah | never mind | nevermind | never [do (it | that)] | start over | that's wrong | (cancel "
    "| reject | discard | abort) [it | that | the draft] | (scrap | forget | scratch) (it | that | the draft)"
)
_PAUSE = "(pause | halt | freeze) [F] [trading | the account] | stop (F [trading] | trading) | kill switch"
_FILLER = "(, | . | and | please | thanks | now)*"
# Two refusals need a mark between them, or "don't cancel" would be one.
_WHOLE_MESSAGES: dict[Intent, str] = {
    "confirm": f"({_YES}) ({_FILLER} ({_YES}))*",
    "reject": f"[nah | nope] ({_NO}) ((, | .) [please] ({_NO}))*",
    "pause": _PAUSE,
}
_LONGEST_REPLY = 12
_INSTRUMENT = ("ticker", "restricted")


def read(text: str, vocabulary: Vocabulary) -> Understanding:
    if len(text) > LONGEST_MESSAGE:
        return Understanding(unread=((0, len(text)),), forbidden=((0, len(text)),))
    tokens = tokens_of(text, vocabulary)
    if not tokens:
        return Understanding()
    brief = len(tokens) <= _LONGEST_REPLY and not any(map(is_fraction, tokens))
    for intent, words in _WHOLE_MESSAGES.items():
        if brief and fits(f"{_FILLER} ({words}) (, | . | please | thanks | now)*", tokens):
            return Understanding(intent)
    bare = tokens[:-1] if fits(".", tokens[-1:]) else tokens
    if brief and len(bare) > 1 and (period := period_of(bare, vocabulary)):
        return Understanding("replay", period=period)
    return (
        _parse(tokens, ParseState(text, vocabulary))
        or _parse_with_unless(tokens, ParseState(text, vocabulary))
        or _parse_beside_rule(tokens, text, vocabulary)
        or _parse_with_names(tokens, text, vocabulary)
        or _unparsed(tokens, ParseState(text, vocabulary))
    )


def read_any_name(text: str, vocabulary: Vocabulary) -> Understanding | None:
    """The last resort: orders that are whole but for a word, in their instrument's place, that resembles none."""
    tokens = tokens_of(text, vocabulary) if len(text) <= LONGEST_MESSAGE else []
    for named in with_names(tokens, text, vocabulary, any_word=True):
        found = _parse(named, ParseState(text, vocabulary, unknown={it.start for it in named if it not in tokens}))
        is_whole = found and all("action" in it.values and it.values.keys() & set(SIZES) for it in found.terms)
        if found and found.intent == "orders" and is_whole and _asks_about_each(found, named, tokens):
            return found
    return None


def tickers_in(text: str, vocabulary: Vocabulary) -> set[str]:
    return {token.value for token in tokens_of(text, vocabulary) if token.shape == "T"}


def _parse(tokens: Tokens, state: ParseState) -> Understanding | None:
    try:
        _read_clauses(tokens, state)
    except Unreadable:
        return None
    if not _is_carried(state):
        return None
    kinds = {term.kind for term in state.terms}
    # In "buy 10 SPY, make it 20" and "buy 10 SPY and replay it", one clause changes what the other means.
    if (state.edits and kinds) or (state.replays and "order" in kinds):
        return None
    if "cancel" in kinds:
        # In "cancel my order, buy 10 SPY", the rest may describe the order.
        is_alone = kinds == {"cancel"} and not (state.replays or state.gaps)
        return Understanding("cancel", tuple(state.terms)) if is_alone else None
    if _sets_a_limit_twice(state) or _orders_a_ticker_twice(state):
        return None
    intent: Intent | None = "replay" if state.replays else "orders" if "order" in kinds else "limits" if kinds else None
    if state.edits and not intent:
        intent = "remove" if not state.gaps and all(edit.drops or edit.unsets for edit in state.edits) else "edit"
    if not intent and not state.gaps:
        return None
    _ask_about_names(state)
    found = tuple(state.terms), tuple(state.edits), state.period
    return Understanding(intent, *found, gaps=tuple(state.gaps), notes=tuple(dict.fromkeys(state.notes)))


def _parse_with_names(tokens: Tokens, text: str, vocabulary: Vocabulary) -> Understanding | None:
    """Parses it with words such as "gold" in the place of tickers, each of which is then asked about."""
    for named in with_names(tokens, text, vocabulary, any_word=False):
        if (found := _parse(named, ParseState(text, vocabulary))) and _asks_about_each(found, named, tokens):
            return found
    return None


def _asks_about_each(found: Understanding, named: Tokens, tokens: Tokens) -> bool:
    """An edit's or a cancel's instrument is asked about once it meets the draft, or the working orders."""
    asked = {gap.span for gap in found.gaps if gap.field in _INSTRUMENT} | {it.ticker_span for it in found.edits}
    fields = [*(it for edit in found.edits for it in edit.sets), *(it for term in found.terms for it in term.fields)]
    asked |= {it.span for it in fields if it.name == "ticker" and (found.edits or found.intent == "cancel")}
    return all(span_of([it]) in asked for it in named if it not in tokens)


def _ask_about_names(state: ParseState) -> None:
    """Takes each instrument that is not plainly a listed one out of its term, and asks for it first."""
    for at, term in enumerate(state.terms):
        named = next((it for it in term.fields if it.name in _INSTRUMENT), None)
        if named is None or named.span is None:
            continue
        written = state.text[slice(*named.span)]
        if (tickers := candidates(written, state.vocabulary)) or named.span[0] in state.unknown:
            gap = replace(which_instrument(written, tickers, named.name, named.span, state.vocabulary), term=at)
            state.terms[at] = replace(term, fields=tuple(it for it in term.fields if it is not named))
            state.gaps[:] = [gap, *(it for it in state.gaps if (it.term, it.finding.code) != (at, "unknown_ticker"))]


def _is_carried(state: ParseState) -> bool:
    fields = [*(it for term in state.terms for it in term.fields), *(it for edit in state.edits for it in edit.sets)]
    asks_leverage = any(gap.field == "leverage" for gap in state.gaps)
    is_possible = state.vocabulary.perpetuals or not asks_leverage
    return is_possible and all(is_carried(it, state.vocabulary) for it in fields)


def _read_clauses(tokens: Tokens, state: ParseState) -> None:
    if fits("actually", tokens[:1]):
        tokens = tokens[1:]
    replied = fits("(yes | no) (, | . | but)", tokens[:2])
    tokens = tokens[2:] if replied else tokens
    if mentions("? | (and | but | then | plus) .", tokens) or fits("and | but | then | plus", tokens[-1:]):
        raise Unreadable
    sentences = [clauses_of(sentence) for sentence in sentences_of(tokens)]
    if sum(map(len, sentences)) > _MOST_CLAUSES:
        raise Unreadable
    for clauses in sentences:
        state.verb = state.cap_verb = ()
        for clause in clauses:
            _read_clause(clause, state)
    if (replied and any(it.kind != "cancel" for it in state.terms)) or _hides_a_ticker(tokens, state):
        raise Unreadable


def _hides_a_ticker(tokens: Tokens, state: ParseState) -> bool:
    """Whether an order would inherit its instrument though the message may name it: "buy $1, 500 SPY", "buy 10 now"."""
    asked = {gap.term for gap in state.gaps if gap.field == "ticker"}
    inherits = (
        it.kind == "order" and "ticker" not in it.values and at not in asked for at, it in enumerate(state.terms)
    )
    named = (token for token in tokens if token.listed or token.shape in ("T", "G"))
    return any(inherits) and any(state.text[it.start : it.end] not in ("it", "all", "a") for it in named)


def _read_clause(clause: Tokens, state: ParseState) -> None:
    if len(clause) > _LONGEST_CLAUSE:
        raise Unreadable
    if any(reader(clause, state) for reader in (read_cancel, read_replay, read_limit, read_edit, read_order)):
        return
    modifiers = modifiers_of(clause)
    if not modifiers:
        raise Unreadable
    for modifier in modifiers:
        (attach if state.terms else edit_with)(modifier, state)


def _sets_a_limit_twice(state: ParseState) -> bool:
    keys = [
        tuple((it.name, it.value if it.name in ("ticker", "group", "restricted") else "") for it in term.fields)
        for at, term in enumerate(state.terms)
        if term.kind != "order" and all(gap.term != at for gap in state.gaps)
    ]
    return len(set(keys)) < len(keys)


def _orders_a_ticker_twice(state: ParseState) -> bool:
    """Whether one ticker has two orders at one price: the second may be a correction. Other prices make a ladder."""
    orders = (term.values for term in state.terms if term.kind == "order")
    keys = [(order["ticker"], order.get("limit_price")) for order in orders if "ticker" in order]
    return len(set(keys)) < len(keys)


def _parse_with_unless(tokens: Tokens, state: ParseState) -> Understanding | None:
    """Parses the orders before an "unless", and asks whether they stand without the exception."""
    cut = next((at for at, token in enumerate(tokens) if token.shape == "unless"), 0)
    if not cut or mentions("?", tokens) or len(sentences_of(tokens)) > 1:
        return None
    before = _parse(tokens[:cut], state)
    if before is None or before.intent != "orders" or any("action" not in term.values for term in before.terms):
        return None
    state.gaps.clear()
    for at, term in enumerate(before.terms):
        action = term.values["action"]
        option = Option(f"{action.capitalize()} now, with no condition", "action", action)
        state.ambiguous(at, None, tokens[cut:], "the gateway cannot watch for an exception", [option])
    return replace(before, gaps=(*state.gaps, *before.gaps), forbidden=(span_of(tokens),))


def _parse_beside_rule(tokens: Tokens, text: str, vocabulary: Vocabulary) -> Understanding | None:
    """Refuses the order that has an indicator rule, and parses the terms that are clearly separate from it."""
    for split in splits_of(tokens, text):
        state = ParseState(text, vocabulary)
        plain, blocked = _parse(split.plain, state), _parse(split.order, ParseState(text, vocabulary))
        if not plain or not blocked or plain.intent not in ("orders", "limits") or blocked.intent != "orders":
            continue
        orders = [term.values for term in (*plain.terms, *blocked.terms) if term.kind == "order"]
        tickers = [order.get("ticker") for order in orders]
        # An order that shares the other's instrument, or leans on its words, may depend on it.
        if all("ticker" in it and "action" in it for it in orders) and len(set(tickers)) == len(tickers):
            state.unsupported(None, split.ruled, "an indicator rule", non_orders.FIXES["an indicator rule"])
            return replace(plain, gaps=tuple(state.gaps), forbidden=(span_of(split.ruled),))
    return None


def _unparsed(tokens: Tokens, state: ParseState) -> Understanding:
    """Explains a message that did not parse. No clause of it is kept, since the unread one may qualify any other."""
    sentences = sentences_of(tokens)
    intent, topic = non_orders.enquiry(tokens)
    for sentence in sentences if intent is None else ():
        what, why = non_orders.what_is_unsupported(sentence, state.vocabulary), non_orders.why_no_order(sentence)
        if why == "a condition" and mentions("unless | except", sentence):
            state.ambiguous(None, None, sentence, "it is not clear what the exception covers", ())
        elif what and why in (None, "a condition"):
            state.unsupported(None, sentence, what, non_orders.FIXES.get(what, ""))
        elif why:
            state.notes.append(finding("not_an_instruction", words=state.quote(sentence), what=why))
    spans = tuple(map(span_of, sentences))
    return Understanding(
        intent,
        topic=topic,
        gaps=tuple(state.gaps),
        notes=tuple(state.notes),
        unread=() if intent and len(spans) == 1 else spans,
        forbidden=(span_of(tokens),) if intent or state.gaps or state.notes else (),
    )
