"""Writes this version's folder in tests/data/stores/, which every later version must be able to serve.

Run it from the checkout, with the test dependencies installed. Once a version is released, its folder never changes.
"""

import asyncio
import gzip
import json
import os
import re
import shutil
import tempfile
import time
from contextlib import redirect_stderr
from datetime import datetime, timedelta
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from contracts.amounts import use_exact_arithmetic
from gateway.api.server import serving
from gateway.config import parse_config
from gateway.core.journal import AnyEvent
from gateway.core.transaction import Transaction
from gateway.monitoring.logs import configure_logging
from tests.api.team import set_state
from tests.assistant.conversation import Chat
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEY, KEYS, SECRET
from tests.harness import CONFIG, DECISIONS, MONDAY, Gateway, batch, buy, eventually, outcomes, sell
from tests.history.stores import edit, process
from tests.llm.scripted import ScriptedModel, proposes
from tests.storage.samples import ARCHIVE, BROKER, STORE, STORES, figures

POLICY = f"""{CONFIG}
[accounts.paper.limits]
max_order_notional = 30000
max_drawdown_pct = 50
quarantine = {{ rejections = 20, window = "10m" }}
"""
RELEASED = ("0.1.0",)
PAPER_IN_TOKYO = '[accounts.paper]\ntimezone = "Asia/Tokyo"'
KEYED = batch(buy("SPY", pct=5), sell("GLD", pct=0)).decode()
TUESDAY = MONDAY + timedelta(days=1)


class Clock:
    """It runs, from a fixed day in the past, so a store is already old when a test first opens it."""

    def __init__(self) -> None:
        self.set(MONDAY)

    def set(self, now: datetime) -> None:
        self._start = now - timedelta(seconds=time.monotonic())

    def __call__(self) -> datetime:
        return self._start + timedelta(seconds=time.monotonic())


def done(response: Any) -> Any:
    assert response.status < 300, response.body
    return response.body


def trade_on_paper(gateway: Gateway) -> None:
    """A key, a refusal, an answer, a repair loop, a resting order, a transfer and a check."""
    done(gateway.call("POST", f"{DECISIONS}?bot=alpha&model=m1&prompt=v1", KEYED, {"Idempotency-Key": "first"}))
    assert gateway.call("POST", DECISIONS, "I would rather not. Désolé.").body["status"] == "refused"
    assert gateway.call("POST", DECISIONS, b"\xff\x00").body["status"] == "refused"
    question = gateway.submit(buy("SAN", quantity=10))["verdicts"][0]["question"]
    done(gateway.call("POST", f"/v1/questions/{question['id']}/answer", {"option": "SAN.PA"}))
    propose(gateway)
    gateway.submit(buy("TLT", quantity=3, limit_price=90, time_in_force="gtc"))
    done(gateway.call("POST", "/v1/accounts/paper/transfers", {"amount": "5000", "reason": "funding"}))
    gateway.call("POST", "/v1/check", batch(buy("SPY", pct=0)))


def propose(gateway: Gateway) -> None:
    ask = {"messages": [{"role": "user", "content": "Rebalance."}]}
    done(gateway.call("POST", "/v1/accounts/paper/proposals", ask))


def use_exits(gateway: Gateway) -> None:
    """One is held up by a halt and then sells, one is removed, and one stays armed."""
    stops = [buy("QQQ", quantity=2, stop_loss=level) for level in (390, 380, 300)]
    removed = [gateway.submit(it) for it in stops][1]["verdicts"][0]["order"]["id"]
    done(gateway.call("DELETE", f"/v1/accounts/paper/exits/{removed}"))
    done(set_state(gateway, "accounts/paper", "halted"))
    done(gateway.call("PUT", "/v1/quotes", {"QQQ": "385"}))
    done(set_state(gateway, "accounts/paper", "active"))
    eventually(lambda: len(gateway.get("/v1/accounts/paper/portfolio")["exits"]) == 1)


def use_broker(gateway: Gateway, alpaca: Alpaca) -> None:
    """A fill, a cancel, and a deposit at the broker that an operator adopts."""

    def place(action: dict[str, Any], key: str, status: str) -> str:
        decision = gateway.submit(action, account=BROKER, key=key)
        assert outcomes(decision) == ["admitted"], decision
        reaches(decision["id"], status)
        return str(decision["id"])

    def reaches(id: str, status: str) -> None:
        eventually(lambda: gateway.get(f"/v1/decisions/{id}")["verdicts"][0]["order"]["status"] == status)

    eventually(lambda: gateway.get(f"/v1/accounts/{BROKER}/broker")["opened"])
    eventually(lambda: gateway.get("/v1/quotes")["SPY"].get("time"))
    place(buy("SPY", quantity=2), "filled", "filled")
    resting = place(buy("SPY", quantity=1, limit_price=495), "cancelled", "open")
    done(gateway.call("DELETE", f"/v1/orders/{resting}-0"))
    reaches(resting, "cancelled")
    alpaca.cash += 250
    eventually(lambda: gateway.call("POST", f"/v1/accounts/{BROKER}/adopt", {"reason": "a deposit"}).status == 200)


def stop_out_after_a_backup(gateway: Gateway, alpaca: Alpaca, backup: Path) -> None:
    """Levels that are set and moved, and then a stop whose sell the backup misses."""
    done(gateway.call("POST", "/v1/accounts/paper/exits", {"ticker": "AAPL", "stop_loss": "200"}))
    levels = {"ticker": "AAPL", "action": "set_exits", "trailing_stop": "20%"}
    assert outcomes(gateway.submit(levels)) == ["admitted"]
    done(gateway.call("PUT", "/v1/quotes", {"AAPL": "250.01"}))
    done(gateway.call("PUT", "/v1/quotes", {"AAPL": "250"}))
    done(gateway.call("PATCH", aapl_exit(gateway), {"stop_loss": "210"}))
    levels = {"ticker": "SPY", "action": "set_exits", "stop_loss": 490}
    assert outcomes(gateway.submit(levels, account=BROKER, key="stop")) == ["admitted"]
    run("backup", backup, db=gateway.folder / gateway.db)
    alpaca.prices["SPY"] = Decimal(489), Decimal("489.02")
    eventually(lambda: not gateway.get(f"/v1/accounts/{BROKER}/portfolio")["exits"])


def recover(gateway: Gateway) -> None:
    """From that backup. Then a rebalance, a replacement, and a ladder whose rungs are answered one by one."""
    eventually(lambda: gateway.call("POST", f"/v1/accounts/{BROKER}/adopt", {"reason": "a restore"}).status == 200)
    for name in (BROKER, "paper"):
        eventually(lambda name=name: set_state(gateway, f"accounts/{name}", "active").status == 200)
    done(gateway.call("DELETE", aapl_exit(gateway)))
    gateway.submit({"ticker": "GLD", "action": "rebalance", "target_pct": 12}, buy("SPY", quantity=1, limit_price=400))
    gateway.submit({"ticker": "SPY", "action": "cancel"}, buy("SPY", quantity=1, limit_price=501))
    for verdict in gateway.submit(*(buy("SAN", quantity=1, limit_price=it) for it in (900, 901)))["verdicts"]:
        done(gateway.call("POST", f"/v1/questions/{verdict['question']['id']}/answer", {"option": "SAN.MC"}))


def aapl_exit(gateway: Gateway) -> str:
    (armed,) = gateway.get("/v1/accounts/paper/portfolio")["exits"]
    return f"/v1/accounts/paper/exits/{armed['id']}"


def leave_things_open(gateway: Gateway) -> None:
    """A second revision, a conversation, steps that stay in the store, a resting order, a halt and a question."""
    limits = gateway.get("/v1/accounts/paper/limits") | {"max_order_notional": "20000"}
    done(gateway.call("PUT", "/v1/accounts/paper/limits", limits))
    talk = Chat(gateway, name="desk")
    talk("buy 2 shares of AAPL")
    assert outcomes(talk("yes")["decision"]) == ["admitted"]
    talk("sell 5 shares of GLD")
    propose(gateway)
    gateway.submit(buy("TLT", quantity=4, limit_price=95, time_in_force="gtc"))
    done(set_state(gateway, "tickers/MC.PA", "halted"))
    assert outcomes(gateway.submit(buy("SAN", quantity=5), buy("MC.PA", quantity=1))) == ["ambiguous_ticker", "halted"]


async def write(work: Path) -> dict[str, Any]:
    clock, gateway = Clock(), Gateway(work)
    with Alpaca() as alpaca, ScriptedModel(proposes(buy("SPY", pct=0)), proposes(buy("SPY", quantity=1))) as model:
        alpaca.quoted_at = MONDAY.isoformat()
        config = POLICY + alpaca.account(BROKER, settings='reconcile_every = "1s"') + model.config()
        db = work / gateway.db
        async with serving(parse_config(config), str(db), clock=clock) as server:
            gateway.url = server.url
            await asyncio.to_thread(use_broker, gateway, alpaca)
            await asyncio.to_thread(stop_out_after_a_backup, gateway, alpaca, work / "backup.db")
        (work / "backup.db").replace(db)
        # A wrong file: it lacks a ticker that has a stop, and changes the time zone.
        wrong = re.sub(r"(?m)^AAPL = .*", "", config).replace("[accounts.paper]", PAPER_IN_TOKYO)
        async with serving(parse_config(wrong), str(db), clock=clock):
            pass
        async with serving(parse_config(config), str(db), clock=clock) as server:
            gateway.url, engine = server.url, server.engine
            await asyncio.to_thread(recover, gateway)
            await asyncio.to_thread(trade_on_paper, gateway)
            # A commit without changes writes a checkpoint, which would otherwise take a thousand entries.
            async with engine.writer.transaction() as transaction:
                await engine.store.commit(transaction, Transaction(engine.ledger, clock()))
            clock.set(TUESDAY)
            alpaca.quoted_at = TUESDAY.isoformat()
            await asyncio.to_thread(use_exits, gateway)
            await asyncio.to_thread(leave_things_open, gateway)
            await asyncio.to_thread(run, "archive", work / ARCHIVE, "--before", TUESDAY.date(), db=work / gateway.db)
            # Statistics are written in the background, and spread over their tables a slice at each write.
            await asyncio.to_thread(eventually, lambda: has_statistics(gateway))
            shown = await asyncio.to_thread(figures, gateway)
            questions = list(engine.ledger.accounts["paper"].questions)
    keyed = {"key": "first", "query": "bot=alpha&model=m1&prompt=v1", "body": KEYED}
    head = run("audit", "verify", db=work / gateway.db).split()[-1]
    return {"head": head, "questions": questions, "conversation": "desk", "keyed": keyed, "figures": shown}


def has_statistics(gateway: Gateway) -> bool:
    gateway.call("POST", "/v1/check", batch(buy("SPY", pct=1)))
    return not empty_tables(gateway.folder / gateway.db)


def empty_tables(db: Path) -> list[str]:
    tables = [name for (name,) in edit(db, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    return [name for name in tables if not edit(db, f"SELECT 1 FROM {name} LIMIT 1")]


def run(*arguments: object, db: Path) -> str:
    result = process(*arguments, "--db", db, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return str(result.stdout)


def check_is_complete(db: Path) -> None:
    entries = [json.loads(body) for (body,) in edit(db, "SELECT body FROM journal")]
    tags = {kind.__struct_config__.tag for kind in get_args(AnyEvent)}
    missing = tags - {it["type"] for e in entries for it in e["events"]}
    assert not missing, f"no event of the kinds {missing}"
    assert not empty_tables(db), f"no row in {empty_tables(db)}"


def main() -> None:
    if version("ordergate") in RELEASED:
        raise SystemExit("this version is released, and its sample never changes; raise the version first")
    use_exact_arithmetic()
    os.environ.update(KEYS)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        with (work / "log").open("w") as log, redirect_stderr(log):
            configure_logging()
            expected = asyncio.run(write(work))
        run("backup", copy := work / "copy.db", db=work / "gateway.db")
        check_is_complete(copy)
        files = {
            STORE: copy.read_bytes(),
            ARCHIVE: gzip.decompress((work / ARCHIVE).read_bytes()),
            "gateway.toml": POLICY.encode(),
            "expected.json": json.dumps(expected, indent=1).encode() + b"\n",
        }
        for private in (KEY, SECRET, name, str(STORES.parents[2]), f"{Path.home()}{os.sep}"):
            assert not any(private.encode() in it for it in files.values()), f"the sample holds {private}"
        folder = STORES / version("ordergate")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(work / ARCHIVE, folder / ARCHIVE)
    (folder / STORE).write_bytes(gzip.compress(files[STORE], mtime=0))
    for text in ("gateway.toml", "expected.json"):
        (folder / text).write_bytes(files[text])
    print(f"Wrote {folder}")


if __name__ == "__main__":
    main()
