"""The `doctor` command, and the checks that need no broker."""

import asyncio
import sys
from collections.abc import Iterator
from datetime import UTC, date, datetime
from pathlib import Path

import click
from msgspec.structs import replace

from gateway.cli.checklist import Check, has_failed, print_checks
from gateway.cli.common import Misuse, db_option
from gateway.cli.doctor.account import check_account
from gateway.cli.doctor.store import check_store
from gateway.config import Config, ConfigError, Policy, load_config
from gateway.config.model import ModelSettings
from gateway.config.spelling import ticker_warnings
from gateway.llm.models import Models
from gateway.llm.transport import MissingKey
from gateway.notify.senders import Unusable, sender_for
from gateway.risk.limits.market import ending_calendars, last_days


@click.command()
@click.option("--config", required=True, type=click.Path(path_type=Path), help="The TOML file that `serve` gets.")
@db_option
@click.option("--account", metavar="NAME", help="One account. Without it, all.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def doctor(config: Path, db: str, account: str | None, as_json: bool) -> None:
    """Check keys, brokers, instruments, quotes, clocks and the store. It only reads.

    Exits with 1 when something would stop trading.
    """
    try:
        loaded = load_config(config)
    except ConfigError as error:
        checks = [Check("fail", "configuration", str(error), "Correct the file. Nothing else was checked.")]
    else:
        policy = loaded.policy
        if account is not None and account not in policy.accounts:
            raise Misuse(f"{config} has no account {account[:64]!a}; it has {', '.join(policy.accounts) or 'none'}")
        checks = asyncio.run(_examine(loaded, db, [account] if account else list(policy.accounts)))
    print_checks(checks, as_json=as_json)
    sys.exit(has_failed(checks))


async def _examine(config: Config, db: str, names: list[str]) -> list[Check]:
    policy, now = config.policy, datetime.now(UTC)
    general = [
        *_configuration(policy),
        *await _model_key(config.model),
        *_destinations(config),
        *_calendars(policy, now),
    ]
    stored, quotes = await check_store(db, config, names, now)
    accounts = await asyncio.gather(*(check_account(name, policy, quotes) for name in names))
    return [*general, *stored, *_across_brokers([it for checks in accounts for it in checks])]


def _configuration(policy: Policy) -> Iterator[Check]:
    if not policy.accounts:
        yield Check("fail", "configuration", "it has no account", "Add one under [accounts].")
    elif not (policy.instruments or policy.unlisted_step):
        yield Check("fail", "configuration", "it lists no instrument", "Add one under [instruments].")
    else:
        yield Check(
            "pass", "configuration", f"accounts: {len(policy.accounts)}; instruments: {len(policy.instruments)}"
        )
    for warning in ticker_warnings(policy, ()):
        yield Check("warn", "configuration", warning, "Correct it, since a limit on a wrong ticker binds nothing.")


async def _model_key(model: ModelSettings | None) -> list[Check]:
    """It makes no call, and so finds only what would keep `serve` from starting."""
    try:
        await Models(model).close()
    except MissingKey as error:
        return [Check("fail", "model", str(error), "Put that right where `ordergate serve` will run.")]
    return []


def _destinations(config: Config) -> Iterator[Check]:
    """It sends nothing."""
    for name, destination in config.notify.items():
        try:
            sender_for(name, destination)
        except Unusable as error:
            yield Check("fail", "notify", str(error), "Put that right where `ordergate serve` will run.")
        else:
            yield Check("pass", "notify", f"{name} is set up; `ordergate notify test` sends it a message")
    if config.notify and not config.public_url:
        yield Check("warn", "notify", "links will name the gateway's own address", "Set public_url to the console's.")


def _calendars(policy: Policy, now: datetime) -> Iterator[Check]:
    ending, fix = ending_calendars(policy, now), "Upgrade exchange_calendars."
    for name, last in last_days(policy, now).items():
        if last < now.date():
            yield Check("fail", "calendar", f"{name} ended on {last}, so only protective exits trade", fix)
        elif name in ending:
            yield Check("warn", "calendar", f"{name} ends on {last}, and then only protective exits trade", fix)
        else:
            yield Check("pass", "calendar", f"{name} has no end" if last == date.max else f"{name} runs to {last}")


def _across_brokers(checks: list[Check]) -> list[Check]:
    """Instruments are shared, so one that a broker lacks may be meant for another account's."""
    offered = {it.ticker for it in checks if it.check == "listing" and it.status == "pass"}
    return [replace(it, status="warn") if _is_unlisted(it) and it.ticker in offered else it for it in checks]


def _is_unlisted(check: Check) -> bool:
    return (check.check, check.status) == ("listing", "fail")
