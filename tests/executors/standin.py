"""What the stand-ins share: a small market behind a real HTTP server on loopback, which fails on demand."""

import json
import sys
import threading
import time
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from contracts.orders import Order

KEY, SECRET = "key-5f0c1d7e", "secret-9b3a6e42"
KEYS = {"APCA_API_KEY_ID": KEY, "APCA_API_SECRET_KEY": SECRET, "CCXT_API_KEY": KEY, "CCXT_SECRET": SECRET}
BID, ASK = Decimal("49999.9"), Decimal("50000.1")
PAGE = "<html><body>Please wait</body></html>"


def order(side="buy", quantity="0.5", limit=None, ticker="BTC-USD", in_force="gtc"):
    quantity, limit = Decimal(quantity), limit and Decimal(limit)
    return Order(f"{uuid4().hex[:24]}-0", ticker, side, quantity, limit or ASK, in_force, limit, quantity * ASK)


@dataclass
class Placed:
    client_id: str
    symbol: str
    side: str
    quantity: Decimal
    limit: Decimal | None
    status: str = "new"
    filled: Decimal = Decimal(0)
    price: Decimal = Decimal(0)
    fee: Decimal = Decimal(0)
    id: str = field(default_factory=lambda: str(uuid4()))
    extra: dict = field(default_factory=dict)
    time: float = field(default_factory=time.time)
    stop: Decimal | None = None
    oco: str | None = None
    """The id of the take-profit, on both legs."""

    @property
    def is_open(self):
        return self.status in ("new", "partially_filled", "pending_cancel", "held")


@dataclass
class Call:
    method: str
    path: str
    query: dict
    body: str
    headers: Any
    status: int | None = None
    reply: Any = None
    time: float = field(default_factory=time.time)


@dataclass
class Fault:
    """`reply` is "hang", "drop", "cut", or a status, a body and perhaps headers."""

    method: str
    path: str
    reply: Any
    accepting: bool = False


class StandIn(ThreadingHTTPServer):
    ORDERS = ""
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.cash, self.positions = Decimal(100000), {"BTC/USD": Decimal(2)}
        self.prices = {"BTC/USD": (BID, ASK)}
        self.fee_rate, self.latency = Decimal(0), 0
        self.orders, self.calls, self.faults = [], [], []
        self.bars = {}
        """By symbol and length in seconds: each bar's start in seconds, open, high, low, close and volume."""
        self.released, self.lock = threading.Event(), threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *args):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*args)

    def fail_next_order(self, reply, accepting=False):
        self.faults.append(Fault("POST", self.ORDERS, reply, accepting))

    def fail_next_get(self, path, reply):
        self.faults.append(Fault("GET", path, reply))

    @property
    def posts(self):
        return [call for call in self.calls if call.method == "POST"]

    @property
    def held(self):
        """The cash that open buys hold, each at its limit."""
        buys = [it for it in self.orders if it.is_open and it.side == "buy" and it.limit]
        return sum(it.limit * (it.quantity - it.filled) for it in buys)

    def candles(self, symbol, seconds, start, end=None):
        """Those that have begun, so the last may be unfinished."""
        end = min(end or time.time(), time.time())
        return [it for it in self.bars.get((symbol, seconds), ()) if start <= it[0] <= end]

    def find(self, **wanted):
        return next((it for it in self.orders if wanted.items() <= vars(it).items()), None)

    def place(self, placed):
        """False when the account cannot afford it."""
        bid, ask = self.prices[placed.symbol]
        if placed.side == "buy" and placed.quantity * (placed.limit or ask) > self.cash - self.held:
            return False
        self.orders.append(placed)
        if placed.limit is None or (placed.limit >= ask if placed.side == "buy" else placed.limit <= bid):
            self.fill(placed, placed.quantity, ask if placed.side == "buy" else bid)
        return True

    def fill(self, placed, quantity, price):
        """The fee comes out of what is received."""
        placed.filled, placed.price, buying = quantity, price, placed.side == "buy"
        placed.status = "filled" if quantity == placed.quantity else "partially_filled"
        placed.fee = (quantity if buying else quantity * price) * self.fee_rate
        self.cash += -quantity * price if buying else quantity * price - placed.fee
        held = self.positions.get(placed.symbol, 0)
        self.positions[placed.symbol] = held + (quantity - placed.fee if buying else -quantity)

    def respond(self, call):
        with self.lock:
            self.calls.append(call)
            fault = next((it for it in self.faults if (it.method, it.path) == (call.method, call.path)), None)
            if fault is None or fault.accepting:
                call.status, call.reply = self.answer(call)
            if fault:
                self.faults.remove(fault)
        return fault.reply if fault else (call.status, call.reply)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_call(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        reply = self.server.respond(Call(self.command, url.path, dict(parse_qsl(url.query)), body, self.headers))
        time.sleep(self.server.latency)
        if isinstance(reply, tuple):
            return self.reply(*reply)
        if reply == "hang":
            self.server.released.wait(60)
        if reply == "cut":
            self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"id": ')
        self.close_connection = True
        return None

    do_GET = do_POST = do_DELETE = handle_call

    def reply(self, status, body, headers=None):
        text = "" if body is None else body if isinstance(body, str) else json.dumps(body)
        self.send_response(status)
        kind = "text/html" if text.startswith("<") else "application/json"
        for name, value in ({"Content-Type": kind, "Content-Length": len(text)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def seconds_in(interval):
    return int(interval[:-1]) * {"m": 60, "h": 3600, "d": 86400, "w": 604800}[interval[-1]]


def klines(standin, symbol, given):
    """As both of Binance's APIs give them."""
    seconds = seconds_in(given["interval"])
    found = standin.candles(symbol, seconds, int(given["startTime"]) / 1000)[: min(int(given.get("limit", 500)), 1000)]
    return [[it[0] * 1000, *map(str, it[1:]), (it[0] + seconds) * 1000 - 1, "0", 1, "0", "0", "0"] for it in found]


def milliseconds():
    return int(time.time() * 1000)
