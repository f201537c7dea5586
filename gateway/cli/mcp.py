"""`ordergate mcp`: runs an MCP server that forwards tool calls to a running gateway."""

from importlib.util import find_spec

import click

from contracts.extras import install_command
from gateway.cli.common import Misuse
from gateway.cli.remote import bad_settings_as_misuse, url_option


@click.command()
@url_option
@click.option(
    "--account", required=True, envvar="ORDERGATE_ACCOUNT", show_envvar=True, metavar="NAME", help="The one to trade."
)
@click.option("--bot", metavar="NAME", help="The bot's name, on a gateway without tokens.")
@click.option("--model", metavar="LABEL", help="A label for the record and the statistics.")
@click.option("--dialect", metavar="NAME", help="How to read responses, if not as the account does.")
def mcp(url: str, account: str, bot: str | None, model: str | None, dialect: str | None) -> None:
    """Offer a running gateway to an MCP host, over standard input and output.

    The tools are check, submit, portfolio and headroom. Give it a bot's token.
    """
    if find_spec("mcp") is None:
        raise Misuse(f"this command needs the mcp extra; run: {install_command('mcp')}")
    import asyncio

    from gateway.clients.clients import AsyncClient
    from gateway.clients.mcp_server import serve
    from gateway.clients.mcp_tools import ReadOptions

    if not account.strip("."):
        raise click.BadParameter("it must name an account", param_hint="--account")
    with bad_settings_as_misuse():
        client = AsyncClient(url, account=account, bot=bot)
    asyncio.run(serve(client, ReadOptions(model, dialect)))
