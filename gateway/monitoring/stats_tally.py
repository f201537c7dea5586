"""Adds outcomes up into the cells of the roll-ups, under a capped number of labels."""

from gateway.monitoring.stats_buckets import FINEST
from gateway.storage.counts import Cells, Series, Source, with_halves
from gateway.storage.outcomes import parts_of
from gateway.storage.sql import DAY, MICROS

OTHER = "(other)"
"""The name of every label that came too late for a place of its own."""

# How many labels a new source keeps (bot, model, prompt), while its account has fewer sources than this.
_ROOM = ((3, 100), (2, 120), (1, 140))


class LabelCap:
    """Each account has room for so many sources a day, so a flood of names spoils neither others nor tomorrow."""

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
            if (blurred := _keeping(labels, source)) in known or len(known) < room:
                known.add(blurred)
                return blurred
        return _keeping(0, source)


class Tally:
    def __init__(self, cap: LabelCap) -> None:
        self._cap = cap
        self._cells: dict[tuple[int, Series], list[int]] = {}

    def __len__(self) -> int:
        return len(self._cells)

    def add(self, source: Source, outcome: str, times: int, first: int, last: int) -> None:
        """`first` and `last` are in microseconds. The first decides the bucket."""
        second = first // MICROS
        source, bucket = self._cap.fit(source, second), second - second % FINEST
        for kind, code, count in parts_of(outcome):
            _merge(self._cells.setdefault((bucket, (source, kind, code)), [0, first, last]), count * times, first, last)

    def absorb(self, other: "Tally") -> None:
        for key, (total, first, last) in other._cells.items():
            _merge(self._cells.setdefault(key, [0, first, last]), total, first, last)

    def cells(self) -> Cells:
        """Under each source and its halves."""
        cells: dict[tuple[int, Series], list[int]] = {}
        for (bucket, (whole, kind, code)), (total, first, last) in self._cells.items():
            for source in with_halves(whole):
                _merge(cells.setdefault((bucket, (source, kind, code)), [0, first, last]), total, first, last)
        return cells


def _keeping(labels: int, source: Source) -> Source:
    bot, model, prompt = (name if place < labels else name and OTHER for place, name in enumerate(source[1:]))
    return source[0], bot, model, prompt


def _merge(cell: list[int], total: int, first: int, last: int) -> None:
    cell[0] += total
    if first < cell[1]:
        cell[1] = first
    if last > cell[2]:
        cell[2] = last
