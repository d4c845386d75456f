"""Kernels on all CPU cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.kernel import Array, Kernel

_CORES: int = numba.config.NUMBA_NUM_THREADS
_WORTH_SHARING = 30_000  # array elements; waking threads costs more than smaller jobs do


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="kernel")


def share(
    job: Callable[..., object], count: int, *arguments: object, threads: int = _CORES
) -> None:
    """Call `job(start, stop, *arguments)` on pieces of `range(count)`, on several threads."""
    size = sum(a.size for a in arguments if isinstance(a, np.ndarray))
    if threads == 1 or size < _WORTH_SHARING or count < 64:
        job(0, count, *arguments)
        return
    pieces = threads * (1 if size < 100 * _WORTH_SHARING else 4)
    spans = SimpleQueue[tuple[int, int]]()
    for i in range(pieces):
        spans.put((count * i // pieces, count * (i + 1) // pieces))

    def work() -> None:
        with suppress(Empty):
            while True:
                job(*spans.get_nowait(), *arguments)

    helpers = [_pool(threads - 1, os.getpid()).submit(work) for _ in range(threads - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def by_rows(model: Callable[[Floats], Floats], features: Floats) -> Floats:
    """Apply a model, whose rows are independent, on several threads."""
    outputs: dict[int, Floats] = {}

    def job(start: int, stop: int, rows: Floats) -> None:
        outputs[start] = model(rows[start:stop])

    share(job, len(features), features)
    return np.concatenate([outputs[start] for start in sorted(outputs)])


class Cpu:
    """Splits each kernel's items between threads, which run without the GIL."""

    name = "cpu"
    xp: Any = np

    def __init__(self, reason: str = "", threads: int = _CORES) -> None:
        self._threads = threads
        self.description = f"CPU, {threads} threads" + (f" ({reason})" if reason else "")

    def run(self, kernel: Kernel, count: int, *arguments: object) -> None:
        """Run a kernel over `count` items."""
        share(kernel.body, count, *arguments, threads=self._threads)

    def aside(self) -> "Cpu":
        """One thread fewer."""
        return Cpu(threads=max(self._threads - 1, 1))

    def upload(self, array: NDArray[Any]) -> Array:
        """Return the array itself, copied only if it is not contiguous."""
        return np.ascontiguousarray(array)

    def download(self, array: Array) -> NDArray[Any]:
        """Return the array itself."""
        return np.asarray(array)
