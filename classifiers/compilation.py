"""Compiling with numba, and keeping the machine code for later processes."""

import hashlib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_P = ParamSpec("_P")
_R = TypeVar("_R")


def jit(**options: Any) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Like `numba.njit` with `cache` and `nogil`."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        dispatcher = numba.njit(nogil=True, **options)(function)
        dispatcher._cache = _Cache(function)
        return cast("Callable[_P, _R]", dispatcher)

    return decorate


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # Numba looks only at the function's own file, and would miss an update of a helper's.
        packages = (".".join(name.split(".")[:2]) for name in (function.__module__, __name__))
        self._cache_file._source_stamp = tuple(map(_digest, packages))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first set up its compiler and SciPy, which cached code does not need."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@cache
def _digest(package: str) -> bytes:
    sources = sorted(Path(str(files(package))).rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()
