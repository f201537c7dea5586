"""Finds the words of a message that are about its strategy and no part of it: an introduction, and a backtest."""

from collections.abc import Sequence
from itertools import groupby, pairwise

from msgspec.structs import replace

from gateway.assistant.grammar import tokens as order_tokens
from gateway.assistant.grammar.meaning import Field, Span, Vocabulary
from gateway.assistant.grammar.non_orders import why_no_strategy
from gateway.assistant.grammar.patterns import fits, longest_prefix, match, mentions
from gateway.assistant.grammar.periods import period_of
from gateway.assistant.grammar.strategy.lexicon import NAMED_LENGTHS
from gateway.assistant.grammar.strategy.meaning import Clause, Phrase
from gateway.assistant.grammar.tokens import Tokens, span_of

_BACKTEST = (("", "(backtest | test) [it | this | that | (the | this) strategy] [bar | range] [:]"),)
_LONGEST_PERIOD = 20
_INTRODUCES = "i've | strategy | idea | something | help | beginner"
_TERMS = {"T": "ticker", "H": "timeframe", **dict.fromkeys(NAMED_LENGTHS, "timeframe")}
_PREPOSITION = "in | on | for | with | at | near | while"
# Any of these may be part of a rule.
_MAY_MATTER = (
    "N | P | D | K | L | C | X | volume | price | above | below | when | unless | until | only | except | skip "
    "| during | before | after | short | sell | exit | close | stop | target | trailing | risk | half | day~ "
    "| morning~ | afternoon~ | overnight | expiry | earnings | news | uptrend | downtrend | trending | option~ "
    "| futures | friend | he | she | heikin | renko | margin | leverage | monday~ "
    "| tuesday~ | wednesday~ | thursday~ | friday~ "
    "| (for | last | past | first | in | every) H | H (rsi | ema | sma | ma | high | low | moves)"
)


def without_period(tokens: Tokens, text: str, vocabulary: Vocabulary) -> tuple[Tokens, tuple[Field, ...]]:
    """Takes out the period in "and backtest the last 6 months"."""
    for at, it in enumerate(tokens):
        if it.shape not in ("backtest", "test") or not (found := longest_prefix(_BACKTEST, tokens[at:])):
            continue
        start = at + found[2]
        for end in range(min(len(tokens), start + _LONGEST_PERIOD), start, -1):
            first, last = span_of(tokens[start:end])
            words = _in_full(order_tokens.tokens_of(text[first:last], vocabulary))
            if period := period_of(words, vocabulary):
                end += 2 * fits("of (data | bar | history)", tokens[end : end + 2])
                return [*tokens[: at + 1], *tokens[end:]], tuple(replace(each, span=(first, last)) for each in period)
        break
    return tokens, ()


def _in_full(words: Tokens) -> Tokens:
    """Puts in the word that "for 6 months" or "2025-01-01 to 2025-06-30" leaves out. "On 1 day" may name the bars."""
    if found := match("[for | over] <length: N (day~ | week~ | month~ | quarter~ | year~)>", words):
        return [replace(words[0], shape="last"), *found["length"]]
    return [replace(words[0], shape="from"), *words] if fits("Y to Y", words) else words


def _has_qualifier(title: Tokens) -> bool:
    """As "in a bear market" is, and "on SPY" is not."""
    return any(fits(_PREPOSITION, [it]) and after.shape not in _TERMS for it, after in pairwise(title))


def past_introduction(
    clauses: Sequence[Clause], tokens: Tokens, text: str, vocabulary: Vocabulary
) -> tuple[list[Clause], tuple[Span, ...]]:
    """Passes over a title or an introduction before the rule, but for the instrument and the bars that it names."""
    kinds = ({it.kind for it in clause.phrases or ()} for clause in clauses)
    rule = next((at for at, it in enumerate(kinds) if it & {"marker", "comparison"}), 0)
    end = max((at + 1 for at, it in enumerate(clauses[:rule]) if it.mark.kind == "end"), default=0)
    read, passed_over = list(clauses), list[Span]()
    for at, it in enumerate(clauses[:end]):
        start, stop = it.span
        words = [each for each in tokens if start <= each.start < stop]
        is_title = at == 0 and fits("ANY* :", words) and mentions("T", words) and not _has_qualifier(words)
        if (
            it.phrases is not None
            or not (is_title or mentions(_INTRODUCES, words))
            or mentions(_MAY_MATTER, words)
            or any(each.shape == "T" and not each.listed for each in words)
            or why_no_strategy(order_tokens.tokens_of(text[start:stop], vocabulary))
        ):
            continue
        terms = (
            Field(name, each.value or NAMED_LENGTHS[each.shape], span=span_of([each]))
            for each in words
            if (name := _TERMS.get(each.shape))
        )
        read[at] = replace(it, phrases=(Phrase("terms", it.span, fields=tuple(terms)),))
        runs = groupby(words, key=lambda each: each.shape in (*_TERMS, ":", "on", "in", "for"))
        passed_over += [span_of(list(run)) for is_read, run in runs if not is_read]
    return read, tuple(passed_over)
