"""Kernels on an NVIDIA GPU. This is the only module that imports CuPy."""

import math
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from types import FunctionType
from typing import Any

import cupy
from cupyx import jit
from numba.core.dispatcher import Dispatcher
from numpy.typing import NDArray

from livelineage.tracker.device.base import Device, Result
from livelineage.tracker.device.cpu import Cpu
from livelineage.tracker.device.kernel import (
    Array,
    Kernel,
    lane,
    lanes,
    prefetch,
    team,
    teams,
    together,
)

_WARP = 32
_BLOCK = 128
_MOST_BLOCKS = 65_535
_BYTES_A_VOXEL = 192  # two frames at 25 each, the watershed's lists at 100, and room for the rest

warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental", FutureWarning)
warnings.filterwarnings(
    "ignore", "Decorator (row_kernel|summing_kernel|kernel|compiled|inlined) may not supported"
)


def _team() -> int:
    return int(jit.blockIdx.x) * int(jit.blockDim.y) + int(jit.threadIdx.y)


def _teams() -> int:
    return int(jit.gridDim.x) * int(jit.blockDim.y)


def _lane() -> int:
    return int(jit.threadIdx.x)


def _lanes() -> int:
    return int(jit.blockDim.x)


def _together() -> None:
    jit.syncwarp()


def _prefetch(array: Array, index: int) -> None:
    pass  # other threads run while one waits for memory


# CUDA's own min and max are ambiguous between an array's length and another integer.
def _min(first: float, second: float) -> float:
    return second if second < first else first


def _max(first: float, second: float) -> float:
    return second if second > first else first


_BUILTINS = {
    "abs": cupy.absolute,
    "min": jit.rawkernel(mode="numpy", device=True)(_min),
    "max": jit.rawkernel(mode="numpy", device=True)(_max),
}
_INDICES: dict[object, Callable[..., int | None]] = {
    team: _team,
    teams: _teams,
    lane: _lane,
    lanes: _lanes,
    together: _together,
    prefetch: _prefetch,
}
_MATH = {"sqrt": cupy.sqrt, "exp": cupy.exp, "log": cupy.log}


@cache
def translate(function: Any, *, helper: bool = False) -> Any:
    """Hand a compiled function's source to `cupyx.jit`, with the GPU's version of each callee."""
    source = _INDICES.get(function) or function.py_func
    names = source.__globals__ | _BUILTINS
    for name in source.__code__.co_names:
        if isinstance(names.get(name), Dispatcher):
            names[name] = translate(names[name], helper=True)
        elif name in _MATH and names.get(name) is getattr(math, name):
            names[name] = _MATH[name]
    return jit.rawkernel(mode="numpy", device=helper)(FunctionType(source.__code__, names))


def launch_shape(kernel: Kernel, count: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Grid and block for a kernel: lanes along x and teams along y."""
    width = _WARP if kernel.shares_rows else 1
    height = _BLOCK // width
    return (min(-(-count // height), _MOST_BLOCKS), 1, 1), (width, height, 1)


class Cuda:
    """A CUDA device; without an index, the current one."""

    name = "cuda"
    xp: Any = cupy
    tile = 1 << 24

    def __init__(self, index: int | None = None) -> None:
        self._gpu = cupy.cuda.Device(index)
        with self._gpu:
            self._stream = cupy.cuda.Stream(non_blocking=True)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="upload")
        properties = cupy.cuda.runtime.getDeviceProperties(self._gpu.id)
        self.description = f"GPU, {properties['name'].decode()}"
        self._room, self._host = properties["totalGlobalMem"] // _BYTES_A_VOXEL, Cpu()

    @property
    def held_bytes(self) -> int:
        """What CuPy's pool has on this card."""
        with cupy.cuda.Device(self._gpu.id):
            return int(cupy.get_default_memory_pool().total_bytes())

    def twins(self) -> list[Callable[[], Device]]:
        """Another model might round differently, and a resumed run may land on any of them."""
        cards = range(cupy.cuda.runtime.getDeviceCount())
        names = [cupy.cuda.runtime.getDeviceProperties(card)["name"] for card in cards]
        own = self._gpu.id
        return [partial(Cuda, card) for card in cards if card != own and names[card] == names[own]]

    def bind(self) -> None:
        """CuPy keeps a current device for each thread."""
        self._gpu.use()

    def holder(self, voxels: int) -> Device:
        """It goes by the card's size, so that a result does not depend on what else runs."""
        return self if voxels <= self._room else self._host

    def run(self, kernel: Kernel, count: int, *arguments: object) -> None:
        """Run a kernel over `count` items."""
        if count:
            translate(kernel.body)(*launch_shape(kernel, count), (0, count, *arguments))

    def group(self, values: Array, keys: Array, count: int) -> tuple[Array, Array]:
        """CuPy's sort is stable."""
        order = cupy.argsort(keys)
        starts = cupy.searchsorted(keys[order], cupy.arange(count + 1, dtype=keys.dtype))
        return values[order], starts

    def peek(self, scalar: Array, otherwise: Any) -> Any:
        """The host would have to wait for all that is queued."""
        return otherwise

    def beside(self, work: Callable[[], Result]) -> Callable[[], Result]:
        """On a stream of its own, so that its uploads overlap the caller's kernels."""

        def in_stream() -> Result:
            with self._gpu, self._stream:
                result = work()
                self._stream.synchronize()
            return result

        return self._thread.submit(in_stream).result

    def upload(self, array: NDArray[Any]) -> Array:
        """Begin a copy to the GPU. CuPy stages it in pinned memory, and does not wait for it."""
        return cupy.asarray(array, order="C", blocking=False)

    def download(self, array: Array) -> NDArray[Any]:
        """Copy an array to the host."""
        host: NDArray[Any] = cupy.asnumpy(array)
        return host
