"""Kernels on all CPU cores."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from livelineage.tracker.device.kernel import Array, Kernel

_WORTH_SHARING = 60_000  # array elements; waking threads costs more than smaller jobs do


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="kernel")


class Cpu:
    """Splits each kernel's items between threads, which run without the GIL."""

    name = "cpu"
    xp: Any = np

    def __init__(self, reason: str = "", threads: int | None = None) -> None:
        self._threads: int = threads or numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        self.description = f"CPU, {self._threads} threads" + (f" ({reason})" if reason else "")

    def run(self, kernel: Kernel, count: int, *arguments: object) -> None:
        """Run a kernel over `count` items."""
        size = sum(a.size for a in arguments if isinstance(a, np.ndarray))
        if self._threads == 1 or size < _WORTH_SHARING or count < 64:
            kernel.body(0, count, *arguments)
            return
        pieces = 2 * self._threads
        bounds = [count * i // pieces for i in range(pieces + 1)]
        pool = _pool(self._threads, os.getpid())
        for job in [pool.submit(kernel.body, *span, *arguments) for span in pairwise(bounds)]:
            job.result()

    def upload(self, array: NDArray[Any]) -> Array:
        """Return the array itself, copied only if it is not contiguous."""
        return np.ascontiguousarray(array)

    def download(self, array: Array) -> NDArray[Any]:
        """Return the array itself."""
        return np.asarray(array)
