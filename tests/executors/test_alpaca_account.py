"""What happens to an account at Alpaca without an order, seen through a real gateway process."""

from decimal import Decimal

from tests.executors.standin import KEYS
from tests.executors.test_served import NO_KEYS, place
from tests.harness import Gateway, buy, eventually
from tests.history.stores import ordergate

FAST = 'quotes_every = "0.1s"\nreconcile_every = "1s"'


def serving(folder, tickers, accounts):
    instruments = "".join(f'[instruments."{it}"]\nstep = "0.00000001"\n' for it in tickers)
    return Gateway(folder, instruments + accounts, env=NO_KEYS | KEYS)


def portfolio(gateway, account="main"):
    return gateway.get(f"/v1/accounts/{account}/portfolio")


def held(gateway, account="main"):
    return {ticker: Decimal(it["quantity"]) for ticker, it in portfolio(gateway, account)["positions"].items()}


def compared(alpaca):
    """Waits for a whole comparison that begins after now."""

    def count():
        return sum(call.path == "/v2/positions" for call in alpaca.calls)

    before = count()
    eventually(lambda: count() >= before + 2)


def is_sound(gateway):
    """Whether the journal verifies, and replays to the same verdicts."""
    db = "--db", gateway.folder / gateway.db
    assert "broker_task_failed" not in (gateway.folder / "log").read_text()
    return ordergate("audit", "verify", *db).exit_code == ordergate("replay", *db).exit_code == 0


def test_a_stop_that_is_hit_as_a_crypto_buy_fills_sells_the_coins_that_arrived(tmp_path, alpaca):
    alpaca.fee_rate, alpaca.positions = Decimal("0.0025"), {}
    with serving(tmp_path, ["BTC-USD"], alpaca.account(settings=FAST)) as gateway:
        place(gateway, "main", buy("BTC-USD", quantity="0.12345678", limit_price=49000, stop_loss=48000))
        eventually(lambda: alpaca.orders)
        alpaca.trade("BTC/USD", 47000)
        eventually(lambda: len(alpaca.orders) == 2 and Decimal(portfolio(gateway)["cash"]) == alpaca.cash)
        assert [(it.side, it.filled) for it in alpaca.orders] == [
            ("buy", Decimal("0.12345678")),
            ("sell", Decimal("0.123148138")),
        ]
        assert ([call.status for call in alpaca.posts], alpaca.positions["BTC/USD"]) == ([200, 200], 0)
        gateway.kill()
        alpaca.end_day(cash_fees_as="FEE")
        gateway.start()
        compared(alpaca)
        books = portfolio(gateway)
        assert (Decimal(books["cash"]), books["fees"], held(gateway)) == (alpaca.cash, "14.47", {})
        assert gateway.get("/v1/accounts/main/broker")["drift"] is None
    assert is_sound(gateway)
