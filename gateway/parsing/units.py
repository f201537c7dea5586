"""Objects to a `pct` such as 0.15 whose reasoning speaks of 15%. It is never converted."""

import re
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from contracts.amounts import HUNDRED, plain
from contracts.dialects import folded
from contracts.findings import Finding, finding
from gateway.parsing.fields import is_commentary
from gateway.parsing.quoting import quoted

_PERCENTAGE = re.compile(r"(?<![\d.,])(\d{1,3}+(?:[.,]\d{1,6}+)?|\.\d{1,6}+) ?(?:[%％]|per ?cent\b|pct\b)")
_SHARE_IN_WORDS = re.compile(
    r"\b(?:sell|trim|cut|clos|exit|liquidat|tak|reduc|us|put|invest|deploy|allocat)\w*+(?: \w++){0,2}? "
    r"(half|a quarter|a tenth|a fifth|everything|the (?:entire|whole|full) (?:position|holding|stake))\b"
    r"(?! (?:of )?(?:a|one) (?:per ?cent|point))"
)
_PERCENTAGE_IN_WORDS = re.compile(
    r"(?<![\w-])(?<!ty )(?<!point )"
    r"(half|a quarter|a tenth|a fifth|five|ten|fifteen|twenty(?:[ -]five)?|thirty|forty|fifty)"
    r"(?: per ?cent\b| of (?:the |my |our )?(?:available )?(?:cash|position|holding|portfolio))"
)
_PERCENT_IN = {
    "half": 50, "a quarter": 25, "a tenth": 10, "a fifth": 20, "five": 5, "ten": 10, "fifteen": 15, "twenty": 20,
    "twenty five": 25, "thirty": 30, "forty": 40, "fifty": 50,
}  # fmt: skip
# A percentage is taken for the size unless the words next to it make it a move, a level or the odds.
_MARKET_BEFORE = re.compile(
    r"(?:\b(?:up|down|r[io]sen?|rose|f[ae]ll(?:en)?|gr[eo]wn?"
    r"|(?:gain|dropp?|rall|surg|jump|climb|declin|return|yield|retrac)\w*"
    r"|lost|beat|missed|growth|margins?|volatility|vol|rsi|confidence|probability|odds|upside|downside|drawdown"
    r"|stop(?:.loss)?|profit|inflation)"
    r"(?: (?:of|by|is|are|at|about|nearly|over|almost|around|another|only))*:? ~?|[+−]|\s-)\Z"
)
_MARKET_AFTER = re.compile(
    r" (?:\w++ )?(?:upside|downside|gains?|loss|rally|drop|fall|rise|run|move|surge|jump|decline|pullback|correction"
    r"|dip|retrace\w*|fib\w*|drawdown|returns?|growth|yield|margins?|discount|premium|volatility|chance|probability|odds"
    r"|confiden\w+|sure|stop|ytd|yoy|higher|lower)\b| (?:above|below|off (?:its|the) (?:high|low|peak)|this year)"
)
_NEAR = 40
_MOST_MENTIONS = 8
_LONGEST_REASON = 4000


def unit_objection(pct: Decimal, written: object, others: dict[str, Any], field: str = "pct") -> Finding | None:
    """`unit_ambiguous` if a reason among the action's `others` shows `pct` to be a fraction. "0.15%" passes."""
    if pct > 1 or (isinstance(written, str) and written.rstrip().endswith(("%", "％"))):
        return None
    reasons = reasons_in(others)
    meant = pct * HUNDRED
    key = next((key for key, text in reasons.items() if _gives_as_size(text, meant)), None)
    if key is None or any(_gives_as_size(text, pct) for text in reasons.values()):
        return None
    why = f"it means {plain(pct)}%, but {quoted(key)} speaks of {plain(meant)}%"
    return finding("unit_ambiguous", key=field, given=plain(pct), why=why)


def reasons_in(fields: dict[str, Any]) -> dict[str, str]:
    """The text of each field that gives a reason, in lower case."""
    return {key: _text(value) for key, value in fields.items() if _is_a_reason(key)}


def _is_a_reason(key: str) -> bool:
    return is_commentary(key) and not folded(key).startswith(("confidence", "conviction", "sentiment"))


def _text(value: Any) -> str:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return "\n".join(part for part in parts if isinstance(part, str))[:_LONGEST_REASON].lower()


def _gives_as_size(text: str, percent: Decimal) -> bool:
    if any(_in_words(it) == percent for it in _SHARE_IN_WORDS.finditer(text)):
        return True
    mentions = chain(
        (it for it in _PERCENTAGE.finditer(text) if Decimal(it[1].replace(",", ".")) == percent),
        (it for it in _PERCENTAGE_IN_WORDS.finditer(text) if _in_words(it) == percent),
    )
    return any(
        not _MARKET_AFTER.match(text, it.end()) and not _MARKET_BEFORE.search(text, it.start() - _NEAR, it.start())
        for it in islice(mentions, _MOST_MENTIONS)
    )


def _in_words(found: re.Match[str]) -> int:
    return _PERCENT_IN.get(found[1].replace("-", " "), 100)
