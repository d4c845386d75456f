"""Kernels on all CPU cores."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.base import Device, Result
from livelineage.tracker.device.kernel import Array, Kernel, compiled

_CORES: int = numba.config.NUMBA_NUM_THREADS
# Waking a thread pays from this many array elements, or this many items with a row of them each.
_LARGE, _MANY, _ROW = 1 << 20, 1024, 16
_taken, _lock = 0, Lock()  # cores at work beside the caller's, less those of callers that wait


@contextmanager
def _taking(cores: int) -> Iterator[None]:
    global _taken
    with _lock:
        _taken += cores
    try:
        yield
    finally:
        with _lock:
            _taken -= cores


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="kernel")


def share(
    job: Callable[..., object], count: int, *arguments: object, threads: int = _CORES
) -> None:
    """Call `job(start, stop, *arguments)` on pieces of `range(count)`, on several threads."""
    # A helper with no core of its own would hold up its piece, and with it the caller.
    spare = min(threads - _taken, threads) - 1 if count >= 64 else 0
    size = sum(a.size for a in arguments if isinstance(a, np.ndarray)) if spare > 0 else 0
    if size < _LARGE and (count < _MANY or size < _ROW * count):
        job(0, count, *arguments)
        return
    pieces = (spare + 1) * (1 if size < 3 * _LARGE else 4)
    spans = SimpleQueue[tuple[int, int]]()
    for i in range(pieces):
        spans.put((count * i // pieces, count * (i + 1) // pieces))

    def work() -> None:
        with suppress(Empty):
            while True:
                job(*spans.get_nowait(), *arguments)

    helpers = [_pool(threads, os.getpid()).submit(work) for _ in range(spare)]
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


def group(keys: Ints, count: int) -> tuple[Ints, Ints]:
    """Indices that sort keys stably, and where each key's begin. Negative keys are left out."""
    return _sorted_by(np.arange(len(keys)), keys, count)


@compiled
def _sorted_by(values: Ints, keys: Ints, count: int) -> tuple[Ints, Ints]:
    firsts = np.zeros(count + 3, np.int64)
    for key in keys:
        firsts[key + 2] += key >= 0
    for key in range(count):
        firsts[key + 2] += firsts[key + 1]
    order = np.empty(firsts[count + 1], np.int64)
    for i, key in enumerate(keys):
        if key >= 0:
            order[firsts[key + 1]] = values[i]
            firsts[key + 1] += 1
    return order, firsts[: count + 1]


class Cpu:
    """Splits each kernel's items between threads, which run without the GIL."""

    name = "cpu"
    xp: Any = np
    tile = 1 << 21
    held_bytes = 0

    def __init__(self, reason: str = "", threads: int = _CORES) -> None:
        self._threads = threads
        self.description = f"CPU, {threads} threads" + (f" ({reason})" if reason else "")

    def __reduce__(self) -> tuple[type["Cpu"], tuple[()]]:
        """On another machine, it stands for that machine's cores."""
        return Cpu, ()

    def twins(self) -> list[Callable[[], Device]]:
        """None: all trackers share the one pool of threads."""
        return []

    def bind(self) -> None:
        """Every thread is on the CPU already."""

    def holder(self, voxels: int) -> "Cpu":
        """Itself."""
        return self

    def run(self, kernel: Kernel, count: int, *arguments: object) -> None:
        """Run a kernel over `count` items."""
        share(kernel.body, count, *arguments, threads=self._threads)

    def group(self, values: Array, keys: Array, count: int) -> tuple[Array, Array]:
        """A counting sort."""
        return _sorted_by(values, keys, count)

    def peek(self, scalar: Array, otherwise: Any) -> Any:
        """Kernels have ended by the time that `run` returns."""
        return scalar

    def beside(self, work: Callable[[], Result]) -> Callable[[], Result]:
        """The work takes one of the threads, and the caller's too once the caller waits."""
        if self._threads == 1:
            return work
        begun = _pool(self._threads, os.getpid()).submit(_taking(1)(work))

        def wait() -> Result:
            if begun.cancel():
                return work()
            with _taking(-1):
                return begun.result()

        return wait

    def upload(self, array: NDArray[Any]) -> Array:
        """Return the array itself, copied only if it is not contiguous."""
        return np.ascontiguousarray(array)

    def download(self, array: Array) -> NDArray[Any]:
        """Return the array itself."""
        return np.asarray(array)
