"""A finished completion as server-sent events."""

import json
from typing import Any


def events(completion: dict[str, Any], *, with_usage: bool) -> bytes:
    """The message comes in one piece, so a stream that breaks off never leaves half an order."""
    (choice,) = completion["choices"]
    delta = dict(choice["message"])
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
    head = {key: value for key, value in completion.items() if key not in ("usage", "ordergate")}
    head |= {"object": "chat.completion.chunk"} | ({"usage": None} if with_usage else {})
    # The SDK's stream helper keeps the extra fields of the first chunk only.
    chunks = [
        head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}], "ordergate": completion["ordergate"]},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
    ]
    if with_usage:
        chunks.append(head | {"choices": [], "usage": completion["usage"]})
    return "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]")).encode()
