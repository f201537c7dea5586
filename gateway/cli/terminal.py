"""Prints untrusted text safely, and shows progress bars."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from contracts.findings import printable


def escaped(text: str) -> str:
    """`text` without escape sequences, and within what the console can encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def echo(line: str) -> None:
    print(escaped(line))


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the count done. The bar shows only if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
