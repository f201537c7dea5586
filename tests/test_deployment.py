"""The files in `deploy/` and the Dockerfile agree with the product. No container is run."""

import asyncio
import json
import os
import re
import socket
import ssl
import subprocess
import sys
import tomllib
from decimal import Decimal
from pathlib import Path

import pytest
import yaml

import ordergate
from contracts.market import Quote
from gateway.api import server
from gateway.config import parse_config
from gateway.core.decide import Submission
from gateway.core.quotes import take_quotes
from gateway.storage import open_store
from tests.executors.standin import StandIn
from tests.harness import Gateway, batch, buy
from tests.runtime.test_served import ACCOUNT
from tests.runtime.venue import Venue

ROOT = Path(__file__).parent.parent
DEPLOY = ROOT / "deploy"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_the_image_gets_every_package_and_extra_that_a_server_uses():
    copied = set(re.findall(r"(?m)^!(.+)", (ROOT / ".dockerignore").read_text()))
    assert copied >= set(PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"])
    assert [it for it in copied if not (ROOT / it).exists()] == []
    extras = ",".join(sorted(PROJECT["project"]["optional-dependencies"].keys() - {"mcp"}))
    assert f"EXTRAS={extras}\n" in DOCKERFILE and f"-{extras}}}" in (DEPLOY / "install.sh").read_text()


def test_compose_mounts_what_exists_listens_on_loopback_and_has_no_default_password():
    mounts = [it.partition(":")[0] for service in SERVICES.values() for it in service["volumes"]]
    assert {(DEPLOY / it).exists() for it in mounts if it.startswith("..")} == {True}
    for service in SERVICES.values():
        assert all(it.startswith("127.0.0.1:") for it in service.get("ports", ()))
        assert service.get("network_mode") != "host" or "127.0.0.1" in json.dumps(service)
        settings = service.get("environment", {})
        assert all(re.fullmatch(r"\$\{\w+:\?.+\}", it) for key, it in settings.items() if "PASSWORD" in key)


def test_the_first_configuration_starts_tells_systemd_and_passes_the_health_check(tmp_path):
    (check,) = re.findall(r'CMD (\["python".+)', DOCKERFILE)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(tmp_path / "n"))
        systemd.settimeout(20)
        config, env = (DEPLOY / "gateway.toml").read_text(), os.environ | {"NOTIFY_SOCKET": address}
        with Gateway(tmp_path, config, env=env) as gateway:
            assert systemd.recv(100) == b"READY=1"
            script = json.loads(check.replace("8470", gateway.url.rpartition(":")[2]))[-1]
            assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_bot_trusts_a_private_certificate_only_when_the_environment_names_it(tmp_path, monkeypatch):
    class Proxy(StandIn):
        def answer(self, call):
            return 401, None

    key, certificate = tmp_path / "key", tmp_path / "certificate"
    options = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=proxy -addext subjectAltName=IP:127.0.0.1"
    argv = ["openssl", "req", "-x509", *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    proxy = Proxy()
    proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
    with proxy:
        for calls in 0, 1:
            url = proxy.url.replace("http", "https")
            with ordergate.Client(url, account="paper", retries=0) as bot, pytest.raises(ordergate.Error):
                bot.portfolio()
            assert len(proxy.calls) == calls
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))


def test_a_stop_waits_for_a_send_that_is_slow_but_within_its_timeout(tmp_path, monkeypatch):
    class Slow(Venue):
        async def submit(self, order):
            sending.set()
            await asyncio.sleep(0.5)
            return await super().submit(order)

    async def main():
        config = parse_config('instruments.SPY.step = "1"' + ACCOUNT.format("live", "10s"))
        async with server.serving(config, db) as running:
            await running.engine.run(lambda tx: take_quotes(tx, {"SPY": Quote(Decimal(500), Decimal(500))}))
            await running.engine.decide(Submission("live", batch(buy("SPY", quantity=1, limit_price=490)), key="1"))
            await asyncio.wait_for(sending.wait(), 20)
        store = await open_store(db)
        ledger = await store.load()
        await store.close()
        return [it.status for it in ledger.accounts["live"].orders.values()]

    sending, db = asyncio.Event(), str(tmp_path / "gateway.db")
    for variable in ("APCA_API_KEY_ID", "APCA_API_SECRET_KEY"):
        monkeypatch.setenv(variable, "unused")
    monkeypatch.setattr(server, "connect", lambda *_: Slow(lambda _: False))
    monkeypatch.setattr("gateway.runtime.broker_supervisor._STOP_SECONDS", 0.05)
    assert asyncio.run(main()) == ["open"]
