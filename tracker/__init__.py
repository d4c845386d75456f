"""Volumes in, lineage out. Names load on first use, since the kernels take a second to import."""

from importlib import import_module
from typing import TYPE_CHECKING

from livelineage.tracker.errors import DeviceError, FrameError
from livelineage.tracker.results import NUCLEUS, Estimates, FinalFrame, FrameResult
from livelineage.tracker.settings import Settings

if TYPE_CHECKING:
    from livelineage.tracker.device.base import Device
    from livelineage.tracker.selection import select_device, warm_up, with_twins
    from livelineage.tracker.tracker import Tracker

_HOMES = {
    "Device": "device.base",
    "Tracker": "tracker",
    "select_device": "selection",
    "warm_up": "selection",
    "with_twins": "selection",
}

__all__ = [
    "NUCLEUS",
    "Device",
    "DeviceError",
    "Estimates",
    "FinalFrame",
    "FrameError",
    "FrameResult",
    "Settings",
    "Tracker",
    "select_device",
    "warm_up",
    "with_twins",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
