"""Reads the corporate actions that Alpaca's host for market data announces."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

from msgspec import Struct

from contracts.amounts import ONE
from contracts.corporate_actions import ActionType, CorporateAction, ratio_of
from executors.alpaca.client import Client
from executors.alpaca.rate_limit import Budget
from executors.protocol import BrokerError
from executors.symbols import Symbols

_NEW_YORK = ZoneInfo("America/New_York")
_SYMBOLS_A_REQUEST = 200
_A_PAGE = 1000
_MOST_PAGES = 20
# The range is of the day on which Alpaca processes an action. For a dividend that is its payment, weeks later.
_PROCESSED_BEFORE, _PROCESSED_AFTER = timedelta(days=7), timedelta(days=90)
_TYPES: dict[str, ActionType] = {
    **dict.fromkeys(("forward_splits", "reverse_splits", "stock_dividends"), "split"),
    **dict.fromkeys(("cash_mergers", "stock_mergers", "stock_and_cash_mergers"), "merger"),
    **dict.fromkeys(("unit_splits", "redemptions", "worthless_removals", "reorganizations"), "other"),
    "cash_dividends": "dividend",
    "name_changes": "renaming",
    "spin_offs": "spin_off",
}


class _Entry(Struct, frozen=True):
    """Each type has its own names for the symbol, the day and the rate."""

    id: str
    process_date: date
    ex_date: date | None = None
    effective_date: date | None = None
    symbol: str | None = None
    old_symbol: str | None = None
    source_symbol: str | None = None
    acquiree_symbol: str | None = None
    new_symbol: str | None = None
    acquirer_symbol: str | None = None
    rate: Decimal | None = None
    old_rate: Decimal | None = None
    new_rate: Decimal | None = None
    currency: str | None = None

    @property
    def subject(self) -> str:
        return self.symbol or self.old_symbol or self.source_symbol or self.acquiree_symbol or ""

    @property
    def successor(self) -> str | None:
        other = self.new_symbol or self.acquirer_symbol
        return other if other and other != self.subject else None

    @property
    def start(self) -> datetime:
        return datetime.combine(self.ex_date or self.effective_date or self.process_date, time(), _NEW_YORK)

    def ratio(self) -> str:
        if self.new_rate and self.old_rate:
            return ratio_of(self.new_rate, self.old_rate)
        # A stock dividend's rate is the shares added. From 1 upwards it could as well be the shares that result.
        if self.rate and 0 < self.rate < ONE:
            return ratio_of(ONE + self.rate, ONE)
        raise ValueError("no usable ratio")


class _Page(Struct, frozen=True):
    corporate_actions: dict[str, list[_Entry]]
    next_page_token: str | None = None


async def announced(
    data: Client, symbols: Symbols, stocks: list[str], since: datetime, until: datetime
) -> list[CorporateAction]:
    """Alpaca also lists the actions in which one of `stocks` is the acquirer, which leave it as it is."""
    wanted, found = set(stocks), []
    days = {"start": f"{since - _PROCESSED_BEFORE:%F}", "end": f"{until + _PROCESSED_AFTER:%F}", "limit": str(_A_PAGE)}
    for at in range(0, len(stocks), _SYMBOLS_A_REQUEST):
        for group, it in await _entries(data, days | {"symbols": ",".join(stocks[at : at + _SYMBOLS_A_REQUEST])}):
            if it.subject in wanted and since <= it.start <= until and (action := _action(group, it, symbols)):
                found.append(action)
    return found


async def _entries(data: Client, query: dict[str, str]) -> list[tuple[str, _Entry]]:
    entries: list[tuple[str, _Entry]] = []
    for _ in range(_MOST_PAGES):
        page = await data.get("/v1/corporate-actions", _Page, query, Budget.ORDERS)
        entries += [(group, it) for group, listed in page.corporate_actions.items() if group in _TYPES for it in listed]
        if not page.next_page_token:
            return entries
        query["page_token"] = page.next_page_token
    raise BrokerError("Alpaca has too many corporate actions to list")


def _action(group: str, it: _Entry, symbols: Symbols) -> CorporateAction | None:
    kind, new = _TYPES[group], it.successor and symbols.ticker(it.successor)
    action = partial(CorporateAction, f"alpaca:{it.id}", ticker=symbols.ticker(it.subject), effective=it.start)
    if kind == "dividend":
        is_usable = it.rate and it.rate > 0 and it.currency in (None, "", symbols.currency)
        return action(kind, per_share=it.rate) if is_usable else None
    if kind == "renaming" and not new:
        return None  # Only its CUSIP changes.
    if kind == "split" and not new:
        try:
            return None if (ratio := it.ratio()) == "1" else action(kind, ratio=ratio)
        except ValueError:
            return action("other", note="Alpaca announces a split without a usable ratio")
    note = group.removesuffix("s").replace("_", " ") + (f", to {new}" if new else "")
    return action("renaming" if kind == "split" else kind, note=note, new_ticker=new)
