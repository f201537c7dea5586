"""The next question about a rule. Whatever is missing or has two readings is asked, and never supplied."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from contracts.action_table import LEVELS
from contracts.findings import Finding, finding
from gateway.assistant.grammar.meaning import Field, Vocabulary
from gateway.assistant.grammar.names import candidates, label_of
from gateway.assistant.grammar.strategy.logic import Node, keys_in, replaced
from gateway.assistant.grammar.strategy.meaning import SIDES, UNSAID, Logic
from gateway.assistant.grammar.strategy.operands import name_of, parameters_of, respelled
from gateway.assistant.state import Message, Rule
from gateway.assistant.strategy import rule as rules
from gateway.assistant.strategy.editing import with_conditions
from gateway.assistant.strategy.wording import condition_in_words
from gateway.strategies.terms import SIZE_KEYS

Choice = Callable[[Rule, Message], Rule]

_TICKERS_OFFERED = 5
_OPPOSITES = {">": "<=", "<": ">=", ">=": "<", "<=": ">"}
_OPS = {"crosses above": "crosses_above", "crosses below": "crosses_below", "is above": ">", "is below": "<"}
_LEVEL_NAMES = {"stop_loss": "stop", "take_profit": "target", "trailing_stop": "trailing stop"}
_TIMEFRAMES = {"5-minute bars": "5m", "15-minute bars": "15m", "hourly bars": "1h", "daily bars": "1d"}
_SIZES = {"risk 0.5% a trade": ("risk_pct", "0.5"), "risk 1% a trade": ("risk_pct", "1"), "10% of cash": ("pct", "10")}


class Question(Struct, frozen=True):
    finding: Finding
    options: dict[str, Choice]
    name: str = ""
    """The value that a figure alone would answer. It ends in ".period" for a series' period."""


def question_of(rule: Rule, vocabulary: Vocabulary) -> Question | None:
    return next(_questions(rule, vocabulary), None)


def _questions(rule: Rule, vocabulary: Vocabulary) -> Iterator[Question]:
    for words in rule.unread:
        why = finding("ambiguous_scope", words=f'"{words}"', why="I could not read it, and it may change the rule")
        yield Question(why, {"Leave those words out": lambda it, _: replace(it, unread=it.unread[1:])})
    for key in rules.comparisons_in(rule):
        yield from () if rules.will_be_dropped(rule, key) else _of_comparison(rule, key)
    if "loose" in rule.logic:
        why = finding(
            "ambiguous_scope",
            words=_quoted(rule, keys_in(rule.logic["loose"])[0]),
            why="it may be the entry or the exit",
        )
        yield Question(why, {f"The {side}": partial(_given_side, side) for side in SIDES})
    for name in rules.series_in(rule):
        yield from _of_series(rule, name)
    for side, node in rule.logic.items():
        yield from _of_exception(rule, side, node) if isinstance(node, str) and side not in SIDES else ()
        yield from _of_logic(rule, side, node)
    yield from _of_terms(rule, vocabulary)


def _sets(name: str, value: str) -> Choice:
    return lambda rule, message: rules.with_values(rule, message.value(Field(name, value, span=message.whole)))


def _given_side(side: str, rule: Rule, _: Message) -> Rule:
    node = rule.logic["loose"]
    return with_conditions(rules.without(rule, keys_in(node)), rule, node, side, "all" if side == "entry" else "any")


def _drops(name: str) -> Choice:
    return lambda rule, _: rules.without(rule, [name])


def _each(name: str, values: Iterable[str], label: str = "{}") -> dict[str, Choice]:
    return {label.format(it): _sets(name, it) for it in values}


def _missing(words: str, what: str, options: dict[str, Choice], name: str = "") -> Question:
    return Question(finding("missing_threshold", words=words, what=what), options, name)


def _quoted(rule: Rule, key: str) -> str:
    said = [it for part in rules.PARTS if (it := rule.values.get(f"{key}.{part}")) and it.words]
    is_edited = len({it.message for it in said}) > 1
    return f'"{" ".join(dict.fromkeys(it.value if is_edited else it.words or "" for it in said))}"'


def _of_comparison(rule: Rule, key: str) -> Iterator[Question]:
    parts = {part: it.value for part in rules.PARTS if (it := rule.values.get(f"{key}.{part}"))}
    words, leave_out = _quoted(rule, key), {"Leave that condition out": _drops(key)}
    if "left" not in parts:
        lefts = dict.fromkeys(it.value for name, it in rule.values.items() if name.endswith(".left"))
        yield _missing(words, "what is compared", _each(f"{key}.left", [*lefts, "close"]) | leave_out, f"{key}.left")
    if "op" not in parts:
        yield _missing(words, "which way", {label: _sets(f"{key}.op", op) for label, op in _OPS.items()} | leave_out)
    if "right" not in parts:
        is_up = parts.get("op") in (">", "crosses_above")
        offers = {
            "rsi": ("60", "70", "80") if is_up else ("20", "30", "40"),
            "volume": ("volume_sma(20)", "2*volume_sma(20)"),
        }
        levels = offers.get(
            name_of(parts.get("left", "")), ("macd_signal", "0") if "macd" in parts.get("left", "") else ()
        )
        yield _missing(words, "what it is compared with", _each(f"{key}.right", levels) | leave_out, f"{key}.right")
    if parts.get("op") == "within_pct" and "pct" not in parts:
        yield _missing(
            words, "how near", _each(f"{key}.pct", ("0.25", "0.5", "1"), "within {}%") | leave_out, f"{key}.pct"
        )


def _of_series(rule: Rule, name: str) -> Iterator[Question]:
    it = rule.values[name]
    words, period = f'"{it.words or it.value}"', parameters_of(rules.spelled(rule, name))
    if name_of(it.value) == "ma":
        kinds = {"simple": "sma", "exponential": "ema"}
        yield _missing(
            words, "which average", {label: _sets(name, respelled(it.value, kind)) for label, kind in kinds.items()}
        )
    if rules.lacks_parameters(it.value) and not period:
        offers = rules.stated_parameters(rule, it.value) or ("20", "50", "200")
        options = {f"period {each}": _sets(name, respelled(it.value, parameters=each)) for each in offers}
        yield _missing(words, "over how many bars", options, f"{name}.period")
    if period[-1:].isalpha() and (timeframe := rule.values.get("timeframe")):
        why = finding("ambiguous_scope", words=words, why=f"a period counts bars, and these are {timeframe.value} bars")
        in_bars = _sets(name, respelled(it.value, parameters=period[:-1]))
        options = {
            f"{period[:-1]} of those bars": in_bars,
            f"Trade on 1{period[-1]} bars": _sets("timeframe", f"1{period[-1]}"),
        }
        yield Question(why, options, f"{name}.period")


def _of_exception(rule: Rule, name: str, key: str) -> Iterator[Question]:
    side, words = name.partition(".")[0], condition_in_words(rule, key)

    def join(to: str, word: str, op: str, it: Rule, message: Message) -> Rule:
        said = _sets(f"{key}.op", op)(it, message) if op else it
        return with_conditions(rules.without(it, [key]), said, key, to, word)

    options: dict[str, Choice] = {}
    if opposite := _OPPOSITES.get(rule.values[f"{key}.op"].value):
        options[f"Do not {'enter' if side == 'entry' else 'exit'} while {words}"] = partial(join, side, "all", opposite)
    if side == "entry":
        options[f"Exit when {words}"] = partial(join, "exit", "any", "")
    why = finding(
        "ambiguous_scope", words=f'"unless {_quoted(rule, key)[1:]}', why="it is not clear what the exception covers"
    )
    yield Question(why, options | {"Leave the exception out": _drops(key)})


def _of_logic(rule: Rule, side: str, node: Node) -> Iterator[Question]:
    def choose(reading: Node, it: Rule, _: Message) -> Rule:
        return replace(it, logic=it.logic | {side: replaced(it.logic[side], node, reading)})

    for part in node.parts if isinstance(node, Logic) else ():
        yield from _of_logic(rule, side, part)
    if isinstance(node, Logic) and node.word == "unclear":
        why = finding("ambiguous_scope", words=f"the {side}", why="its conditions combine in two ways")
        yield Question(why, {condition_in_words(rule, it): partial(choose, it) for it in node.parts})


def _of_terms(rule: Rule, vocabulary: Vocabulary) -> Iterator[Question]:
    values, lacks = rule.values, partial(_missing, "the strategy")
    for key in LEVELS:
        if key in values and values[key].value == UNSAID:
            options = _each(key, ("1%", "2%", "5%")) | {f"No {_LEVEL_NAMES[key]}": _drops(key)}
            yield _missing(f'"{values[key].words}"', "how far from the entry, as a percentage or in ATRs", options, key)
    if "ticker" not in values:
        yield lacks("which instrument", _each("ticker", sorted(vocabulary.tickers)[:_TICKERS_OFFERED]))
    elif (named := values["ticker"]).value not in vocabulary.tickers and (meant := candidates(named.value, vocabulary)):
        options = {label_of(it, vocabulary): _sets("ticker", it) for it in meant}
        yield _missing(f'"{named.words or named.value}"', "which listed instrument it is", options)
    if "timeframe" not in values:
        yield lacks("on which bars", {label: _sets("timeframe", it) for label, it in _TIMEFRAMES.items()})
    if "entry" not in rule.logic:
        yield lacks('when to enter, as in "buy when RSI crosses above 55"', {}, "entry")
    if "direction" not in values:
        yield lacks("whether it goes long or short", _each("direction", ("long", "short")[: 1 + vocabulary.shorts]))
    stops = _each("stop_loss", ("1%", "2%", "2*atr(14)"), "{} stop")
    if "exit" not in rule.logic and not values.keys() & set(LEVELS):
        yield lacks('when to get out, by a stop or as in "exit when RSI is above 70"', stops, "exit")
    if not values.keys() & set(SIZE_KEYS):
        yield lacks(
            'how much to trade, as in "10 shares"', {label: _sets(*it) for label, it in _SIZES.items()}, "notional"
        )
    if "risk_pct" in values and not values.keys() & {"stop_loss", "trailing_stop"}:
        yield lacks("where the stop is, at which that risk is lost", stops, "stop_loss")
