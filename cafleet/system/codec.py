"""Turning named tuples into JSON's values and back, checked against their annotations.

Every command reads such a record, and importing a validation library would cost it a tenth of
its time.
"""

from enum import Enum
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin

T = TypeVar("T")


def encode(value: Any) -> Any:
    """A value with each named tuple in it as a dictionary."""
    if hasattr(value, "_asdict"):
        return {name: encode(field) for name, field in value._asdict().items()}
    if isinstance(value, tuple | list):
        return list(map(encode, value))
    return value


def decode(kind: type[T], data: object) -> T:
    """The record that `encode` gave this data for. Raises ValueError for any other shape."""
    return cast(T, _decode(kind, data, kind.__name__))


def _decode(kind: Any, data: Any, name: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union) and arguments[1:] == (NoneType,):
        return None if data is None else _decode(arguments[0], data, name)
    if origin is tuple and isinstance(data, list):
        return tuple(_decode(arguments[0], item, name) for item in data)
    if origin is dict and isinstance(data, dict):
        return {key: _decode(arguments[1], item, name) for key, item in data.items()}
    if hasattr(kind, "_fields") and isinstance(data, dict):
        if missing := set(kind._fields) - set(kind._field_defaults) - set(data):
            raise ValueError(f"it has no {min(missing)}")
        types = kind.__annotations__
        return kind(**{key: _decode(types[key], data[key], key) for key in types if key in data})
    if not origin and issubclass(kind, Enum):
        return kind(data)
    if type(data) is kind or (kind is float and type(data) is int):
        return data
    raise ValueError(f"its {name} is of the wrong type")
