"""A notice as a message for a person. It is plain text, in which no value can mention anyone or start markup."""

import re
from typing import Any

from contracts.findings import printable, shortened
from gateway.config.notify import EventType
from gateway.notify.notices import Notice

_ORDER = "{action} {quantity} {ticker}"
# A title and a body. `advice` comes from `_ADVICE`.
_TEMPLATES: dict[EventType, tuple[str, str]] = {
    "question.opened": (
        "{account}: an order for {ticker} waits for you",
        "{text}\nAnswer by {expires_at}, or it is not placed.",
    ),
    "question.expired": ("{account}: the question about {ticker} expired", "{advice}"),
    "control.changed": ("{target} is {state}", "{setter}: {reason}\n{advice}"),
    "exit.fired": ("{account}: {trigger} on {ticker} fired", f"The {{by}}'s order is to {_ORDER}."),
    "exit.held": (
        "{account}: an exit on {ticker} cannot close",
        "The price reached its level, and the position is still open ({code}).\n{advice}",
    ),
    "order.filled": (
        "{account}: a fill in {ticker}",
        f"The order to {_ORDER} has filled {{filled_quantity}} at {{fill_price}}.",
    ),
    "order.unknown": (
        "{account}: an order for {ticker} may or may not be at the broker",
        f"Look there for order {{order}}, to {_ORDER}, and resolve it in the console. It is not sent again.",
    ),
    "position.liquidated": (
        "{account}: {ticker} was liquidated",
        "A position of {quantity} ran out of margin, and was closed at {price}.",
    ),
    "drift.found": (
        "{account}: the books differ from the broker",
        "{differences}\nFind the cause. If the broker is right, adopt its figures in the console.",
    ),
    "quote.suspect": (
        "The quote for {ticker} is suspect",
        "The feed says {price}, after {believed}. Nothing trades at that price until it is confirmed. Check the feed.",
    ),
    "rejections.burst": (
        "{account}: {count} rejections since {since}",
        "The most frequent: {codes}. See what changed in the bot, its model or its prompt.",
    ),
}
_CHECK_THE_FEED = "Check the feed, or close the position yourself."
_ADVICE = {
    "control.changed halted": "No order is placed, and the gateway fires no stop, until an operator resumes it.",
    "control.changed reducing": "Until it is resumed, no position is opened or added to.",
    "control.changed active": "Any other halt still applies.",
    "exit.held halted": "To let it close, resume trading or set reducing.",
    "exit.held restored": "To let it close, check the account and resume it.",
    "exit.held trading_hours": "It closes when the market opens, if the price is still past its level.",
    "exit.held one_sided_quote": _CHECK_THE_FEED,
    "exit.held stale_quote": _CHECK_THE_FEED,
    "exit.held suspect_quote": _CHECK_THE_FEED,
    "exit.held wide_spread": _CHECK_THE_FEED,
    "exit.held": "It keeps trying. Remove the cause, or close the position yourself.",
    "question.expired restored": "The store was restored. It may have been answered since the backup: check the books.",
    "question.expired": "It closed with no answer, so its order was not placed.",
}
_IF_UNKNOWN = {"ticker": "a ticker", "trigger": "an exit"}
# Some services find mentions, commands and links even in plain text, so these become characters that only look alike.
_LOOKALIKES = str.maketrans("@#<>*`~[]|\\/&", "＠＃‹›∗ˋ∼［］∣∖∕＆")
_DOT_OF_A_HOST = re.compile(r"(?<=\w)[.。．｡](?=[^\W\d_]{2})|\.(?=\d+\.\d+\.\d)")
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")
_LONGEST_VALUE = 400


def message_for(notice: Notice, link: str) -> tuple[str, str]:
    """A title and a body. The body has the time, since a message can be days late."""
    data = notice.data | {key: words for key, words in _IF_UNKNOWN.items() if not notice.data.get(key)}
    case = "restored" if data.get("restored") else data.get("code") or data.get("state")
    data["advice"] = _ADVICE.get(f"{notice.type} {case}") or _ADVICE.get(notice.type)
    if notice.type == "control.changed":
        target = "All trading" if data["scope"] == "all" else f"The {data['scope']} {data['name']}"
        setter = f"Tripped by {data['tripped']}" if data["tripped"] else f"Set by {data['by']}"
        data |= {"target": target, "setter": setter}
    title, body = (it.format_map({key: _shown(value) for key, value in data.items()}) for it in _TEMPLATES[notice.type])
    return title, f"{body}\n{_shown(notice.time)}\n{link}"


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        value = ", ".join(f"{key} ({count})" for key, count in value.items())
    elif isinstance(value, list):
        value = "; ".join(value)
    elif hasattr(value, "strftime"):
        value = f"{value:%d %b %H:%M} UTC"
    text = shortened(printable(str(value)), _LONGEST_VALUE).translate(_LOOKALIKES)
    return _EMPHASIS.sub("＿", _DOT_OF_A_HOST.sub("․", text))
