"""Settings of the whole process, which a command may change but a library must not."""

import atexit
import ctypes
import gc
import mmap
import os
import sys

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_HUGE_PAGES = 14  # from mman.h
_SPARE_BYTES = 2**30


def tune() -> None:
    """Suit the process to tracking. Call it before NumPy is imported."""
    # Starting up makes many objects and little garbage, and the last sweep frees nothing.
    gc.set_threshold(500_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(50_000))
    atexit.register(gc.freeze)
    # Idle BLAS threads spin on the cores that the kernels need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        _keep_memory(libc)


def _keep_memory(libc: ctypes.CDLL) -> None:
    """Let each frame take over the last one's memory: a fresh page costs more than filtering it."""
    for option, value in (_MMAP_MAX, 0), (_ARENA_MAX, 1), (_TRIM_THRESHOLD, _SPARE_BYTES):
        libc.mallopt(option, value)
    # NumPy asks for huge pages only for large arrays. The heap's start holds the many small ones.
    libc.malloc.restype = ctypes.c_size_t
    if start := libc.malloc(size := ctypes.c_size_t(_SPARE_BYTES // 2)):
        libc.madvise(ctypes.c_size_t(start - start % mmap.PAGESIZE), size, _HUGE_PAGES)
        libc.free(ctypes.c_size_t(start))
