"""Runs schemathesis against a gateway of its own: on loopback, with a temporary store and paper accounts only.

No request can make that gateway reach out or import code. Only its file may name a broker, a model or a rule.
"""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fuzz import ROOT
from tests.api.team import ACCOUNTS, TOKENS, entries
from tests.harness import Gateway, batch, buy, eventually, sell
from tests.llm.scripted import ScriptedModel, proposes

_CALLERS = (None, "operator", "bot")
"""None is a gateway without tokens."""
_ORDERS = (
    buy("SPY", pct=1, stop_loss="8%"),
    buy("QQQ", quantity=1, limit_price=1),
    buy("SAN", pct=1),
    sell("GLD", pct=0),
)
_RECORDS = 10
_SAID = {"messages": [{"role": "user", "content": "Rebalance."}]}
_SETTINGS = """
hooks = "fuzz.hooks"
max-redirects = 0
request-timeout = 30
continue-on-failure = true
suppress-health-check = ["all"]
generation = { database = "none", no-shrink = true }
cache = { enabled = false }
# A 422 is the verdict on a model's response, and no objection to the request.
checks.positive_data_acceptance.expected-statuses = ["2xx", "401", "403", "404", "409", "422"]
"""


def run(folder: Path, seconds: int) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    results = [_as(caller, folder, max(1, seconds // len(_CALLERS))) for caller in _CALLERS]
    return all(results)


def _as(caller: str | None, folder: Path, seconds: int) -> bool:
    print(f"schemathesis calls {f'with the token of the {caller}' if caller else 'without tokens'}", flush=True)
    with TemporaryDirectory() as scratch, ScriptedModel(proposes(buy("SPY", pct=1))) as model:
        config = ACCOUNTS + model.config() + (entries() if caller else "")
        with Gateway(Path(scratch), config, env=_environment()) as gateway:
            gateway.token = caller and TOKENS["operator"]
            (gateway.folder / "schemathesis.toml").write_text(_SETTINGS + _known_values(caller) + _known_ids(gateway))
            (gateway.folder / "policy.json").write_text(json.dumps(gateway.get("/v1/policy")))
            (gateway.folder / "description.json").write_text(json.dumps(_with_examples(gateway, caller)))
            argv = [sys.executable, "-m", "schemathesis.cli", "run", "description.json", "--url", gateway.url]
            argv += ["--checks", "all", "--max-time", str(seconds)]
            argv += ["--header", f"Authorization: Bearer {TOKENS[caller]}"] if caller else []
            status = subprocess.run(argv, cwd=scratch, env=_environment()).returncode
            survived = gateway.process.poll() is None
        log = (gateway.folder / "log").read_text()
    (kept := folder / f"{caller or 'open'}.log").write_text(log)
    # An exception in the background, or in a stream that has begun, shows in no status.
    if not (is_clean := survived and "Traceback" not in log):
        print(f"FAULT: the gateway raised an exception or stopped; see {kept}")
    return status == 0 and is_clean


def _environment() -> dict[str, str]:
    """The process's environment, without the developer's keys and proxies."""
    return {"PATH": os.defpath, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}


def _known_values(caller: str | None) -> str:
    """Schemathesis settings that make most parameters name something that exists."""
    now = datetime.now(UTC)
    known = {
        "path.account": ["paper"],
        "path.bot": ["bot", "twin"],
        "path.ticker": ["TLT", "MC.PA", "BTCUSD"],
        "path.file": ["main.js", "theme.css", "icon.svg"],
        "query.account": ["paper", "other"],
        "query.bot": [caller or "bot"],
        "query.dialect": ["nofx", "ai-trader"],
        "query.since": [(now - timedelta(days=days)).isoformat() for days in (1, 400)],
        "query.until": [(now + timedelta(hours=1)).isoformat()],
    }
    return "".join(
        f"dictionaries.known{at}.values = {json.dumps(values)}\n{_binding(name, f'known{at}')}"
        for at, (name, values) in enumerate(known.items())
    )


def _known_ids(gateway: Gateway) -> str:
    """Create a record of each kind, and return settings that use their ids."""
    decisions = [gateway.submit(*_ORDERS) for _ in range(_RECORDS)]
    verdicts = [verdict for decision in decisions for verdict in decision["verdicts"]]
    gateway.call("POST", "/v1/check", batch(*_ORDERS))
    records = {
        "decisions": decisions,
        "orders": [it["order"] for it in verdicts if "order" in it],
        "questions": [it["question"] for it in verdicts if "question" in it],
        "exits": gateway.get("/v1/accounts/paper/portfolio")["exits"],
        "checks": eventually(lambda: gateway.get("/v1/checks")["checks"]),
        "revisions": [{"id": "1"}],
    }
    lines = [f"dictionaries.{kind}.values = {json.dumps([it['id'] for it in of])}\n" for kind, of in records.items()]
    for kind in records:
        lines.append(f'[[operations]]\ninclude-path-regex = "/{kind}/.id."\n{_binding("path.id", kind)}')
    return "".join(lines)


def _binding(parameter: str, dictionary: str) -> str:
    return f'parameters."{parameter}" = {{ dictionary = "{dictionary}", probability = 0.85 }}\n'


def _with_examples(gateway: Gateway, caller: str | None) -> Any:
    """The served OpenAPI description, plus valid example bodies that random data would not hit."""
    examples: dict[str, list[Any]] = {
        "check_response": [{"actions": _ORDERS}],
        "submit_response": [{"actions": _ORDERS}],
        "answer_question": [{"option": "SAN.PA"}],
        "put_quotes": [{"QQQ": "0.5"}, {"SPY": {"bid": 400, "ask": 401}}],
        "put_policy": [gateway.get("/v1/policy")],
        "send_message": [{"text": it, "conversation": "c"} for it in ("buy 1% SPY", "yes", "what do I hold?")],
        "complete_chat": [_SAID, _SAID | {"stream": True}],
    }
    description = gateway.get("/openapi.json")
    for operation in (operation for methods in description["paths"].values() for operation in methods.values()):
        if bodies := examples.get(operation["operationId"]):
            media = operation["requestBody"]["content"]["application/json"]
            media["examples"] = {str(at): {"value": body} for at, body in enumerate(bodies)}
        for parameter in operation["parameters"]:
            if parameter["name"] == "account":
                parameter["example"] = "paper"
            elif parameter["name"] == "bot":
                parameter["example"] = caller or "bot"
    return description
