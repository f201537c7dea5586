"""Builds the request for each client method, with no I/O. `Client` and `AsyncClient` wrap these functions."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode
from uuid import uuid4

from contracts.adjustments import Adjustments
from contracts.decisions import Decision
from contracts.loop import Loop
from contracts.market import Quote
from contracts.orders import OrderStatus
from contracts.views import Headroom, Instructions, OrderPage, OrderRecord, PortfolioView, QuotesTaken
from gateway.clients.encoding import ModelResponse, json_body, response_body
from gateway.clients.settings import Settings

Result = TypeVar("Result")
Price = Decimal | str | int | float

# HTTP drops the spaces around a header's value, which would make two keys one.
_KEY_SHAPE = re.compile(r"(?! )[ -~]{1,255}(?<! )")


class Submitted(Decision, frozen=True, kw_only=True):
    replayed: bool = False
    """The key had been used for this request. This is the first decision, and nothing more was traded."""


class Proposed(Submitted, frozen=True, kw_only=True):
    loop: Loop


@dataclass(frozen=True)
class Call(Generic[Result]):
    method: str
    path: str
    result: type[Result]
    body: bytes | None = None
    changes: bool = False
    """Whether it changes state, so that a lost reply makes its outcome unknown."""
    key: str | None = None
    repeatable: bool = True
    """Whether a retry is safe after an attempt that may have reached the gateway."""
    timeout: float | None = None


def check(
    settings: Settings,
    response: ModelResponse,
    *,
    model: str | None = None,
    prompt: str | None = None,
    dialect: str | None = None,
    supports: Iterable[str] = (),
) -> Call[Decision]:
    """Apply the contract alone. Nothing executes. Given an account, the response is read as `submit` would read it.

    Args:
        supports: The kinds of action that your executor carries out, of `targets`, `exits`, `cancel` and `shorts`.
    """
    labels = {"bot": settings.bot, "model": model, "prompt": prompt}
    query = _query(account=settings.account, **labels, dialect=dialect, supports=_kinds(supports))
    return Call("POST", f"/v1/check{query}", Decision, response_body(response))


def submit(
    settings: Settings,
    response: ModelResponse,
    *,
    dry_run: bool = False,
    atomic: bool = False,
    model: str | None = None,
    prompt: str | None = None,
    dialect: str | None = None,
    idempotency_key: str | None = None,
) -> Call[Submitted]:
    """Admit a model's response and execute its orders. A rejected action is a verdict, and raises nothing.

    Args:
        response: Text, bytes, a dict or list, or an SDK's whole reply, whose stop reason is then checked too.
        dry_run: Show the orders that would be placed, and change nothing.
        atomic: Admit every action or none.
        model: A label for the record and the statistics, as is `prompt`.
        dialect: How to read the response, if not as the account does.
        idempotency_key: Made anew if left out. Give your own to stay safe across a restart of the bot.
    """
    flags = _flags(dry_run=dry_run, atomic=atomic)
    query = _query(**flags, bot=settings.bot, model=model, prompt=prompt, dialect=dialect)
    path, key = f"{_account(settings)}/decisions{query}", _key(idempotency_key)
    return Call("POST", path, Submitted, response_body(response), changes=not dry_run, key=key)


def propose(
    settings: Settings,
    messages: Sequence[Mapping[str, Any]],
    *,
    atomic: bool = False,
    model: str | None = None,
    prompt: str | None = None,
    dialect: str | None = None,
    budget: Mapping[str, float] | None = None,
    parameters: Mapping[str, Any] | None = None,
    idempotency_key: str | None = None,
    timeout: float = 120,
) -> Call[Proposed]:
    """Have the gateway ask its model, repair what is rejected, and execute the result.

    Args:
        messages: As in a chat completion.
        model: The model to ask, if not the configured one.
        budget: Lowers `max_calls`, `max_repairs` or `seconds`.
        parameters: For the model, such as `{"temperature": 0}`.
        timeout: Keep it above the budget's seconds, since hanging up cancels the loop.
    """
    query = _query(**_flags(atomic=atomic), bot=settings.bot, prompt=prompt, dialect=dialect)
    given = {"messages": messages, "model": model, "budget": budget}
    body = json_body({**(parameters or {}), **{name: it for name, it in given.items() if it is not None}})
    path, key = f"{_account(settings)}/proposals{query}", _key(idempotency_key)
    return Call("POST", path, Proposed, body, changes=True, key=key, timeout=timeout)


def answer(settings: Settings, question_id: str, option: str) -> Call[Decision]:
    """Settle a pending verdict's question. Its action is admitted again, as a new decision."""
    path = f"/v1/questions/{_segment('question_id', question_id)}/answer"
    return Call("POST", path, Decision, json_body({"option": option}), changes=True)


def portfolio(settings: Settings) -> Call[PortfolioView]:
    """Cash, positions, protective exits and P&L. Its `text` is for a prompt, and has the working orders too."""
    return Call("GET", f"{_account(settings)}/portfolio{_query(bot=settings.bot)}", PortfolioView)


def headroom(settings: Settings) -> Call[Headroom]:
    """What is left under each limit, as data and as `text` for a prompt."""
    return Call("GET", f"{_account(settings)}/headroom{_query(bot=settings.bot)}", Headroom)


def adjustments(settings: Settings) -> Call[Adjustments]:
    """The latest liquidations, funding payments, borrow fees, splits and income, the newest first."""
    return Call("GET", f"{_account(settings)}/adjustments", Adjustments)


def schema(settings: Settings, *, dialect: str | None = None, supports: Iterable[str] = ()) -> Call[Instructions]:
    """What the account accepts: a `response_format` for OpenAI's strict mode, its `schema`, and a `prompt`.

    Args:
        supports: The kinds of action to offer beside buy, sell and hold, of `targets`, `exits`, `cancel` and
            `shorts`. A cash account is never offered `shorts`.
    """
    query = _query(bot=settings.bot, dialect=dialect, supports=_kinds(supports))
    return Call("GET", f"{_account(settings)}/schema{query}", Instructions)


def orders(
    settings: Settings,
    *,
    working: bool = False,
    status: OrderStatus | None = None,
    before: str | None = None,
    limit: int | None = None,
) -> Call[OrderPage]:
    """One page of the account's orders, the newest first. `working` keeps those that can still fill."""
    query = _query(**_flags(working=working), status=status, before=before, limit=limit)
    return Call("GET", f"{_account(settings)}/orders{query}", OrderPage)


def cancel(settings: Settings, order_id: str) -> Call[OrderRecord]:
    """Cancel a working order."""
    return Call("DELETE", f"/v1/orders/{_segment('order_id', order_id)}", OrderRecord, changes=True)


def quotes(settings: Settings) -> Call[dict[str, Quote]]:
    """The latest believed quote of each ticker. An order for any other ticker is `no_quote`."""
    return Call("GET", "/v1/quotes", dict[str, Quote])


def put_quotes(
    settings: Settings, quotes: Mapping[str, Price | Mapping[str, Price | datetime]], *, confirm: bool = False
) -> Call[QuotesTaken]:
    """Set quotes, all or none: a price for each ticker, or its `bid`, `ask` and optional `time`.

    Beside a perpetual's `bid` and `ask`, `funding_rate_pct` is what longs pay shorts at each interval.

    Args:
        confirm: Accept them even past `max_quote_jump_pct`. Only an operator may.
    """
    path = f"/v1/quotes{_query(**_flags(confirm=confirm))}"
    # A quote without a time is dated on arrival, so a late repeat would pass an old price off as new.
    return Call("PUT", path, QuotesTaken, json_body(quotes), changes=True, repeatable=False)


def _account(settings: Settings) -> str:
    if settings.account is None:
        raise ValueError("this call needs an account; give the client account=, or set ORDERGATE_ACCOUNT")
    return f"/v1/accounts/{_segment('account', settings.account)}"


def _segment(name: str, value: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} takes a str, not {type(value).__name__}")
    if not value.strip("."):
        raise ValueError(f"{name} cannot be {value!r}")
    return quote(value, safe="")


def _flags(**flags: bool) -> dict[str, str]:
    """The true flags, for a query. Each must be a bool: `dry_run=None` from a lost setting must not trade."""
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise TypeError(f"{name} takes True or False, not {type(value).__name__}")
    return {name: "true" for name, value in flags.items() if value}


def _kinds(supports: Iterable[str]) -> str | None:
    """For a query. The gateway knows which kinds there are."""
    if isinstance(supports, str):
        raise TypeError(f"supports takes a list of names; write [{supports!r}]")
    return ",".join(supports) or None


def _query(**parameters: str | int | None) -> str:
    given = {name: value for name, value in parameters.items() if value is not None}
    return f"?{urlencode(given)}" if given else ""


def _key(given: str | None) -> str:
    if given is None:
        return str(uuid4())
    if not isinstance(given, str) or not _KEY_SHAPE.fullmatch(given):
        raise ValueError("idempotency_key takes 1 to 255 printable ASCII characters, with no space at either end")
    return given
