"""What happens to an account at Alpaca without an order, seen through a real gateway process."""

import asyncio
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from gateway.api import server
from gateway.config import parse_config
from gateway.core.decide import Submission
from tests.executors.standin import KEYS, Fault
from tests.executors.test_served import NO_KEYS, place
from tests.harness import Gateway, batch, buy, eventually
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


def set_prices(alpaca, **prices):
    alpaca.prices |= {symbol: (Decimal(it), Decimal(it)) for symbol, it in prices.items()}


def last_run(gateway, alpaca, days_ago, **actions):
    """Leaves the store of a gateway that ran some days ago, and was sent `actions`, by account."""
    ago = timedelta(days_ago)
    alpaca.quoted_at = (datetime.now(UTC) - ago).isoformat()

    async def run():
        config, db = parse_config(gateway.config.read_text()), str(gateway.folder / gateway.db)
        async with server.serving(config, db, clock=lambda: datetime.now(UTC) - ago) as running:
            await asyncio.to_thread(eventually, lambda: running.engine.ledger.quotes)
            for account, sent in actions.items():
                reply = await running.engine.decide(Submission(account, batch(*sent), key="k"))
                assert b"rejected" not in reply.body, reply.body

    asyncio.run(run())
    alpaca.quoted_at = None


def stop_at(ticker, level):
    return {"ticker": ticker, "action": "set_exits", "stop_loss": level}


def stops(gateway, account="main"):
    exits = portfolio(gateway, account)["exits"]
    return {it["ticker"]: (Decimal(it["quantity"]), Decimal(it["stop_loss"])) for it in exits}


def drift(gateway):
    found = gateway.get("/v1/accounts/main/broker")["drift"]
    return [it["name"] for it in found["differences"]] if found else []


def stopped(gateway):
    return {it["target"]["name"]: it.get("tripped") for it in gateway.get("/v1/state")["controls"]}


def test_splits_from_while_the_gateway_was_down_fire_no_stop_and_apply_once(tmp_path, alpaca, keys):
    alpaca.positions = {"BIG": Decimal(10), "SMALL": Decimal(20), "REV": Decimal(10)}
    set_prices(alpaca, BIG=420, SMALL=105, REV=10)
    accounts = alpaca.account(settings=f"{FAST}\nlimits.max_daily_loss_pct = 1")
    accounts += alpaca.account("paper", "paper", f"cash = 10000\n{FAST}")
    gateway = serving(tmp_path, alpaca.positions, accounts)
    levels = stop_at("BIG", 400), stop_at("SMALL", "102.9"), stop_at("REV", 9)
    last_run(gateway, alpaca, 12, main=levels, paper=[buy("SMALL", quantity=40, stop_loss="102.9")])

    alpaca.announce("forward_splits", -10, symbol="BIG", new_rate=4, old_rate=1)
    alpaca.announce("stock_dividends", -1, symbol="SMALL", rate=0.05)
    alpaca.announce("reverse_splits", -1, symbol="REV", new_rate=1, old_rate=3)
    alpaca.announce("cash_dividends", -2, symbol="SMALL", rate=0.5)
    alpaca.exchange("SPLIT", {"BIG": 40}, days=-10)
    alpaca.exchange("SPLIT", {"SMALL": 21})
    alpaca.exchange("SPLIT", {"REV": 3}, cash="10")
    set_prices(alpaca, BIG=105, SMALL=100, REV=30)
    # The first answers fail, so quotes are there before the splits are.
    alpaca.faults += [Fault("GET", it, (500, {})) for it in ("/v1/corporate-actions", "/v2/account/activities") * 4]
    with gateway:
        for is_restart in False, True:
            if is_restart:
                gateway.kill()
                gateway.start()
            eventually(lambda: held(gateway) == {"BIG": 40, "SMALL": 21, "REV": 3})
            compared(alpaca)
            assert stops(gateway) == {"BIG": (40, 100), "SMALL": (21, 98), "REV": (3, 27)}
            assert stops(gateway, "paper") == {"SMALL": (42, 98)}
            assert Decimal(portfolio(gateway, "paper")["cash"]) == 10000 - 40 * 105 + 20
            assert (drift(gateway), stopped(gateway), alpaca.posts) == ([], {}, [])
            assert Decimal(portfolio(gateway)["cash"]) == alpaca.cash
        when = datetime.now(UTC) - timedelta(10)
        again = {"id": "mine", "type": "split", "ticker": "BIG", "ratio": "4", "effective": when.isoformat()}
        assert gateway.call("POST", "/v1/corporate-actions", again).body["code"] == "already_announced"
        set_prices(alpaca, BIG=99)
        eventually(lambda: alpaca.positions["BIG"] == 0)
    assert is_sound(gateway)


def test_a_restored_store_learns_of_a_split_from_after_its_backup(tmp_path, alpaca, keys):
    alpaca.positions = {"BIG": Decimal(10)}
    set_prices(alpaca, BIG=420)
    gateway = serving(tmp_path, alpaca.positions, alpaca.account(settings=FAST))
    last_run(gateway, alpaca, 12, main=[stop_at("BIG", 400)])
    alpaca.announce("forward_splits", -10, symbol="BIG", new_rate=4, old_rate=1)
    alpaca.exchange("SPLIT", {"BIG": 40}, days=-10)
    set_prices(alpaca, BIG=105)
    gateway.options = ["--restored"]
    with gateway:
        eventually(lambda: stops(gateway) == {"BIG": (40, 100)})
        compared(alpaca)
        assert (drift(gateway), stopped(gateway)) == ([], {"main": "restored"})
        assert gateway.call("PUT", "/v1/accounts/main/state", {"state": "active", "reason": "checked"}).status == 200
        compared(alpaca)
        assert alpaca.posts == []
        set_prices(alpaca, BIG=99)
        eventually(lambda: alpaca.positions["BIG"] == 0)


def test_while_alpaca_and_the_ex_date_disagree_nothing_is_sold(tmp_path, alpaca, keys):
    alpaca.positions = dict.fromkeys(("SLOW", "LATE", "MUTE"), Decimal(10))
    set_prices(alpaca, SLOW=10, LATE=150, MUTE=150)
    gateway = serving(tmp_path, alpaca.positions, alpaca.account(settings=FAST))
    last_run(gateway, alpaca, 2, main=[stop_at("SLOW", 9), stop_at("LATE", 141), stop_at("MUTE", 141)])

    # Announced and trading at the new price, while the position is still in old shares.
    alpaca.announce("reverse_splits", symbol="SLOW", new_rate=1, old_rate=2)
    set_prices(alpaca, SLOW=17)
    with gateway:
        eventually(lambda: gateway.get("/v1/accounts/main/orders")["orders"])
        # One is announced only as its first quote comes, and another never.
        alpaca.announce("forward_splits", symbol="LATE", new_rate=3, old_rate=2)
        alpaca.exchange("SPLIT", {"LATE": 15, "MUTE": 15})
        set_prices(alpaca, LATE=100, MUTE=100)
        eventually(lambda: drift(gateway) == ["MUTE"])
        assert stops(gateway) == {"SLOW": (5, 18), "LATE": (15, 94), "MUTE": (10, 141)}
        assert (stopped(gateway), alpaca.posts) == ({"MUTE": "corporate_action"}, [])
        alpaca.exchange("SPLIT", {"SLOW": 5})
        eventually(lambda: "SLOW" not in held(gateway))
        assert [(it.symbol, it.filled) for it in alpaca.orders] == [("SLOW", 5)]
        alpaca.announce("forward_splits", symbol="MUTE", new_rate=3, old_rate=2)
        set_prices(alpaca, MUTE=105)
        eventually(lambda: not stopped(gateway) and not drift(gateway))
        assert (stops(gateway)["MUTE"], len(alpaca.orders)) == ((15, 94), 1)
    assert is_sound(gateway)


def test_a_merger_a_spin_off_and_a_renaming_block_their_own_tickers_alone(tmp_path, alpaca, keys):
    alpaca.positions = dict.fromkeys(("CASH", "TAKEN", "BUYER", "PARENT", "OLD"), Decimal(10))
    set_prices(alpaca, CASH=50, TAKEN=50, BUYER=100, PARENT=50, OLD=50)
    gateway = serving(tmp_path, alpaca.positions, alpaca.account(settings=f"{FAST}\nlimits.max_position_pct = 50"))
    last_run(gateway, alpaca, 2, main=[stop_at("PARENT", 45)])

    alpaca.announce("cash_mergers", acquiree_symbol="CASH", rate=55)
    alpaca.announce("stock_mergers", acquiree_symbol="TAKEN", acquirer_symbol="BUYER", acquiree_rate=2, acquirer_rate=1)
    alpaca.announce("spin_offs", source_symbol="PARENT", new_symbol="CHILD", source_rate=1, new_rate=1)
    alpaca.exchange("MA", {"CASH": 0}, cash="550")
    alpaca.exchange("MA", {"TAKEN": 0, "BUYER": 15})
    alpaca.exchange("SPIN", {"CHILD": 10})
    alpaca.exchange("NC", {"OLD": 0, "NEW": 10})
    set_prices(alpaca, PARENT=40)
    for delisted in "CASH", "TAKEN", "OLD":
        del alpaca.prices[delisted]
    with gateway:
        eventually(lambda: drift(gateway) == ["USD", "BUYER", "CASH", "CHILD", "NEW", "OLD", "TAKEN"])
        assert stopped(gateway) == dict.fromkeys(("CASH", "TAKEN", "PARENT", "OLD"), "corporate_action")
        place(gateway, "main", buy("BUYER", quantity=1))
        eventually(lambda: held(gateway)["BUYER"] == 11)
        eventually(lambda: gateway.call("POST", "/v1/accounts/main/adopt", {"reason": "checked"}).status == 200)
        assert held(gateway) == {"BUYER": 16, "PARENT": 10, "CHILD": 10, "NEW": 10}
        assert [it.symbol for it in alpaca.orders] == ["BUYER"]
        alpaca.positions["BUYER"] += 1
        eventually(lambda: stopped(gateway).get("main") == "drift")
    assert is_sound(gateway)


def test_a_new_account_takes_its_income_once_and_no_split_that_it_opened_with(tmp_path, alpaca):
    alpaca.positions = {"SPY": Decimal(40)}
    alpaca.announce("forward_splits", -1, symbol="SPY", new_rate=4, old_rate=1)
    alpaca.announce("spin_offs", -1, source_symbol="SPY", new_symbol="CHILD", source_rate=1, new_rate=1)
    alpaca.post("DIV", "7", symbol="SPY")
    with serving(tmp_path, ["SPY"], alpaca.account(settings=FAST)) as gateway:

        def transfer(amount):
            assert gateway.call("POST", "/v1/accounts/main/transfers", {"amount": amount, "reason": "x"}).status == 200

        eventually(lambda: held(gateway))
        gateway.kill()
        for kind, amount in ("DIV", "60"), ("DIVNRA", "-9"), ("INT", "4"), ("FEE", "-2"), ("CSD", "5000"):
            alpaca.post(kind, amount, **({"symbol": "SPY"} if "DIV" in kind else {}))
        gateway.start()
        eventually(lambda: Decimal(portfolio(gateway)["cash"]) == alpaca.cash)
        # An operator who also posts each transfer, after the broker lists it or before, moves nothing twice.
        transfer("5000")
        transfer("-300")
        alpaca.post("CSW", "-300")
        compared(alpaca)
        books = portfolio(gateway)
        assert [books[it] for it in ("cash", "income", "fees", "net_deposits")] == ["104760", "64", "11", "4700"]
        assert (held(gateway), drift(gateway), stopped(gateway)) == ({"SPY": 40}, [], {})
    assert is_sound(gateway)


def test_a_lone_bid_reaches_a_stop_and_a_coins_resting_stop_is_for_what_arrived(tmp_path, alpaca):
    alpaca.fee_rate, alpaca.positions = Decimal("0.0015"), {"SPY": Decimal("0.5")}
    account = alpaca.account(settings=f'{FAST}\nexits_at = "broker"')
    gateway = serving(tmp_path, ["SPY", "BTC-USD"], account)
    gateway.config.write_text('wide_quote_wait = "0.5s"\n' + gateway.config.read_text())
    with gateway:
        place(gateway, "main", buy("BTC-USD", quantity="0.1", stop_loss=48000))
        gateway.submit(stop_at("SPY", 480), account="main", key="k")
        alpaca.prices["SPY"] = Decimal(470), Decimal(0)
        eventually(lambda: not alpaca.positions["SPY"] and any(it.stop for it in alpaca.orders))
        (refused,) = gateway.submit(buy("SPY", notional=100), account="main", key="l")["verdicts"]
        assert (refused["code"], {call.status for call in alpaca.posts}) == ("one_sided_quote", {200})
        alpaca.trade("BTC/USD", 47990)
        eventually(lambda: not held(gateway) and Decimal(portfolio(gateway)["cash"]) == alpaca.cash)
        assert [it.filled for it in alpaca.orders if it.symbol == "BTC/USD"] == [Decimal("0.1"), Decimal("0.09985")]


def test_a_splits_price_waits_while_the_listing_fails(tmp_path, alpaca):
    set_prices(alpaca, BIG=400)
    with serving(tmp_path, ["BIG"], alpaca.account("paper", "paper", f"cash = 10000\n{FAST}")) as gateway:
        eventually(lambda: gateway.get("/v1/quotes"))
        gateway.submit(buy("BIG", quantity=10, stop_loss=380))
        alpaca.faults += [Fault("GET", "/v1/corporate-actions", (500, {})) for _ in range(6)]
        set_prices(alpaca, BIG=100)
        eventually(lambda: len(alpaca.faults) < 3 or not held(gateway, "paper"))
        assert (stops(gateway, "paper"), gateway.get("/v1/quotes")["BIG"]["bid"]) == ({"BIG": (10, 380)}, "400")
        eventually(lambda: not held(gateway, "paper"))  # The listing has no split, so the fall is real.
