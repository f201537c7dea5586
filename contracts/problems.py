"""Why a request failed, as opposed to a verdict on what it said."""

from http import HTTPStatus

STATUSES: dict[str, HTTPStatus] = {
    "invalid_request": HTTPStatus.BAD_REQUEST,
    "invalid_policy": HTTPStatus.BAD_REQUEST,
    "invalid_option": HTTPStatus.BAD_REQUEST,
    "key_required": HTTPStatus.BAD_REQUEST,
    "unauthorized": HTTPStatus.UNAUTHORIZED,
    "forbidden": HTTPStatus.FORBIDDEN,
    "foreign_origin": HTTPStatus.FORBIDDEN,
    "not_found": HTTPStatus.NOT_FOUND,
    "unknown_account": HTTPStatus.NOT_FOUND,
    "method_not_allowed": HTTPStatus.METHOD_NOT_ALLOWED,
    "request_timeout": HTTPStatus.REQUEST_TIMEOUT,
    "key_reused": HTTPStatus.CONFLICT,
    "id_reused": HTTPStatus.CONFLICT,
    "already_announced": HTTPStatus.CONFLICT,
    "already_applied": HTTPStatus.CONFLICT,
    "traded_since": HTTPStatus.CONFLICT,
    "insufficient_cash": HTTPStatus.CONFLICT,
    "nothing_to_adopt": HTTPStatus.CONFLICT,
    "split_unposted": HTTPStatus.CONFLICT,
    "order_in_doubt": HTTPStatus.CONFLICT,
    "order_not_in_doubt": HTTPStatus.CONFLICT,
    "order_ended": HTTPStatus.CONFLICT,
    "no_bars": HTTPStatus.CONFLICT,
    "name_in_use": HTTPStatus.CONFLICT,
    "question_closed": HTTPStatus.CONFLICT,
    "conversation_moved": HTTPStatus.CONFLICT,
    "changed_since_seen": HTTPStatus.CONFLICT,
    "protection_at_stake": HTTPStatus.CONFLICT,
    "not_reconciled": HTTPStatus.CONFLICT,
    "too_large": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "internal_error": HTTPStatus.INTERNAL_SERVER_ERROR,
    "no_extra": HTTPStatus.NOT_IMPLEMENTED,
    "no_model": HTTPStatus.NOT_IMPLEMENTED,
    "broker_failed": HTTPStatus.BAD_GATEWAY,
    "store_unavailable": HTTPStatus.SERVICE_UNAVAILABLE,
    "overloaded": HTTPStatus.SERVICE_UNAVAILABLE,
    "stopping": HTTPStatus.SERVICE_UNAVAILABLE,
}


class Problem(Exception):
    """A failed request, with a stable code. It is raised before anything has changed."""

    def __init__(self, code: str, detail: str, **members: str) -> None:
        super().__init__(detail)
        self.code = code
        self.status = STATUSES[code]
        self.detail = detail
        self.members = members
