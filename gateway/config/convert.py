"""Builds a struct from plain data, naming the key at fault."""

import json
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from difflib import get_close_matches
from functools import cache, partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from msgspec import Struct, structs

_T = TypeVar("_T")
_Path = tuple[str, ...]
_Read = Callable[[Any, _Path], Any]
_LONGEST_SHOWN = 80
_KINDS: dict[Any, str] = {str: "text", bool: "true or false", int: "a whole number", dict: "a table", list: "a list"}


class InvalidInput(ValueError):
    """A value is invalid. The message names the key, the cause and the fix."""


class _UnknownKey(InvalidInput):
    def __init__(self, key: str, path: _Path, advice: str) -> None:
        super().__init__(str(_invalid(path, f"unknown key {shown(key)}; {advice}")))
        self.key, self.path = key, path


def convert(data: Any, shape: type[_T]) -> _T:
    """Validates `data` as `shape`. An `Annotated[T, parse]` field is read by `parse`, which may raise ValueError."""
    try:
        return cast(_T, _reader(cast(Any, shape))(data, ()))
    except _UnknownKey as error:
        # A real key in the wrong table is no misspelling of that table's nearest one.
        if (home := min(_tables_with(error.key, shape, ()), key=len, default=None)) is None:
            raise
        where = f"under [{'.'.join(home)}]" if home else "at the top level"
        raise _UnknownKey(error.key, error.path, f"it belongs {where}") from None


def load_json(body: bytes) -> Any:
    """Parses JSON with exact numbers, and refuses a key that is given twice."""
    try:
        return json.loads(body, parse_float=Decimal, parse_constant=str, object_pairs_hook=_unique_keys)
    except InvalidInput:
        raise
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InvalidInput(f"the body is not valid JSON: {str(error)[:_LONGEST_SHOWN]}") from None


def shown(value: object) -> str:
    text = str(value) if isinstance(value, Decimal) else ascii(value)
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise InvalidInput(f"the key {shown(key)} is given twice")
        table[key] = value
    return table


@cache
def _reader(shape: Any) -> _Read:
    """A shape is taken apart once, since that costs more than reading a value does."""
    origin, arguments = get_origin(shape), get_args(shape)
    if origin in (Union, UnionType):
        tables = [arm for arm in arguments if isinstance(arm, type) and issubclass(arm, Struct)]
        return partial(_either, _reader((tables or arguments)[0]), _reader(arguments[0]), NoneType in arguments)
    if origin is Annotated:
        return partial(_attempt, arguments[1])
    if origin is Literal:
        return partial(_choice, arguments)
    if origin is dict:
        return partial(_table, _reader(arguments[0]), _reader(arguments[1]))
    if origin in (tuple, frozenset):
        read = _reader(arguments[0])
        return lambda data, path: origin(read(item, path) for item in _expect(list, data, path))
    if shape is Any:
        return lambda data, _: data
    return partial(_struct if issubclass(shape, Struct) else _expect, shape)


def _either(read_table: _Read, read_other: _Read, is_optional: bool, data: Any, path: _Path) -> Any:
    if data is None and is_optional:
        return None
    return read_table(data, path) if isinstance(data, dict) else read_other(data, path)


def _choice(choices: tuple[str, ...], data: Any, path: _Path) -> str:
    if not isinstance(data, str) or data not in choices:
        raise _invalid(path, f"must be one of {', '.join(choices)}, not {shown(data)}")
    return data


def _table(read_key: _Read, read_value: _Read, data: Any, path: _Path) -> dict[str, Any]:
    table = {}
    for written, value in _expect(dict, data, path).items():
        key = read_key(written, path)
        if key in table:
            raise _invalid(path, f"{key} is given twice, in two spellings")
        table[key] = read_value(value, (*path, written))
    return table


def _struct(shape: type[Struct], data: Any, path: _Path) -> Struct:
    (hints, required), readers = fields_of(shape), _field_readers(shape)
    for key in _expect(dict, data, path):
        if key not in hints:
            raise _UnknownKey(key, path, _advice(key, data[key], hints, path))
    for key in required:
        if key not in data:
            raise _invalid(path, f"the key {key} is missing")
    values = {key: readers[key](value, (*path, key)) for key, value in data.items()}
    return _attempt(lambda fields: shape(**fields), values, path)


@cache
def _field_readers(shape: type[Struct]) -> dict[str, _Read]:
    return {key: _reader(hint) for key, hint in fields_of(shape)[0].items()}


@cache
def fields_of(shape: type[Struct]) -> tuple[dict[str, Any], list[str]]:
    """The type of each field, and the names of those that are required."""
    hints = get_type_hints(shape, include_extras=True)
    fields = structs.fields(shape)
    return {field.name: hints[field.name] for field in fields}, [field.name for field in fields if field.required]


def _tables_with(key: str, shape: Any, path: _Path) -> Iterator[_Path]:
    origin, arguments = get_origin(shape), get_args(shape)
    if origin in (Union, UnionType):
        for arm in arguments:
            yield from _tables_with(key, arm, path)
    elif origin is dict:
        yield from _tables_with(key, arguments[1], (*path, "NAME"))
    elif isinstance(shape, type) and issubclass(shape, Struct):
        for name, hint in fields_of(shape)[0].items():
            yield from (path,) if name == key else _tables_with(key, hint, (*path, name))


def _advice(key: str, value: Any, known: Iterable[str], path: _Path) -> str:
    if path and key.isupper() and key.isprintable() and isinstance(value, dict):
        return f'a ticker with a dot needs quotes, as in "{path[-1]}.{key[:_LONGEST_SHOWN]}"'
    if close := get_close_matches(key[:_LONGEST_SHOWN].lower(), known, n=1):
        return f"did you mean {close[0]}?"
    return f"the known keys are {', '.join(known)}" if known else "none is expected here"


def _expect(kind: type[_T], data: Any, path: _Path) -> _T:
    if type(data) is not kind:
        raise _invalid(path, f"must be {_KINDS[kind]}, not {shown(data)}")
    return data


def _attempt(build: Callable[[Any], _T], data: Any, path: _Path) -> _T:
    try:
        return build(data)
    except ValueError as error:
        raise _invalid(path, str(error)) from None


def _invalid(path: _Path, why: str) -> InvalidInput:
    return InvalidInput(f"{'.'.join(path)}: {why}" if path else why)
