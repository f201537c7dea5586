"""Checks the store through a read-only view, and tries the configuration against its books in memory."""

import os
import shutil
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import cast

from msgspec import DecodeError

from contracts.market import Quote
from contracts.problems import Problem
from gateway.cli.checklist import Check, Status
from gateway.config import Config, Policy
from gateway.core.ledger import Ledger
from gateway.core.transaction import Transaction
from gateway.runtime.settings import apply_config
from gateway.storage.database import Database, StoreError
from gateway.storage.store import Store, is_server, open_snapshot

_MEGABYTE = 1024 * 1024
_LITTLE_ROOM = 100 * _MEGABYTE
# What a snapshot says of a store that `serve` would set up or migrate by itself.
_LEFT_TO_SERVE = ("an earlier version wrote", "the PostgreSQL database is not an ordergate store")
_UNREADABLE = "Check --db, that the store can be reached and that nothing locks it. If it is damaged, restore a backup."


async def check_store(db: str, config: Config, names: list[str], now: datetime) -> tuple[list[Check], dict[str, Quote]]:
    """With the quotes that it holds."""
    checks, exists = ([], True) if is_server(db) else _file(Path(db))
    if not exists:
        return checks or [Check("pass", "store", f"{db} does not exist yet, and `ordergate serve` can create it")], {}
    try:
        ledger, superseded = await _load(db, config.policy)
    except (StoreError, DecodeError) as error:
        if any(it in str(error) for it in _LEFT_TO_SERVE):
            return [*checks, Check("warn", "store", str(error), "`ordergate serve` sets it up when it starts.")], {}
        fix = "Upgrade ordergate." if "; upgrade " in str(error) else _UNREADABLE
        return [*checks, Check("fail", "store", str(error), fix)], {}
    checks.append(Check("pass", "store", f"it opens, and its journal has {ledger.seq} entries"))
    if superseded is not None:
        detail = f"this configuration was revision {superseded}, and a later file has replaced it"
        fix = "Use the current file, or give `ordergate serve` --roll-back to put every node back on this one."
        return [*checks, Check("fail", "store", detail, fix)], ledger.quotes
    tx = Transaction(ledger, now)
    try:
        warnings = apply_config(tx, config, "doctor", "keep").warnings
    except Problem as problem:
        fix = "Change the file: `ordergate serve` would not start with it."
        return [*checks, Check("fail", "store", problem.detail, fix)], ledger.quotes
    checks += (Check("warn", "store", it, "Check that the file is the one that you mean.") for it in warnings)
    return [*checks, *_stoppages(tx.ledger, names)], tx.ledger.quotes


async def _load(db: str, policy: Policy) -> tuple[Ledger, int | None]:
    """With the revision that `policy` was, if nodes that share the store have gone on to a later file."""
    snapshot = await open_snapshot(db)
    try:
        store = Store(cast(Database, snapshot))  # These two only fetch.
        return await store.load(), await store.superseded(policy) if is_server(db) else None
    finally:
        await snapshot.close()


def _file(path: Path) -> tuple[list[Check], bool]:
    """What is wrong with its place, and whether it exists."""
    folder = path.absolute().parent
    try:
        free, exists = shutil.disk_usage(folder).free, path.exists()
        exists = exists and path.stat().st_size > 0  # `serve` takes an empty file for a new store.
    except (OSError, ValueError) as error:
        return [Check("fail", "store", f"cannot use {folder}: {error}", "Create it, or give another --db.")], False
    if not all(os.access(it, os.W_OK) for it in (folder, path)[: 1 + exists]):
        return [Check("fail", "store", f"this user cannot write to {path}", "Allow it, and its folder.")], exists
    if free < _LITTLE_ROOM:
        status: Status = "warn" if free >= _MEGABYTE else "fail"
        return [Check(status, "store", f"its disk has {free // _MEGABYTE} MB free", "Make room.")], exists
    return [], exists


def _stoppages(ledger: Ledger, names: list[str]) -> Iterator[Check]:
    for it in ledger.controls.values():
        if it.target.scope != "account" or it.target.name in names:
            status: Status = "warn" if it.target.scope in ("bot", "ticker") else "fail"
            detail = f"{it.target.key} is {it.state}: {it.reason}"
            yield Check(status, "halts", detail, "Deal with the cause, and then run `ordergate resume`.")
    for name in names:
        if ledger.accounts[name].broker.restored:
            detail = "the store was restored from a backup, and nothing is sent until the broker's history is read"
            yield Check("fail", "restored", detail, "Start `ordergate serve`, and read the account's state.", name)
