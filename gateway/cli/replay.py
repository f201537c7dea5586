"""`ordergate replay`: runs stored decisions again, and prints the verdicts that change."""

import sys
from pathlib import Path
from typing import Any

import click

from contracts.amounts import plain, to_json
from gateway.cli.common import Misuse, db_option
from gateway.cli.stores import filter_options, with_history
from gateway.cli.terminal import echo, progress_bar
from gateway.config import ConfigError, Policy, load_config
from gateway.config.convert import InvalidInput
from gateway.config.validation import check_policy
from gateway.history.replay import Replay
from gateway.history.replay_report import CannotReplay, Change, Equities, Outcome, Progress, Summary
from gateway.history.replay_stream import stream
from gateway.storage.history import History


@click.command()
@db_option
@click.option("--config", type=click.Path(path_type=Path), help="Ask what this configuration would have done.")
@filter_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines: each change, then the summary.")
def replay(db: str, config: Path | None, as_json: bool, **filters: Any) -> None:
    """Run stored decisions again, with their recorded quotes and times.

    Nothing is written, and it is safe beside a running gateway. Without --config each decision runs under its own
    policy, and the exit status is 1 if any verdict differs, unless a rule changed between releases. With it, the
    portfolio is carried forward under that policy, and the verdicts that change are shown with both final equities.
    The status is 2 when it could not finish.
    """

    async def run(history: History) -> int:
        changed = 0
        with progress_bar("Replaying", history.head) as progress:
            async for line in stream(replayer, history, await history.quotes()):
                if isinstance(line, Progress):
                    progress(line.done)
                    continue
                changed += isinstance(line, Change) and not line.rule_changed
                if as_json:
                    click.echo(to_json(line))
                else:
                    for text in [_change(line)] if isinstance(line, Change) else _summary(line, config):
                        echo(text)
        return changed

    try:
        replayer = Replay(load_config(config).policy if config else None, vet=_check_installed, **filters)
        changed = with_history(db, run, filters["account"])
    except (ConfigError, CannotReplay) as error:
        raise Misuse(str(error)) from None
    sys.exit(1 if changed and config is None else 0)


def _check_installed(stored: Policy) -> None:
    """Refuses a stored policy whose custom rule or calendar is missing, which would look like changed verdicts."""
    try:
        check_policy(stored)
    except InvalidInput as error:
        raise CannotReplay(f"a stored policy cannot run here: {error}") from None


def _change(change: Change) -> str:
    where = change.decision_id if change.index is None else f"{change.decision_id} #{change.index}"
    what = " ".join(filter(None, (change.account, change.action, change.ticker)))
    before, after = _outcome(change.before), _outcome(change.after)
    how = f"{before}, with another {' and '.join(change.differs)}" if before == after else f"{before} -> {after}"
    return f"{change.time:%Y-%m-%d %H:%M:%S}Z  {where}  {what}: {how}{' (a rule changed)' * change.rule_changed}"


def _outcome(outcome: Outcome) -> str:
    return " ".join(filter(None, (outcome.status, outcome.code, plain(outcome.quantity) if outcome.quantity else None)))


def _summary(summary: Summary, config: Path | None) -> list[str]:
    counts = f"Replayed {summary.decisions} decisions with {summary.verdicts} verdicts"
    notes = [f"Note: {note}" for note in summary.notes]
    if config is None:
        sound = "all reproduced" + ", except where a rule changed" * bool(summary.rule_changes)
        return [f"{counts}: {f'{summary.changed} NOT reproduced' if summary.changed else sound}.", *notes]
    return [f"{counts} under {config}: {summary.changed} changed.", *map(_equities, summary.accounts), *notes]


def _equities(it: Equities) -> str:
    before, after = it.equity_before, it.equity_after
    gain = "" if before is None or after is None else f" ({'+' * (after >= before)}{plain(after - before)})"
    shown = ("unknown, for lack of a quote" if equity is None else plain(equity) for equity in (before, after))
    return f"Equity of {it.account}: {' -> '.join(shown)}{gain}"
