"""Carries a thinking model's reasoning to the bot and back. Providers refuse the turn after a tool call without it.

Some bots parse the reasoning when `content` is empty. So text that may hold a draft order travels in base64.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable

from gateway.config.convert import InvalidInput
from gateway.llm.chat_message import Json
from gateway.llm.replies import may_hold_actions

_ENCODED = "ordergate-base64:"


def with_reasoning(rebuilt: Json, written: Json) -> Json:
    """`rebuilt`, with the reasoning and signatures of `written`, which is the message as the provider sent it."""
    message = rebuilt | _converted(written, _encoded)
    if signature := written.get("extra_content"):
        message["extra_content"] = signature
    if calls := rebuilt.get("tool_calls"):
        message["tool_calls"] = [calls[0] | _signature(written, calls[0]), *calls[1:]]
    return message


def as_issued(messages: list[Json]) -> list[Json]:
    """A bot's conversation, with the reasoning as the provider wrote it."""
    decoded = []
    for index, message in enumerate(messages):
        try:
            decoded.append(message | _converted(message, _decoded))
        except ValueError:
            raise InvalidInput(
                f"the reasoning in messages[{index}] was cut or edited; send it back unchanged"
            ) from None
    return decoded


def _signature(written: Json, first_kept: Json) -> Json:
    """What signs the model's first call. If that call was removed, the one now first must carry it."""
    first = written["tool_calls"][0]
    moved = {"extra_content": it} if (it := first_kept.get("extra_content") or first.get("extra_content")) else {}
    # OpenRouter finds a call's signature by the call's id.
    signed = [block["id"] for block in _blocks(written) if block.get("id")]
    return moved | ({"id": first["id"]} if first.get("id") in signed and first_kept.get("id") not in signed else {})


def _converted(message: Json, convert: Callable[[str], str]) -> Json:
    """DeepSeek's and OpenRouter's fields of `message`, with each text converted."""
    fields: Json = {}
    if isinstance(text := message.get("reasoning_content"), str):
        fields["reasoning_content"] = convert(text)
    if blocks := _blocks(message):
        fields["reasoning_details"] = [
            {key: convert(it) if isinstance(it, str) else it for key, it in block.items()} for block in blocks
        ]
    return fields


def _blocks(message: Json) -> list[Json]:
    blocks = message.get("reasoning_details")
    return [it for it in blocks if isinstance(it, dict)] if isinstance(blocks, list) else []


def _encoded(text: str) -> str:
    utf8 = text.encode(errors="replace")
    return _ENCODED + b64encode(utf8).decode() if may_hold_actions(text) or text.startswith(_ENCODED) else utf8.decode()


def _decoded(text: str) -> str:
    return b64decode(text.removeprefix(_ENCODED), validate=True).decode() if text.startswith(_ENCODED) else text
