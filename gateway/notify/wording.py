"""A notice as a message for a person. It is plain text, in which no value can mention anyone or start markup."""

from typing import Any

from contracts.findings import printable, shortened
from gateway.config.notify import EventType
from gateway.notify.notices import Notice

_ORDER = "{action} {quantity} {ticker}"
_TEMPLATES: dict[EventType, tuple[str, str]] = {
    "question.opened": ("{account}: an order for {ticker} waits for you", "{text}\nIt expires at {expires_at}."),
    "question.expired": ("{account}: a question expired", "Nobody answered it, so its order was not placed."),
    "control.changed": ("{target} is {state}", "Set by {setter}: {reason}"),
    "exit.fired": ("{account}: an exit on {ticker} fired", f"The {{by}}'s order is to {_ORDER}."),
    "exit.held": ("{account}: an exit cannot sell", "Exit {exit} has reached its level, and is held by {code}."),
    "order.filled": (
        "{account}: a fill in {ticker}",
        f"The order to {_ORDER} has filled {{filled_quantity}} at {{fill_price}}.",
    ),
    "order.unknown": (
        "{account}: an order's fate is unknown",
        f"Look for order {{order}}, to {_ORDER}, at the broker.",
    ),
    "position.liquidated": ("{account}: {ticker} was liquidated", "A position of {quantity} was closed at {price}."),
    "drift.found": ("{account}: the books differ from the broker", "{differences}"),
    "quote.suspect": (
        "The quote for {ticker} is suspect",
        "The feed says {price}, after {believed}. It does not trade.",
    ),
    "rejections.burst": ("{account}: {count} rejections since {since}", "The most frequent: {codes}."),
}
# Some services find mentions, commands and links even in plain text, so these become characters that only look alike.
_LOOKALIKES = str.maketrans("@#<>*`~[]|\\/&", "＠＃‹›∗ˋ∼［］∣∖∕＆")
_LONGEST_VALUE = 400


def message_for(notice: Notice, link: str) -> tuple[str, str]:
    """A title and a body."""
    data = notice.data
    if notice.type == "control.changed":
        target = "All trading" if data["scope"] == "all" else f"The {data['scope']} {data['name']}"
        data = data | {"target": target, "setter": data["tripped"] or data["by"]}
    title, body = (it.format_map({key: _shown(value) for key, value in data.items()}) for it in _TEMPLATES[notice.type])
    return title, f"{body}\n{link}"


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        value = ", ".join(f"{key} ({count})" for key, count in value.items())
    elif isinstance(value, list):
        value = "; ".join(value)
    elif hasattr(value, "strftime"):
        value = f"{value:%H:%M} UTC"
    return shortened(printable(str(value)), _LONGEST_VALUE).translate(_LOOKALIKES)
