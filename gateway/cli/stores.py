"""Filter options, store access and exit statuses, for commands that read a store."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any, TypeVar

import click
from msgspec import DecodeError

from contracts.findings import printable
from gateway.cli.common import Misuse, option_group
from gateway.cli.terminal import echo
from gateway.config.convert import InvalidInput, convert
from gateway.config.values import Moment
from gateway.storage.database import Difference, StoreError
from gateway.storage.history import History
from gateway.storage.store import open_snapshot

_T = TypeVar("_T")


def parse_time(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError):
        text = datetime.combine(date.fromisoformat(text), time(), UTC).isoformat()
    try:
        given: datetime = convert(text, Moment)
    except InvalidInput as error:
        raise click.BadParameter(str(error)) from None
    since, until = (given if name == option.name else context.params.get(name) for name in ("since", "until"))
    if isinstance(since, datetime) and isinstance(until, datetime) and since >= until:
        raise click.UsageError("--since must be earlier than --until")
    return given


filter_options = option_group(
    click.option("--account", metavar="NAME", help="One account."),
    click.option("--since", callback=parse_time, metavar="TIME", help="2026-01-31T14:30:00Z, or a date in UTC."),
    click.option("--until", callback=parse_time, metavar="TIME", help="Up to this time, and not including it."),
)


def with_history(db: str, work: Callable[[History], Awaitable[_T]], account: str | None = None) -> _T:
    """Runs `work` on a snapshot of the store. An unknown `account` is an error, so a typo never gives empty output."""

    async def run() -> _T:
        snapshot = await open_snapshot(db)
        try:
            history = await History.of(snapshot)
            if account is not None and not await history.has_account(account):
                raise Misuse(f"the store has no account {account[:64]!a}; check its spelling")
            return await work(history)
        finally:
            await snapshot.close()

    return run_on_store(run())


def run_on_store(work: Coroutine[Any, Any, _T]) -> _T:
    """Runs `work`. Exits with 1 when a record fails verification, and with 2 when the work could not be done."""
    try:
        return asyncio.run(work)
    except Difference as difference:
        echo(f"FAILED: {difference}")
        sys.exit(1)
    except KeyboardInterrupt:
        # Click would exit with 1, which here means that a record differs.
        raise Misuse("interrupted before the end") from None
    except StoreError as error:
        raise Misuse(printable(str(error))) from None
    except DecodeError as error:
        raise Misuse(printable(f"a row cannot be read ({error}); run `ordergate audit verify`")) from None


def echo_archived(files: list[str]) -> None:
    """After a store was copied, names the archive files whose responses the copy lacks."""
    if files:
        echo(f"Archived raw responses are not in the copy. Keep their files: {', '.join(files)}")
