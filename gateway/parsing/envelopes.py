"""Unwraps a model provider's reply: checks its stop reason, and returns its answer text and tool calls."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from contracts.findings import finding
from contracts.reading import Garbled, Repeated
from gateway.parsing.refusal import Budget, Refusal, ambiguous, malformed, no_decision, truncated
from gateway.parsing.tool_calls import Call, as_call
from gateway.parsing.tracing import joined

_Object = dict[str, Any]

_COMPLETE = {
    "OpenAI Chat": {"stop", "tool_calls", "function_call"},
    "OpenAI Responses": {"completed"},
    "Anthropic": {"end_turn", "stop_sequence", "tool_use"},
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
_STOP_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_TEXT_BLOCKS = (None, "text", "output_text")
_CALL_BLOCKS = ("tool_use", "function_call", "custom_tool_call")


class AnswerChoice(NamedTuple):
    """The answer text and tool calls of one OpenAI choice or Gemini candidate, or of a reply that has only one."""

    texts: list[str]
    calls: list[Call]


class Envelope(NamedTuple):
    name: str
    answers: list[AnswerChoice]


def open_envelope(value: _Object, budget: Budget) -> Envelope | None:
    """None unless `value` is a provider's reply. Raises unless the reply is known to be complete."""
    _refuse_error(value)
    for name, recognises, answers in _PROVIDERS:
        if recognises(value):
            envelope = Envelope(name, answers(_ReplyParser(name, budget), value))
            _refuse_stop_reasons(value)
            return envelope
    return None


def refuse_cut_off(holder: _Object) -> None:
    """Raise if `holder` has a stop reason or a status that says the answer was cut off or refused."""
    _refuse_stop_reasons(holder)
    if holder.get("truncated") is True or holder.get("status") == "incomplete":
        raise truncated("it says that it is incomplete")


def _refuse_stop_reasons(holder: _Object) -> None:
    for key in (*_STOP_KEYS, *_NATIVE_KEYS):
        if isinstance(reason := holder.get(key), Repeated):
            raise ambiguous(f"the reply gives {key} more than once")
        if isinstance(reason, str) and (word := reason.lower().removeprefix("finishreason.")):
            if word in _CUT_OFF:
                raise truncated(f"the stop reason is {_excerpt(reason)}")
            if _STOPPED.fullmatch(word) or (key in _NATIVE_KEYS and word not in _ANY_COMPLETE | _NATIVE_COMPLETE):
                raise _not_complete(reason)


def _refuse_error(holder: _Object) -> None:
    if error := holder.get("error"):
        message = error.get("message") if isinstance(error, dict) else error
        raise _refused(f"the provider reports an error: {_excerpt(message)}")


class _ReplyParser:
    def __init__(self, provider: str, budget: Budget) -> None:
        self._provider = provider
        self._budget = budget

    def chat(self, reply: _Object) -> list[AnswerChoice]:
        answers = []
        for choice in self._objects(reply, "choices"):
            if choice.get("delta") is not None:
                raise truncated("it is one chunk of a stream; send the whole reply")
            _refuse_error(choice)
            refuse_cut_off(choice)
            answer = self._message(_field(choice, dict, "message") or {"content": _field(choice, str, "text")})
            self._require_complete(_field(choice, str, "finish_reason"))
            answers.append(answer)
        return answers

    def responses(self, reply: _Object) -> list[AnswerChoice]:
        details = _field(reply, dict, "incomplete_details") or {}
        self._require_complete(_field(details, str, "reason") or _field(reply, str, "status"))
        answer = AnswerChoice([], [])
        for item in self._objects(reply, "output"):
            kind = _field(item, str, "type")
            if kind != "message" and kind not in _CALL_BLOCKS:
                continue
            self._require_complete(_field(item, str, "status") or "completed")
            if kind != "message":
                answer.calls.append(_call(item))
            elif _field(item, str, "phase") != "commentary":
                answer.texts.extend(self._message(item).texts)
        return [answer]

    def anthropic(self, reply: _Object) -> list[AnswerChoice]:
        self._require_complete(_field(reply, str, "stop_reason"))
        return [self._message(reply)]

    def gemini(self, reply: _Object) -> list[AnswerChoice]:
        feedback = _field(reply, dict, "promptFeedback", "prompt_feedback") or {}
        if blocked := _field(feedback, str, "blockReason", "block_reason"):
            raise _refused(f"the prompt was blocked for {_excerpt(blocked)}")
        answers = []
        for candidate in self._objects(reply, "candidates"):
            reason = _field(candidate, str, "finishReason", "finish_reason")
            self._require_complete(reason and reason.removeprefix("FinishReason."))
            content = _field(candidate, dict, "content") or {}
            parts = [part for part in self._objects(content, "parts") if not _field(part, bool, "thought")]
            calls = [_field(part, dict, "functionCall", "function_call") for part in parts]
            text = joined([_field(part, str, "text") or "" for part in parts])
            answers.append(AnswerChoice([text], [_call(call) for call in calls if call is not None]))
        return answers

    def ollama(self, reply: _Object) -> list[AnswerChoice]:
        if not _field(reply, bool, "done"):
            raise truncated('it is one chunk of a stream; ask Ollama with "stream": false')
        self._require_complete(_field(reply, str, "done_reason") or "stop")
        return [self._message(_field(reply, dict, "message") or {"content": _field(reply, str, "response")})]

    def lone_message(self, message: _Object) -> list[AnswerChoice]:
        """Reads a message sent without the reply around it. A stop reason is checked only if there is one."""
        for holder in (message, _field(message, dict, "response_metadata") or {}):
            _refuse_stop_reasons(holder)
            for key in (*_STOP_KEYS, "status"):
                if (reason := _field(holder, str, key)) is not None:
                    self._require_complete(reason)
        return [self._message(message)]

    def _message(self, message: _Object) -> AnswerChoice:
        if _field(message, str, "role") not in (None, "assistant"):
            raise no_decision("the message is not the model's")
        _refuse_stop_reasons(message)
        if refusal := _field(message, str, "refusal"):
            raise _refused(f"it refused: {_excerpt(refusal)}")
        calls = [_call(call) for call in self._objects(message, "tool_calls")]
        if not calls and (legacy := _field(message, dict, "function_call")):
            calls.append(_call(legacy))
        if isinstance(message.get("content"), str):
            return AnswerChoice([message["content"]], calls)
        texts = []
        for block in self._objects(message, "content"):
            kind = _field(block, str, "type")
            if kind == "refusal":
                raise _refused(f"it refused: {_excerpt(block.get('refusal'))}")
            if kind in _CALL_BLOCKS or block.get("toolUse") is not None:
                calls.append(_call(block))
            elif kind in _TEXT_BLOCKS and not block.get("thought"):
                texts.append(_field(block, str, "text") or "")
        return AnswerChoice([joined(texts)], calls)

    def _require_complete(self, reason: str | None) -> None:
        if not reason:
            raise truncated("the reply has no stop reason")
        if reason.lower() in _CUT_OFF:
            raise truncated(f"the stop reason is {_excerpt(reason)}")
        complete = _COMPLETE.get(self._provider) or _ANY_COMPLETE
        if reason.lower() not in complete:
            raise _not_complete(reason)

    def _objects(self, holder: _Object, key: str) -> list[_Object]:
        items: list[Any] = _field(holder, list, key) or []
        self._budget.spend(4 * len(items))
        if not all(isinstance(item, dict) for item in items):
            raise malformed(f"the reply's {key} holds something other than objects")
        return items


def _field(holder: _Object, kind: type, *spellings: str) -> Any:
    """The value under any of `spellings`, or None if absent or null. Raises if repeated or of the wrong type."""
    values = [holder[key] for key in spellings if holder.get(key) is not None]
    if not values:
        return None
    if len(values) > 1 or isinstance(values[0], Repeated):
        raise ambiguous(f"the reply gives {spellings[0]} more than once")
    if not isinstance(values[0], kind):
        raise malformed(f"the reply's {spellings[0]} has the wrong type")
    return values[0]


def _call(value: _Object) -> Call:
    call = as_call(value)
    if call is not None:
        return call
    # A call without arguments may leave their key out.
    name = _field(_field(value, dict, "function", "toolUse") or value, str, "name")
    if name is None:
        raise malformed("a tool call has no name")
    return Call(name, None)


def _refused(detail: str) -> Refusal:
    return Refusal(finding("model_refused", detail=detail))


def _not_complete(reason: str) -> Refusal:
    return _refused(f"the stop reason {_excerpt(reason)} is not known to mean a complete answer")


def _excerpt(value: Any) -> str:
    text = value.text if isinstance(value, Garbled) else value
    return repr(text[:160]) if isinstance(text, str) else "(no text)"


def _has_list(reply: _Object, key: str, *marks: str) -> bool:
    """Whether `key` holds a list of objects with one of the keys `marks`, as a provider's list does."""
    items = reply.get(key)
    if isinstance(items, list) and items and isinstance(items[0], dict):
        return any(mark in items[0] for mark in marks)
    return isinstance(items, Repeated)


_PROVIDERS: tuple[tuple[str, Callable[[_Object], bool], Callable[[_ReplyParser, _Object], list[AnswerChoice]]], ...] = (
    ("OpenAI Chat", lambda reply: _has_list(reply, "choices", "message", "delta", "finish_reason"), _ReplyParser.chat),
    (
        "OpenAI Responses",
        lambda reply: reply.get("object") == "response" or _has_list(reply, "output", "type"),
        _ReplyParser.responses,
    ),
    ("Anthropic", lambda reply: "stop_reason" in reply and "content" in reply, _ReplyParser.anthropic),
    (
        "Gemini",
        lambda reply: (
            _has_list(reply, "candidates", "content", "finishReason", "finish_reason")
            or "promptFeedback" in reply
            or "prompt_feedback" in reply
        ),
        _ReplyParser.gemini,
    ),
    ("Ollama", lambda reply: "done" in reply and ("message" in reply or "response" in reply), _ReplyParser.ollama),
    (
        "chat",
        lambda reply: "role" in reply and ("content" in reply or "tool_calls" in reply),
        _ReplyParser.lone_message,
    ),
)
