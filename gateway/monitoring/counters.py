"""Counters and histograms as plain dicts, which skip prometheus_client's lock. Only the event loop updates them.

A scrape runs in a thread meanwhile, so each `family` walks a copy.
"""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_BUCKETS = (*map(str, _BOUNDS), "+Inf")


class Counter(dict[tuple[str, ...], int]):
    def __init__(self, name: str, help: str, *labels: str) -> None:
        self._family = name, help
        self._labels = labels

    def __missing__(self, labels: tuple[str, ...]) -> int:
        return 0

    def start(self, first: str, rest: Iterable[str | tuple[str, ...]]) -> None:
        """Create a series at zero for each of `rest`, under one value of the first label, unless it exists."""
        for labels in rest:
            self.setdefault((first, labels) if isinstance(labels, str) else (first, *labels), 0)

    def family(self) -> Metric:
        family = CounterMetricFamily(*self._family, labels=self._labels)
        for labels, count in self.copy().items():
            family.add_metric(labels, count)
        return family


class Timings:
    """One histogram of seconds."""

    __slots__ = ("counts", "total")

    def __init__(self) -> None:
        self.counts = [0] * len(_BUCKETS)
        self.total = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(_BOUNDS, seconds)] += 1
        self.total += seconds


class Histogram(dict[tuple[str, ...], Timings]):
    def __init__(self, name: str, help: str, *labels: str) -> None:
        self._family = name, help
        self._labels = labels

    def __missing__(self, labels: tuple[str, ...]) -> Timings:
        return self.setdefault(labels, Timings())

    def family(self) -> Metric:
        family = HistogramMetricFamily(*self._family, labels=self._labels)
        for labels, timings in self.copy().items():
            family.add_metric(labels, list(zip(_BUCKETS, accumulate(timings.counts), strict=True)), timings.total)
        return family
