"""The defaults, the option and the error that commands share. It imports nothing slow."""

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
    """The command could not do its work, as opposed to finding a fault."""

    exit_code = 2
