"""Hyperliquid's wire protocol. It recovers who signed each action, as the real one does."""

import json
import re
from decimal import Decimal

from tests.executors.perpetuals.venue import MOST_LEVERAGE, Refused, Venue, text
from tests.executors.standin import milliseconds, seconds_in

# The first two accounts of every Ethereum development chain. The second is the first's API wallet.
WALLET, AGENT = "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266", "0x70997970c51812dc3a010c7d01b50e0d17dc79c8"
WALLET_KEY = "0xac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80"
AGENT_KEY = "0x59c6995e998f97a5a0044966f0945389dc9e86dae88c7a8412f4603b6b78690d"
WALLET_KEYS = {"CCXT_WALLET_ADDRESS": WALLET, "CCXT_PRIVATE_KEY": AGENT_KEY}
_SIZE_DECIMALS = 3
_ERRORS = {
    "margin": "Insufficient margin to place order. asset=0",
    "reduce_only": "Reduce only order would increase position. asset=0",
    "too_small": "Order must have minimum value of $10. asset=0",
    "leverage": "Invalid leverage value",
    "in_use": "Cannot switch leverage type with open position.",
    "tick": "Price must be divisible by tick size. asset=0",
    "unmatched": "Order could not immediately match against any resting orders. asset=0",
    "ended": "Order was never placed, already canceled, or filled. asset=0",
}


class Hyperliquid(Venue):
    NAME, CURRENCY = "hyperliquid", "USDC"
    ORDERS, CHANGE, SETTING = "/exchange/order", "/exchange/updateLeverage", ("POST", "/info/activeAssetData")
    RATE_LIMITED = 429, "null"
    FUNDING_HOURS = 1
    STOPS = ORDERS
    abstraction = "default"
    chain = "b"
    """The testnet's. A signature for the other chain recovers a stranger."""

    def __init__(self):
        super().__init__()
        self.market_stops = set()
        """Their client ids. Each has a limit all the same, and what does not fill at once is cancelled."""

    def passed(self, stop):
        self.trigger(stop)

    def trigger(self, stop):
        super().trigger(stop, at_once=stop.client_id in self.market_stops)

    def respond(self, call):
        """Everything has one of two paths, so a call is recorded under its type too."""
        body = json.loads(call.body)
        call.path += f"/{body.get('action', body)['type']}"
        return super().respond(call)

    def answer(self, call):
        body = json.loads(call.body)
        if call.path.startswith("/info"):
            return 200, json.dumps(self._info(body))
        if (signer := _signer(body, self.chain)) != AGENT:
            return 200, {"status": "err", "response": f"User or API Wallet {signer} does not exist."}
        action = body["action"]
        try:
            return 200, {"status": "ok", "response": self._act(action)}
        except Refused as refusal:
            if action["type"] == "updateLeverage":
                return 200, {"status": "err", "response": _ERRORS[refusal.args[0]]}
            return 200, {"status": "ok", "response": _statuses(action, {"error": _ERRORS[refusal.args[0]]})}

    def _act(self, action):
        coins = list(self.markets)
        match action:
            case {"type": "updateLeverage", "asset": asset, "isCross": is_cross, "leverage": int(leverage)}:
                self.set_isolated(coins[asset], not is_cross)
                self.set_leverage(coins[asset], leverage)
            case {"type": "order", "orders": [given]}:
                return _statuses(action, self._place(coins[given["a"]], given))
            case {"type": "cancel", "cancels": [{"o": int(id)}]}:
                if not (placed := next((it for it in self.resting + self.waiting if it.id == str(id)), None)):
                    raise Refused("ended")
                placed.status = "canceled"
                return _statuses(action, "success")
        return {"type": "default"}

    def _place(self, coin, given):
        assert re.fullmatch("0x[0-9a-f]{32}", given["c"])
        _, digits, exponent = (price := Decimal(given["p"])).normalize().as_tuple()
        if exponent < 0 and (len(digits) > 5 or -exponent > 6 - _SIZE_DECIMALS):
            raise Refused("tick")
        side = "buy" if given["b"] else "sell"
        if trigger := given["t"].get("trigger"):
            self.market_stops |= {given["c"]} if trigger["isMarket"] else set()
            terms = Decimal(given["s"]), price, Decimal(trigger["triggerPx"]), given["b"] == (trigger["tpsl"] == "sl")
            stop = self.accept_stop(given["c"], coin, side, *terms, given["r"])
            return {"resting": {"oid": int(stop.id), "cloid": stop.client_id}}
        at_once = given["t"]["limit"]["tif"] == "Ioc"
        placed = self.accept(given["c"], coin, side, Decimal(given["s"]), price, given["r"], at_once)
        ids = {"oid": int(placed.id), "cloid": placed.client_id}
        if placed.is_open:
            return {"resting": ids}
        if not placed.filled:
            raise Refused("unmatched")
        return {"filled": ids | {"totalSz": text(placed.filled), "avgPx": text(self.value_of(placed) / placed.filled)}}

    def _info(self, body):
        match body:
            case {"type": "metaAndAssetCtxs"}:
                terms = {"szDecimals": _SIZE_DECIMALS, "maxLeverage": MOST_LEVERAGE}
                universe = [{"name": coin, **terms} for coin in self.markets]
                return [{"universe": universe}, [self._context(coin) for coin in self.markets]]
            case {"type": "exchangeStatus"}:
                return {"time": milliseconds() + self.CLOCK_AHEAD * 1000}
            case {"type": "l2Book", "coin": coin}:
                levels = [[{"px": text(price), "sz": "9", "n": 1}] if price else [] for price in self.prices[coin]]
                return {"coin": coin, "time": milliseconds(), "levels": levels}
            case {"type": "candleSnapshot", "req": {"coin": coin, "interval": interval} as asked}:
                kept = self.candles(coin, seconds_in(interval), 0)[-5000:]
                found = (it for it in kept if asked["startTime"] <= it[0] * 1000 <= asked["endTime"])
                return [{"t": it[0] * 1000, **dict(zip("ohlcv", map(str, it[1:]), strict=True))} for it in found]
            case {"type": "userRole", "user": user}:
                return {"role": "agent", "data": {"user": WALLET.lower()}} if user == AGENT else {"role": "missing"}
        assert body["user"] == WALLET
        match body:
            case {"type": "userAbstraction"}:
                return self.abstraction
            case {"type": "activeAssetData", "coin": coin}:
                return {"user": WALLET, "coin": coin, "leverage": _leverage(self.markets[coin])}
            case {"type": "clearinghouseState"}:
                value = self.cash + sum(map(self.unrealised, self.markets))
                positions = [self._position(*it) for it in self.open_markets.items()]
                return {"marginSummary": {"accountValue": text(value)}, "assetPositions": positions}
            case {"type": "orderStatus", "oid": id}:
                placed = next((it for it in self._all if it.client_id == id), None)
                return {"status": "order", "order": _change(placed)} if placed else {"status": "unknownOid"}
            case {"type": "frontendOpenOrders"}:
                return [_order(it, it.quantity - it.filled) for it in self._all if it.is_open]
            case {"type": "historicalOrders"}:
                opened = [{**_change(it), "order": _order(it, it.quantity), "status": "open"} for it in self._all]
                triggered = [_change(it.unplaced()) | {"status": "triggered"} for it in self.stops if it.placed]
                changes = opened + [_change(it) for it in self._all if not it.is_open] + triggered
                return sorted(changes, key=lambda it: -it["statusTimestamp"])[:2000]
            case {"type": "userFillsByTime", "startTime": start}:
                return [_fill(it) for it in self.trades if it.time >= start][:2000]
            case {"type": "userFunding", "startTime": start}:
                return [_funding(it) for it in self.fundings if it.time >= start][:500]
        raise AssertionError(f"{body} is not served")

    @property
    def _all(self):
        return self.orders + [it.unplaced() for it in self.stops if not it.placed]

    def _context(self, coin):
        (bid, ask), mark = self.prices[coin], text(self.mark(coin))
        impact = [text(bid - 1), text(ask + 1)]
        return {"funding": text(self.funding_rate), "markPx": mark, "midPx": mark, "impactPxs": impact}

    def _position(self, coin, market):
        position = {
            "coin": coin,
            "szi": text(market.size),
            "entryPx": text(market.entry),
            "leverage": _leverage(market),
            "liquidationPx": text(self.liquidation_price(coin)),
            "marginUsed": text(market.margin + self.unrealised(coin)),
            "unrealizedPnl": text(self.unrealised(coin)),
        }
        return {"type": "oneWay", "position": position}


def _statuses(action, status):
    return {"type": action["type"], "data": {"statuses": [status]}}


def _leverage(market):
    return {"type": "isolated" if market.is_isolated else "cross", "value": market.leverage}


def _order(placed, left):
    ids = {"coin": placed.symbol, "oid": int(placed.id), "cloid": placed.client_id or None, "timestamp": placed.time}
    sizes = {"limitPx": text(placed.limit), "sz": text(left), "origSz": text(placed.quantity)}
    return ids | sizes | {"side": "B" if placed.side == "buy" else "A", "orderType": "Limit"}


def _change(placed):
    status = "open" if placed.is_open else placed.status
    return {"order": _order(placed, placed.quantity - placed.filled), "status": status, "statusTimestamp": placed.time}


def _fill(it):
    ids = {"coin": it.placed.symbol, "oid": int(it.placed.id), "tid": it.id, "time": it.time}
    return ids | {"px": text(it.price), "sz": text(it.size), "fee": text(it.fee), "feeToken": "USDC"}


def _funding(it):
    delta = {"type": "funding", "coin": it.coin, "usdc": text(it.received)}
    return {"time": it.time, "hash": "0x" + "0" * 64, "delta": delta}


def _signer(body, chain):
    """The address behind an EIP-712 signature of the action's hash."""
    from ccxt.static_dependencies.keccak import SHA3

    def keccak(*parts):
        return bytes(SHA3(b"".join(parts)))

    action = keccak(_packed(body["action"]), body["nonce"].to_bytes(8), b"\0")
    kind = keccak(b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)")
    domain = keccak(kind, keccak(b"Exchange"), keccak(b"1"), (1337).to_bytes(32), bytes(32))
    agent = keccak(keccak(b"Agent(string source,bytes32 connectionId)"), keccak(chain.encode()), action)
    return "0x" + keccak(_recovered(keccak(b"\x19\x01", domain, agent), **body["signature"]))[-20:].hex()


def _recovered(digest, r, s, v):
    from coincurve import PublicKey

    signature = int(r, 16).to_bytes(32) + int(s, 16).to_bytes(32) + bytes([v - 27])
    return PublicKey.from_signature_and_message(signature, digest, hasher=None).format(compressed=False)[1:]


def _packed(value):
    """MessagePack, for the small values that an action holds."""
    match value:
        case bool():
            return b"\xc3" if value else b"\xc2"
        case int():
            return (
                bytes([value]) if value < 128 else bytes([0xCC, value]) if value < 256 else b"\xcd" + value.to_bytes(2)
            )
        case str():
            return bytes([0xA0 + len(value)] if len(value) < 32 else [0xD9, len(value)]) + value.encode()
        case list():
            return bytes([0x90 + len(value)]) + b"".join(map(_packed, value))
    return bytes([0x80 + len(value)]) + b"".join(_packed(key) + _packed(it) for key, it in value.items())
