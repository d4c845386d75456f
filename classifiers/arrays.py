"""Nested dataclasses as plain arrays with dotted names, which need no pickling."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from itertools import count, takewhile
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
_T = TypeVar("_T")


def to_arrays(value: object, name: str = "") -> dict[str, NDArray[Any]]:
    """A copy of every field."""
    return dict(_flatten(name, value))


def from_arrays(kind: type[_T], arrays: Arrays, name: str = "") -> _T:
    """The inverse of `to_arrays`."""
    return cast("_T", _rebuild(name, kind, arrays))


def _within(name: str, part: object) -> str:
    return f"{name}.{part}".removeprefix(".")


def _flatten(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, list | tuple):
        for i, item in enumerate(value):
            yield from _flatten(_within(name, i), item)
    elif is_dataclass(value):
        for part in fields(value):
            yield from _flatten(_within(name, part.name), getattr(value, part.name))
    elif value is not None:
        yield name, np.array(value)


def _rebuild(name: str, kind: Any, arrays: Arrays) -> Any:
    def present(name: str) -> bool:
        return name in arrays or any(key.startswith(f"{name}.") for key in arrays)

    if isinstance(kind, UnionType):
        return _rebuild(name, get_args(kind)[0], arrays) if present(name) else None
    if (sequence := get_origin(kind)) in (list, tuple):
        items = takewhile(present, (_within(name, i) for i in count()))
        return sequence(_rebuild(item, get_args(kind)[0], arrays) for item in items)
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(*(_rebuild(_within(name, f.name), f.type, arrays) for f in fields(kind)))
    return np.array(arrays[name]) if arrays[name].ndim else arrays[name].item()
