"""`ordergate archive` and `unarchive`: move old raw responses from the store to a file, and back."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from gateway.cli.common import db_option
from gateway.cli.files import new_file
from gateway.cli.stores import parse_time, run_on_store
from gateway.cli.terminal import echo, progress_bar
from gateway.history import archiving
from gateway.history.archive_file import SUFFIX, write_file
from gateway.storage.history import History
from gateway.storage.maintenance import Maintenance, open_for_maintenance

_AGE = re.compile(r"([0-9]{1,4})([hd])")
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1)}


def _age(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    if not (match := _AGE.fullmatch(text)):
        raise click.BadParameter("give days or hours, such as 90d or 36h; for a date, use --before")
    return datetime.now(UTC) - int(match[1]) * _UNITS[match[2]]


@click.command()
@click.argument("dest", type=click.Path(dir_okay=False, path_type=Path))
@db_option
@click.option("--older-than", callback=_age, metavar="AGE", help="Such as 90d or 36h.")
@click.option("--before", callback=parse_time, metavar="TIME", help="2026-01-31T14:30:00Z, or a date in UTC.")
@click.option("--dry-run", is_flag=True, help="Count them, and change nothing.")
def archive(dest: Path, db: str, older_than: datetime | None, before: datetime | None, dry_run: bool) -> None:
    """Move old raw responses out of the store, into the new file DEST.

    DEST ends in .jsonl.gz. It is read back against the journal before anything is deleted. Safe beside a running
    gateway, and safe to interrupt. The exit status is 1 when a record differs, and 2 when it could not finish.
    """
    if (given := older_than or before) is None or (older_than and before):
        raise click.UsageError("give either --older-than or --before")
    if not dest.name.endswith(SUFFIX) or not dest.name.isprintable():
        raise click.UsageError(f"DEST needs a printable name that ends in {SUFFIX}")
    cutoff = given.astimezone(UTC).replace(microsecond=0)
    age = f"from before {cutoff:%Y-%m-%dT%H:%M:%SZ}"

    async def work() -> None:
        async with open_for_maintenance(db) as store:
            if (due := await archiving.due(store, cutoff)) is None:
                echo(f"The store holds no raw response {age}, so no file was written.")
            elif dry_run:
                echo(f"Would archive {due.responses} raw responses {age}.")
            else:
                count = await _move(store, due, dest, cutoff)
                echo(f"Archived {count} raw responses {age} in {dest}.")
                echo("The store no longer holds them, and nor will its later backups: keep a second copy of that file.")

    run_on_store(work())


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@db_option
def unarchive(files: tuple[Path, ...], db: str) -> None:
    """Put the raw responses of archive FILES back into the store.

    Each is checked against the journal first, and the files are left as they are. Safe beside a running gateway, and
    safe to interrupt and repeat.
    """

    async def work() -> None:
        async with open_for_maintenance(db) as store:
            for path in files:
                with progress_bar("Restoring", None) as progress:
                    count = await archiving.restore(store, path, progress)
                echo(f"Restored {count} raw responses from {path}.")

    run_on_store(work())


async def _move(store: Maintenance, due: archiving.Due, dest: Path, cutoff: datetime) -> int:
    history = History(store, due.last)
    with new_file(dest) as part, progress_bar("Writing", due.responses) as progress:
        count = await write_file(history, max(0, due.first - 1), part, progress)
    try:
        with progress_bar("Reading back", count) as progress:
            batches = await archiving.read_back(history, dest, count, progress)
        with progress_bar("Deleting", count) as progress:
            await archiving.delete(store, batches, dest.name, cutoff, progress)
    except BaseException:
        echo(f"Stopped part way, with nothing lost. Keep {dest}, and archive the rest under a new name.")
        raise
    return count
