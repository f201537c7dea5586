"""The benchmarks that put real server processes under load."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import median
from timeit import repeat
from typing import NamedTuple

import click

from benchmarks import batch, processes, wrk
from benchmarks.processes import Served
from benchmarks.report import Row, duration
from tests.postgres import Cluster

_CHECKS = wrk.Load(["/v1/check"], [batch.BATCH])
_DECISIONS = wrk.Load([f"/v1/accounts/{name}/decisions" for name in batch.ACCOUNTS], [batch.BATCH, batch.MIRRORED])
_DURABLE = "Durable decisions"
_FASTAPI = "FastAPI, a commit a request"
# No other system call stops the server, and it keeps its process id.
_SLOWER_SYNCS = [
    *("strace", "--daemonize", "--follow-forks", "--seccomp-bpf", "--quiet=all", f"--output={os.devnull}"),
    *("--trace=fsync,fdatasync", "--inject=fsync,fdatasync:delay_exit=1ms"),
]


class Rig(NamedTuple):
    """Starts servers and loads them. Their stores and logs go to `folder`."""

    folder: Path
    seconds: int
    rounds: int
    under: Sequence[str] = ()

    def gateway(self, name: str, db: Path | str | None = None) -> AbstractContextManager[Served]:
        (config := self.folder / "gateway.toml").write_text(batch.config())
        return processes.gateway(config, db or self.folder / f"{name}.db", self.folder / f"{name}.log", self.under)

    def peer(self, module: str, name: str) -> AbstractContextManager[Served]:
        db, log = self.folder / f"{name}.db", self.folder / f"{name}.log"
        return processes.module(f"benchmarks.peers.{module}", str(db), log=log, under=self.under)

    def sync_time(self) -> str:
        """As the servers meet it. Tracing adds more than the delay that it is asked for."""
        command = [*self.under, sys.executable, "-m", "benchmarks.sync_time", str(self.folder)]
        return duration(float(subprocess.run(command, capture_output=True, check=True).stdout))

    def in_turns(self, load: wrk.Load, *contenders: Sequence[Served]) -> list[wrk.Rate]:
        return wrk.in_turns(load, [[node.url for node in nodes] for nodes in contenders], self.seconds, self.rounds)


def checks(rig: Rig) -> Iterator[Row]:
    with rig.gateway("checks") as gate, rig.peer("aiohttp_app", "bare") as bare, rig.peer("fastapi_app", "diy") as diy:
        ours, ceiling, theirs = rig.in_turns(_CHECKS, [gate], [bare], [diy])
    share, ratio = ours.per_second / ceiling.per_second, ours.per_second / theirs.per_second
    work = "`POST /v1/check`", str(ours)
    yield Row(*work, "aiohttp, reading the body only", str(ceiling), f"{share:.0%}", "45%", share >= 0.45)
    yield Row(*work, "FastAPI, uvicorn and Pydantic", str(theirs), f"{ratio:.2f}x", "2.5x", ratio >= 2.5)


def decisions(rig: Rig) -> Iterator[Row]:
    ours, theirs = _beside_fastapi(rig, "durable", _DECISIONS)
    is_met = ours.per_second >= 1.2 * theirs.per_second and ours.p99_ms < theirs.p99_ms
    yield _beside(_DURABLE, ours, _FASTAPI, theirs)._replace(aim="1.2x, lower p99", is_met=is_met)


def holds(rig: Rig) -> Iterator[Row]:
    """All but the orders: the most that quicker sizing, limits and books could reach."""
    ours, theirs = _beside_fastapi(rig, "holds", _DECISIONS._replace(bodies=[batch.HOLDS]))
    yield _beside(f"{_DURABLE} of eight holds", ours, _FASTAPI, theirs)


def slow_disk(rig: Rig) -> Iterator[Row]:
    if not shutil.which("strace"):
        raise click.ClickException("strace is not installed; Debian's package strace has it")
    slow = rig._replace(under=_SLOWER_SYNCS)
    ours, theirs = _beside_fastapi(slow, "slow", _DECISIONS)
    yield _beside(f"{_DURABLE}, each sync slowed from {rig.sync_time()} to {slow.sync_time()}", ours, _FASTAPI, theirs)


def _beside_fastapi(rig: Rig, name: str, load: wrk.Load) -> list[wrk.Rate]:
    with rig.gateway(name) as gate, rig.peer("fastapi_app", f"diy-{name}") as diy:
        rates = rig.in_turns(load, [gate], [diy])
        if load is _DECISIONS:
            _require_fills(gate)
    return rates


def _beside(work: str, ours: wrk.Rate, peer: str, theirs: wrk.Rate) -> Row:
    return Row(work, str(ours), peer, str(theirs), f"{ours.per_second / theirs.per_second:.2f}x")


def postgres(rig: Rig) -> Iterator[Row]:
    with Cluster(fsync=True) as cluster, rig.gateway("sqlite") as sqlite:
        alone, shared = cluster.new_schema(), cluster.new_schema()
        with rig.gateway("one", alone) as one, rig.gateway("a", shared) as first, rig.gateway("b", shared) as second:
            single, pair, local = rig.in_turns(_DECISIONS, [one], [first, second], [sqlite])
            _require_fills(one, first, second, sqlite)
    is_met = single.per_second >= 0.8 * local.per_second
    yield _beside(f"{_DURABLE}, PostgreSQL, one node", single, "SQLite", local)._replace(aim="0.8x", is_met=is_met)
    yield _beside(f"{_DURABLE}, PostgreSQL, two nodes", pair, "SQLite", local)


def growth(rig: Rig, store: Path) -> Iterator[Row]:
    with rig.gateway("grown", store) as grown, rig.gateway("empty") as empty:
        full, fresh = rig.in_turns(_DECISIONS, [grown], [empty])
        _require_fills(grown, empty)
        peak, least = grown.peak_megabytes(), empty.peak_megabytes()
    share, start, peer = full.per_second / fresh.per_second, grown.start_seconds, "An empty store"
    yield Row(f"{_DURABLE}, a million stored", str(full), peer, str(fresh), f"{share:.0%}", "80%", share >= 0.8)
    yield Row("Start-up on that store", f"{start:.2f} s", peer, f"{empty.start_seconds:.2f} s", "", "2 s", start < 2)
    yield Row("Peak memory under that load", f"{peak:.0f} MB", peer, f"{least:.0f} MB", "", "200 MB", peak < 200)


def command() -> Iterator[Row]:
    def run(*argv: str) -> None:
        if not subprocess.run(argv, input=batch.BATCH, stdout=subprocess.PIPE, check=False).stdout:
            raise click.ClickException(f"{argv[0]} printed nothing")

    ours = median(
        repeat(lambda: run(str(Path(sys.executable).with_name("ordergate")), "check", "-"), number=1, repeat=21)
    )
    bare = median(repeat(lambda: run(sys.executable, "-c", "print(1)"), number=1, repeat=21))
    yield Row(
        "`ordergate check`, start to exit", duration(ours), "Python alone", duration(bare), "", "200 ms", ours < 0.2
    )


def _require_fills(*gateways: Served) -> None:
    """Fail unless the orders filled. A rejected batch is quicker, and would flatter the gateway."""
    for it in gateways:
        decided = it.total("ordergate_decisions_total")
        if (filled := it.total("ordergate_order_reports_total", '"filled"')) < 0.99 * batch.ORDERS * decided:
            raise click.ClickException(f"{decided:.0f} decisions filled only {filled:.0f} orders")
