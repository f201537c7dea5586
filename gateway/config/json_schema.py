"""The JSON Schema of what `convert` accepts, which is not what msgspec writes for the same struct."""

from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, TypeVar, Union, get_args, get_origin

from msgspec import Struct

from gateway.config.convert import fields_of

_T = TypeVar("_T")
Schema = dict[str, Any]
_Refer = Callable[[str, Schema], Schema]

_TYPES = {str: "string", bool: "boolean", int: "integer", NoneType: "null"}


class Parser(Generic[_T]):
    """A parser for an `Annotated[T, parse]` field of a request, with the JSON Schema of what it accepts."""

    def __init__(self, parse: Callable[[Any], _T], schema: Schema) -> None:
        self._parse = parse
        self.schema = schema

    def __call__(self, value: Any) -> _T:
        return self._parse(value)


def takes(**schema: Any) -> Callable[[Callable[[Any], _T]], Parser[_T]]:
    return lambda parse: Parser(parse, schema)


def schema_of(shape: Any, refer: _Refer = lambda _, schema: schema) -> Schema:
    """The schema of `shape`. `refer` gets each struct's name and schema, and may return a reference to it."""
    origin, arguments = get_origin(shape), get_args(shape)
    if origin in (Union, UnionType):
        return {"anyOf": [schema_of(arm, refer) for arm in arguments]}
    if origin is Annotated:
        return arguments[1].schema if isinstance(arguments[1], Parser) else schema_of(arguments[0], refer)
    if origin is Literal:
        return {"type": "string", "enum": list(arguments)}
    if origin is dict:
        keys, values = (schema_of(argument, refer) for argument in arguments)
        return {"type": "object", "propertyNames": keys, "additionalProperties": values}
    if origin in (tuple, frozenset, list):
        return {"type": "array", "items": schema_of(arguments[0], refer)}
    if shape is Any:
        return {}
    return refer(shape.__name__, _struct(shape, refer)) if issubclass(shape, Struct) else {"type": _TYPES[shape]}


def _struct(shape: type[Struct], refer: _Refer) -> Schema:
    hints, required = fields_of(shape)
    properties = {name: schema_of(hint, refer) for name, hint in hints.items()}
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return schema | ({"description": shape.__doc__} if shape.__doc__ else {})
