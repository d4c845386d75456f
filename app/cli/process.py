"""Settings of the whole process, which a command may change but a library must not."""

import atexit
import ctypes
import gc
import os
import sys

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_SPARE_BYTES = 2**30


def tune() -> None:
    """Suit the process to tracking. Call it before NumPy is imported."""
    # Starting up makes many objects and little garbage, and the last sweep frees nothing.
    gc.set_threshold(500_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(50_000))
    atexit.register(gc.freeze)
    # Idle BLAS threads spin on the cores that the kernels need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # Each frame takes over the last one's memory: a fresh page costs more than filtering it.
        for option, value in (_MMAP_MAX, 0), (_ARENA_MAX, 1), (_TRIM_THRESHOLD, _SPARE_BYTES):
            mallopt(option, value)
