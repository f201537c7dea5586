"""Works out which orders a cancel is for: terms of the draft, working orders, or a question about which."""

import re

from msgspec.structs import replace

from contracts.findings import finding
from gateway.assistant.drafting import Items, Unclear, joined
from gateway.assistant.grammar.answers import read_answer
from gateway.assistant.grammar.cancels import read_description
from gateway.assistant.grammar.meaning import Answer, Gap, Option, Vocabulary
from gateway.assistant.grammar.names import candidates
from gateway.assistant.state import Item, Message, WorkingOrder

_MOST_ORDERS = 50
_VERB = re.compile(r"^\W*(please )?cancel\b", re.IGNORECASE)
_NOT_COMPARED = ("whose", "how_many")
_STAYS = {
    "other": "Orders that others placed are left working.",
    "exit": "A protective exit's sell is left working.",
}
_ALL_ORDERS = ' To take theirs in too, leave out "my".'


def with_cancels(
    held: Items, new: Items, message: Message, vocabulary: Vocabulary, working: tuple[WorkingOrder, ...], role: str
) -> tuple[Items, Items, list[str]]:
    """The draft's items, the cancels among them that are new, and remarks on orders that fit and are left out."""
    unplaced, cancels, remarks = [], [], []
    for item in new:
        drafted = _drafted(item, held)
        fitting = [it for it in working if _fits(item.values, it.values)]
        if is_named := not (fitting or drafted or item.ticker is None or item.ticker in vocabulary.tickers):
            meant = [item.values | {"ticker": it} for it in candidates(item.ticker or "", vocabulary)]
            fitting = [it for it in working if any(_fits(each, it.values) for each in meant)]
        chosen = _within_reach(item, fitting, role)
        left = [_stays(it.whose, role) for it in fitting if it.whose in _STAYS and it not in chosen]
        if chosen:
            cancels.append(_naming(item, chosen, fits_draft=bool(drafted), is_named=is_named))
        elif not drafted:
            what = "No order that you can cancel" if left else "No working order"
            advice = dict.fromkeys(left) or ["One that has filled cannot be cancelled."]
            raise Unclear(" ".join([f'{what} fits "{item.words}".', *advice]))
        unplaced += drafted
        remarks += left
    if unplaced:
        subjects = {it.subject for it in cancels}
        items = (*(it for it in held if it not in unplaced and it.subject not in subjects), *cancels)
    else:
        items = joined(held, tuple(cancels), message, vocabulary)
    return items, tuple(cancels), list(dict.fromkeys(remarks))


def read_choice(text: str, gap: Gap, offered: tuple[WorkingOrder, ...], vocabulary: Vocabulary) -> Answer | None:
    """The orders that an answer picks, by place or by description. It has none if the words fit several."""
    text = _VERB.sub("", text)
    # "The last one" and "both" do not count the option that leaves the term out.
    for options in (gap.options[: len(offered)], gap.options):
        if answer := read_answer(text, options, vocabulary):
            return answer
    described = read_description(text, vocabulary)
    if not described or not (chosen := tuple(at for at, it in enumerate(offered) if _fits(described, it.values))):
        return None
    if described.keys() <= set(_NOT_COMPARED):
        return None  # "Cancel all my orders" is a new instruction.
    return Answer(chosen if _is_settled(described, len(chosen)) else ())


def _fits(described: dict[str, str], order: dict[str, str]) -> bool:
    return all(order.get(name) == value for name, value in described.items() if name not in _NOT_COMPARED)


def _is_settled(described: dict[str, str], count: int) -> bool:
    return count == {"all": count, "both": 2}.get(described.get("how_many", ""), 1)


def _drafted(cancel: Item, held: Items) -> list[Item]:
    """The draft's own orders that the words fit. They were never placed, so they only leave the draft."""

    def described(order: dict[str, str]) -> dict[str, str]:
        return order | {"side": order.get("action", ""), "priced": "limit" if "limit_price" in order else "market"}

    orders = (it for it in held if it.kind == "order" and not it.sets_exits)
    found = [it for it in orders if _fits(cancel.values, described(it.values))]
    if cancel.ticker and len(found) > 1 and not _is_settled(cancel.values, len(found)):
        raise Unclear(f'"{cancel.words}" fits several terms of the draft. Name one as in "remove the second one".')
    return found


def _within_reach(cancel: Item, fitting: list[WorkingOrder], role: str) -> list[WorkingOrder]:
    """Only an operator reaches the orders of others, and with "my" only when none of their own fits."""
    own = [it for it in fitting if it.whose == "own"]
    if role != "operator" or (own and "whose" in cancel.values):
        return own
    return [it for it in fitting if it.whose != "exit"]


def _stays(whose: str, role: str) -> str:
    return _STAYS[whose] + _ALL_ORDERS * (whose == "other" and role == "operator")


def _naming(cancel: Item, orders: list[WorkingOrder], *, fits_draft: bool, is_named: bool) -> Item:
    if len(orders) > _MOST_ORDERS:
        advice = 'Name an instrument or a side, or say "pause" to halt the account and cancel them all.'
        raise Unclear(f'"{cancel.words}" fits more than {_MOST_ORDERS} orders. {advice}')
    if fits_draft:
        why = "it was taken for the draft's order, and may also mean one that is working"
    elif is_named:
        why = "it names no listed instrument, and these orders are for one like it"
    elif "whose" in cancel.values and orders[0].whose != "own":
        why = "you placed no such order, but others did"
    elif not _is_settled(cancel.values, len(orders)):
        why = "it does not say which of the working orders"
    else:
        return replace(cancel, working=tuple(orders))
    why += '; pick any, or say "all"' * (len(orders) > 1)
    # A label may come back after its question has expired, and must not read as a trade then.
    options = (*(Option(f"Cancel {it.label}", "order_id", it.id) for it in orders), Option("Cancel none"))
    gap = Gap(finding("ambiguous_scope", words=f'"{cancel.words}"', why=why), (0, 0), options=options)
    return replace(cancel, gaps=(gap,), working=tuple(orders))
