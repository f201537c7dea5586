"""Encodes a model's response (text, a dict or an SDK object) as a request body, without changing its meaning."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Protocol

import msgspec

from contracts.amounts import to_json_with_numbers


class SdkObject(Protocol):
    """A pydantic model, as the OpenAI, Anthropic, Gemini and Ollama SDKs and LangChain return."""

    def model_dump(self) -> dict[str, Any]: ...


class AgentResult(Protocol):
    """What a pydantic-ai agent's run returns."""

    @property
    def output(self) -> Any: ...

    @property
    def response(self) -> Any: ...


ModelResponse = str | bytes | Mapping[str, Any] | list[Any] | SdkObject | AgentResult

# Gemini's SDK adds these to the provider's reply. They hold HTTP headers and the prompt.
_NOT_FROM_THE_MODEL = {"sdk_http_response", "automatic_function_calling_history"}


def is_reply_object(value: object) -> bool:
    return hasattr(value, "model_dump") or (hasattr(value, "output") and hasattr(value, "all_messages"))


def response_body(response: ModelResponse) -> bytes:
    if isinstance(response, str):
        return response.encode("utf-8", "surrogatepass")
    if isinstance(response, bytes):
        return response
    if isinstance(response, Mapping | list) or hasattr(response, "model_dump"):
        return json_body(response)
    if is_reply_object(response):
        return _agent_body(response)
    raise TypeError(
        f"a response is text, bytes, a dict, a list or an SDK's whole reply, not {type(response).__name__}; "
        "pass the completion itself, once it has finished"
    )


def _agent_body(result: AgentResult) -> bytes:
    """The output as a chat completion, whose stop reason shows a cut-off that still passed the agent's validation."""
    output, last = result.output, result.response
    body = response_body(output) if isinstance(output, str) else json_body(output)
    # pydantic-ai has no word of its own for a reason that it does not know. A model for tests gives none at all.
    native = (last.provider_details or {}).get("finish_reason")
    if not (reason := last.finish_reason or native):
        return body
    message = {"role": "assistant", "content": body.decode(errors="replace")}
    stop = {"finish_reason": "stop" if reason == "tool_call" else reason, "native_finish_reason": native}
    return json_body({"choices": [{"message": message, **stop}]})


def json_body(value: object) -> bytes:
    return to_json_with_numbers(
        _with_non_finite_kept(msgspec.to_builtins(value, builtin_types=[Decimal], enc_hook=_to_builtin))
    )


def _to_builtin(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        # Nulls stay, since a null stop reason is what marks an unfinished reply. JSON mode would lose a NaN.
        return value.model_dump(by_alias=True, exclude=_NOT_FROM_THE_MODEL, warnings=False)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, float):
        return float(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON; give it as text or as a Decimal")


def _with_non_finite_kept(value: Any) -> Any:
    """Keeps NaN and infinity. msgspec would write null, which would turn a limit order into a market order."""
    if isinstance(value, dict):
        return {key: _with_non_finite_kept(it) for key, it in value.items()}
    if isinstance(value, list | tuple):
        return [_with_non_finite_kept(it) for it in value]
    if isinstance(value, float | Decimal) and not (number := Decimal(value)).is_finite():
        return msgspec.Raw(str(number))
    return value
