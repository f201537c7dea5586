"""What a bot puts in its prompt and in its log, and how it trades a ticker that is not listed."""

import json
import re
from decimal import Decimal

import pytest
from jsonschema import validate

import ordergate
from gateway.core.views.portfolio import described_portfolio
from tests.api.team import TOKENS
from tests.harness import Core, Gateway, buy, sell


def test_the_schema_follows_supports_and_the_dialect(client):
    cancel = {"reasoning": "", "actions": [{"ticker": "SPY", "action": "cancel", "order_id": None}]}
    made = client.schema(supports=["cancel"])
    validate(cancel, made.response_format["json_schema"]["schema"])
    assert client.check(cancel, supports=["cancel"]).status == "admitted"
    assert ("cancel" in client.schema().prompt, client.check(cancel).status) == (False, "rejected")
    assert "open_long" in client.schema(dialect="nofx").prompt
    with pytest.raises(TypeError, match=r"write \['cancel'\]"):
        client.schema(supports="cancel")


def test_a_model_can_cancel_and_move_what_the_portfolios_text_shows(client, connect, gateway):
    client.submit([buy("SPY", quantity=2, limit_price=490), buy("QQQ", quantity=5, stop_loss=380, trailing_stop="9%")])
    connect(gateway.url, token=TOKENS["operator"]).submit(sell("GLD", quantity=10, limit_price=250))
    text = client.portfolio().text
    (order_id,) = re.findall(r"order_id (\S+)", text)
    assert text.splitlines() == [
        "Amounts are in USD. Equity: 120000.",
        "Cash: 98000, of which 97020 is available.",
        "Positions:",
        "- GLD: quantity 100, average price 180, price 200, value 20000, unrealised P&L 2000, 16.66% of equity, "
        "10 held by working sells",
        "- QQQ: quantity 5, average price 400, price 400, value 2000, unrealised P&L 0, 1.66% of equity",
        "Exits:",
        "- QQQ: quantity 5, stop_loss 380, trailing_stop 9% (now at 364)",
        "Your working orders:",
        f"- SPY: buy 2, limit_price 490, day, order_id {order_id}",
        "Other working orders, which you cannot cancel:",
        "- GLD: sell 10, limit_price 250, day",
    ]
    cancel = {"ticker": "SPY", "action": "cancel", "order_id": order_id}
    client.submit([cancel, {"ticker": "QQQ", "action": "set_exits", "stop_loss": 390}])
    assert "stop_loss 390, trailing_stop 9% (now at 364)\nYour working orders: none." in client.portfolio().text


def test_the_text_is_bounded_and_gives_no_figure_that_it_lacks():
    core = Core(
        '[instruments]\nA.step = "1"\nB = { step = "1", price = "1" }\n[accounts.paper]\ncash = "1000"\n'
        'positions.A = { quantity = "3", avg_price = "0.000012345678912" }'
    )
    core.submit(*(buy("B", quantity=1, limit_price=f"0.{it:03}") for it in range(1, 206)))
    text = described_portfolio(core.ledger, "paper", None).text
    assert "Equity: unknown" in text
    assert "- A: quantity 3, average price 0.000012345678, no quote\n" in text
    assert (text.count("order_id"), text.splitlines()[-1]) == (200, "- and 5 more")


def test_every_result_turns_into_the_json_that_the_gateway_sends(client, gateway, account):
    decision = client.submit(buy("SPY", quantity=Decimal("1.5"), stop_loss="8%"))
    assert json.loads(ordergate.to_json(decision))["verdicts"][0]["quantity"] == "1.5"
    for name in ("portfolio", "headroom", "orders", "schema"):
        assert ordergate.to_dict(getattr(client, name)()) == gateway.get(f"/v1/accounts/{account}/{name}")
    assert ordergate.to_dict(client.quotes()) == gateway.get("/v1/quotes")


def test_an_unlisted_ticker_says_what_it_lacks(client, tmp_path):
    assert "unlisted_step" in client.submit(buy("NVDA", quantity=1)).verdicts[0].reason
    with Gateway(tmp_path, None) as sample, ordergate.Client(sample.url, account="paper") as gate:
        assert "put_quotes" in gate.submit(buy("NVDA", quantity=1)).verdicts[0].reason
        gate.put_quotes({"NVDA": "120.5"})
        assert gate.submit(buy("NVDA", quantity=1)).verdicts[0].order.price == gate.quotes()["NVDA"].ask
