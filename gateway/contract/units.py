"""A `pct` that its own reason shows to be a fraction. It is rejected, and never converted."""

import re
from decimal import Decimal
from itertools import islice
from typing import Any

from contracts.amounts import HUNDRED, plain
from contracts.dialects import folded
from contracts.findings import Finding, finding
from gateway.contract.fields import is_commentary
from gateway.contract.quoting import quoted

_PERCENTAGE = re.compile(r"(?<![\d.,])(\d{1,3}+(?:[.,]\d{1,6}+)?|\.\d{1,6}+) ?(?:[%％]|per ?cent\b|pct\b)")
_SHARE_IN_WORDS = re.compile(
    r"\b(?:sell|trim|cut|clos|exit|liquidat|tak|reduc|us|put|invest|deploy|allocat)\w*+(?: \w++){0,2}? "
    r"(half|a quarter|a tenth|a fifth|everything|the (?:entire|whole|full) (?:position|holding|stake))\b"
    r"(?! (?:of )?(?:a|one) (?:per ?cent|point))"
)
_PERCENT_IN = {"half": 50, "a quarter": 25, "a tenth": 10, "a fifth": 20}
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


def unit_objection(pct: Decimal, written: object, others: dict[str, Any]) -> Finding | None:
    """`others` are the action's fields outside the contract. A pct that is written with its sign has one reading."""
    if pct > 1 or (isinstance(written, str) and written.rstrip().endswith(("%", "％"))):
        return None
    reasons = {key: _text(value) for key, value in others.items() if _is_a_reason(key)}
    meant = pct * HUNDRED
    key = next((key for key, text in reasons.items() if _gives_as_size(text, meant)), None)
    if key is None or any(_gives_as_size(text, pct) for text in reasons.values()):
        return None
    why = f"it means {plain(pct)}%, but {quoted(key)} speaks of {plain(meant)}%"
    return finding("unit_ambiguous", key="pct", given=plain(pct), why=why)


def _is_a_reason(key: str) -> bool:
    return is_commentary(key) and not folded(key).startswith(("confidence", "conviction", "sentiment"))


def _text(value: Any) -> str:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return "\n".join(part for part in parts if isinstance(part, str))[:_LONGEST_REASON].lower()


def _gives_as_size(text: str, percent: Decimal) -> bool:
    if any(_PERCENT_IN.get(words, 100) == percent for words in _SHARE_IN_WORDS.findall(text)):
        return True
    mentions = (it for it in _PERCENTAGE.finditer(text) if Decimal(it[1].replace(",", ".")) == percent)
    return any(
        not _MARKET_AFTER.match(text, it.end()) and not _MARKET_BEFORE.search(text, it.start() - _NEAR, it.start())
        for it in islice(mentions, _MOST_MENTIONS)
    )
