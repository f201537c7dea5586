"""The defaults, options and error that commands share. It imports nothing slow."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

DEFAULT_PORT = 8470
DB_VARIABLE = "ORDERGATE_DB"

db_option = click.option(
    "--db",
    default="ordergate.db",
    show_default=True,
    envvar=DB_VARIABLE,
    show_envvar=True,
    metavar="PATH|URL",
    help="The store: a SQLite file, or a postgresql:// URL.",
)


class Misuse(click.ClickException):
    """The command could not run: exit status 2. Status 1 is kept for a fault that a command found."""

    exit_code = 2


def option_group(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """One decorator that adds several options, in the order given."""
    return lambda command: reduce(lambda it, option: option(it), reversed(options), command)
