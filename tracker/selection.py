"""Choosing a device, and making sure of it before a recording depends on it."""

import ctypes
import logging
import sys
from functools import cache
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.cpu import Cpu
from livelineage.tracker.errors import DeviceError
from livelineage.tracker.segmentation.resampling import KERNEL_TYPES, binned, load

_log = logging.getLogger(__name__)
_TOLERANCE = 0.05  # voxels


@cache
def select_device(name: str = "auto") -> Device:
    """Return the device for `auto`, `cpu` or `cuda`.

    A GPU is used only if it tracks a small movie as the CPU does. Failing that, `auto` gives the
    CPU with the reason in its description, and `cuda` raises `DeviceError`.
    """
    if name not in ("auto", "cpu", "cuda"):
        raise DeviceError(f"unknown device {name!r}: choose auto, cpu or cuda")
    if name == "cpu":
        return Cpu()
    if not (reason := _missing_for_cuda()):
        try:
            from livelineage.tracker.device.cuda import Cuda

            device = Cuda()
            check_against_cpu(device)
        except Exception as error:  # drivers and compilers fail in many ways
            reason = f"no usable GPU: {(str(error) or repr(error)).strip().splitlines()[0]}"
            if name == "auto":
                _log.warning("Tracking on the CPU: %s", reason)
        else:
            return device
    if name == "cuda":
        raise DeviceError(f"cannot track on cuda: {reason}")
    return Cpu(reason)


def _missing_for_cuda() -> str:
    """What can be told without importing CuPy, which can take a second."""
    if not find_spec("cupy"):
        return "CuPy is not installed; the cuda12 or cuda13 extra adds it"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no usable GPU: no NVIDIA driver was found"
    return ""


def with_twins(device: Device) -> tuple[Device, ...]:
    """The device, and the other cards of its model that pass the same trial."""
    found = [device]
    for open_twin in device.twins():
        try:
            check_against_cpu(twin := open_twin())
        except Exception as error:  # such as one that another program has to itself
            _log.warning("One GPU is left out: %s", error)
        else:
            found.append(twin)
    return tuple(found)


def check_against_cpu(device: Device) -> None:
    """Raise `DeviceError` unless the device and the CPU agree on the trial movie."""
    found, wanted = _trial(device), _trial(Cpu())
    if found.shape != wanted.shape or not np.allclose(found, wanted, rtol=0, atol=_TOLERANCE):
        raise DeviceError(f"{device.description} and the CPU disagree on a test volume")


def warm_up(device: Device, **options: Any) -> None:
    """Compile or load every kernel that a `Tracker` with these options needs, ahead of time."""
    _trial(device, **options)
    for kind, writable in product(KERNEL_TYPES, (True, False)):
        image = np.zeros((1, 8, 8), kind)
        image.flags.writeable = writable  # to numba, a read-only array is another type
        binned(device, load(image, np.ones(3)), image.shape)


def _trial(device: Device, **options: Any) -> Floats:
    """Track three small frames, with a jump that calls for optical flow."""
    from livelineage.tracker.tracker import Tracker  # it imports this module

    tracker = Tracker((1, 1, 1), device=device, **options)
    for shift in (0, 0, 9):
        volume = _trial_volume(shift)
        tracker.step(volume, channels=[volume])
    rows = np.concatenate([frame.nuclei for frame in tracker.finish()])
    return np.stack([rows[name] for name in ("parent_id", "z", "y", "x")], 1)


def _trial_volume(shift: int) -> NDArray[np.uint16]:
    rng = np.random.default_rng(0)
    z, y, x = np.ogrid[:14, :48, :60]
    light = np.full((14, 48, 60), 5.0)
    for i in range(9):
        centre = np.array([7, 10 + 14 * (i // 3), 10 + 14 * (i % 3) + shift]) + rng.uniform(
            -3, 3, 3
        )
        squared = (z - centre[0]) ** 2 + (y - centre[1]) ** 2 + (x - centre[2]) ** 2
        light += rng.uniform(80, 200) * np.exp(-((squared / 10) ** 2))
    return rng.poisson(light).astype(np.uint16)
