"""Unwraps a model provider's reply: checks its stop reason, and returns its answer text and tool calls."""

from collections.abc import Callable
from typing import NamedTuple

from gateway.parsing.refusal import Budget, malformed, no_decision, truncated
from gateway.parsing.reply_fields import Json, field, has_list, inner, objects
from gateway.parsing.stop_reasons import (
    STOP_KEYS,
    excerpt,
    refuse_cut_off,
    refuse_error,
    refuse_stop_reasons,
    refused,
    require_complete,
)
from gateway.parsing.tool_calls import Call, as_call
from gateway.parsing.tracing import joined

_TEXT_BLOCKS = (None, "text", "output_text")
_CALL_BLOCKS = ("tool_use", "function_call", "custom_tool_call")
_LANGCHAIN_REPLIES = ("ai", "AIMessage", "AIMessageChunk")
_LANGCHAIN_TYPES = (*_LANGCHAIN_REPLIES, "human", "system", "tool")


class AnswerChoice(NamedTuple):
    """The answer text and tool calls of one OpenAI choice or Gemini candidate, or of a reply that has only one."""

    texts: list[str]
    calls: list[Call]


class Envelope(NamedTuple):
    name: str
    answers: list[AnswerChoice]


def open_envelope(value: Json, budget: Budget) -> Envelope | None:
    """None unless `value` is a provider's reply. Raises unless the reply is known to be complete."""
    refuse_error(value)
    for name, recognises, answers in _PROVIDERS:
        if recognises(value):
            envelope = Envelope(name, answers(_ReplyParser(name, budget), value))
            refuse_stop_reasons(value)
            return envelope
    return None


class _ReplyParser:
    def __init__(self, provider: str, budget: Budget) -> None:
        self._provider = provider
        self._budget = budget

    def chat(self, reply: Json) -> list[AnswerChoice]:
        answers = []
        for choice in self._objects(reply, "choices"):
            if choice.get("delta") is not None:
                raise truncated("it is one chunk of a stream; send the whole stream or the whole reply")
            refuse_error(choice)
            refuse_cut_off(choice)
            answer = self._message(field(choice, dict, "message") or {"content": field(choice, str, "text")})
            self._require_complete(field(choice, str, "finish_reason"))
            answers.append(answer)
        return answers

    def responses(self, reply: Json) -> list[AnswerChoice]:
        details = inner(reply, "incomplete_details")
        self._require_complete(field(details, str, "reason") or field(reply, str, "status"))
        answer = AnswerChoice([], [])
        for item in self._objects(reply, "output"):
            kind = field(item, str, "type")
            if kind != "message" and kind not in _CALL_BLOCKS:
                continue
            self._require_complete(field(item, str, "status") or "completed")
            if kind != "message":
                answer.calls.append(_call(item))
            elif field(item, str, "phase") != "commentary":
                answer.texts.extend(self._message(item).texts)
        return [answer]

    def anthropic(self, reply: Json) -> list[AnswerChoice]:
        self._require_complete(field(reply, str, "stop_reason"))
        return [self._message(reply)]

    def gemini(self, reply: Json) -> list[AnswerChoice]:
        feedback = inner(reply, "promptFeedback", "prompt_feedback")
        if blocked := field(feedback, str, "blockReason", "block_reason"):
            raise refused(f"the prompt was blocked for {excerpt(blocked)}")
        answers = []
        for candidate in self._objects(reply, "candidates"):
            reason = field(candidate, str, "finishReason", "finish_reason")
            self._require_complete(reason and reason.removeprefix("FinishReason."))
            content = inner(candidate, "content")
            if field(content, str, "role") not in (None, "", "model", "assistant"):
                raise no_decision("the message is not the model's")
            parts = [part for part in self._objects(content, "parts") if not field(part, bool, "thought")]
            calls = [field(part, dict, "functionCall", "function_call") for part in parts]
            text = joined([field(part, str, "text") or "" for part in parts])
            answers.append(AnswerChoice([text], [_call(call) for call in calls if call is not None]))
        return answers

    def ollama(self, reply: Json) -> list[AnswerChoice]:
        if not field(reply, bool, "done"):
            raise truncated("it is a stream that ends before its last chunk")
        self._require_complete(field(reply, str, "done_reason") or "stop")
        return [self._message(field(reply, dict, "message") or {"content": field(reply, str, "response")})]

    def bedrock(self, reply: Json) -> list[AnswerChoice]:
        self._require_complete(field(reply, str, "stopReason"))
        return [self._message(inner(inner(reply, "output"), "message"))]

    def langchain(self, reply: Json) -> list[AnswerChoice]:
        """Gives a choice for each copy of the calls that the message keeps, so that the copies must agree.

        LangChain parses `tool_calls` leniently: it closes JSON that was cut off, and keeps the last of a repeated key.
        The model's own text shows both. But that text is stale if the bot has edited `tool_calls`.
        """
        kind, message = _langchain_kind(reply), inner(reply, "kwargs", "data") or reply
        if kind not in _LANGCHAIN_REPLIES or message.get("example") is True:
            raise no_decision("the message is not the model's")
        extras = inner(message, "additional_kwargs")
        if not self._langchain_stop_reason(message) and kind == "AIMessageChunk":
            raise truncated("it is a chunk of a stream with no stop reason; add up all the chunks")
        content = field(message, str | list, "content")
        if isinstance(content, list):
            content = [{"text": block} if isinstance(block, str) else block for block in content]
        texts, in_blocks = self._message({"content": content, "refusal": extras.get("refusal")})
        parsed = [*self._objects(message, "tool_calls"), *self._objects(message, "invalid_tool_calls")]
        # Beside `tool_calls`, Gemini's `function_call` holds only the last of them.
        if not parsed and (legacy := inner(extras, "function_call")):
            parsed = [legacy]
        raw = self._objects(message, "tool_call_chunks") or self._objects(extras, "tool_calls")
        written = list(map(_call, raw)) or [it for it in in_blocks if isinstance(it.arguments, str)]
        return [AnswerChoice(texts, calls) for calls in (*filter(None, [written]), list(map(_call, parsed)))]

    def _langchain_stop_reason(self, message: Json) -> bool:
        """Checks the provider's stop reason, wherever LangChain put it. Returns whether the message is known to end."""
        has_ended = message.get("chunk_position") == "last"
        for holder in (inner(message, "response_metadata"), inner(message, "additional_kwargs")):
            refuse_error(holder)
            refuse_cut_off(holder)
            if holder.get("done") is False:
                raise truncated("it is a stream that ends before its last chunk")
            if key := next((key for key in (*STOP_KEYS, "status") if holder.get(key)), None):
                # Adding up chunks joins a stop reason that a router sent twice into "stopstop".
                reason = field(holder, str, key)
                half = reason[: len(reason) // 2]
                self._require_complete(half if half * 2 == reason else reason)
                has_ended = True
        return has_ended

    def lone_message(self, message: Json) -> list[AnswerChoice]:
        """Reads a message sent without the reply around it. A stop reason is checked only if there is one."""
        for holder in (message, inner(message, "response_metadata")):
            refuse_stop_reasons(holder)
            for key in (*STOP_KEYS, "status"):
                if (reason := field(holder, str, key)) is not None:
                    self._require_complete(reason)
        return [self._message(message)]

    def _message(self, message: Json) -> AnswerChoice:
        if field(message, str, "role") not in (None, "assistant"):
            raise no_decision("the message is not the model's")
        refuse_stop_reasons(message)
        if refusal := field(message, str, "refusal"):
            raise refused(f"it refused: {excerpt(refusal)}")
        calls = [_call(call) for call in self._objects(message, "tool_calls")]
        if not calls and (legacy := field(message, dict, "function_call")):
            calls.append(_call(legacy))
        if isinstance(message.get("content"), str):
            return AnswerChoice([message["content"]], calls)
        texts: list[str] = []
        for block in self._objects(message, "content"):
            kind = field(block, str, "type")
            if kind == "refusal":
                raise refused(f"it refused: {excerpt(block.get('refusal'))}")
            if kind in _CALL_BLOCKS or block.get("toolUse") is not None:
                if inner(block, "toolUse").get("type") != "server_tool_use":
                    calls.append(_call(block))
            elif kind in _TEXT_BLOCKS and not block.get("thought") and block.get("phase") != "commentary":
                cited = self._objects(inner(block, "citationsContent"), "content")
                texts += (field(part, str, "text") or "" for part in (block, *cited))
        return AnswerChoice([joined(texts)], calls)

    def _require_complete(self, reason: str | None) -> None:
        require_complete(reason, self._provider)

    def _objects(self, holder: Json, key: str) -> list[Json]:
        return objects(holder, key, self._budget)


def _call(value: Json) -> Call:
    call = as_call(value)
    if call is not None:
        # LangChain leaves the text of a streamed Anthropic call beside an empty `input`.
        return call._replace(arguments=field(value, str, "partial_json") or call.arguments)
    # A call without arguments may leave their key out.
    name = field(field(value, dict, "function", "toolUse") or value, str, "name")
    if name is None:
        raise malformed("a tool call has no name")
    return Call(name, None)


def _langchain_kind(value: Json) -> object:
    """The class or type of a LangChain message from `dumpd`, `model_dump` or `message_to_dict`. None for all else."""
    if value.get("type") == "constructor" and isinstance(path := value.get("id"), list) and "messages" in path:
        return path[-1]
    message = value["data"] if isinstance(value.get("data"), dict) else value
    return value["type"] if value.get("type") in _LANGCHAIN_TYPES and "content" in message else None


def _is_bedrock(reply: Json) -> bool:
    return isinstance(output := reply.get("output"), dict) and isinstance(output.get("message"), dict)


# Each provider's name, how to recognise its reply, and how to unwrap it. The first that matches is used.
_PROVIDERS: tuple[tuple[str, Callable[[Json], bool], Callable[[_ReplyParser, Json], list[AnswerChoice]]], ...] = (
    ("OpenAI Chat", lambda reply: has_list(reply, "choices", "message", "delta", "finish_reason"), _ReplyParser.chat),
    (
        "OpenAI Responses",
        lambda reply: reply.get("object") == "response" or has_list(reply, "output", "type"),
        _ReplyParser.responses,
    ),
    ("Anthropic", lambda reply: "stop_reason" in reply and "content" in reply, _ReplyParser.anthropic),
    (
        "Gemini",
        lambda reply: (
            has_list(reply, "candidates", "content", "finishReason", "finish_reason")
            or "promptFeedback" in reply
            or "prompt_feedback" in reply
        ),
        _ReplyParser.gemini,
    ),
    ("Ollama", lambda reply: "done" in reply and ("message" in reply or "response" in reply), _ReplyParser.ollama),
    ("Bedrock Converse", _is_bedrock, _ReplyParser.bedrock),
    ("LangChain", lambda reply: "role" not in reply and _langchain_kind(reply) is not None, _ReplyParser.langchain),
    (
        "chat",
        lambda reply: "role" in reply and ("content" in reply or "tool_calls" in reply),
        _ReplyParser.lone_message,
    ),
)
