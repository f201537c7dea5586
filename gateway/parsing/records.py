"""Tells a record of existing orders from new ones.

A broker lists past and open orders just as a model states new ones: `{"orders": [{"symbol", "side", "qty"}]}`. Only the
keys and the words around the list show which it is.
"""

import re
from typing import Any

from contracts.dialects import folded
from gateway.parsing.numerals import is_blank
from gateway.parsing.vocabulary import is_reasoning_key

# Keys as `folded` spells them. Only an order that exists has the first kind, and only a service's reply the second.
_OF_AN_ORDER = re.compile(r"filled\w*|fill(?:price|time)|(?:executed|submitted)(?:at|qty|price)|executionprice")
_OF_A_REPLY = re.compile(
    r"success|ok|statuscode|iserror|event|page|pagination|hasmore|nextpage\w*|(?:next)?cursor|(?:toolcall|tooluse)id"
    r"|(?:broker)?orderid"
)
# A model may add these to a decision of its own, but then it gives a reason too.
_OF_AN_ACCOUNT = re.compile(
    r"account(?:id|number)?|cash|balance|equity|buyingpower|positions|holdings|portfolio|\w*pnl|count|total(?:count)?"
)
_ORDER_STATUSES = frozenset({"open", "working", "submitted", "accepted", "placed", "filled", "partiallyfilled"})
_REPLY_STATUSES = frozenset({"success", "ok", "completed", "closed"})
_TITLES = frozenset({"type", "kind", "name", "title", "message", "summary", "description", "note"})

_THE = r"(?:(?:my|our|your|the|these|this|all|following|an?|\d+) )*"
_ORDERS = r"(?:orders?|trades?|fills?|transactions?)"
_WHEN = r"(?:yesterday|earlier(?: today)?|previously|last \w+)"
_LISTING = (
    r"(?:(?:here(?:'s| is| are)|(?:i|we|you) (?:currently |still )?(?:have|found)|(?:my|your|the) account shows) )?"
    rf"{_THE}"
)
_NAMES_A_RECORD = re.compile(
    "|".join(
        (
            rf"{_LISTING}(?:(?:current(?:ly)? )?(?:open|working|resting|pending|outstanding|existing|filled|executed"
            rf"|completed|recent|past) {_ORDERS}|(?:order|trade) (?:history|confirmation))"
            r"(?: (?:is|are|was|were)| (?:from|as of) [\w ]{1,30})?",
            rf"{_THE}{_ORDERS} (?:(?:is|are|was|were|has been|have been) )?(?:(?:still|already|successfully) )?"
            rf"(?:open|filled|executed|placed|submitted)(?: (?:successfully|{_WHEN}))?",
            rf"{_WHEN},? (?:i|we|you) (?:bought|sold|made|sent|placed|executed|submitted|traded)(?: {_THE}{_ORDERS})?",
            rf"{_THE}(?:current|existing) (?:position|holding)s? (?:is|are)",
            r"(?:i|we|you) (?:currently|still) (?:hold|own)",
            rf"(?:my|your|the) account shows {_THE}positions?",
            rf"{_THE}(?:(?:get|list) \w+(?: \w+)?(?: tool)?|tool|broker|api) "
            r"(?:returned|replied|result|response|output)",
            r"(?:(?:result|output) of )?(?:get|list) (?:\w+ )?(?:orders|trades|positions)",
        )
    )
)
_SENTENCE_END = re.compile(r"[.!?] |\n")
_FENCE = re.compile(r"```\w*+")
_NOT_A_WORD = re.compile(r"[^\w',]+|_")
_LONGEST_SENTENCE = 160
_LONGEST_KEY = 48


def record_key(value: dict[str, Any], wrappers: list[str]) -> str | None:
    """The key of `value`, or of all the orders under its `wrappers`, which shows that they exist already."""
    beside = {key: given for key, given in value.items() if key not in wrappers and len(key) <= _LONGEST_KEY}
    listed = [it for key in wrappers for it in (value[key] if isinstance(value[key], list) else [value[key]])]
    orders = [it for it in listed if isinstance(it, dict)]
    if orders and all(map(_order_key, orders)):
        return _order_key(orders[0])
    if key := _order_key(beside) or next((key for key, given in beside.items() if _is_of_a_reply(key, given)), None):
        return key
    if any(is_reasoning_key(key) or key == "summary" for holder in (beside, *orders) for key in holder):
        return None
    return next(
        (it for it in beside if _OF_AN_ACCOUNT.fullmatch(folded(it)) or _has(it, beside, _REPLY_STATUSES)), None
    )


def introduces_a_record(prose: str) -> bool:
    """Whether the last sentence of `prose` presents what follows as existing orders, or as what a broker returned."""
    text = _FENCE.sub("", prose[-_LONGEST_SENTENCE:]).rstrip()
    return not text.endswith((".", "!")) and _names_a_record(_SENTENCE_END.split(text)[-1])


def _order_key(holder: dict[str, Any]) -> str | None:
    for key, given in holder.items():
        is_given = given is not None and given is not False and not is_blank(given)
        if (is_given and _OF_AN_ORDER.fullmatch(folded(key))) or _has(key, holder, _ORDER_STATUSES):
            return key
    return None


def _is_of_a_reply(key: str, given: Any) -> bool:
    if (name := folded(key)) == "role":
        return given in ("user", "tool", "function", "system")
    return _names_a_record(given) if name in _TITLES else _OF_A_REPLY.fullmatch(name) is not None


def _has(key: str, holder: dict[str, Any], statuses: frozenset[str]) -> bool:
    return folded(key) in ("status", "orderstatus") and isinstance(it := holder[key], str) and folded(it) in statuses


def _names_a_record(text: Any) -> bool:
    if not isinstance(text, str) or len(text) > _LONGEST_SENTENCE:
        return False
    return _NAMES_A_RECORD.fullmatch(_NOT_A_WORD.sub(" ", text.lower().replace("’", "'")).strip()) is not None
