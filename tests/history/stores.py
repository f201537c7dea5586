"""A busy day on a real server, and ways to run commands on its store and to tamper with it."""

import sqlite3
import subprocess
from contextlib import closing
from hashlib import sha256

from click.testing import CliRunner

from gateway.cli.main import main
from tests.api.team import set_state
from tests.harness import CONFIG, DECISIONS, ORDERGATE, buy, outcomes, sell

LIMITED = f"""{CONFIG}
[accounts.other]
cash = "50000"
fee_bps = 5
slippage_bps = 7

[accounts.paper.limits]
max_order_notional = 30000
review_above_notional = 20000
max_drawdown_pct = 5
"""


def busy_day(gateway):
    """Limits, both kinds of question, a resting order, a breaker, a halt and a deposit. Returns decisions by name."""

    def quote(**prices):
        assert gateway.call("PUT", "/v1/quotes?confirm=true", prices).status == 200

    def answer(decision, index, option):
        path = f"/v1/questions/{decision['verdicts'][index]['question']['id']}/answer"
        return gateway.call("POST", path, {"option": option}).body

    day = {"first": gateway.submit(buy("SPY", pct=15), sell("GLD", pct=0), query="?bot=alpha&model=m1", key="k1")}
    day["refused"] = gateway.call("POST", DECISIONS, "I would rather not.").body
    day["asked"] = gateway.submit(buy("SAN", quantity=10), buy("QQQ", notional=25000), buy("TLT", notional=35000))
    assert outcomes(day["asked"]) == ["ambiguous_ticker", "review_above_notional", "max_order_notional"]
    day["listing"], day["approved"] = answer(day["asked"], 0, "SAN.PA"), answer(day["asked"], 1, "approve")
    day["resting"] = gateway.submit(buy("SPY", quantity=3, limit_price=480, time_in_force="gtc"), account="other")
    day["dropped"] = gateway.submit(buy("GLD", quantity=3, limit_price=100, time_in_force="gtc"), account="other")
    quote(SPY="471.13")
    quote(SPY="505", GLD="100.5")
    quote(GLD="201")
    assert gateway.call("DELETE", f"/v1/orders/{day['dropped']['verdicts'][0]['order']['id']}").status == 200
    day["tripped"] = gateway.submit(buy("SPY", quantity=1), sell("TLT", pct=50))
    assert outcomes(day["tripped"]) == ["reduce_only", "admitted"]
    assert set_state(gateway, "accounts/paper", "active").status == 200
    assert gateway.call("POST", "/v1/accounts/paper/transfers", {"amount": "5000", "reason": "funding"}).status == 200
    assert set_state(gateway, "tickers/QQQ", "halted").status == 200
    day["last"] = gateway.submit(buy("QQQ", quantity=1), buy("SPY", pct=10))
    assert outcomes(day["last"]) == ["halted", "admitted"]
    quote(SPY="520")
    return day


def ordergate(*arguments):
    """The command, without the cost of a process."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def verify(db, *options):
    result = ordergate("audit", "verify", "--db", db, *options)
    return result.exit_code, result.output


def process(*arguments, **options):
    return subprocess.run([ORDERGATE, *map(str, arguments)], capture_output=True, timeout=60, **options)


def edit(path, sql, *parameters):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql, parameters).fetchall()


def rewrite(path, old, new):
    """Replace bytes in the journal as a careful forger would, with every hash made again."""
    hash = b""
    for seq, body in edit(path, "SELECT seq, body FROM journal ORDER BY seq"):
        body = body.replace(old, new)
        hash = sha256(hash + body).digest()
        edit(path, "UPDATE journal SET body = ?, hash = ? WHERE seq = ?", body, hash, seq)


def seq(decision):
    return int(decision["id"][:10], 16)
