"""Parses the modifiers that can follow an order: a limit price, a time in force, and the exit levels."""

from decimal import Decimal

from msgspec import Struct

from gateway.assistant.grammar.meaning import Field, Option, Term
from gateway.assistant.grammar.parse_state import ParseState, Unreadable
from gateway.assistant.grammar.patterns import Found, first_match, fits, mentions
from gateway.assistant.grammar.sides import COVERS, SIDE, entry_of
from gateway.assistant.grammar.tokens import Tokens
from gateway.assistant.grammar.values import CLOSES, EXITS, NO_LEVERAGE, REDUCING, field_of

NOUNS = {
    "stop_loss": "(stop~ | stoploss)",
    "take_profit": "(takeprofit | target)",
    "trailing_stop": "(trailing (stop | stoploss))",
    "limit_price": "(limit [price] | price)",
}
_LEAD = "[with | set | add | use | put | place] [a | an]"
LEVERAGE = "[at | with | using | on] L [leverage]"
_WHOSE = f"[my | the] <whose: T> [<side: {SIDE}>] [position]"
_WAY = "<way: above | up | higher | below | down | lower> [[my | the] entry]"
_FOR = f"[(on | for) ({_WHOSE} | it | <every: both | each | F>) | <each: each>]"
_VAGUE = "[tight | close | wide | loose | small | sensible | reasonable | protective]"
_MODIFIERS = (
    *((name, f"{_LEAD} <v: P | N | D> {NOUNS[name]} {_FOR}") for name in EXITS),
    *((name, f"{_LEAD} {NOUNS[name]} [at | of | :] <v: P | N | D | K> {_FOR}") for name in EXITS),
    *((name, f"{_LEAD} {NOUNS[name]} (on | for) {_WHOSE} (at | to | of) <v: P | N | D | K>") for name in EXITS),
    *((name, f"{_LEAD} {NOUNS[name]} [at] <v: P> {_WAY} {_FOR}") for name in ("stop_loss", "take_profit")),
    *((name, f"(with | set | add | use) [a] {_VAGUE} {NOUNS[name]} {_FOR}") for name in EXITS),
    *((name, f"(a {_VAGUE} | tight | wide | loose) {NOUNS[name]} {_FOR}") for name in EXITS),
    ("limit_price", "[with | at] [a] limit [price | order] [of | at | :] <v: N | D | K>"),
    ("limit_price", "[with | at] [a] <v: N | D | K> limit"),
    ("limit_price", "at <v: N | D | K> [a share | per share] [or better]"),
    ("time_in_force", "<v: gtc | day order | [good] for (the day | today) | today [only]>"),
    ("market", "at [the] market [price] | [as a] market order"),
    ("leverage", f"[at | with | using | use | on] <v: L [leverage] | N [times] leverage | {NO_LEVERAGE}> {_FOR}"),
    ("leverage", f"[at | with | using | use] [a] <v: leverage [of | at | :] (N | L)> {_FOR}"),
    ("leverage", "(with | using) [some | high | max] leverage"),
    ("on_margin", "(on | using) margin"),
    ("isolated", "[on | with | using] isolated [margin]"),
)
_LONGEST_MODIFIER = 12
_EXIT_VERBS = f"{CLOSES} | {COVERS} | cut"
_LAST_HOUR = 24
_LEVELS = {
    "stop_loss": ("2%", "5%", "10%"),
    "take_profit": ("5%", "10%", "20%"),
    "trailing_stop": ("2%", "5%", "10%"),
}
LEVERAGES = tuple(Option(f"{it}x", "leverage", it) for it in ("1", "2", "3"))
MARGIN_MODES = ("on_margin", "isolated")
_OF_ENTRIES = (*EXITS, "leverage")


class Modifier(Struct, frozen=True):
    name: str
    words: Tokens
    found: Found


def modifiers_of(tokens: Tokens) -> list[Modifier] | None:
    """Parses all of `tokens` as modifiers, taking the longest match each time. None if any words are left."""
    modifiers: list[Modifier] = []
    while tokens:
        cuts = range(min(len(tokens), _LONGEST_MODIFIER), 0, -1)
        modifier = next((it for cut in cuts if (it := _modifier(tokens[:cut]))), None)
        # In "with a target 2x", the multiple is no leverage.
        if modifier is None or (fits("L", modifier.words) and modifiers and "v" not in modifiers[-1].found):
            return None
        modifiers.append(modifier)
        tokens = tokens[len(modifier.words) :]
    return modifiers


def _modifier(words: Tokens) -> Modifier | None:
    matched = first_match(_MODIFIERS, words)
    return Modifier(matched[0], words, matched[1]) if matched else None


def entry_meant(modifier: Modifier) -> str | None:
    """The entry that the words hold for, if only for one: a stop above the price is a short's."""
    entries = {entry_of(side)} if (side := modifier.found.get("side")) else set()
    if way := modifier.found.get("way"):
        entries.add("short" if fits("above | up | higher", way) == (modifier.name == "stop_loss") else "buy")
    if len(entries) > 1:
        raise Unreadable
    return next(iter(entries), None)


def attach(modifier: Modifier, state: ParseState, own: list[int] | None = None) -> None:
    """Adds `modifier` to the orders of its `own` clause, or else to the earlier order that can take it."""
    orders = [at for at, term in enumerate(state.terms) if term.kind == "order"]
    if not orders or orders[-1] != len(state.terms) - 1:
        raise Unreadable
    if modifier.name == "market":
        if "limit_price" in state.terms[-1].values:
            raise Unreadable
        state.at_market.update(own or orders)
        return
    if modifier.name in MARGIN_MODES:
        # Each says only what one kind of account does anyway. On a perpetual, "on margin" leaves the leverage open.
        if not state.vocabulary.shorts or state.vocabulary.perpetuals != (modifier.name == "isolated"):
            raise Unreadable
        return
    actions = {at: state.terms[at].values.get("action") for at in orders}
    eligible = [at for at in orders if modifier.name not in _OF_ENTRIES or actions[at] not in REDUCING]
    every = modifier.found.get("every") or modifier.found.get("each")
    if whose := modifier.found.get("whose"):
        terms = [at for at in orders if state.terms[at].values.get("ticker") == whose[0].value]
    elif every:
        terms = own if own and len(own) > 1 else orders
    else:
        terms = own or [at for at in eligible if modifier.name not in state.terms[at].values] or orders[-1:]
    if not terms or (every and (len(terms) < 2 or every[0].value not in ("", "100"))):
        raise Unreadable
    shared = bool(own) and (modifier.name in ("time_in_force", "leverage") or fits("P", modifier.found.get("v", ())))
    certain = bool(whose or every) or shared or terms == orders[-1:]
    for term in terms:
        if modifier.name == "limit_price" and (
            term in state.at_market or _may_price_an_exit(modifier, state.terms[term])
        ):
            raise Unreadable
        if term not in eligible:
            what = "an exit" if modifier.name in EXITS else modifier.name
            state.unsupported(term, modifier.words, f"{what} on a {actions[term]}")
        elif entry_meant(modifier) not in (None, actions[term] or (None if state.vocabulary.shorts else "buy")):
            raise Unreadable
        elif (field := stated(modifier, term, state)) and certain:
            state.extend(term, field, modifier.words)
        elif field:
            values = state.terms[term].values
            ticker = values.get("ticker", "it")
            options = [Option(f"Apply it to {ticker}", field.name, field.value)]
            options += [Option(f"{ticker} goes without", key, values[key]) for key in list(values)[:1]]
            state.ambiguous(term, field.name, modifier.words, f"it may or may not be for {ticker}", options)


def _may_price_an_exit(modifier: Modifier, order: Term) -> bool:
    """Whether the price may be the exit's, as in "a 2% stop at 480" or the stop-limit "stop 480 limit 481"."""
    exits = [level for name, level in order.values.items() if name in EXITS]
    return any(modifier.words[0].shape == "at" or not level.endswith("%") for level in exits)


def stated(modifier: Modifier, term: int | None, state: ParseState) -> Field | None:
    """The modifier's value as a field. If it is missing or ambiguous, adds a gap and returns None."""
    name, words, value = modifier.name, modifier.words, modifier.found.get("v")
    if value is None and name == "leverage":
        state.missing(term, name, words, "how much leverage", LEVERAGES)
        return None
    if value is None:
        state.missing(term, name, words, "at what level", (Option(it, name, it) for it in _LEVELS[name]))
        return None
    field = field_of(name, value)
    if field is None:
        raise Unreadable
    if fits("P", value) or name in ("time_in_force", "leverage"):
        return field
    price = Option(f"The price {field.value}", name, field.value)
    small = not value[-1].currency and Decimal(field.value) < 100 and not mentions("at D", words)
    if name in EXITS and (small or mentions(f"D {NOUNS[name]}", words)):
        options = [price, Option(f"{field.value}% away", name, f"{field.value}%")] if small else [price]
        state.missing(term, name, words, "whether it is a price or a distance", options)
    elif name == "limit_price" and fits("at N", words) and Decimal(field.value) <= _LAST_HOUR:
        state.ambiguous(term, name, words, "it may be a price or a time of day", [price])
    elif name == "limit_price" and fits("at (N | D | K)", words) and fits(_EXIT_VERBS, state.verb):
        # Below the market, a limit would sell at once what the person meant to hold until then.
        limit = Option(f"Limit {field.value}", name, field.value)
        state.ambiguous(term, name, words, "it may be a limit price or a stop", [limit])
    else:
        return field
    return None
