"""Parses a few tokens as the value of one field."""

from decimal import Decimal

from contracts.action_table import LEVELS
from contracts.limit_table import LIMITS
from gateway.assistant.grammar.meaning import Field
from gateway.assistant.grammar.patterns import fits, match
from gateway.assistant.grammar.tokens import Tokens, span_of
from gateway.parsing.subunits import PRICES

_TIME_UNITS = {
    "s": "s | sec~ | second~",
    "m": "m | min~ | minute~",
    "h": "h | hr~ | hour~",
    "d": "d | day~",
    "w": "w | week~",
}
DURATION = f"(N | a | an) ({' | '.join(_TIME_UNITS.values())})"
SHARES = "(share~ | unit~ | coin~)"
BUYS = "buy | purchase | acquire | add | pick up | grab [me] | get me | buy me | buy back | long | (go | get) long [on]"
PUTS = "put | invest | allocate | spend | add | throw | stick"
FLATTENS = (
    "close [out] [of] | exit | liquidate | get [me] out of | get rid of | flatten | cash out [of] | unwind "
    "| (go | get) flat [on | in]"
)
"""These end a position on either side."""
CLOSES = f"{FLATTENS} | dump | sell out of"
SELLS = f"sell [off] | trim | reduce | cut | unload | offload | {CLOSES}"

DURATIONS, _AMOUNTS, COUNTS = (
    tuple(key for key, it in LIMITS.items() if it.unit == unit) for unit in ("seconds", "money", "orders")
)
MONEY = ("notional", *_AMOUNTS)
EXITS = LEVELS
REDUCING = ("sell", "cover", "close")
TIGHTEN_ONLY = "(tighten_only | tighten only) [mode]"
# "Don't widen the stop" is about one stop, and sets no rule.
TIGHTENS_ONLY = (
    f"[enable | turn on] {TIGHTEN_ONLY} | (set | turn) {TIGHTEN_ONLY} [to] (on | true) "
    "| only [ever] tighten stops | never (loosen | widen) (stops | (a | any) stop) "
    "| stops (can | may) only (tighten | be tightened)"
)
_A_STOP = "([a] (stop | stoploss) | stops | stop losses)"
_ENTRY = "(trade~ | order~ | position~ | entry | entries)"
REQUIRES_STOP = (
    f"[always] require {_A_STOP} [(on | for) (every | each | F) [new] {_ENTRY}] | always (use | have | set) {_A_STOP} "
    f"| (every | each | F) [new] {_ENTRY} (need~ | require~ | must have | has to have) {_A_STOP} "
    f"| (never (trade | enter) | (no | block | reject) [any] {_ENTRY}) without {_A_STOP} "
    f"| (make {_A_STOP} | {_A_STOP} (is | are)) [always] (mandatory | required) "
    "| (enable | turn on) require_stop | (set | turn) require_stop [to] (on | true)"
)
NO_LEVERAGE = "(no | without [any]) leverage | unleveraged | unlevered"
NEVER_LEVERAGE = "never (use | allow) [any] leverage | (ban | forbid) leverage | no leverage allowed"
MARGIN = "[of | in | as] (margin | collateral)"
POSITION_SIZE = "worth | [of | in] (notional | exposure | [position] size) | position"

# For each field, the ways to say its value. The value is that of the token `v`, or else the one given here.
_FORMS: dict[str, dict[str, str]] = {
    "ticker": {"<v: T>": "{}"},
    "restricted": {"<v: T>": "{}"},
    "group": {"<v: G>": "{}"},
    "action": {f"{BUYS} | {PUTS} | into": "buy", f"{SELLS} | take": "sell"},
    "pct": {"<v: P | F> [of it]": "{}", f"{CLOSES} | entire | whole | the rest": "100"},
    "quantity": {f"<v: N | K> [more] [{SHARES} | T]": "{}", f"(a | an) {SHARES}": "1"},
    "limit_price": {"[at] <v: N | D | K>": "{}"},
    "time_in_force": {"gtc": "gtc", "day [order] | [good] for (the day | today) | today [only]": "day"},
    "trading_hours": {"<v: T>": "{}", "nyse | xnys": "XNYS", "nasdaq | xnas": "XNAS", "lse | xlon": "XLON"},
    "tighten_only": {TIGHTENS_ONLY: "true"},
    "require_stop": {REQUIRES_STOP: "true"},
    "leverage": {
        "[at | with] <v: L> [leverage]": "{}",
        "[at | with] <v: N> [times] leverage": "{}",
        "leverage [of | at | to | :] <v: N | L>": "{}",
        f"{NO_LEVERAGE} | (remove | drop) the leverage": "1",
    },
    "max_leverage": {"<v: N | L> [times]": "{}", NEVER_LEVERAGE: "1"},
    "basis": {f"[it's | that's] [the | my] {MARGIN}": "margin", f"[it's | that's] [the] ({POSITION_SIZE})": "size"},
    **{name: {"<v: P>": "{}%", "[at] <v: N | D | K>": "{}"} for name in EXITS},
    "trailing_stop": {"<v: P>": "{}%"},
    # These describe a working order.
    "order_id": {"<v: I>": "{}"},
    "side": {"buy~ | long~": "buy", "sell~": "sell", "short~ | sellshort": "short", "cover~ | buytocover": "cover"},
    "priced": {"limit": "limit", "market": "market"},
    "status": {"open | working | resting | outstanding | unfilled": "working"},
    "whose": {"my": "own"},
    "how_many": {"both": "both", "F | every | orders | buys | sells | shorts | longs | covers | ones": "all"},
    **{name: {"<v: D | K | N> [worth]": "{}"} for name in MONEY},
    **{name: {"<v: N> [trade~ | order~]": "{}"} for name in COUNTS},
    **{
        name: {f"<v: N> ({words})": f"{{}}{unit}" for unit, words in _TIME_UNITS.items()}
        | {f"(a | an) ({words})": f"1{unit}" for unit, words in _TIME_UNITS.items()}
        for name in DURATIONS
    },
}
_CALENDARS = {"NYSE": "XNYS", "NASDAQ": "XNAS", "LSE": "XLON"}
_MAY_PASS_100 = ("take_profit", "max_gross_exposure_pct")
_PERCENTAGE = {"<v: P | F>": "{}"}
_SIZE_FORMS = {"pct": "(P | F) [of it]", "quantity": f"(N | K) {SHARES} | a share", "notional": "D [worth]"}


def field_of(name: str, tokens: Tokens) -> Field | None:
    """All of `tokens` as the field `name`, if they are a value in its range. A "size" must name its unit."""
    if name == "size":
        name = next((size for size, form in _SIZE_FORMS.items() if fits(form, tokens)), "")
    for form, template in _FORMS.get(name, _PERCENTAGE if name.endswith("_pct") else {}).items():
        if (found := match(form, tokens)) is None:
            continue
        if "v" in found and not _in_range(name, found["v"][0].shape, found["v"][0].value):
            return None
        value = template.format(found["v"][0].value) if "v" in found else template
        if name in PRICES and (currency := found["v"][0].currency):
            value = f"{value} {currency}"
        return Field(name, _CALENDARS.get(value, value) if name == "trading_hours" else value, span=span_of(tokens))
    return None


def is_price_or_distance(name: str, tokens: Tokens) -> bool:
    """Whether they are a bare number that could be either, as in "make the stop 3"."""
    return name in EXITS and fits("N", tokens) and Decimal(tokens[0].value or 0) < 100


def _in_range(name: str, shape: str, value: str) -> bool:
    if shape in ("T", "G", "I") or not value:
        return bool(value)
    number = Decimal(value)
    if name in COUNTS:
        return value.isdigit() and number <= 10**9
    if name in ("leverage", "max_leverage"):
        return number >= 1
    if shape == "P" and name not in _MAY_PASS_100 and (number > 100 or (number == 100 and name in EXITS)):
        return False
    return number > 0 or name.endswith("_pct")
