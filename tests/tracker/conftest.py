import operator
from types import SimpleNamespace

import numpy as np
import pytest

from livelineage.tracker import DeviceError, select_device
from livelineage.tracker.device.cpu import Cpu


def _unwrap(value):
    if isinstance(value, DeviceArray):
        return value.hidden
    if isinstance(value, tuple):
        return tuple(map(_unwrap, value))
    if isinstance(value, np.ndarray | list):
        raise TypeError("a host array met a device array")
    return value


def _on_device(function):
    def call(*arguments, **options):
        result = function(*_unwrap(arguments), **{k: _unwrap(v) for k, v in options.items()})
        return None if result is None else DeviceArray(np.asarray(result))

    return call


class DeviceArray:
    """Like a CuPy array, it refuses to mix with NumPy's."""

    __array_ufunc__ = None

    def __init__(self, hidden):
        self.hidden, self.shape, self.size = hidden, hidden.shape, hidden.size

    def __array__(self, *_, **__):
        raise TypeError("a device array was used on the host")

    def __len__(self):
        return len(self.hidden)


for _name in ["getitem", "setitem", "gt"]:
    setattr(DeviceArray, f"__{_name}__", _on_device(getattr(operator, f"__{_name}__")))
for _name in ["copy", "max", "reshape", "sum"]:
    setattr(DeviceArray, _name, _on_device(getattr(np.ndarray, _name)))


class MockGpu:
    """Keeps its arrays apart from the host's, and records the kernels that it is given."""

    name, description = "cuda", "mock GPU"
    tile, room = 2**24, 2**30

    def __init__(self):
        names = [
            "cumsum",
            "empty",
            "empty_like",
            "flatnonzero",
            "full",
            "sort",
            "subtract",
            "zeros",
        ]
        self.xp = SimpleNamespace(**{name: _on_device(getattr(np, name)) for name in names})
        self.launches = {}

    def bind(self):
        pass

    def holder(self, voxels):
        return self if voxels <= self.room else Cpu()

    def run(self, kernel, count, *arguments):
        arguments = _unwrap(arguments)
        types = tuple(
            (a.dtype, a.ndim, a.flags.c_contiguous) if isinstance(a, np.ndarray) else type(a)
            for a in arguments
        )
        self.launches.setdefault(kernel, set()).add(types)
        kernel.body(0, count, *arguments)

    def group(self, values, keys, count):
        order = np.argsort(keys.hidden, kind="stable")
        starts = keys.hidden[order].searchsorted(range(count + 1))
        return DeviceArray(values.hidden[order]), DeviceArray(starts)

    def peek(self, scalar, otherwise):
        return otherwise

    def beside(self, work):
        return work

    def upload(self, array):
        return DeviceArray(np.array(array, order="C"))

    def download(self, array):
        return array.hidden.copy()


@pytest.fixture
def mock_gpu():
    return MockGpu()


@pytest.fixture(params=["cpu", "mock", "cuda"])
def device(request):
    if request.param != "cuda":
        return Cpu() if request.param == "cpu" else MockGpu()
    cupy = pytest.importorskip("cupy")
    if not cupy.cuda.is_available():
        pytest.skip("no GPU")
    try:
        return select_device("cuda")
    except DeviceError as error:
        pytest.fail(str(error))


@pytest.fixture
def spots():
    """Draw soft balls of radius 4 on a camera's background."""

    def draw(centres, shape=(64, 64), seed=0, photons=200):
        grid = np.indices(shape)
        light = np.full(shape, 4.0)
        for centre in centres:
            squared = sum((axis - c) ** 2 for axis, c in zip(grid, centre, strict=True))
            light += photons * np.exp(-((squared / 16) ** 2))
        return (100 + np.random.default_rng(seed).poisson(light)).astype(np.uint16)

    return draw
