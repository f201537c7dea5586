"""`ordergate migrate`: copies a SQLite store into PostgreSQL."""

import asyncio
from functools import partial
from pathlib import Path

import click

from contracts.findings import printable
from gateway.cli.common import DB_VARIABLE, Misuse
from gateway.cli.stores import echo_archived
from gateway.cli.terminal import echo, progress_bar
from gateway.storage.database import StoreError
from gateway.storage.migrate import move_store
from gateway.storage.store import is_server


@click.command()
@click.option("--from", "source", required=True, metavar="PATH", help="A SQLite store that no gateway is using.")
@click.option(
    "--to", "url", required=True, metavar="URL", envvar=DB_VARIABLE, show_envvar=True, help="An empty database."
)
def migrate(source: str, url: str) -> None:
    """Move a SQLite store to PostgreSQL.

    All of it arrives or none does. The file is left as it was.
    """
    if is_server(source) or not is_server(url):
        raise Misuse("--from takes the path of a SQLite file, and --to a postgresql:// URL")
    try:
        moved = asyncio.run(move_store(Path(source), url, partial(progress_bar, "Copying")))
    except StoreError as error:
        raise Misuse(printable(str(error))) from None
    echo(f"Copied {moved.rows} rows. Each table's count and the journal's head agree with {source}.")
    if moved.seq:
        echo(f"Head: {moved.seq}:{moved.hash.hex()}")
    echo_archived(moved.archives)
    echo(f"Never serve {source} again: two copies of one store would each send its orders.")
