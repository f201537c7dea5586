"""The do-it-yourself service: FastAPI on uvicorn, with uvloop and httptools. `python -m` it with a store's path."""

import json
import socket
import sqlite3
import sys
from typing import Any

import uvicorn
from fastapi import FastAPI, Request

from benchmarks.peers.pydantic_check import verdicts


def make_app(path: str) -> FastAPI:
    app, store = FastAPI(), sqlite3.connect(path)
    store.executescript("""PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        CREATE TABLE decisions (id INTEGER PRIMARY KEY, account TEXT, response BLOB, verdicts TEXT)""")

    @app.post("/v1/check")
    async def check(request: Request) -> dict[str, Any]:
        return {"verdicts": verdicts(await request.body())}

    @app.post("/v1/accounts/{account}/decisions")
    async def decide(account: str, request: Request) -> dict[str, Any]:
        body = await request.body()
        given = verdicts(body)
        with store:
            row = store.execute("INSERT INTO decisions VALUES (NULL, ?, ?, ?)", (account, body, json.dumps(given)))
        return {"id": row.lastrowid, "verdicts": given}

    return app


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(make_app(sys.argv[1]), access_log=False, log_level="warning")).run([listener])
