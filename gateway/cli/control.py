"""`ordergate halt`, `resume` and `reload`: an operator's commands to a running gateway."""

from typing import Any
from urllib.parse import quote

import click

from contracts.findings import printable
from gateway.cli.common import option_group
from gateway.cli.remote import call, url_option

_target_options = option_group(
    # Each may repeat only so that a repeat can be refused: click would keep the last, and leave the first trading.
    click.option("--account", multiple=True, metavar="NAME", help="One account."),
    click.option("--bot", multiple=True, metavar="NAME", help="One bot, on every account."),
    click.option("--ticker", multiple=True, metavar="TICKER", help="One ticker, on every account."),
    click.option("--all", "everything", is_flag=True, help="All trading."),
    click.option("--reason", required=True, help="Why. It is recorded, with the token's name."),
    url_option,
)


@click.command()
@click.option("--reducing", is_flag=True, help="Stop buys and shorts, and let sells and covers through.")
@click.option("--force", is_flag=True, help="Take a bot's name that differs from a known one only in case.")
@_target_options
def halt(reducing: bool, **options: Any) -> None:
    """Stop trading, and cancel working orders. Stops do not fire, and stop orders at a broker are cancelled."""
    _set_state("reducing" if reducing else "halted", **options)


@click.command()
@_target_options
def resume(**options: Any) -> None:
    """Lift one halt, and list those that remain."""
    _set_state("active", **options)
    for control in call(options["url"], "GET", "/v1/state")["controls"]:
        click.echo(f"Still in force: {_describe(control)}")


@click.command()
@click.option("--force", is_flag=True, help="Even if it leaves positions, stops, orders or a halt unprotected.")
@click.option("--file-only", is_flag=True, help="Drop the changes that were made over HTTP or in plain language.")
@url_option
def reload(url: str, **flags: bool) -> None:
    """Make a gateway read its configuration file again."""
    query = "&".join(f"{name}=true" for name, is_set in flags.items() if is_set)
    reply = call(url, "POST", f"/v1/policy/reload?{query}".removesuffix("?"))
    policy = "is now at" if reply["changed"] else "stays at"
    click.echo(f"Reloaded. The policy {policy} revision {reply['revision']}.")
    for label, key in (("Kept on top of the file", "kept"), ("Warning", "warnings")):
        for line in reply.get(key, ()):
            click.echo(printable(f"{label}: {line}"))


def _set_state(
    state: str, reason: str, url: str, everything: bool, force: bool = False, **named: tuple[str, ...]
) -> None:
    paths = [
        f"/v1/{scope}s/{quote(name, safe='', errors='replace')}/state" for scope in named for name in named[scope]
    ] + ["/v1/state"] * everything
    if len(paths) != 1 or ("",) in named.values():
        raise click.UsageError("give exactly one of --account NAME, --bot NAME, --ticker TICKER and --all")
    if force and not named["bot"]:
        raise click.UsageError("--force goes only with --bot")
    reply = call(url, "PUT", paths[0] + "?force=true" * force, {"state": state, "reason": reason})
    click.echo(_describe(reply))
    for line in reply.get("warnings", ()):
        click.echo(printable(f"Warning: {line}"), err=True)


def _describe(control: dict[str, Any]) -> str:
    target = control["target"]
    name = "all trading" if target["scope"] == "all" else f"{target['scope']} {target['name']}"
    return printable(f"{name} is {control['state']}, set by {control['by']}: {control['reason']}")
