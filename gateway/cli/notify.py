"""`ordergate notify`: tries the destinations of notifications."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import click
import msgspec

from gateway.cli.common import DEFAULT_PORT, Misuse
from gateway.config import Config, ConfigError, load_config
from gateway.notify.senders import Message, NotDelivered, Unusable, sender_for


@click.group()
def notify() -> None:
    """Try the destinations of notifications."""


@notify.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--config", type=click.Path(path_type=Path), required=True, help="The file with the [notify] tables.")
def test(names: tuple[str, ...], config: Path) -> None:
    """Send a test message to each NAME, or to every destination. No gateway need be running."""
    try:
        loaded = load_config(config)
    except ConfigError as error:
        raise Misuse(str(error)) from None
    if not loaded.notify:
        raise Misuse(f"{config} has no destination; add a table such as [notify.desk]")
    if unknown := [it for it in names if it not in loaded.notify]:
        raise Misuse(f"{config} has no [notify.{unknown[0]}]; it has {', '.join(loaded.notify)}")
    failures = [asyncio.run(_failure_of(name, loaded)) for name in names or loaded.notify]
    for name, failure in zip(names or loaded.notify, failures, strict=True):
        click.echo(f"{name}: not delivered: {failure}" if failure else f"{name}: delivered")
    raise SystemExit(any(failures))


async def _failure_of(name: str, config: Config) -> str | None:
    link = (config.public_url or f"http://127.0.0.1:{DEFAULT_PORT}").rstrip("/") + "/"
    body = {"type": "notify.test", "timestamp": datetime.now(UTC), "data": {"destination": name, "url": link}}
    message = Message(uuid4().hex, msgspec.json.encode(body), "A test from ordergate", f"It arrived.\n{link}")
    try:
        await sender_for(name, config.notify[name]).send(message)
    except (Unusable, NotDelivered) as error:
        return str(error)
    return None
