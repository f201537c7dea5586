"""Starts the servers under measurement, each as a process of its own on loopback."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from time import perf_counter
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

import click

from benchmarks.usage import resident_megabytes


class Served(NamedTuple):
    url: str
    pid: int
    start_seconds: float

    def peak_megabytes(self) -> float:
        return resident_megabytes(self.pid, peak=True)

    def total(self, metric: str, label: str = "") -> float:
        """The sum of a metric's series that hold `label`."""
        with build_opener(ProxyHandler({})).open(f"{self.url}/metrics") as response:
            lines = response.read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(metric + "{") and label in line)


@contextmanager
def module(name: str, *arguments: str, log: Path, under: Sequence[str] = ()) -> Iterator[Served]:
    """Run a module as a server, perhaps `under` another command. The first line that it prints ends with its URL."""
    argv, began = [*under, sys.executable, "-m", name, *arguments], perf_counter()
    with log.open("wb") as errors, subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=errors, text=True) as process:
        try:
            if not process.stdout or not (banner := process.stdout.readline()):
                raise click.ClickException(f"{name} did not start: {log.read_text()}")
            yield Served(banner.split()[-1], process.pid, perf_counter() - began)
        finally:
            process.terminate()


def gateway(config: Path, db: Path | str, log: Path, under: Sequence[str] = ()) -> AbstractContextManager[Served]:
    return module("ordergate", "serve", "--port", "0", "--config", str(config), "--db", str(db), log=log, under=under)
