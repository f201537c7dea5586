"""The clients' retry policy: turns the outcome of each attempt into a result, a retry or an error. No I/O."""

import random
from collections.abc import Mapping
from typing import Generic, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from contracts.decisions import Decision
from contracts.findings import printable
from gateway.clients.calls import Call, Result, Submitted
from gateway.clients.errors import Error, OutcomeUnknown, Problem, Refused, Unavailable
from gateway.clients.settings import Settings

_FIRST_WAIT = 0.25
_LONGEST_BACKOFF = 5.0
_LONGEST_RETRY_AFTER = 30
_RETRYABLE = (502, 503, 504)


class Retry(Struct, frozen=True):
    seconds: float


class _ProblemBody(Struct, frozen=True):
    code: str
    detail: str
    decision_id: str | None = None


class RetryState(Generic[Result]):
    """Tracks one call. Each method takes an attempt's outcome, and returns the result or a `Retry`, or raises."""

    def __init__(self, settings: Settings, call: Call[Result]) -> None:
        self._settings = settings
        self._call = call
        self._failures = 0
        self._may_have_applied = False

    def not_connected(self, why: str) -> Retry:
        return self._retry("unreachable", f"cannot reach {self._settings.url} ({why})")

    def no_reply(self, why: str) -> Retry:
        self._may_have_applied = self._call.changes
        return self._retry("no_answer", f"{self._settings.url} gave no answer ({why})")

    def replied(self, status: int, headers: Mapping[str, str], content: bytes) -> Result | Retry:
        if status in (200, 422) and (result := _decoded(content, self._call.result)) is not None:
            if isinstance(result, Submitted) and headers.get("Idempotent-Replayed") == "true":
                result = cast(Result, replace(result, replayed=True))
            if isinstance(result, Decision) and result.status == "refused":
                raise Refused(result)
            if status == 200:
                return result
        problem = self._problem(status, content)
        if status in _RETRYABLE:
            self._may_have_applied = self._call.changes
            return self._retry(problem.code, str(problem), headers.get("Retry-After", ""))
        if self._may_have_applied and problem.code != "key_reused":
            # `question_closed`, say, may be the earlier attempt's own work, and its advice would then trade twice.
            raise self._final_error(problem.code, f"an attempt failed, and its repeat met {status} {problem.code}")
        if status < 300 or (status >= 500 and problem.code != "no_model"):
            raise self._final_error(problem.code, str(problem))
        raise problem

    def _problem(self, status: int, content: bytes) -> Problem:
        url = self._settings.url
        if 300 <= status < 400:
            message = f"{url} answered with a redirect, which is never followed; give the gateway's own URL"
            return Problem(message, "redirected", status)
        if (body := _decoded(content, _ProblemBody)) is None:
            return Problem(f"{url} answered {status}, but not as a gateway does; check the URL", "bad_reply", status)
        code = self._redacted(body.code)
        detail = "the gateway needs a token that it knows; set ORDERGATE_TOKEN" if status == 401 else body.detail
        return Problem(f"{self._redacted(detail)} ({status} {code})", code, status, body.decision_id)

    def _retry(self, code: str, cause: str, retry_after: str = "") -> Retry:
        self._failures += 1
        asked = float(retry_after) if retry_after.isdecimal() else 0
        spent = self._failures > self._settings.retries or asked > _LONGEST_RETRY_AFTER
        if spent or (self._may_have_applied and not self._call.repeatable):
            raise self._final_error(code, cause)
        backoff = min(_FIRST_WAIT * 2 ** min(self._failures - 1, 8), _LONGEST_BACKOFF)
        return Retry(asked + backoff * random.uniform(0.5, 1))

    def _final_error(self, code: str, cause: str) -> Error:
        cause, key = self._redacted(cause), self._call.key
        # With a key the outcome is unknown even if no attempt connected: an earlier call may have used that key.
        if not self._call.changes or (code == "unreachable" and not self._may_have_applied and key is None):
            return Unavailable(cause, code)
        advice = f"send it again with idempotency_key={key!r}, which trades only once" if key else "it may have applied"
        return OutcomeUnknown(self._redacted(f"{cause}, so the outcome is unknown: {advice}"), code, key)

    def _redacted(self, text: str) -> str:
        token = self._settings.token
        return printable(text.replace(token, "[token]") if token else text)


def _decoded(content: bytes, kind: type[Result]) -> Result | None:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
