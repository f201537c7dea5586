"""An account's working orders and exits, with indexes, so that work on a few of them never scans the rest."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Literal, Self, TypeVar, cast

from contracts.amounts import ZERO
from contracts.exits import Exit
from contracts.market import Quote
from portfolio.orders import TrackedOrder

_T = TypeVar("_T")
_Band = tuple[Decimal, Decimal, Decimal, Decimal]
"""The bids, then the asks, between which no level or peak of a ticker is reached. Empty while an exit is under way."""
_NO_LIMIT = Decimal("Infinity")
Role = Literal["entry", "close", "stop"]
"""Of an order. A stop order is no close here."""


class Indexed(dict[str, _T]):
    """A table by id, whose values are also in groups. The groups are built when they are first asked for."""

    _groups: dict[Hashable, dict[str, int]] | None = None
    """Each group's ids, with their places in the table's order."""
    _owned: set[Hashable]
    """The groups that no copy shares, and that may therefore be changed."""
    _places: int

    # Each would change the table and not its groups.
    clear = pop = popitem = setdefault = update = __ior__ = __delitem__ = None  # type: ignore[assignment]

    @staticmethod
    def _keys_of(value: _T) -> tuple[Hashable, ...]:
        """The groups of a value. The first is its ticker."""
        raise NotImplementedError

    def __setitem__(self, id: str, value: _T) -> None:
        if self._groups is not None:
            self._regroup(self._groups, id, self.get(id), value)
        dict.__setitem__(self, id, value)

    def remove(self, id: str) -> _T | None:
        value = dict.pop(self, id, None)
        if not self:
            self._groups = None
        elif value is not None and self._groups is not None:
            self._regroup(self._groups, id, value, None)
        return value

    def copy(self) -> Self:
        copied = type(self)(self)
        if self._groups is not None:
            copied._groups, copied._places = self._groups.copy(), self._places
            copied._owned, self._owned = set(), set()
        return copied

    def on(self, ticker: str) -> list[_T]:
        # A value never changes its ticker, so this group is in the table's order.
        return [self[id] for id in (self._groups or self._index()).get(ticker, ())] if self else []

    def on_any(self, tickers: Collection[str]) -> list[_T]:
        groups, found = self._groups or self._index(), None
        for ticker in tickers:
            if ticker in groups:
                if found is not None:
                    return self._select(*tickers)
                found = groups[ticker]
        return [self[id] for id in found] if found else []

    def _select(self, *keys: Hashable) -> list[_T]:
        """The values in any of these groups, in the table's order."""
        if not self:
            return []
        groups, places = self._index(), dict[str, int]()
        for key in keys:
            places.update(groups.get(key, ()))
        return [self[id] for id in sorted(places, key=places.__getitem__)] if places else []

    def _index(self) -> dict[Hashable, dict[str, int]]:
        if self._groups is None:
            groups: dict[Hashable, dict[str, int]] = {}
            for place, (id, value) in enumerate(self.items()):
                for key in self._keys_of(value):
                    groups.setdefault(key, {})[id] = place
            # The groups are set last, since a reader in another thread may be here too.
            self._owned, self._places, self._groups = set(), len(self), groups
        return self._groups

    def _regroup(self, groups: dict[Hashable, dict[str, int]], id: str, old: _T | None, new: _T | None) -> None:
        before = () if old is None else self._keys_of(old)
        after = () if new is None else self._keys_of(new)
        if before == after:
            return
        place, self._places = groups[before[0]][id] if before else self._places, self._places + 1
        for key in set(before).symmetric_difference(after):
            if key not in self._owned:
                groups[key] = groups[key].copy() if key in groups else {}
                self._owned.add(key)
            if key in after:
                groups[key][id] = place
            elif len(groups[key]) > 1:
                del groups[key][id]
            else:
                del groups[key]
                self._owned.remove(key)


class WorkingOrders(Indexed[TrackedOrder]):
    @staticmethod
    def _keys_of(value: TrackedOrder) -> tuple[Hashable, ...]:
        order = value.order
        role = "entry" if order.opens else "stop" if order.stop_price else "close"
        keys: list[Hashable] = [order.ticker, (role, order.ticker), (role, None)]
        if value.status != "new":
            keys.append(("sent", value.is_in_doubt))
        elif value.is_exit_close:
            keys += ("unsent exit", None), ("unsent exit", order.ticker)
        else:
            keys.append(("unsent", None))
        if value.cancel_reason is not None:
            keys.append(("cancelling", None))
        if order.funded_by or order.replaces:
            keys += (("after", id) for id in order.funded_by + order.replaces)
        return tuple(keys)

    def of(self, role: Role, ticker: str | None = None) -> list[TrackedOrder]:
        return self._select((role, ticker))

    def after(self, order_id: str) -> list[TrackedOrder]:
        """Those that an order pays for, or that replace it."""
        return self._select(("after", order_id))

    def sent(self) -> list[TrackedOrder]:
        return self._select(("sent", False), ("sent", True))

    def in_doubt(self) -> list[TrackedOrder]:
        return self._select(("sent", True))

    def cancelling(self) -> list[TrackedOrder]:
        return self._select(("cancelling", None))

    def unsent(self) -> list[TrackedOrder]:
        """Without the closes of exits."""
        return self._select(("unsent", None))

    def unsent_exits(self, ticker: str | None = None) -> Iterator[TrackedOrder]:
        """The closes of exits, the oldest first. It is lazy, so the table must not change meanwhile."""
        return map(self.__getitem__, self._index().get(("unsent exit", ticker), ()) if self else ())


class Exits(Indexed[Exit]):
    _covered: dict[tuple[str, bool], Decimal] | None = None
    """The sum of the quantities, by ticker and by whether they are short."""
    _bands: dict[str, _Band] | None = None

    @staticmethod
    def _keys_of(value: Exit) -> tuple[Hashable, ...]:
        return (value.ticker,)

    def __setitem__(self, id: str, value: Exit) -> None:
        if self._covered is not None:
            _add(self._covered, [self[id]] if id in self else (), -1)
            _add(self._covered, [value], 1)
        if self._bands:
            self._bands.pop(value.ticker, None)
        super().__setitem__(id, value)

    def remove(self, id: str) -> Exit | None:
        if self._covered is not None and id in self:
            _add(self._covered, [self[id]], -1)
        if self._bands and id in self:
            self._bands.pop(self[id].ticker, None)
        return super().remove(id)

    def put(self, armed: Exit) -> None:
        """One that has nothing left to close is removed."""
        if armed.quantity > 0:
            self[armed.id] = armed
        else:
            self.remove(armed.id)

    def copy(self) -> Self:
        copied = super().copy()
        copied._covered = None if self._covered is None else self._covered.copy()
        copied._bands = None if self._bands is None else self._bands.copy()
        return copied

    def affected_by(self, quotes: Mapping[str, Quote], tickers: Iterable[str] | None = None) -> list[Exit]:
        """The exits of some tickers or of all, less those of a ticker whose quote leaves them all as they are."""
        if not self:
            return []
        if (bands := self._bands) is None:
            bands = self._bands = {}
        found, groups = [], self._groups or self._index()
        for ticker in cast(Iterable[str], groups) if tickers is None else tickers:
            if ticker not in groups:
                continue
            if ticker not in bands:
                bands[ticker] = _band(self.on(ticker))
            low_bid, high_bid, low_ask, high_ask = bands[ticker]
            quote = quotes.get(ticker)
            is_within = quote and low_bid < quote.bid < high_bid and low_ask < quote.ask < high_ask
            if quote is None or not is_within or quote.wide or quote.suspect:
                found.append(ticker)
        return self.on_any(found) if found else []

    def fit(self, ticker: str, position: Decimal) -> bool:
        """Whether a ticker's exits are all on the position's side, and close no more than it."""
        if (covered := self._covered) is None:
            _add(covered := {}, self.values(), 1)
            self._covered = covered
        short = position < ZERO
        return (ticker, not short) not in covered and covered.get((ticker, short), ZERO) <= abs(position)


def _band(exits: list[Exit]) -> _Band:
    low_bid = low_ask = ZERO
    high_bid = high_ask = _NO_LIMIT
    for it in exits:
        if it.order_id or it.held_by or it.attempts or (it.stop_order and it.stop_order.reached_at):
            return ZERO, ZERO, ZERO, ZERO
        if it.short:
            low_ask = max(low_ask, it.take_profit or ZERO, it.peak or ZERO)
            high_ask = min(high_ask, it.nearest_stop or _NO_LIMIT)
        else:
            low_bid = max(low_bid, it.nearest_stop or ZERO)
            high_bid = min(high_bid, it.take_profit or _NO_LIMIT, it.peak or _NO_LIMIT)
    return low_bid, high_bid, low_ask, high_ask


def _add(covered: dict[tuple[str, bool], Decimal], exits: Iterable[Exit], sign: int) -> None:
    for it in exits:
        if total := covered.pop((it.ticker, it.short), ZERO) + sign * it.quantity:
            covered[it.ticker, it.short] = total
