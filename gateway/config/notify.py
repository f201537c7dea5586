"""Where notifications go. It is not part of the policy, and holds only the names of the variables with the secrets."""

import re
from typing import Annotated, Any, Literal, get_args

from msgspec import Struct

from gateway.config.endpoints import Variable, checked_url
from gateway.config.values import Name, whole

EventType = Literal[
    "question.opened",
    "question.expired",
    "control.changed",
    "exit.fired",
    "exit.held",
    "order.filled",
    "order.unknown",
    "position.liquidated",
    "drift.found",
    "quote.suspect",
    "rejections.burst",
]
MOST_DESTINATIONS = 20
_ALL: frozenset[EventType] = frozenset(get_args(EventType))
_FOR_PEOPLE = _ALL - {"order.filled"}


def _webhook_url(value: Any) -> str:
    """It may have a query, as the hooks of many services do."""
    address, _, query = value.partition("?") if isinstance(value, str) else (value, "", "")
    checked_url(address)
    if not re.fullmatch(r"[!\"$-~]*", query):
        raise ValueError("must have a query of printable ASCII, with no space or #")
    return str(value)


class Destination(Struct, frozen=True):
    url: Annotated[str, _webhook_url] | None = None
    secret_env: Variable | None = None
    """These two make a Standard Webhook."""
    apprise_env: Variable | None = None
    """The variable with an apprise URL, which holds its token."""
    events: frozenset[EventType] | None = None
    accounts: frozenset[Name] | None = None
    burst: Annotated[int, whole(1, 1_000_000)] = 10
    """How many failures on one account within five minutes make a burst."""

    def __post_init__(self) -> None:
        if (self.url is None) == (self.apprise_env is None):
            raise ValueError("give url and secret_env for a webhook, or apprise_env for Slack, Telegram or e-mail")
        if (self.url is None) != (self.secret_env is None):
            raise ValueError("a webhook is always signed, so url and secret_env go together")
        if empty := [key for key in ("events", "accounts") if getattr(self, key) == frozenset()]:
            raise ValueError(f"with no {empty[0]} it would get nothing; list some, or leave the key out")

    def wants(self, type: EventType, account: str | None) -> bool:
        """What concerns no one account, such as a halt of everything, concerns each."""
        events = self.events or (_ALL if self.url else _FOR_PEOPLE)
        return type in events and (account is None or self.accounts is None or account in self.accounts)
