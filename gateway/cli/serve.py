"""`ordergate serve`: runs the gateway's HTTP server."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.common import DEFAULT_PORT, Misuse, db_option

if TYPE_CHECKING:
    from gateway.config import Policy


@click.command()
@click.option("--config", type=click.Path(path_type=Path), help="A TOML file. Without it: one paper account.")
@db_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs tokens.")
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 picks one.")
@click.option("--roll-back", is_flag=True, help="On PostgreSQL, apply a configuration that a later one replaced.")
@click.option("--force", is_flag=True, help="Let go of accounts and instruments that the file lacks, stops and all.")
@click.option("--restored", is_flag=True, help="The store was restored in a way that it cannot tell: halt it.")
def serve(config: Path | None, db: str, host: str, port: int, roll_back: bool, force: bool, restored: bool) -> None:
    """Run the gateway until SIGTERM or Ctrl-C. SIGHUP reloads the configuration."""
    import asyncio
    import gc

    from contracts.controls import RESTORED
    from gateway.api import server
    from gateway.config import ConfigError, load_config, sample_config
    from gateway.monitoring.logs import configure_logging
    from gateway.storage import StoreError

    async def until_stopped() -> None:
        stop, reload = server.stop_signal(), server.reload_signal()
        loaded = load_config(config) if config else sample_config()
        if not roll_back:
            await _refuse_older_file(db, loaded.policy, is_sample=config is None)
        async with server.serving(
            loaded, db, host, port, config_path=config, force=force, restored=restored
        ) as running:
            # A full collection would otherwise walk every loaded module, and pause admission for some 50 ms.
            gc.freeze()
            click.echo(f"ordergate is listening on {running.url}")
            if config is None:
                click.echo("No --config was given: the account 'paper' trades at sample prices, not market data.")
            elif not running.engine.ledger.policy.accounts:
                click.echo(f"{config} has no [accounts], so nothing can trade; POST /v1/check works.")
            if held := [it.target.name for it in running.engine.ledger.controls.values() if it.tripped == RESTORED]:
                click.echo(f"This store is a restored backup. Halted until an operator resumes them: {', '.join(held)}")
            reloading = asyncio.create_task(server.keep_reloading(running.settings, reload))
            _tell_systemd_ready()
            await stop.wait()
            reloading.cancel()

    configure_logging()
    try:
        server.run(until_stopped())
    except (ConfigError, StoreError, server.CannotStart) as error:
        raise Misuse(str(error)) from None


def _tell_systemd_ready() -> None:
    """It then holds back a reload until SIGHUP is handled, and `systemctl start` fails when start-up does."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(b"READY=1", "\0" + address[1:] if address.startswith("@") else address)


async def _refuse_older_file(db: str, policy: "Policy", *, is_sample: bool) -> None:
    """On PostgreSQL, refuse to start with an outdated configuration: it would become the policy of every node."""
    from gateway.storage.store import is_server, open_store

    if not is_server(db):
        return
    store = await open_store(db)
    try:
        if (revision := await store.superseded(policy)) is not None:
            raise Misuse(
                f"this configuration was revision {revision}, and a later file has replaced it;"
                " give this node the current file, or pass --roll-back to put every node back on this one"
            )
        if is_sample and await store.policy(1) not in (None, policy):
            raise Misuse("without --config, the sample would replace the policy of every node; give the current file")
    finally:
        await store.close()
