"""Writes output files atomically."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gateway.cli.common import Misuse


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yields a temporary file to fill, then syncs it and names it `path`. An existing file is never replaced."""
    taken = Misuse(f"{path} exists already; give a new name")
    if os.path.lexists(path):
        raise taken
    # So that SIGTERM removes the unfinished file, as Ctrl-C does.
    on_sigterm = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        handle, name = tempfile.mkstemp(".part", ".ordergate-", path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                yield Path(name)
                os.fsync(file.fileno())
            _rename(Path(name), path)
        finally:
            Path(name).unlink(missing_ok=True)
    except FileExistsError:
        raise taken from None
    except OSError as error:
        raise Misuse(f"cannot write {path}: {error.strerror}") from None
    finally:
        signal.signal(signal.SIGTERM, on_sigterm)


def _rename(whole: Path, path: Path) -> None:
    try:
        # Unlike a rename, a link fails if the name was taken meanwhile.
        os.link(whole, path)
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError from None
        whole.rename(path)
    # Windows cannot open a folder.
    with suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
