"""The configuration in force, and each way to change it. A change applies whole or not at all."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import structlog
from msgspec.structs import replace

from contracts.problems import Problem
from executors.protocol import BrokerError
from gateway.config import Config, ConfigError, Policy, load_config
from gateway.config.calendars import is_open
from gateway.config.convert import InvalidInput
from gateway.config.dialects import dialect_warnings
from gateway.config.limits import Limits
from gateway.config.load import with_functions
from gateway.config.spelling import ticker_warnings
from gateway.config.subunits import with_subunits
from gateway.config.validation import check_policy
from gateway.core.controls import follow_renamed_bots
from gateway.core.ledger import Ledger
from gateway.core.policy import Adopted, IfAtStake, adopt_policy, apply_file, left_behind
from gateway.core.restore import Copy, restoring
from gateway.core.transaction import Transaction
from gateway.risk.limits.market import ending_calendars
from gateway.runtime.connect import check_connections
from gateway.runtime.engine import Engine

log = structlog.get_logger()

FILE = "configuration file"
"""The author of a revision that start-up or SIGHUP made."""


class Settings:
    def __init__(
        self, engine: Engine, config: Config, path: Path | None = None, vet: Callable[[Config], None] | None = None
    ) -> None:
        self.config = config
        """What the file said when it was last applied. The ledger's policy may have changed since."""
        self.applied_after = engine.ledger.seq
        """The last journal entry before that."""
        self._vet = vet
        self._reloaded = asyncio.Condition()
        self._engine = engine
        self._path = path
        self._changing = asyncio.Lock()

    async def start(self, copy: Copy | None = None, *, force: bool = False) -> None:
        """Apply the configuration, and any restore from `copy`. It must run first, or a spent stop could fire."""

        def command(tx: Transaction) -> Adopted:
            with restoring(tx, copy):
                return apply_config(tx, self.config, FILE, "force" if force else "keep")

        await self._commit(command)
        for control in self._engine.ledger.controls.values():
            if control.target.scope == "bot" and self.config.tokens and control.target.name not in self.config.tokens:
                detail = f"{control.target} is {control.state} and has no token; if it was renamed, halt the new name"
                log.warning("policy_warning", detail=detail)
        await asyncio.to_thread(_warm_calendars, self._engine.ledger.policy, self._engine.clock())

    async def reload(self, author: str = FILE, *, force: bool = False, file_only: bool = False) -> Adopted:
        """Read the file again. Its tokens apply only once its policy has been committed."""

        def command(tx: Transaction) -> Adopted:
            # What start-up kept must not stand in the way of a change of tokens.
            is_same = config.policy == self.config.policy
            adopted = apply_config(tx, config, author, "force" if force else "keep" if is_same else "refuse", file_only)
            follow_renamed_bots(tx, self.config.tokens, config.tokens)
            return adopted

        async with self._changing:
            try:
                config = await asyncio.to_thread(self._read)
                await check_brokers(config.policy)
                before = self._engine.ledger.seq
                adopted = await self._commit(command)
            except Problem as problem:
                log.error("reload_refused", by=author, reason=problem.detail)
                raise
            async with self._reloaded:
                self.config, self.applied_after = config, before
                self._reloaded.notify_all()
        log.info("reloaded", by=author, revision=adopted.revision, tokens=sorted(config.tokens))
        return adopted

    async def reloaded(self, since: Config) -> None:
        """Wait until a reload has taken the place of `since`."""
        async with self._reloaded:
            await self._reloaded.wait_for(lambda: self.config is not since)

    async def set_policy(self, policy: Policy, author: str, *, force: bool = False) -> Adopted:
        return await self._change(lambda _: policy, author, force=force)

    async def set_limits(self, account: str, limits: Limits, author: str) -> Adopted:
        def edited(ledger: Ledger) -> Policy:
            settings = replace(ledger.settings(account), limits=limits)
            return replace(ledger.policy, accounts=ledger.policy.accounts | {account: settings})

        return await self._change(edited, author)

    def checked(self, policy: Policy) -> Policy:
        return _checked(policy, self.config)

    async def _change(self, build: Callable[[Ledger], Policy], author: str, *, force: bool = False) -> Adopted:
        def command(tx: Transaction) -> Adopted:
            before = tx.ledger.revision
            revision = adopt_policy(tx, self.checked(build(tx.ledger)), author, force=force)
            return Adopted(revision, revision != before, tuple(left_behind(tx.ledger)))

        async with self._changing:
            # A trial in a thread does the slow imports, which leaves the writer a quick check.
            ledger, now = self._engine.ledger, self._engine.clock()
            await asyncio.to_thread(lambda: _warm_calendars(self.checked(build(ledger)), now))
            return await self._commit(command)

    async def _commit(self, command: Callable[[Transaction], Adopted]) -> Adopted:
        """Commit a policy change, and log its warnings, since a start-up or a signal has no caller to tell."""
        adopted = await self._engine.run(command, urgent=True)
        found = await asyncio.to_thread(_warnings, self._engine.ledger, self._engine.clock())
        for detail in (warnings := (*adopted.warnings, *found)):
            log.warning("policy_warning", detail=detail)
        if adopted.kept:
            log.info("policy_changes_kept", changes=adopted.kept)
        return replace(adopted, warnings=warnings)

    def _read(self) -> Config:
        if self._path is None:
            raise Problem("invalid_request", "there is no file to reload: the gateway was started without --config")
        try:
            config = load_config(self._path)
        except ConfigError as error:
            raise Problem("invalid_policy", str(error)) from None
        if self.config.tokens and not config.tokens:
            why = "which would open the gateway to anyone; keep one, or restart it"
            raise Problem("invalid_policy", f"{self._path} has no tokens left, {why}")
        if config.model != self.config.model:
            raise Problem("invalid_policy", f"{self._path} changes [model], which needs a restart")
        if self._vet:
            self._vet(config)
        _warm_calendars(config.policy, self._engine.clock())
        return config


def apply_config(
    tx: Transaction, config: Config, author: str, if_at_stake: IfAtStake, file_only: bool = False
) -> Adopted:
    def fault(policy: Policy) -> str | None:
        try:
            _checked(policy, config)
        except Problem as problem:
            return problem.detail
        return None

    return apply_file(tx, config.policy, author, if_at_stake, file_only=file_only, fault=fault)


def _checked(policy: Policy, config: Config) -> Policy:
    try:
        # First, since checking a rule imports it, and only whoever can edit the file may choose what code runs.
        policy = with_subunits(with_functions(policy, config.named_function))
        check_policy(policy)
    except InvalidInput as error:
        raise Problem("invalid_policy", str(error)) from None
    return policy


def _warnings(ledger: Ledger, now: datetime) -> list[str]:
    held = {ticker for account in ledger.accounts.values() for ticker in account.portfolio.positions}
    ending = (
        f"the calendar {name} ends on {last}, after which only protective exits trade; upgrade exchange_calendars"
        for name, last in ending_calendars(ledger.policy, now).items()
    )
    return [*ticker_warnings(ledger.policy, held | ledger.quotes.keys()), *dialect_warnings(ledger.policy), *ending]


async def check_brokers(policy: Policy) -> None:
    try:
        await check_connections(policy)
    except BrokerError as error:
        raise Problem("invalid_policy", str(error)) from None


def _warm_calendars(policy: Policy, now: datetime) -> None:
    """Build the policy's trading calendars now. They are slow, and the first order would hold up the writer."""
    layers = [layer for it in policy.account_limits.values() for layer in (it.general, *it.by_ticker.values())]
    if names := {layer.trading_hours for layer in layers if layer.trading_hours}:
        for name in names | {it.calendar for it in policy.instruments.values() if it.calendar}:
            # One that fails here fails in admission too, where it blocks the order by name.
            with suppress(Exception):
                is_open(name, now)
