"""`ordergate demo`."""

import click

from gateway.cli.common import DEFAULT_PORT, Misuse


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), help=f"Without it: {DEFAULT_PORT}, or a free one if that is taken."
)
@click.option(
    "--history", type=click.IntRange(0, 1440), default=60, show_default=True, help="Minutes of past to simulate."
)
@click.option("--browser/--no-browser", default=True, help="Open the console, on a terminal with a display.")
def demo(port: int | None, history: int, browser: bool) -> None:
    """Show the gateway at work on recorded model outputs, then in the console.

    It trades on paper in a temporary store, and keeps serving, with traffic flowing, until SIGTERM or Ctrl-C.
    """
    from gateway.api import server
    from gateway.cli.demo.session import run_demo
    from gateway.cli.demo.traffic import UnexpectedReply

    ports = (DEFAULT_PORT, 0) if port is None else (port,)
    try:
        server.run(run_demo(ports, history, open_browser=browser))
    except server.CannotStart as error:
        raise Misuse(str(error)) from None
    except UnexpectedReply as error:
        raise click.ClickException(str(error)) from None
