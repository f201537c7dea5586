"""`ordergate say`: sends plain-language messages to a running gateway, and prints its replies."""

import shlex
import sys
from typing import Any
from urllib.parse import quote

import click

from contracts.findings import printable
from gateway.cli.last_draft import LastDraft
from gateway.cli.remote import call, url_option


@click.command()
@click.argument("text", required=False)
@click.option("--account", required=True, metavar="NAME", help="The account to talk to.")
@click.option("--conversation", metavar="NAME", help="Continue this conversation, or start it.")
@url_option
def say(text: str | None, account: str, conversation: str | None, url: str) -> None:
    """Give orders or limits in plain language. Without TEXT, it reads one message a line."""
    path = f"/v1/accounts/{quote(account, safe='', errors='replace')}/messages"
    shown = LastDraft(url, account, conversation)
    if text is not None:
        reply = _send(url, path, text, shown)
        if conversation is None and (reply["draft"] or reply["question"]):
            click.echo(f"To answer, add --conversation {printable(shlex.quote(reply['conversation']))}")
        return
    while line := _next_line():
        if line.strip():
            _send(url, path, line.strip(), shown)


def _next_line() -> str:
    if sys.stdin.isatty():
        click.echo("> ", nl=False)
    return sys.stdin.readline()


def _send(url: str, path: str, text: str, shown: LastDraft) -> dict[str, Any]:
    body = {"conversation": shown.conversation, "text": text, "draft": shown.draft}
    if shown.draft is None:
        shown.save(shown.conversation, None)  # Should the reply be lost, the next run finds that nothing was shown.
    reply = call(url, "POST", path, body)
    for line in reply["reply"].split("\n"):
        click.echo(printable(line))
    shown.save(reply["conversation"], reply["draft"] and reply["draft"]["id"])
    return reply
