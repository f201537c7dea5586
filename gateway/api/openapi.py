"""The OpenAPI description, made from the routes and their structs."""

import re
from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from inspect import getdoc
from typing import Any

import msgspec
from msgspec import Struct

from contracts.problems import STATUSES
from gateway.api.routing import Route
from gateway.config.json_schema import Schema, schema_of

_Json = dict[str, Any]
_COMPONENT = "#/components/schemas/{name}"
_TEXT = {"type": "string"}
_SEGMENT = _TEXT | {"minLength": 1}
_HEADER = _TEXT | {"pattern": "^[ -~]{1,255}$"}
_DURATION = {"description": "An ISO 8601 duration.", "pattern": r"^P([0-9]+D)?(T[0-9]+(\.[0-9]+)?S)?$"}
_BEARER = {"type": "http", "scheme": "bearer", "description": "From `ordergate token`. Needed once any is configured."}
_MEANINGS = {200: "Done.", 422: "The response was refused whole."}


class ProblemDetails(Struct):
    """An RFC 9457 problem."""

    type: str
    title: str
    status: int
    code: str
    detail: str


def describe(routes: Sequence[Route], *, has_tokens: bool) -> _Json:
    shapes = list({shape: None for route in routes for media in _replies(route).values() for shape in media.values()})
    references, components = msgspec.json.schema_components(shapes, ref_template=_COMPONENT)
    components = _with_iso_durations(_with_published_names(components))
    schemas = dict(zip(shapes, references, strict=True))
    paths: _Json = {}
    for route in routes:
        roles = route.roles.names if has_tokens and not route.roles.is_public else ()
        paths.setdefault(route.path, {})[route.method.lower()] = {
            "operationId": route.handler.__name__,
            "summary": getdoc(route.handler),
            "security": [{"token": [role]} for role in roles],
            "parameters": _parameters(route),
            **({} if route.body is None else {"requestBody": _request_body(route.body, components)}),
            "responses": {str(status): _response(status, it, schemas) for status, it in _replies(route).items()},
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "ordergate", "version": version("ordergate")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": _BEARER}},
    }


def _with_published_names(components: _Json) -> Any:
    """Keep the released name of a schema whose class was renamed, since generated clients name their types by it."""
    return msgspec.json.decode(re.sub(rb'(?<=["/])AnswerRecord"', b'Answer"', msgspec.json.encode(components)))


def _with_iso_durations(schema: Any) -> Any:
    """Replace the format `duration`, which allows no fractions of a second, with a pattern that does."""
    if isinstance(schema, list):
        return [_with_iso_durations(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    rest = {key: _with_iso_durations(value) for key, value in schema.items() if (key, value) != ("format", "duration")}
    return rest if len(rest) == len(schema) else rest | _DURATION


def _parameters(route: Route) -> list[_Json]:
    in_path, query = re.findall(r"{(\w+)}", route.path), schema_of(route.query)
    required = {name: {"required": True} for name in query.get("required", ())}
    return [
        *({"name": name, "in": "path", "required": True, "schema": _SEGMENT} for name in in_path),
        *(
            {"name": name, "in": "query", "schema": _first_alternative(schema), **required.get(name, {})}
            for name, schema in query["properties"].items()
        ),
        *({"name": name, "in": "header", "description": why, "schema": _HEADER} for name, why in route.headers.items()),
    ]


def _first_alternative(schema: Schema) -> Schema:
    """The first alternative of a union. A query has no null, and no difference between a number and its text."""
    return _first_alternative(schema["anyOf"][0]) if "anyOf" in schema else schema


def _request_body(shape: Any, components: _Json) -> _Json:
    def refer(name: str, schema: Schema) -> Schema:
        components[f"{name}Input"] = schema
        return {"$ref": _COMPONENT.format(name=f"{name}Input")}

    if shape is bytes:
        content: _Json = {media_type: {"schema": {}} for media_type in ("text/plain", "application/json")}
        return {"description": "Whatever the model returned.", "content": content}
    return {"required": True, "content": {"application/json": {"schema": schema_of(shape, refer)}}}


def _replies(route: Route) -> dict[int, dict[str, Any]]:
    """For each status, the shape of each media type. A route may give its own as such a table."""
    replies: dict[int, dict[str, Any]] = {status: {} for status in _failures(route)} | {
        status: shape if isinstance(shape, dict) else {"text/plain" if shape is str else "application/json": shape}
        for status, shape in route.replies.items()
    }
    problem = {"application/problem+json": ProblemDetails}
    return {status: replies[status] | (problem if status in STATUSES.values() else {}) for status in sorted(replies)}


def _failures(route: Route) -> list[int]:
    changes = route.method != "GET"
    possible = {
        (400, 403, 500, 503): True,
        (401,): not route.roles.is_public,
        (404,): changes or "{" in route.path or "account" in getattr(route.query, "__struct_fields__", ()),
        (409,): changes,
        (408, 413): route.body is not None,
    }
    return [status for statuses, applies in possible.items() if applies for status in statuses]


def _response(status: int, media: dict[str, Any], schemas: dict[Any, Schema]) -> _Json:
    content = {media_type: {"schema": schemas[shape]} for media_type, shape in media.items()}
    return {"description": _MEANINGS.get(status, f"{HTTPStatus(status).phrase}."), "content": content}
