"""The `--url` option and the HTTP call, for commands that talk to a running gateway."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import click

from gateway.cli.common import Misuse
from gateway.clients.calls import Call
from gateway.clients.errors import Error
from gateway.clients.settings import DEFAULT_URL, BadUrl, settings_from

_TIMEOUT_SECONDS = 60

url_option = click.option(
    "--url",
    envvar="ORDERGATE_URL",
    show_envvar=True,
    default=DEFAULT_URL,
    show_default=True,
    help="The gateway. A token is taken from ORDERGATE_TOKEN.",
)


@contextmanager
def bad_settings_as_misuse() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Misuse(f"--{error}" if isinstance(error, BadUrl) else str(error)) from None


def call(url: str, method: str, path: str, body: object = None) -> dict[str, Any]:
    """Sends one request and returns its JSON. Any failure ends the command, with no retry: an operator is waiting."""
    # An HTTP client resolves these, which would turn /v1/bots/../state into a halt of all trading.
    if dots := {".", ".."}.intersection(path.partition("?")[0].split("/")):
        raise Misuse(f"nothing can be called {min(dots)!r}")
    # Imported here because `ordergate --help` loads every command.
    from gateway.clients.transport import Transport

    with bad_settings_as_misuse():
        settings = settings_from(url, token=None, account=None, bot=None, timeout=_TIMEOUT_SECONDS, retries=0)
    content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    with closing(Transport(settings)) as transport:
        try:
            return transport.send(Call(method, path, dict[str, Any], content, changes=method != "GET"))
        except Error as error:
            advice = "; start the gateway, or give --url" if error.code == "unreachable" else ""
            raise click.ClickException(f"{error}{advice}") from None
