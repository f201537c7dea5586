"""One call across its attempts: what each reply means, and whether to try again. It does no I/O."""

import random
from collections.abc import Mapping
from typing import Generic, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from contracts.decisions import Decision
from contracts.findings import printable
from gateway.clients.calls import Call, Result
from gateway.clients.errors import Error, OutcomeUnknown, Problem, Refused, Unavailable
from gateway.clients.results import Submitted
from gateway.clients.settings import Settings

_FIRST_WAIT = 0.25
_LONGEST_BACKOFF = 5.0
_LONGEST_RETRY_AFTER = 30
_PASSING = (502, 503, 504)


class Again(Struct, frozen=True):
    seconds: float


class _ProblemBody(Struct, frozen=True):
    code: str
    detail: str
    decision_id: str | None = None


class Exchange(Generic[Result]):
    """Each method takes what became of an attempt, and returns the result, asks for another attempt, or raises."""

    def __init__(self, settings: Settings, call: Call[Result]) -> None:
        self._settings = settings
        self._call = call
        self._failures = 0
        self._in_doubt = False

    def unreached(self, why: str) -> Again:
        return self._again("unreachable", f"cannot reach {self._settings.url} ({why})")

    def unanswered(self, why: str) -> Again:
        self._in_doubt = self._call.changes
        return self._again("no_answer", f"{self._settings.url} gave no answer ({why})")

    def answered(self, status: int, headers: Mapping[str, str], content: bytes) -> Result | Again:
        if status in (200, 422) and (result := _decoded(content, self._call.result)) is not None:
            if isinstance(result, Submitted) and headers.get("Idempotent-Replayed") == "true":
                result = cast(Result, replace(result, replayed=True))
            if isinstance(result, Decision) and result.status == "refused":
                raise Refused(result)
            if status == 200:
                return result
        problem = self._problem(status, content)
        if status in _PASSING:
            self._in_doubt = self._call.changes
            return self._again(problem.code, str(problem), headers.get("Retry-After", ""))
        if self._in_doubt and problem.code != "key_reused":
            # `question_closed`, say, may be the earlier attempt's own work, and its advice would then trade twice.
            raise self._given_up(problem.code, f"an attempt failed, and its repeat met {status} {problem.code}")
        if status < 300 or (status >= 500 and problem.code != "no_model"):
            raise self._given_up(problem.code, str(problem))
        raise problem

    def _problem(self, status: int, content: bytes) -> Problem:
        url = self._settings.url
        if 300 <= status < 400:
            message = f"{url} answered with a redirect, which is never followed; give the gateway's own URL"
            return Problem(message, "redirected", status)
        if (body := _decoded(content, _ProblemBody)) is None:
            return Problem(f"{url} answered {status}, but not as a gateway does; check the URL", "bad_reply", status)
        code = self._safe(body.code)
        detail = "the gateway needs a token that it knows; set ORDERGATE_TOKEN" if status == 401 else body.detail
        return Problem(f"{self._safe(detail)} ({status} {code})", code, status, body.decision_id)

    def _again(self, code: str, cause: str, retry_after: str = "") -> Again:
        self._failures += 1
        asked = float(retry_after) if retry_after.isdecimal() else 0
        spent = self._failures > self._settings.retries or asked > _LONGEST_RETRY_AFTER
        if spent or (self._in_doubt and not self._call.repeatable):
            raise self._given_up(code, cause)
        backoff = min(_FIRST_WAIT * 2 ** min(self._failures - 1, 8), _LONGEST_BACKOFF)
        return Again(asked + backoff * random.uniform(0.5, 1))

    def _given_up(self, code: str, cause: str) -> Error:
        cause, key = self._safe(cause), self._call.key
        # Even if no attempt arrived, a key's may have before: the caller may be repeating it.
        if not self._call.changes or (code == "unreachable" and not self._in_doubt and key is None):
            return Unavailable(cause, code)
        advice = f"send it again with idempotency_key={key!r}, which trades only once" if key else "it may have applied"
        return OutcomeUnknown(self._safe(f"{cause}, so the outcome is unknown: {advice}"), code, key)

    def _safe(self, text: str) -> str:
        token = self._settings.token
        return printable(text.replace(token, "[token]") if token else text)


def _decoded(content: bytes, kind: type[Result]) -> Result | None:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
