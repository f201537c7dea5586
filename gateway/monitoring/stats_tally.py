"""Sums outcomes by time bucket, source, kind and code, with a cap on the number of sources."""

from gateway.monitoring.stats_buckets import FINEST
from gateway.storage.counts import Cells, Series, Source, with_halves
from gateway.storage.outcomes import parts_of
from gateway.storage.sql import DAY, MICROS

OTHER = "(other)"
"""The name of every label that came too late for a place of its own."""

# How many labels a new source keeps (bot, model, prompt), while its account has fewer sources than this.
_ROOM = ((3, 100), (2, 120), (1, 140))
_Cells = dict[tuple[int, Series], list[int]]


class LabelCap:
    """Caps each account's sources for a day, so that a flood of names affects no other account and no later day."""

    def __init__(self) -> None:
        self._day = 0
        self._known: dict[str, set[Source]] = {}

    def fit(self, source: Source, second: int) -> Source:
        if second // DAY > self._day:
            self._day, self._known = second // DAY, {}
        known = self._known.setdefault(source[0], set())
        if source in known:
            return source
        for labels, room in _ROOM:
            if (shortened := _with_first_labels(labels, source)) in known or len(known) < room:
                known.add(shortened)
                return shortened
        return _with_first_labels(0, source)


class Tally:
    def __init__(self, cap: LabelCap) -> None:
        self._cap = cap
        self._cells: _Cells = {}

    def __len__(self) -> int:
        return len(self._cells)

    def add(self, source: Source, outcome: str, times: int, first: int, last: int) -> None:
        """Add an outcome `times` times. `first` and `last` are in microseconds, and `first` picks the bucket."""
        second = first // MICROS
        source, bucket = self._cap.fit(source, second), second - second % FINEST
        for kind, code, count in parts_of(outcome):
            _merge(self._cells, (bucket, (source, kind, code)), count * times, first, last)

    def absorb(self, other: "Tally") -> None:
        for key, (total, first, last) in other._cells.items():
            _merge(self._cells, key, total, first, last)

    def cells(self) -> Cells:
        """The sums, under each full source, its (account, bot) and its (model, prompt)."""
        cells: _Cells = {}
        for (bucket, (whole, kind, code)), (total, first, last) in self._cells.items():
            for source in with_halves(whole):
                _merge(cells, (bucket, (source, kind, code)), total, first, last)
        return cells


def _with_first_labels(labels: int, source: Source) -> Source:
    bot, model, prompt = (name if place < labels else name and OTHER for place, name in enumerate(source[1:]))
    return source[0], bot, model, prompt


def _merge(cells: _Cells, key: tuple[int, Series], total: int, first: int, last: int) -> None:
    before = cells.get(key, (0, first, last))
    cells[key] = [before[0] + total, min(before[1], first), max(before[2], last)]
