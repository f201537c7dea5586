"""Text and progress in a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from contracts.findings import printable


def as_text(text: str) -> str:
    """`text` without escape sequences, and within what the console can encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def say(line: str) -> None:
    print(as_text(line))


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """On standard error, and only if that is a terminal. It leaves no trace."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
