"""`ordergate token`: makes a bearer token and its entry for the configuration file."""

import json
from pathlib import Path
from typing import get_args

import click

from gateway.cli.common import Misuse
from gateway.config.convert import InvalidInput
from gateway.config.load import ConfigError, append_to_config, load_config
from gateway.config.tokens import Role, hash_of, new_secret, read_tokens


@click.command()
@click.argument("name")
@click.option("--role", type=click.Choice(get_args(Role)), required=True)
@click.option(
    "--account",
    "accounts",
    multiple=True,
    metavar="NAME",
    help="Required for a bot, optional for a viewer. May repeat.",
)
@click.option(
    "--config", type=click.Path(path_type=Path), help="Append the entry to this file, and print only the token."
)
def token(name: str, role: Role, accounts: tuple[str, ...], config: Path | None) -> None:
    """Make a bearer token.

    It is printed once, as the first line. The configuration keeps only its hash.
    """
    secret = new_secret()
    fields = {"role": role, "sha256": hash_of(secret)} | ({"accounts": list(accounts)} if accounts else {})
    key = json.dumps(name) if "." in name else name
    entry = "\n".join([f"[tokens.{key}]", *(f"{field} = {json.dumps(value)}" for field, value in fields.items())])
    try:
        read_tokens({name: fields})
        if config:
            if name in load_config(config).tokens:
                raise Misuse(f"{config} has a token {name} already; remove its entry first, or choose another name")
            append_to_config(config, entry)
    except (ConfigError, InvalidInput) as error:
        raise Misuse(str(error)) from None
    click.echo(secret if config else f"{secret}\n\n{entry}")
    step = (
        f"Its hash was added to {config}" if config else "Add the table, without the token, to the configuration file"
    )
    click.echo(f"\nKeep the token now: it cannot be shown again. {step}; a reload puts it in force.", err=True)
