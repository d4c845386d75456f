"""Volumes in, lineage out. Names load on first use, since the kernels take a second to import."""

from typing import TYPE_CHECKING

import lazy_loader

from livelineage.tracker.errors import DeviceError, FrameError
from livelineage.tracker.results import NUCLEUS, Estimates, FinalFrame, FrameResult
from livelineage.tracker.settings import Settings

if TYPE_CHECKING:
    from livelineage.tracker.device.base import Device
    from livelineage.tracker.selection import select_device, warm_up, with_twins
    from livelineage.tracker.tracker import Tracker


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

_HOMES = {
    "device.base": ["Device"],
    "selection": ["select_device", "warm_up", "with_twins"],
    "tracker": ["Tracker"],
}
__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs=_HOMES)
