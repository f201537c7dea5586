"""What can follow an order: a limit price, a time in force, a stop and a take-profit."""

from decimal import Decimal

from msgspec import Struct

from gateway.assistant.grammar.meaning import Field, Option, Term
from gateway.assistant.grammar.parse_state import Sheet, Unreadable
from gateway.assistant.grammar.patterns import Found, first_match, fits, mentions
from gateway.assistant.grammar.tokens import Tokens
from gateway.assistant.grammar.values import CLOSES, EXITS, field_of

NOUNS = {
    "stop_loss": "(stop~ | stoploss)",
    "take_profit": "(takeprofit | target)",
    "limit_price": "(limit [price] | price)",
}
_LEAD = "[with | set | add | use | put | place] [a | an]"
_FOR = "[(on | for) (<whose: T> | it | <every: both | each | F>) | <each: each>]"
_VAGUE = "[tight | close | wide | loose | small | sensible | reasonable | protective]"
_RIDERS = (
    *((name, f"{_LEAD} <v: P | N | D> {NOUNS[name]} {_FOR}") for name in EXITS),
    *((name, f"{_LEAD} {NOUNS[name]} [at | of | :] <v: P | N | D | K> {_FOR}") for name in EXITS),
    ("stop_loss", f"{_LEAD} {NOUNS['stop_loss']} [at] <v: P> (below | down | lower) [entry] {_FOR}"),
    ("take_profit", f"{_LEAD} {NOUNS['take_profit']} [at] <v: P> (above | up | higher) [entry] {_FOR}"),
    *((name, f"(with | set | add | use) [a] {_VAGUE} {NOUNS[name]} {_FOR}") for name in EXITS),
    *((name, f"(a {_VAGUE} | tight | wide | loose) {NOUNS[name]} {_FOR}") for name in EXITS),
    ("limit_price", "[with | at] [a] limit [price | order] [of | at | :] <v: N | D | K>"),
    ("limit_price", "[with | at] [a] <v: N | D | K> limit"),
    ("limit_price", "at <v: N | D | K> [a share | per share] [or better]"),
    ("time_in_force", "<v: gtc | day order | [good] for (the day | today) | today [only]>"),
    ("market", "at [the] market [price] | [as a] market order"),
)
_LONGEST_RIDER = 10
_LAST_HOUR = 24
_LEVELS = {"stop_loss": ("2%", "5%", "10%"), "take_profit": ("5%", "10%", "20%")}


class Rider(Struct, frozen=True):
    name: str
    words: Tokens
    found: Found


def riders_of(tokens: Tokens) -> list[Rider] | None:
    """All of `tokens` as riders, each the longest that fits."""
    riders = []
    while tokens:
        cuts = range(min(len(tokens), _LONGEST_RIDER), 0, -1)
        rider = next((it for cut in cuts if (it := _rider(tokens[:cut]))), None)
        if rider is None:
            return None
        riders.append(rider)
        tokens = tokens[len(rider.words) :]
    return riders


def _rider(words: Tokens) -> Rider | None:
    matched = first_match(_RIDERS, words)
    return Rider(matched[0], words, matched[1]) if matched else None


def attach(rider: Rider, sheet: Sheet, own: list[int] | None = None) -> None:
    """Give `rider` to the orders of its `own` clause, or else to the one before it that can take it."""
    orders = [at for at, term in enumerate(sheet.terms) if term.kind == "order"]
    if not orders or orders[-1] != len(sheet.terms) - 1:
        raise Unreadable
    if rider.name == "market":
        if "limit_price" in sheet.terms[-1].values:
            raise Unreadable
        sheet.at_market.update(own or orders)
        return
    takers = [at for at in orders if rider.name not in EXITS or sheet.terms[at].values.get("action") != "sell"]
    every = rider.found.get("every") or rider.found.get("each")
    if whose := rider.found.get("whose"):
        terms = [at for at in orders if sheet.terms[at].values.get("ticker") == whose[0].value]
    elif every:
        terms = own if own and len(own) > 1 else orders
    else:
        terms = own or [at for at in takers if rider.name not in sheet.terms[at].values] or orders[-1:]
    if not terms or (every and (len(terms) < 2 or every[0].value not in ("", "100"))):
        raise Unreadable
    shared = bool(own) and (rider.name == "time_in_force" or fits("P", rider.found.get("v", ())))
    certain = bool(whose or every) or shared or terms == orders[-1:]
    for term in terms:
        if rider.name == "limit_price" and (term in sheet.at_market or _may_price_an_exit(rider, sheet.terms[term])):
            raise Unreadable
        if term not in takers:
            sheet.unsupported(term, rider.words, "an exit on a sell")
        elif (field := stated(rider, term, sheet)) and certain:
            sheet.extend(term, field, rider.words)
        elif field:
            values = sheet.terms[term].values
            ticker = values.get("ticker", "it")
            options = [Option(f"Apply it to {ticker}", field.name, field.value)]
            options += [Option(f"{ticker} goes without", key, values[key]) for key in list(values)[:1]]
            sheet.ambiguous(term, field.name, rider.words, f"it may or may not be for {ticker}", options)


def _may_price_an_exit(rider: Rider, order: Term) -> bool:
    """As in "a 2% stop at 480", and in "stop 480 limit 481", which is a stop-limit order."""
    exits = [level for name, level in order.values.items() if name in EXITS]
    return any(rider.words[0].shape == "at" or not level.endswith("%") for level in exits)


def stated(rider: Rider, term: int | None, sheet: Sheet) -> Field | None:
    """The rider's field, or None once a gap says why it has none."""
    name, words, value = rider.name, rider.words, rider.found.get("v")
    if value is None:
        sheet.missing(term, name, words, "at what level", (Option(it, name, it) for it in _LEVELS[name]))
        return None
    field = field_of(name, value)
    if field is None:
        raise Unreadable
    if fits("P", value) or name == "time_in_force":
        return field
    price = Option(f"The price {field.value}", name, field.value)
    small = Decimal(field.value) < 100 and not mentions("at D", words)
    if name in EXITS and (small or mentions(f"D {NOUNS[name]}", words)):
        options = [price, Option(f"{field.value}% away", name, f"{field.value}%")] if small else [price]
        sheet.missing(term, name, words, "whether it is a price or a distance", options)
    elif name == "limit_price" and fits("at N", words) and Decimal(field.value) <= _LAST_HOUR:
        sheet.ambiguous(term, name, words, "it may be a price or a time of day", [price])
    elif name == "limit_price" and fits("at (N | D | K)", words) and fits(f"{CLOSES} | cut", sheet.verb):
        # Below the market, a limit would sell at once what the person meant to hold until then.
        sheet.ambiguous(
            term, name, words, "it may be a limit price or a stop", [Option(f"Limit {field.value}", name, field.value)]
        )
    else:
        return field
    return None
