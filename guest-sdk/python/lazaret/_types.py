"""From type annotations to JSON Schema, and between JSON and values of those types."""

import dataclasses
import datetime
import enum
import json
import types
import typing
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")

PLAIN = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}
FORMATS = {datetime.date: "date", datetime.datetime: "date-time"}
UNIONS = (typing.Union, types.UnionType)


class Where:
    """JSON Schema keywords for a field, as in `Annotated[int, Where(minimum=0, maximum=100)]`."""

    def __init__(self, **keywords: object) -> None:
        self.keywords = keywords


def schema_of(kind: Any) -> dict[str, Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        marks = [it.keywords for it in arguments[1:] if isinstance(it, Where)]
        return schema_of(arguments[0]) | {key: value for it in marks for key, value in it.items()}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in UNIONS:
        return {"anyOf": [schema_of(it) for it in arguments]}
    if origin is list:
        return {"type": "array", "items": schema_of(arguments[0])}
    if origin is dict and arguments[0] is str:
        return {"type": "object", "additionalProperties": schema_of(arguments[1])}
    if kind is Any or kind is object:
        return {}
    if kind in PLAIN:
        return {"type": PLAIN[kind]}
    if kind in FORMATS:
        return {"type": "string", "format": FORMATS[kind]}
    if isinstance(kind, enum.EnumType):
        return {"enum": [it.value for it in list[enum.Enum](kind)]}
    if dataclasses.is_dataclass(kind):
        hints, fields = get_type_hints(kind, include_extras=True), dataclasses.fields(kind)
        return {
            "type": "object",
            "properties": {it.name: schema_of(hints[it.name]) for it in fields},
            "required": [it.name for it in fields if it.default is it.default_factory is dataclasses.MISSING],
            "additionalProperties": False,
        }
    raise TypeError(
        f"{kind!r} has no JSON Schema; use a dataclass, Literal, Enum, list[T], dict[str, T], "
        "a union, date, datetime, str, int, float, bool, None or Any"
    )


def from_json(kind: Any, value: Any) -> Any:
    """Builds a value of a type. The host has checked the schema, so this tests only the shape."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return from_json(arguments[0], value)
    if origin in UNIONS:
        for choice in arguments:
            try:
                return from_json(choice, value)
            except (TypeError, ValueError):
                continue
    elif kind is Any or kind is object or (origin is Literal and value in arguments) or type(value) is kind:
        return value
    elif origin is list and isinstance(value, list):
        return [from_json(arguments[0], it) for it in value]
    elif origin is dict and isinstance(value, dict):
        return {key: from_json(arguments[1], it) for key, it in value.items()}
    elif kind in (int, float) and type(value) in (int, float) and kind(value) == value:
        return kind(value)
    elif kind in FORMATS:
        return kind.fromisoformat(value)
    elif isinstance(kind, enum.EnumType):
        return kind(value)
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        hints = get_type_hints(kind)
        return kind(**{key: from_json(hints[key], it) for key, it in value.items() if key in hints})
    raise TypeError(f"a JSON {type(value).__name__} does not make a {kind!r}")


def decode(kind: type[T], text: str) -> T:
    return typing.cast(T, from_json(kind, json.loads(text)))


def encode(value: object) -> str:
    return json.dumps(value, default=_plain, allow_nan=False, separators=(",", ":"))


def _plain(value: object) -> object:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {it.name: getattr(value, it.name) for it in dataclasses.fields(value)}
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
