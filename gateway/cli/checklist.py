"""The rows that `doctor` and `conformance` report, and their table."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import click
from msgspec import Struct

from contracts.amounts import to_json
from gateway.cli.terminal import escaped

Status = Literal["pass", "warn", "fail", "skip"]

_COLOURS: dict[Status, str | None] = {"pass": "green", "warn": "yellow", "fail": "red", "skip": None}


class Check(Struct, frozen=True):
    status: Status
    check: str
    detail: str
    fix: str | None = None
    account: str | None = None
    ticker: str | None = None


def has_failed(checks: Sequence[Check]) -> bool:
    return any(it.status == "fail" for it in checks)


def print_checks(checks: Sequence[Check], *, as_json: bool) -> None:
    if as_json:
        click.echo(to_json({"ok": not has_failed(checks), "checks": checks}))
        return
    names = [" ".join(filter(None, (it.account, it.ticker, it.check))) for it in checks]
    width = max(map(len, names), default=0)
    for it, name in zip(checks, names, strict=True):
        status = click.style(it.status.upper(), fg=_COLOURS[it.status])
        click.echo(f"{status}  {escaped(name.ljust(width))}  {escaped(it.detail)}")
        if it.fix:
            click.echo(f"{'':{width + 8}}Fix: {escaped(it.fix)}")
    counts = Counter(it.status for it in checks)
    click.echo("\n" + ", ".join(f"{counts[it]} {it}" for it in _COLOURS if counts[it]))
