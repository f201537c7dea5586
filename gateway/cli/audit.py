"""`ordergate audit verify`: checks a store's records against its hash chain."""

import re
from pathlib import Path

import click

from gateway.cli.common import db_option
from gateway.cli.stores import with_history
from gateway.cli.terminal import echo, progress_bar
from gateway.history.archive_file import SUFFIX
from gateway.history.archiving import check_files
from gateway.history.verify import Head, Verified
from gateway.history.verify import verify as verify_history
from gateway.storage.archives import Archived
from gateway.storage.database import Difference
from gateway.storage.history import History

_HEAD = re.compile(r"([0-9]{1,18}):([0-9a-fA-F]{64})")


@click.group()
def audit() -> None:
    """Check that a store is as it was written."""


def _heads(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[Head]:
    matches = [match for text in given if (match := _HEAD.fullmatch(text.strip()))]
    if len(matches) < len(given):
        raise click.BadParameter("give SEQ:HASH as an earlier run printed it, with all 64 digits of the hash")
    return [Head(int(match[1]), bytes.fromhex(match[2])) for match in matches]


def _files(context: click.Context, option: click.Parameter, given: tuple[Path, ...]) -> list[Path]:
    return [file for path in given for file in (sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path])]


@audit.command()
@db_option
@click.option("--expect", multiple=True, callback=_heads, metavar="SEQ:HASH", help="A head noted earlier. May repeat.")
@click.option(
    "--archive",
    "files",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    callback=_files,
    help="An archive file, or a folder of them, to check against the chain. May repeat.",
)
@click.option("--require-archives", is_flag=True, help="Fail unless those files hold every archived response.")
def verify(db: str, expect: list[Head], files: list[Path], require_archives: bool) -> None:
    """Check the hash chain, and every record and balance against it.

    Safe beside a running gateway. The exit status is 0 when all agrees, 1 when a record differs, and 2 when the store
    could not be checked.
    """

    async def check(history: History) -> tuple[Verified, dict[Path, int], list[Archived]]:
        with progress_bar("Verifying", history.head) as progress:
            verified = await verify_history(history, expect, progress)
            held, unseen = await check_files(history, files)
        if unseen and require_archives:
            raise Difference(unseen[0].first, f"no file that was given holds {_describe(unseen[0])}")
        return verified, held, unseen

    verified, held, unseen = with_history(db, check)
    echo(f"Verified {verified.head.seq} journal entries and {verified.decisions} decisions.")
    if verified.checkpoint is not None:
        echo(f"Every balance in the checkpoint at entry {verified.checkpoint} agrees with the journal.")
    if verified.archived:
        echo(f"{verified.archived} raw responses are recorded as archived.")
    for path, count in held.items():
        echo(f"All {count} raw responses in {path} match the journal.")
    for span in unseen:
        echo(f"NOT CHECKED: {_describe(span)}. Give the file with --archive.")
    for noted in expect:
        echo(f"Entry {noted.seq} has the hash that was expected.")
    if verified.head.seq:
        echo(f"Head: {verified.head}")


def _describe(span: Archived) -> str:
    return f"the raw responses of entries {span.first} to {span.last}, archived in {span.file}"
