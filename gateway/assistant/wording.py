"""Formats a draft for reading back, and holds the fixed replies. Its only account data is a cancel's orders."""

import re

from contracts.amounts import plain
from contracts.codes import CODES
from gateway.assistant.grammar.values import REDUCING
from gateway.assistant.leverage import position_size
from gateway.assistant.state import Draft, Item, Value
from gateway.assistant.strategy.wording import details_of, title_of

ADVICE = "I do not give investment advice. I can place the orders and set the limits that you state."
HELP = (
    'Give orders ("sell half my GLD and put 10% into SPY, 2% stop") or limits ("cap positions at 20%"), ask for a'
    ' replay ("replay the last 6 months with that cap"), say "cancel my SPY order", "move my stop on GLD to 190" or'
    ' "pause", or ask "why was that rejected?". I read back'
    " what I understood, and nothing happens until you confirm. A margin or perpetual account also takes"
    ' "short 10 SPY, 2% stop" and "cover half my SPY", and a perpetual one "long 0.1 BTC at 5x".'
    ' State a strategy as in "buy 5 QQQ on daily bars when RSI is below 30, sell when it is above 70", and then say'
    ' "backtest it", "improve it", "stop the strategy" or "list my strategies".'
)
CONFIRM = 'Nothing has happened yet. Say "yes" to confirm, "no" to discard it, or change a term.'
CONFIRM_CANCEL = 'Nothing has happened yet. Say "yes" to confirm, or "no" to discard this and cancel no order.'
CANCEL_WHAT = 'Nothing was done. "Cancel" could mean the working order, or this draft.'
HOW_TO_CANCEL = 'No working order was cancelled. To cancel one, say just "cancel my order" or "cancel my SPY order".'
HOW_TO_SET_EXITS = 'For a position, say as in "move my stop on GLD to 190". An exit is removed in the console.'
HOW_TO_LEVER = 'State a leverage with its entry, as in "long 0.1 BTC at 5x", or cap it with "max leverage 5".'
NOT_SHOWN = "This draft has not been shown to you as it stands."

_SOURCES = {"derived": "from an earlier message", "defaulted": "by default"}
_PCT_OF = dict.fromkeys(("buy", "short"), " of available cash") | dict.fromkeys(REDUCING, " of the position")
_VERBS = {"set_exits": "Set exits on the whole position in", "short": "Sell short", "cover": "Buy to cover"}
_EXTRAS = {
    "leverage": "leverage",
    "limit_price": "limit price",
    "time_in_force": "in force",
    "stop_loss": "stop",
    "take_profit": "take profit",
    "trailing_stop": "trailing stop",
}

_KEYS = re.compile(r"\b[a-z]+(?:_[a-z]+)+\b")


def code_in_words(code: str) -> str:
    return code.removesuffix("_pct").replace("_", " ")


def in_prose(message: str) -> str:
    """A finding's message, with the names of fields and codes as words. A setting keeps the key that it is set by."""
    return _KEYS.sub(lambda it: _EXTRAS.get(it[0]) or (code_in_words(it[0]) if it[0] in CODES else it[0]), message)


def in_words(item: Item) -> str:
    values = item.values
    if item.kind == "order":
        return _order(values)
    if item.kind == "cancel":
        return f"Cancel {'working orders' if item.gaps or item.working[1:] else 'a working order'}"
    if item.kind in ("strategy", "stop"):
        return title_of(item)
    if item.kind == "pause":
        return "Halt this account, and cancel its working orders"
    if item.kind == "words" or item.limit is None:
        return f'"{item.words}"'
    value = values.get(item.limit, "?")
    if item.limit == "restricted":
        return f"{'Stop restricting' if item.kind == 'lift' else 'Restrict'} {value}"
    return f"Lift {name_of(item)}" if item.kind == "lift" else f"Set {name_of(item)} to {value}"


def name_of(limit: Item) -> str:
    scope = limit.values.get("ticker") or limit.values.get("group")
    return f"{limit.limit} for {scope}" if scope else str(limit.limit)


def _order(values: dict[str, str]) -> str:
    action = values.get("action", "buy or sell")
    sizes = {"pct": "{}%" + _PCT_OF.get(action, ""), "quantity": "{} units", "notional": "{} in value"}
    if "leverage" in values:
        sizes["pct"] += " as margin"
    if values.get("basis") == "margin" and "notional" in values:
        size = f" for a position of {plain(position_size(values))}" if "leverage" in values else ""
        sizes["notional"] = "{} of margin" + size
    parts = [label.format(values[name]) for name, label in sizes.items() if name in values]
    parts += [f"{label} {values[name]}" for name, label in _EXTRAS.items() if name in values]
    verb = _VERBS.get(action, action.capitalize())
    return ", ".join([f"{verb} {values.get('ticker', '?')}", *parts])


def defaults_of(item: Item) -> tuple[Value, ...]:
    """The defaults that admission applies to an order. A size is never one of them."""
    values = item.values
    if (
        item.kind != "order"
        or values.get("action") in ("hold", "set_exits")
        or {"limit_price", "order_type"} & values.keys()
    ):
        return ()
    return (Value("order_type", "market", "defaulted"),)


def with_sources(fields: tuple[Value, ...]) -> str:
    return "; ".join(
        f"{it.name} {it.value} ({_SOURCES.get(it.provenance) or f'you said {quoted(it.words or it.value)}'})"
        for it in fields
    )


def read_back(draft: Draft, account: str) -> list[str]:
    lines = [f"The draft, for {account}:"] if draft.items else []
    for number, item in enumerate(draft.items, 1):
        lines.append(f"{number}. {in_words(item)}")
        lines += [f"   - {it.label}" for it in item.working if not item.gaps]
        if item.kind in ("strategy", "stop"):
            lines += [f"   {line}" for line in details_of(item)]
        elif fields := (*item.fields, *defaults_of(item)):
            lines.append(f"   {with_sources(fields)}")
    lines += [f"Left out: {in_prose(why.message)}." for item in draft.blocked if (why := item.block)]
    lines += [f"Note: {in_prose(note.message)}." for note in draft.notes]
    if draft.unread:
        lines.append(f"I could not read {', '.join(map(quoted, draft.unread))}, and took nothing from those words.")
    return lines


def question_in(draft: Draft) -> tuple[str, tuple[str, ...]] | None:
    if not draft.open_gap:
        return None
    gap = draft.open_gap[1]
    return f"{gap.finding.message}. Which do you mean?", tuple(option.label for option in gap.options)


def closing_lines(draft: Draft) -> list[str]:
    """The end of a read-back: the open question, or the request to confirm."""
    if not (question := question_in(draft)):
        return [CONFIRM_CANCEL if draft.cancels else CONFIRM]
    options = (f"({number}) {label}" for number, label in enumerate(question[1], 1))
    lines = [question[0], *options]
    return lines if draft.offered else [" ".join(lines)]


def quoted(words: str) -> str:
    return f'"{words}"'
