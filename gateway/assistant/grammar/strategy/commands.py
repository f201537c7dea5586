"""Parses what can be asked of a strategy as a whole, and the questions about bars and indicators."""

import re

from gateway.assistant.grammar.meaning import Vocabulary
from gateway.assistant.grammar.non_orders import POLITELY
from gateway.assistant.grammar.patterns import first_match, match
from gateway.assistant.grammar.periods import period_of
from gateway.assistant.grammar.strategy.meaning import Command
from gateway.assistant.grammar.strategy.operands import name_of, series_at
from gateway.assistant.grammar.strategy.phrases import strategy_tokens
from gateway.assistant.grammar.tokens import Token, Tokens, tokens_of

_IT = "(it | this | that | [the | this | that | my] [last | new] (strategy | rule) | [the] [strategy] A [strategy])"
_PLEASE = "(please | ok | okay | now | then | let's | lets | great | [looks | sounds] good | perfect | ,)*"
_THANKS = "(please | thanks | now | for me | , | .)*"
_BARS = "(data | bars | candles | history | price (data | history) | historical (data | bars))"
_ORDERS = {
    "backtest": (
        f"[{POLITELY}] (backtest | back test | test | (run | do) (a | the "
        f"| another) backtest [on | of | for]) [{_IT}] [again] <period: ANY*?> [?]"
    ),
    "improve": f"[{POLITELY}] ([try to] (improve | optimise | optimize | tune) [{_IT}] | make {_IT} better) [?]",
    "activate": (
        "[yes [,]] ((activate | start | deploy | launch | run | resume | restart "
        f"| paper trade) {_IT} [on paper] | activate | turn {_IT} on | start paper trading [it])"
    ),
    "stop": f"(stop | deactivate | disable | turn off | pause) {_IT} | turn {_IT} off",
    "list": (
        "[(list | show) [me] [F]] [my | the] [active | running] strategies [?] | (what "
        "| which) strategies (do (i | we) have | are (there | running | active)) [?] "
        "| what are my strategies [?] | is (the | my) strategy (running | active) [?]"
    ),
    "bars": (
        f"((what | which | how much | how many) {_BARS} (do (you | we | i) have | (is | are) (there | stored "
        f"| available)) | do (you | we) have [any] {_BARS} | (list | show) [me] [the | my "
        f"| your] {_BARS}) [(for | on | of) <ticker: T>] [?] | (what | which) <named: T> {_BARS} do you have [?]"
    ),
}
_COMMANDS = tuple((verb, f"{_PLEASE} ({words}) {_THANKS}") for verb, words in _ORDERS.items())
_EXPLAIN = (
    "[please] (what (is | are | does) | what's | whats | explain | define | how does "
    "| tell me about) <what: ANY ANY*?> [indicator] [average | work | measure] [? | .]"
)
_FAMILIES = (("bb_middle", "[the | a] bollinger"), ("", "[the] indicators"))
_LISTS_INDICATORS = (
    "(what | which) indicators (are (there | available | supported) | do you (have | know | support) "
    "| can i use) [?] | list [the] indicators [.]"
)
_LONGEST = 200


def read_command(text: str, vocabulary: Vocabulary) -> Command | None:
    if len(text) > _LONGEST:
        return None
    tokens = _with_name(tokens_of(text, vocabulary), text, vocabulary.strategies)
    if not (found := first_match(_COMMANDS, tokens)):
        return _explanation(strategy_tokens(text, vocabulary))
    verb, parts = found
    period = period_of(parts["period"], vocabulary) if "period" in parts else ()
    subject = next((it.value for it in tokens if it.shape in ("A", "T")), "")
    return None if period is None else Command(verb, subject, period)  # type: ignore[arg-type]


def _with_name(tokens: Tokens, text: str, names: frozenset[str]) -> Tokens:
    # The first word is the verb, whatever a strategy is called.
    words = list(re.finditer(r"\w(?:[\w.-]*\w)?", text))[1:]
    if not (name := next((it for it in words if it[0] in names and it[0] not in ("it", "the", "strategy")), None)):
        return tokens
    before, after = [it for it in tokens if it.end <= name.start()], [it for it in tokens if it.start >= name.end()]
    return [*before, Token("A", *name.span(), name[0]), *after]


def _explanation(tokens: Tokens) -> Command | None:
    if match(_LISTS_INDICATORS, tokens) is not None:
        return Command("explain")
    if not (what := (match(_EXPLAIN, tokens) or {}).get("what")):
        return None
    if family := first_match(_FAMILIES, what):
        return Command("explain", family[0])
    series = series_at("", what)
    # "What is the price?" asks for a quote.
    is_indicator = series and series[1] == len(what) and series[0].value not in ("close", "open", "high", "low")
    return Command("explain", name_of(series[0].value)) if series and is_indicator else None
