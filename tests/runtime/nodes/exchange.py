"""A tiny broker on loopback, and the executor that a gateway process finds for it by entry point."""

import json
import os
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import aiohttp

from contracts.brokers import AssetRules, Holding, Holdings
from contracts.market import Quote
from contracts.orders import Report

CASH, PRICE = Decimal(10_000), Decimal(500)


class Exchange(ThreadingHTTPServer):
    """Fills every order that it is sent, repeats included, and answers only once `answering` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fills, self.answering = [], threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A node that was killed takes no answer."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.fills).encode())

    def do_POST(self):
        self.server.fills.append(self.path.split("/")[1:])
        self.server.answering.wait()
        self.do_GET()

    def log_message(self, *_):
        pass


class Executor:
    def __init__(self, options):
        self._url = options["url"]

    async def submit(self, order):
        await self._fills("POST", f"/{order.id}/{order.quantity}")
        return await self.lookup(order)

    async def lookup(self, order):
        quantity = sum(quantity for id, quantity in await self._fills() if id == order.id)
        return Report("filled", quantity, quantity * PRICE) if quantity else None

    async def cancel(self, order):
        """No order rests."""

    async def holdings(self):
        held = sum(quantity for _, quantity in await self._fills())
        return Holdings(CASH - held * PRICE, {"SPY": Holding(held, PRICE)} if held else {}, frozenset())

    async def rules(self, tickers):
        return {"SPY": AssetRules({"day": Decimal(1)})}

    async def quotes(self, tickers):
        return {"SPY": Quote(PRICE, PRICE)}

    async def close(self):
        """Each call has its own connection."""

    async def _fills(self, method="GET", path="/"):
        async with aiohttp.request(method, self._url + path) as response:
            return [(id, Decimal(quantity)) for id, quantity in json.loads(await response.read())]


def installed_in(folder):
    """The environment of a process that has the executor `tiny`."""
    (info := folder / "tiny-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[ordergate.executors]\ntiny = {__name__}:Executor\n")
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (folder, Path(__file__).parents[3])))}
