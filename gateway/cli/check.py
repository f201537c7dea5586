"""`ordergate check`: checks one response against the contract, with no account or server."""

import sys
from pathlib import Path
from typing import BinaryIO

import click
from msgspec.structs import replace

from contracts.action_table import ALL_KINDS
from contracts.actions import ContractRules
from contracts.amounts import to_json
from contracts.reading import MAX_BYTES
from gateway.parsing import contract
from gateway.parsing.dialects import UnknownDialect, in_dialect
from gateway.parsing.kinds import kinds_named


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--json", "as_json", is_flag=True, help="Print the decision as JSON, as POST /v1/check returns it.")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take aliases, ignore_fields, order_tools and dialects from this configuration.",
)
@click.option("--dialect", metavar="NAME", help="Read the response in this dialect, such as nofx.")
@click.option("--account", metavar="NAME", help="Read as this account of --config does, with its dialect and prose.")
@click.option(
    "--prose",
    type=click.Choice(["read", "refuse"]),
    help="Whether a decision that stands in prose is read. The default is the account's setting, or read.",
)
@click.option(
    "--supports",
    metavar="KINDS",
    multiple=True,
    help=f"Admit these kinds of action too, since your executor carries them out: {', '.join(sorted(ALL_KINDS))}.",
)
def check(
    file: BinaryIO,
    as_json: bool,
    config: Path | None,
    dialect: str | None,
    account: str | None,
    prose: str | None,
    supports: tuple[str, ...],
) -> None:
    """Check a model's response against the contract.

    FILE holds the response, or is - for standard input. Nothing is executed. The exit status is 0 when every action
    is admitted, 1 when any is rejected or the response is refused, and 2 on misuse.
    """
    if account is not None and config is None:
        raise click.UsageError("--account needs --config, the file that describes the account")
    try:
        rules = in_dialect(dialect) if config is None else _rules_in(config, account, dialect)
    except UnknownDialect as error:
        raise click.BadParameter(str(error), param_hint="--dialect") from error
    try:
        rules = replace(rules, supports=rules.supports | kinds_named(supports))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--supports") from error
    if prose is not None:
        rules = replace(rules, reads_prose=prose == "read")
    try:
        # One byte over the limit is enough for the reader to refuse it.
        body = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise click.BadParameter(f"it cannot be read: {error.strerror}", param_hint="FILE") from error
    decision = contract.check(body, rules)
    if as_json:
        click.echo(to_json(decision))
    else:
        from gateway.cli.tables import print_decision

        print_decision(decision)
    sys.exit(0 if decision.status == "admitted" else 1)


def _rules_in(path: Path, account: str | None, dialect: str | None) -> ContractRules:
    from gateway.config import ConfigError, load_config

    try:
        policy = load_config(path).policy
    except ConfigError as error:
        raise click.BadParameter(str(error), param_hint="--config") from error
    if account is not None and account not in policy.accounts:
        known = ", ".join(sorted(policy.accounts)) or "none"
        raise click.BadParameter(f"there is no account {account!r}; the file has {known}", param_hint="--account")
    in_dialect(dialect, policy.contract_rules())  # Raises for an unknown one.
    return policy.contract_rules(account, dialect)
