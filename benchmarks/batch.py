"""The one batch that every row is measured on: 8 actions, 2 of them invalid, and 300 bytes of reasoning."""

import json
from typing import Any

ACCOUNTS = [f"desk{number:02}" for number in range(32)]
PRICES = {"SPY": 500, "QQQ": 400, "NVDA": 120, "AAPL": 250, "MSFT": 420, "TLT": 100, "GLD": 200, "TSLA": 300}

_ACTIONS: list[dict[str, Any]] = [
    {"ticker": "SPY", "action": "buy", "pct": 15},
    {"ticker": "QQQ", "action": "buy", "pct": 12.5},
    {"ticker": "GLD", "action": "sell", "pct": 0},
    {"ticker": "NVDA", "action": "buy", "pct": 5},
    {"ticker": "AAPL", "action": "sell", "pct": 25},
    {"ticker": "TLT", "action": "hold", "pct": 0},
    {"ticker": "TSLA", "action": "buy", "pct": 150},
    {"ticker": "MSFT", "action": "sell", "pct": 7.5},
]
PASSING, ORDERS = 6, 5

_REASONING = (
    "Breadth improved for a third week while credit spreads narrowed, so the book adds to the two index funds and "
    "starts a small chip position. Apple and Microsoft have run ahead of their estimates and are trimmed to pay for "
    "it. Bonds stay as they are until the next inflation print has been released."
).ljust(300)
_OTHER_SIDE = {"buy": "sell", "sell": "buy", "hold": "hold"}


def _response(actions: list[dict[str, Any]]) -> bytes:
    return json.dumps({"actions": actions, "reasoning": _REASONING}).encode()


BATCH = _response(_ACTIONS)
MIRRORED = _response([it | {"action": _OTHER_SIDE[it["action"]]} for it in _ACTIONS])
"""Sent in turn with the batch, so that an account never runs out of cash or shares."""

HOLDS = _response([it | {"action": "hold", "pct": 0} for it in _ACTIONS])

NEEDING_REPAIR = {
    "trailing commas": BATCH.replace(b"}]", b"},]").replace(b'"}', b'",}'),
    "single quotes": BATCH.replace(b'"', b"'"),
    "a fence, bare keys and a comment": b"```json\n%b\n```"
    % BATCH.replace(b'"ticker"', b"ticker").replace(b'"pct"', b"pct").replace(b"[", b"[ // the plan\n"),
}


def scaled(actions: int) -> bytes:
    """A batch of any size with the same mix of actions, each on a ticker of its own."""
    return _response([_ACTIONS[at % len(_ACTIONS)] | {"ticker": f"T{at}", "pct": _share(at)} for at in range(actions)])


def _share(at: int) -> float:
    pct: float = _ACTIONS[at % len(_ACTIONS)]["pct"]
    return pct / 1000 if pct <= 100 else pct


def config(prices: dict[str, int] = PRICES, accounts: list[str] = ACCOUNTS) -> str:
    """A configuration with five limits that apply to every order and block none. Each account holds every ticker."""
    instruments = "".join(f'{ticker} = {{ step = "0.001", price = "{price}" }}\n' for ticker, price in prices.items())
    held = "".join(f'positions.{it} = {{ quantity = "400", avg_price = "{price}" }}\n' for it, price in prices.items())
    limits = """[limits]
max_order_notional = "1000000000"
max_position_pct = "60"
min_cash_pct = "0.001"
max_orders_per_day = 100000000
max_daily_loss_pct = "90"
"""
    return f"[instruments]\n{instruments}{limits}" + "".join(
        f'[accounts.{name}]\ncash = "200000"\nfee_bps = "0.5"\n{held}' for name in accounts
    )
