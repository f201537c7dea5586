"""`make bench`: the gateway beside its peers."""

import os
import platform
import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import fill, in_process, positions, served
from benchmarks.report import HEADER, Row, duration
from benchmarks.sync_time import sync_seconds

_PARTS = [
    *("check", "admission", "repair", "guardrails", "http", "durable", "holds", "slow-disk", "postgres"),
    *("size", "positions", "checkpoint", "command", "growth"),
]


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--seconds", type=click.IntRange(1), default=4, show_default=True, help="Of load in each round.")
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True, help="For each server.")
@click.option("--guardrails", type=click.Path(exists=True, path_type=Path), help="A Python that has guardrails-ai.")
@click.option(
    "--million",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The store for `growth`, which adds to it. If missing, it is filled first: 3 GB, in 10 to 20 minutes.",
)
def main(parts: tuple[str, ...], seconds: int, rounds: int, guardrails: Path | None, million: Path | None) -> None:
    """Measure PARTS, or all of them, and print a Markdown table. Stores are written under TMPDIR."""
    if million and not million.exists():
        fill.main([str(million)], standalone_mode=False)
    with TemporaryDirectory(prefix="ordergate-bench-") as folder:
        rig = served.Rig(Path(folder), seconds, rounds)
        click.echo(f"{_machine(rig.folder)}\n\n{HEADER}")
        measures: dict[str, Callable[[], Iterable[Row]]] = {
            "check": in_process.contract,
            "admission": in_process.admission,
            "repair": in_process.repair,
            "guardrails": lambda: in_process.guardrails(guardrails) if guardrails else _skipped("--guardrails"),
            "http": lambda: served.checks(rig),
            "durable": lambda: served.decisions(rig),
            "holds": lambda: served.holds(rig),
            "slow-disk": lambda: served.slow_disk(rig),
            "postgres": lambda: served.postgres(rig),
            "size": in_process.batch_size,
            "positions": positions.one_order,
            "checkpoint": lambda: positions.checkpoint(rig.folder),
            "command": served.command,
            "growth": lambda: served.growth(rig, million) if million else _skipped("--million"),
        }
        for part in parts or _PARTS:
            for row in measures[part]():
                click.echo(row)


def _machine(folder: Path) -> str:
    return (
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()},"
        f" SQLite {sqlite3.sqlite_version}. The disk syncs a page in {duration(sync_seconds(folder))}."
    )


def _skipped(option: str) -> list[Row]:
    return [Row(f"Not measured without `{option}`", "")]


if __name__ == "__main__":
    main()
