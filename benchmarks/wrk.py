"""Puts load on servers with wrk."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

CONNECTIONS = 32
_WARM_UP_SECONDS = 1


class Load(NamedTuple):
    paths: Sequence[str]
    bodies: Sequence[bytes]


class Rate(NamedTuple):
    per_second: float
    p99_ms: float

    def __str__(self) -> str:
        return f"{self.per_second:,.0f}/s, p99 {self.p99_ms:.1f} ms"


def in_turns(load: Load, contenders: Sequence[Sequence[str]], seconds: int, rounds: int) -> list[Rate]:
    """Each contender's median over the rounds. They take turns, so a slow spell of the machine falls on them all."""
    for urls in contenders:
        run(load, urls, _WARM_UP_SECONDS)
    results = [[run(load, urls, seconds) for urls in contenders] for _ in range(rounds)]
    return [Rate(*map(median, zip(*rates, strict=True))) for rates in zip(*results, strict=True)]


def run(load: Load, urls: Sequence[str], seconds: int) -> Rate:
    """Load a service for `seconds`. Several URLs are its nodes, which share the connections and the paths."""
    if not shutil.which("wrk"):
        raise click.ClickException("wrk is not installed; Debian's package wrk has it")
    with TemporaryDirectory() as folder:
        running = []
        for node, url in enumerate(urls):
            parts = ["\n".join(load.paths[node :: len(urls)]).encode(), *load.bodies]
            files = [Path(folder, f"{node}-{number}") for number in range(len(parts))]
            for file, part in zip(files, parts, strict=True):
                file.write_bytes(part)
            options = f"--threads 1 --connections {CONNECTIONS // len(urls)} --duration {seconds} --timeout 10"
            argv = ["wrk", *options.split(), "--script", Path(__file__).with_suffix(".lua"), url, "--", *files]
            running.append(subprocess.Popen(argv, stdout=subprocess.PIPE, text=True))
        rates = [_rate(process.communicate()[0]) for process in running]
    return Rate(sum(it.per_second for it in rates), max(it.p99_ms for it in rates))


def _rate(output: str) -> Rate:
    requests, failed, microseconds, p99 = map(float, output.splitlines()[-1].split())
    if failed or not requests:
        raise click.ClickException(f"{failed:.0f} of {requests:.0f} requests failed:\n{output}")
    return Rate(requests / microseconds * 1e6, p99 / 1000)
