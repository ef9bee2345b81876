"""Checking that a loaded record's plain fields hold what their annotations say."""

from dataclasses import fields
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

_NUMBERS = (int, float)
_PLAIN: dict[Any, Any] = {bool: int, int: _NUMBERS, float: _NUMBERS, str: str, NoneType: NoneType}


def with_checked_types(record: Any) -> Any:
    for field in fields(record):
        if not _fits(getattr(record, field.name), field.type):
            raise ValueError(f"its {type(record).__name__}.{field.name} is of the wrong type")
    return record


def _fits(value: Any, annotation: Any) -> bool:
    """Arrays and other records pass: the checks of each kind of model see to them."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        return any(_fits(value, option) for option in arguments)
    if origin is list or (origin is tuple and arguments[-1] is Ellipsis):
        if not isinstance(value, list | tuple):
            return False
        return arguments[0] not in _PLAIN or all(isinstance(item, _PLAIN[arguments[0]]) for item in value)
    return isinstance(value, _PLAIN.get(annotation, object))
