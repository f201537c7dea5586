"""The `ordergate` command."""

from decimal import localcontext
from importlib import import_module

import click

from contracts.amounts import EXACT

# Each module has a click command of the same name, and is imported only when it is needed.
_COMMANDS = {
    "check": "gateway.cli.check",
    "serve": "gateway.cli.serve",
    "demo": "gateway.cli.demo.command",
    "doctor": "gateway.cli.doctor.command",
    "conformance": "gateway.cli.conformance.command",
    "mcp": "gateway.cli.mcp",
    "token": "gateway.cli.token",
    "notify": "gateway.cli.notify",
    "say": "gateway.cli.say",
    "halt": "gateway.cli.control",
    "resume": "gateway.cli.control",
    "reload": "gateway.cli.control",
    "audit": "gateway.cli.audit",
    "export": "gateway.cli.export",
    "backup": "gateway.cli.backup",
    "archive": "gateway.cli.archive",
    "unarchive": "gateway.cli.archive",
    "migrate": "gateway.cli.migrate",
    "replay": "gateway.cli.replay",
    "backtest": "gateway.cli.backtest",
    "bars": "gateway.cli.bars",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(_COMMANDS[cmd_name]), cmd_name)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ordergate", message="ordergate %(version)s")
@click.pass_context
def main(context: click.Context) -> None:
    """A gateway between language models and money that never makes up an order."""
    context.with_resource(localcontext(EXACT))
