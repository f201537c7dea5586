"""Clients that are too many, too slow, or gone."""

import asyncio
import os
import resource
import socket
import struct
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from select import select

import pytest
from aiohttp import web

from gateway.api.connections import Connections, track_requests
from gateway.llm.models import MOST_IN_FLIGHT
from tests.api.abuse.abusers import ORDER, VERDICT_ROUTES, connect, head, reply_on, request, set_state
from tests.harness import CONFIG, DECISIONS, Gateway, batch, buy, eventually

FILES = 128
PLACES = FILES // 2


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    """A gateway that may open few files, and so keeps few connections."""

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (FILES, FILES))

    with Gateway(tmp_path_factory.mktemp("cramped"), before_start=limit) as running:
        yield running


def test_past_the_last_connection_a_halt_gets_through_and_an_order_gets_503(cramped):
    with ExitStack() as stack:
        busy = [stack.enter_context(connect(cramped)) for _ in range(PLACES)]

        def order_beside_them():
            for client in busy:
                client.sendall(request("GET", "/healthz"))
                assert reply_on(client)[0] == 200
            return cramped.call("POST", DECISIONS, ORDER)

        status, problem, headers = order_beside_them()
        assert (status, problem["code"], headers["Retry-After"]) == (503, "overloaded", "1")
        assert [set_state(cramped, state).status for state in ("halted", "active")] == [200, 200]
        assert cramped.call("GET", "/metrics").status == 200
    eventually(lambda: cramped.call("POST", DECISIONS, ORDER).status == 200)


def test_stalled_clients_give_way(cramped):
    stalls = b"", b"POST /v1/check HTTP/1.1\r\nHo", head("POST", DECISIONS, 1000) + ORDER
    with ExitStack() as stack:
        for data in stalls * FILES:
            with suppress(ConnectionError):
                stack.enter_context(connect(cramped, data))
        assert [set_state(cramped, state).status for state in ("halted", "active")] == [200, 200]
        eventually(lambda: cramped.call("POST", DECISIONS, ORDER).status == 200)


def test_whoever_vanishes_and_asks_again_trades_once(gateway):
    keys = [f"key{number}" for number in range(30)]
    for key in keys:
        with connect(gateway, request("POST", DECISIONS, ORDER, f"Idempotency-Key: {key}")) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    ids = {gateway.call("POST", DECISIONS, ORDER, {"Idempotency-Key": key}).body["id"] for key in keys}
    assert ids == {it["id"] for it in gateway.get("/v1/decisions")["decisions"]}
    assert gateway.get("/v1/accounts/paper/portfolio")["cash"] == str(100_000 - len(keys))


@asynccontextmanager
async def served(handler, limit=10):
    """Real sockets under `Connections`, with the test in place of the clock. Yields a way to connect, too."""
    app = web.Application(middlewares=[track_requests])
    app.router.add_route("*", "/{path:.*}", handler)
    await (runner := web.AppRunner(app)).setup()
    server, loop = runner.server, asyncio.get_running_loop()
    connections = Connections(server, limit)
    with closing(await loop.create_server(connections.new, "127.0.0.1", 0)) as listener, ExitStack() as stack:

        async def client(data, *, is_answered):
            known = len(server.connections)
            it = stack.enter_context(socket.create_connection(listener.sockets[0].getsockname()))
            it.sendall(data)
            it.setblocking(False)
            if is_answered:
                await loop.sock_recv(it, 1)
            while len(server.connections) == known:  # noqa: ASYNC110
                await asyncio.sleep(0)
            return it

        async def left_after(seconds):
            for _ in range(seconds):
                connections.sweep()
            await asyncio.sleep(0.01)
            return sum(it.connected for it in server.connections)

        yield client, left_after


def replying(body):
    async def handler(_request):
        return web.Response(body=body)

    return handler


def test_a_client_that_keeps_the_gateway_waiting_is_dropped():
    async def scenario():
        async with served(replying(bytes(16 * 2**20))) as (client, left_after):
            await client(b"GET / HTTP/1.1\r\nHo", is_answered=False)
            await client(request("GET", "/"), is_answered=True)
            return [await left_after(seconds) for seconds in (10, 1, 65, 1)]

    assert asyncio.run(scenario()) == [2, 1, 1, 0]


def test_unread_replies_hold_a_bounded_number_of_bytes():
    async def scenario():
        async with served(replying(bytes(42 * 2**20))) as (client, left_after):
            for _ in range(3):
                await client(request("GET", "/"), is_answered=True)
            return await left_after(1)

    assert asyncio.run(scenario()) == 1


def test_a_log_that_nobody_reads_holds_up_no_order(tmp_path):
    unread, log = os.pipe()
    try:
        with Gateway(tmp_path, before_start=lambda: os.dup2(log, 2)) as gateway:
            for _ in range(3):
                assert len(gateway.submit(*[{}] * 1000)["verdicts"]) == 1000
            eventually(lambda: not select([], [log], [], 0)[1])
            assert gateway.call("POST", DECISIONS, ORDER).status == set_state(gateway, "halted").status == 200
    finally:
        os.close(unread)
        os.close(log)


def test_tickers_and_model_names_add_no_series_past_the_cap(tmp_path):
    def series_after(numbers):
        for number in numbers:
            actions = batch(*(buy(f"T{number}X{it}", pct=1) for it in range(20)))
            assert gateway.call("POST", f"{VERDICT_ROUTES[number % 2]}?model=m{number}", actions).status == 200
        assert gateway.call("PUT", "/v1/quotes", {f"Q{number}": "1" for number in numbers}).status == 200
        return sum(not line.startswith("#") for line in gateway.get("/metrics").splitlines())

    with Gateway(tmp_path) as gateway:
        gateway.get("/metrics")
        assert series_after(range(120)) == series_after(range(120, 200))


def test_past_the_last_place_for_a_model_a_chat_completion_is_told_when_to_retry(tmp_path):
    chat = request("POST", "/v1/chat/completions", b'{"messages": [{"role": "user", "content": "Decide."}]}')
    with socket.create_server(("127.0.0.1", 0)) as silent, ExitStack() as stack:
        model = f'\n[model]\nname = "silent"\nbase_url = "http://127.0.0.1:{silent.getsockname()[1]}/v1"\n'
        gateway = stack.enter_context(Gateway(tmp_path, CONFIG + model))
        clients = [stack.enter_context(connect(gateway, chat)) for _ in range(MOST_IN_FLIGHT + 1)]
        (shed,) = select(clients, [], [], 20)[0]
        status, body, wait = reply_on(shed)
        assert (status, body["error"]["code"], wait) == (503, "overloaded", "1")


def test_a_spare_connection_is_not_dropped_between_its_halt_and_the_reply():
    async def scenario():
        began, committed, loop = asyncio.Event(), asyncio.Event(), asyncio.get_running_loop()

        async def halt(_request):
            began.set()
            await committed.wait()
            return web.Response()

        async with served(halt, limit=4) as (client, _):
            for _ in range(4):
                await client(b"", is_answered=False)
            halting = await client(request("PUT", "/v1/state"), is_answered=False)
            await began.wait()
            with socket.create_connection(halting.getpeername()) as newcomer:
                newcomer.setblocking(False)
                is_dropped = await loop.sock_recv(newcomer, 1) == b""
            committed.set()
            return await loop.sock_recv(halting, 17), is_dropped

    assert asyncio.run(scenario()) == (b"HTTP/1.1 200 OK\r\n", True)
