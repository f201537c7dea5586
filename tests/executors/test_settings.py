"""What a configuration may say about brokers. Nothing here makes a call or starts a gateway."""

import asyncio
import re
import sys

import pytest

from executors.protocol import BrokerError
from gateway.config import ConfigError, parse_config
from gateway.runtime.connect import check_connections
from tests.executors.standin import KEYS

ALPACA, CCXT = 'executor = "alpaca"\n', 'executor = "ccxt"\n'
LOCAL = 'ccxt.base_url = "http://127.0.0.1:1"\n'


def policy(account):
    return parse_config(f"[accounts.a]\n{account}").policy


@pytest.mark.parametrize(
    ("account", "fault"),
    [
        ('executor = "alpacca"', "a.executor: must be one of paper, alpaca, ccxt"),
        (ALPACA + 'ccxt.exchange = "binance"', "a.ccxt: the executor is alpaca"),
        (CCXT, "a.ccxt: the table is missing"),
        ('alpaca = {}\nccxt.exchange = "binance"', "quotes from one broker"),
        (ALPACA + 'options.x = "y"', "a.options: only a third party's"),
        (ALPACA + 'currency = "EUR"', "a.currency"),
        (ALPACA + 'alpaca.symbols = { A = "X", B = "X" }', "A and B are both X"),
        (ALPACA + 'alpaca.base_url = "https://api.alpaca.markets"', "set live = true"),
        (ALPACA + 'alpaca.base_url = "https://paper-api.alpaca.markets.example"', "set live = true"),
        (ALPACA + 'alpaca.data_url = "https://localhost.example"', "alpaca.data_url"),
        (ALPACA + 'alpaca = { base_url = "http://broker.example", live = true }', "plain http"),
        (ALPACA + 'alpaca.base_url = "http://[::1"', "no usable host"),
        (ALPACA + 'alpaca.base_url = "http://localhost:port"', "no usable host"),
        (CCXT + 'ccxt = { exchange = "binance", base_url = "https://broker.example" }', "set live = true"),
    ],
)
def test_a_file_is_refused_by_name(account, fault):
    with pytest.raises(ConfigError, match=re.escape(fault)):
        policy(account)


@pytest.mark.parametrize(
    "setting",
    [
        'alpaca.secret_key_env = "hunter2"',
        'alpaca.base_url = "https://me:hunter2@broker.example"',
        'ccxt = { exchange = "okx", password_env = "hunter2" }',
        'ccxt = { exchange = "okx", base_url = "https://broker.example?key=hunter2" }',
    ],
)
def test_a_secret_in_the_wrong_place_is_refused_and_not_shown(setting):
    with pytest.raises(ConfigError, match=r"accounts\.a\..*: must be") as caught:
        policy(setting)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "table", ["", 'alpaca.base_url = "http://[::1]:9"', 'alpaca = { base_url = "https://broker.example", live = true }']
)
def test_a_file_is_read_without_its_keys(table, monkeypatch):
    for variable in KEYS:
        monkeypatch.delenv(variable, raising=False)
    assert policy(ALPACA + table).accounts["a"].executor == "alpaca"


@pytest.mark.parametrize(
    ("account", "fault"),
    [
        ('executor = "nobody"', "nothing installed provides the executor nobody; there are paper, alpaca, ccxt, acme"),
        ('executor = "acme"', "options.cash is missing"),
        ('executor = "acme"\noptions.cash = "a secret"', "its executor failed to start (InvalidOperation)"),
        (CCXT + LOCAL + 'ccxt.exchange = "binance"\nccxt.secret_env = "NOT_SET"', "the environment variable NOT_SET"),
        (CCXT + LOCAL + 'ccxt.exchange = "binanse"', "CCXT has no exchange called binanse"),
        (CCXT + LOCAL + 'ccxt.exchange = "okx"', "okx needs a password; set password_env"),
    ],
)
def test_an_account_that_cannot_connect_is_refused_by_name(keys, plugin, account, fault):
    if account.startswith(CCXT):
        pytest.importorskip("ccxt")
    with pytest.raises(BrokerError, match=re.escape(f"accounts.a: {fault}")):
        asyncio.run(check_connections(policy(account)))


def test_a_missing_extra_is_named(keys, monkeypatch):
    for module in "ccxt", "ccxt.async_support":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(BrokerError, match=re.escape("-m pip install 'ccxt>=")):
        asyncio.run(check_connections(policy(CCXT + LOCAL + 'ccxt.exchange = "binance"')))
