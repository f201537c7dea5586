"""`ordergate backup`: copies a SQLite store while it is in use."""

from pathlib import Path

import click

from gateway.cli.common import Misuse, db_option
from gateway.cli.files import new_file
from gateway.cli.stores import echo_archived
from gateway.cli.terminal import echo
from gateway.storage.database import StoreError
from gateway.storage.sqlite_file import copy_store
from gateway.storage.store import is_server


@click.command()
@click.argument("dest", type=click.Path(dir_okay=False, path_type=Path))
@db_option
def backup(dest: Path, db: str) -> None:
    """Copy a SQLite store to the new file DEST.

    Safe beside a running gateway. DEST appears only once it is whole. For PostgreSQL, use pg_dump.
    """
    if is_server(db):
        raise Misuse("backup copies a SQLite file; for PostgreSQL, use pg_dump")
    for leftover in (Path(f"{dest}-wal"), Path(f"{dest}-journal")):
        if leftover.exists():
            raise Misuse(f"{leftover} exists, and SQLite would apply it to the copy; give a new name")
    try:
        with new_file(dest) as part:
            head, archives = copy_store(Path(db), part)
    except StoreError as error:
        raise Misuse(str(error)) from None
    echo(f"Copied {db} to {dest}, up to journal entry {head}.")
    echo_archived(archives)
