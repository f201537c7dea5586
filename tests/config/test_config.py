"""The configuration file: read strictly, however it was saved."""

from datetime import timedelta
from decimal import Decimal

import pytest

from gateway.config import ConfigError, load_config, parse_config
from gateway.config.tokens import hash_of
from tests.harness import CONFIG

SECRET = "ogt_" + "x" * 43


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[acounts.paper]", "unknown key 'acounts'; did you mean accounts?"),
        ("limits.max_quote_jump_pct = 5", "limits: unknown key 'max_quote_jump_pct'; it belongs at the top level"),
        ('prose = "refuse"', "unknown key 'prose'; it belongs under [accounts.NAME]"),
        ("accounts.a.fee_bsp = 1", "accounts.a: unknown key 'fee_bsp'; did you mean fee_bps?"),
        ("accounts.a.cash = -1", "accounts.a.cash: must be 0 or more"),
        ('accounts.a.cash = "100,000"', "accounts.a.cash: must be a plain number"),
        ("accounts.a.cash = true", "accounts.a.cash: must be a plain number"),
        ("accounts.a.cash = nan", "accounts.a.cash: must be below"),
        ("accounts.a.cash = 1e30", "accounts.a.cash: must be below"),
        ("accounts.a.cash = 1e99999999999999999999", "accounts.a.cash: must be a plain number"),
        ("accounts.a.cash = " + "9" * 5000, "not valid TOML"),
        ("accounts.a.slippage_bps = 10000", "accounts.a.slippage_bps: must be"),
        ('accounts.a.executor = "papr"', "accounts.a.executor: must be one of"),
        ('accounts.a.timezone = "New York"', "accounts.a.timezone: must be a time zone"),
        ('accounts.a.timezone = "America"', "accounts.a.timezone: must be a time zone"),
        ('accounts.a.ignore_fields = "x"', "accounts.a.ignore_fields: must be a list"),
        ("accounts.a.positions.X = { quantity = 1, avg_price = 1 }", "accounts.a.positions: X is not listed"),
        ("[accounts._check]", "accounts: '_check' must be a name"),
        ("[[accounts]]", "accounts: must be a table"),
        ("instruments.SPY = {}", "instruments.SPY: the key step is missing"),
        ("instruments.SPY.step = 0", "instruments.SPY.step: must be above 0"),
        ("instruments.MC.PA.step = 1", 'needs quotes, as in "MC.PA"'),
        ("instruments.SPY.step = 1\ninstruments.spy.step = 1", "SPY is given twice"),
        ('instruments.A.step = 1\ninstruments.B = { step = 1, aliases = ["a"] }', "instruments.B.aliases: A already"),
        ('question_ttl = "soon"', "question_ttl: must be a duration"),
        ("question_ttl = 0", "question_ttl: must be a duration"),
        ('tokens.t = { role = "admin", sha256 = "HASH" }', "tokens.t.role: must be one of bot, feed, viewer, operator"),
        ('tokens.t = { role = "bot", sha256 = "HASH" }', "tokens.t: a bot must name its accounts"),
        ('tokens.t = { role = "bot", sha256 = "HASH", accounts = ["a"] }', "tokens.t.accounts: there is no account a"),
        ('tokens.t = { role = "viewer", sha256 = "HASH", accounts = [] }', "tokens.t: accounts is empty"),
        ('tokens.t = { role = "operator", sha256 = "HASH", accounts = ["a"] }', "cannot be limited to accounts"),
        ('tokens.local = { role = "feed", sha256 = "HASH" }', "tokens.local: records use that name"),
        ('[tokens]\na = { role = "feed", sha256 = "HASH" }\nb = { role = "feed", sha256 = "HASH" }', "same sha256"),
        ("\ncash = ", "not valid TOML"),
    ],
    ids=lambda value: value[:40],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(ConfigError) as caught:
        parse_config(text.replace("HASH", hash_of("secret")))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        *(
            (text, secret)
            for text in (
                'tokens = "?"',
                'tokens.t = "?"',
                'tokens.t = { role = "feed", sha256 = "?" }',
                'tokens.t = { role = "feed", token = "?" }',
            )
            for secret in (SECRET, "made-elsewhere")
        ),
        *((text, SECRET) for text in ("[tokens.?]", "? = 1", 'accounts.a.cash = "?"', 'order_tools = ["?"]', "# ?")),
    ],
)
def test_a_token_in_the_file_is_refused_and_never_shown(text, secret):
    with pytest.raises(ConfigError, match="token") as caught:
        parse_config(text.replace("?", secret))
    assert secret not in str(caught.value)


def test_a_bare_number_keeps_its_digits():
    cash = parse_config("accounts.a.cash = 1_000.123456789012345678").policy.accounts["a"].cash
    assert cash == Decimal("1000.123456789012345678")


@pytest.mark.parametrize("written", ["90", '"90s"', '"1.5m"', '"PT90S"'])
def test_durations(written):
    assert parse_config(f"question_ttl = {written}").policy.question_ttl == timedelta(seconds=90)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (path := tmp_path / "gateway.toml").write_text(f"# café\n{CONFIG}", encoding, newline=newline)
    assert load_config(path) == parse_config(CONFIG)


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read .*gateway\.toml"):
        load_config(path := tmp_path / "gateway.toml")
    path.write_text("# café", "cp1252")
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        load_config(path)
