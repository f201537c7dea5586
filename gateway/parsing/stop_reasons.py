"""Tells from a provider's stop reason or error whether the answer is complete, cut off or refused."""

import re
from typing import Any

from contracts.findings import finding
from contracts.reading import Garbled, Repeated
from gateway.parsing.refusal import Refusal, ambiguous, truncated
from gateway.parsing.reply_fields import Json

_COMPLETE = {
    "OpenAI Chat": {"stop", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence"},
    "OpenAI Responses": {"completed"},
    "Anthropic": {"end_turn", "stop_sequence", "tool_use"},
    "Bedrock Converse": {"end_turn", "stop_sequence", "tool_use"},
    "Gemini": {"stop"},
    "Ollama": {"stop"},
}
_ANY_COMPLETE = set[str]().union(*_COMPLETE.values())
_CUT_OFF = {
    *("length", "model_length", "max_tokens", "max_output_tokens", "max_messages", "model_context_window_exceeded"),
    *("incomplete", "in_progress", "queued", "reasoning_deadline_exceeded", "steered", "pause_turn", "continuation"),
}
_STOPPED = re.compile(
    r"refus(?:al|ed)|(?:\w+_)?(?:safety|recitation|prohibited_content|error)|content_filter(?:ed)?|guardrail_intervened"
    r"|block(?:ed|list)|spii|sensitive|model_armor|malformed_\w+|(?:schema_enforcement_)?failed|abort(?:ed)?|cancell?ed"
)
# A router gives the provider's own reason beside its own, which is `stop` for whatever it does not know.
_NATIVE_KEYS = ("native_finish_reason", "nativeFinishReason")
_NATIVE_COMPLETE = {"eos", "eos_token", "end", "complete", "finished", "normal", "success", "tool_call", "stop_word"}
STOP_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")


def require_complete(reason: str | None, provider: str) -> None:
    """Raise unless `reason` is one with which `provider` ends a whole answer."""
    if not reason:
        raise truncated("the reply has no stop reason")
    if reason.lower() in _CUT_OFF:
        raise truncated(f"the stop reason is {excerpt(reason)}")
    if reason.lower() not in _COMPLETE.get(provider, _ANY_COMPLETE):
        raise _not_complete(reason)


def refuse_cut_off(holder: Json) -> None:
    """Raise if `holder` has a stop reason or a status that says the answer was cut off or refused."""
    refuse_stop_reasons(holder)
    if holder.get("truncated") is True or holder.get("status") == "incomplete":
        raise truncated("it says that it is incomplete")


def refuse_stop_reasons(holder: Json) -> None:
    """Raise if a stop reason in `holder` is known to be bad. Any other may be the stop sequence that matched."""
    for key in (*STOP_KEYS, *_NATIVE_KEYS):
        if isinstance(reason := holder.get(key), Repeated):
            raise ambiguous(f"the reply gives {key} more than once")
        if isinstance(reason, str) and (word := reason.lower().removeprefix("finishreason.")):
            if word in _CUT_OFF:
                raise truncated(f"the stop reason is {excerpt(reason)}")
            if _STOPPED.fullmatch(word) or (key in _NATIVE_KEYS and word not in _ANY_COMPLETE | _NATIVE_COMPLETE):
                raise _not_complete(reason)


def refuse_error(holder: Json) -> None:
    if error := holder.get("error"):
        message = error.get("message") if isinstance(error, dict) else error
        raise refused(f"the provider reports an error: {excerpt(message)}")


def refused(detail: str) -> Refusal:
    return Refusal(finding("model_refused", detail=detail))


def _not_complete(reason: str) -> Refusal:
    return refused(f"the stop reason {excerpt(reason)} is not known to mean a complete answer")


def excerpt(value: Any) -> str:
    text = value.text if isinstance(value, Garbled) else value
    return repr(text[:160]) if isinstance(text, str) else "(no text)"
