"""What the sample stores' script and their test agree on."""

from pathlib import Path

STORES = Path(__file__).resolve().parents[1] / "data" / "stores"
STORE, ARCHIVE = "store.sqlite.gz", "responses.jsonl.gz"
BROKER = "broker"


def figures(gateway):
    """What a gateway shows of its store, less whatever depends on the day or on wording. Never rename a figure."""
    decisions = [gateway.get(f"/v1/decisions/{it['id']}") for it in gateway.get("/v1/decisions?limit=500")["decisions"]]
    return {
        "accounts": {name: _account(gateway, name) for name in ("paper", BROKER)},
        "decisions": {it["id"]: _decision(it) for it in decisions},
        "first_policy": gateway.get("/v1/policy/revisions/1")["policy"]["accounts"]["paper"]["limits"][
            "max_order_notional"
        ],
        "checks": [it["id"] for it in gateway.get("/v1/checks")["checks"]],
    }


def _account(gateway, name):
    books, orders = gateway.get(f"/v1/accounts/{name}/portfolio"), gateway.get(f"/v1/accounts/{name}/orders")["orders"]
    return {
        "cash": books["cash"],
        "positions": {ticker: _words(it, "quantity avg_price") for ticker, it in books["positions"].items()},
        "exits": [_words(it, "ticker quantity stop_loss") for it in books["exits"]],
        "orders": {it["id"]: _words(it, "side quantity ticker status filled_quantity fill_price") for it in orders},
    }


def _decision(record):
    return {name: record.get(name) for name in ("time", "status", "raw", "archived_in")} | {
        "verdicts": [_words(it, "status code action ticker") for it in record["verdicts"]],
        "steps": [_words(it, "step result") for it in (record.get("loop") or {"steps": []})["steps"]],
    }


def _words(fields, names):
    return " ".join(str(fields[name]) for name in names.split() if fields.get(name) is not None)
