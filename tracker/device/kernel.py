"""Decorators and indices for kernels.

A kernel is a plain function `f(start, stop, *arguments)` that handles the items

    for item in range(start + team(), stop, teams()):

If it is declared with `row_kernel`, a team's lanes share the item's row:

        for x in range(lane(), width, lanes()):

A CPU thread is one team of one lane, so that loop vectorises. On a GPU the lanes are threads
that may only read what another lane wrote after `together()`. Kernels use no
atomics and add in a fixed order, which makes results independent of the number of threads.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from livelineage.classifiers.compilation import jit

Array = Any
"""A NumPy or CuPy array."""

_P = ParamSpec("_P")
_R = TypeVar("_R")


_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
# Code that allocates nothing can skip numba's reference counts, which are atomic and cost more
# than a short row's arithmetic.
_BORROWING = _OPTIONS | {"_nrt": False}


def compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile a function for the host. With NumPy's reductions in it, it would load SciPy."""
    return jit(**_OPTIONS)(function)


def inlined(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile a helper that allocates nothing. Kernels may call it if it keeps to their subset."""
    return cast("Callable[_P, _R]", numba.njit(forceinline=True, **_BORROWING)(function))


@dataclass(frozen=True)
class Kernel:
    """A loop over items that any device can run."""

    body: Callable[..., None]
    shares_rows: bool


def kernel(function: Callable[..., None]) -> Kernel:
    """Declare a kernel in which one thread handles a whole item."""
    return Kernel(jit(**_BORROWING)(function), shares_rows=False)


def summing_kernel(function: Callable[..., None]) -> Kernel:
    """Like `kernel`, for sums of finite numbers that a thread may add up in vectors."""
    return Kernel(jit(**_BORROWING | {"fastmath": True})(function), shares_rows=False)


def row_kernel(function: Callable[..., None]) -> Kernel:
    """Declare a kernel whose items are rows that several lanes can share."""
    return Kernel(kernel(function).body, shares_rows=True)


@inlined
def team() -> int:
    """Index of this thread's team."""
    return 0


@inlined
def teams() -> int:
    """Number of teams."""
    return 1


@inlined
def lane() -> int:
    """Index of this thread within its team."""
    return 0


@inlined
def lanes() -> int:
    """Number of threads in a team."""
    return 1


@inlined
def together() -> None:
    """Wait for the team's other lanes."""


@inlined
def prefetch(array: Array, index: int) -> None:
    """Say that an element of a flat array will be read soon. Any index is safe."""
    _prefetch(array, index)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        hints = [cgutils.int32_t(n) for n in (0, 3, 1)]  # to be read, kept near, and data
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in (address, *hints)])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, *hints])

    return numba.void(array, numba.intp), generate
