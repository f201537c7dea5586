"""The exceptions that a client raises. None holds the token, or the request that carried it."""

from contracts.decisions import Decision


class Error(Exception):
    """Any failure of a call to the gateway."""

    def __init__(self, message: str, code: str) -> None:
        # Both go into `args`, so the error survives pickling between processes.
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class Refused(Error):
    """The response could not be read, so nothing was traded. `feedback`, if any, asks the model to correct it."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(f"the response was refused as {decision.code}: {decision.reason}", decision.code or "refused")
        self.decision = decision
        self.feedback = decision.feedback

    def __reduce__(self) -> tuple[type["Refused"], tuple[Decision]]:
        return type(self), (self.decision,)


class Problem(Error):
    """The gateway rejected the request, and nothing changed. For `key_reused`, `decision_id` is the first decision."""

    def __init__(self, message: str, code: str, status: int = 0, decision_id: str | None = None) -> None:
        super().__init__(message, code)
        self.status = status
        self.decision_id = decision_id


class Unavailable(Error):
    """The gateway gave no usable answer within the retries."""


class OutcomeUnknown(Unavailable):
    """The request may have applied. Sent again with `idempotency_key`, where it has one, it applies only once."""

    def __init__(self, message: str, code: str, idempotency_key: str | None = None) -> None:
        super().__init__(message, code)
        self.idempotency_key = idempotency_key
