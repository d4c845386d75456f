"""Answers in the two forms that the page reads."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray
from pydantic_core import to_json


class Answer(NamedTuple):
    """The body of a response, and its media type."""

    kind: str
    body: bytes


def as_json(value: object) -> Answer:
    """NaN becomes null."""
    return Answer("application/json", to_json(value, inf_nan_mode="null"))


def as_arrays(facts: Mapping[str, object], arrays: Mapping[str, NDArray[Any]]) -> Answer:
    """The length of a JSON header in 8 bytes, the header, then the arrays, each padded to 8."""
    listed = [(name, array.dtype.name, array.size) for name, array in arrays.items()]
    header = as_json({**facts, "arrays": listed}).body
    parts = [len(header).to_bytes(8, "little"), header, *(a.tobytes() for a in arrays.values())]
    return Answer("application/octet-stream", b"".join(p + bytes(-len(p) % 8) for p in parts))
