"""Going through a volume a few planes at a time, which keeps them in the cache or on the card."""

from collections.abc import Callable, Iterator

import numpy as np

from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import Array

_FEWEST_PLANES = 4


def tiles(device: Device, result: Array, planes: int) -> Iterator[tuple[slice, Array]]:
    """Yield spans of a volume's planes, each with the array on the device that is to fill it."""
    held = device.holder(result.size) is device
    for first in range(0, len(result), planes):
        span = slice(first, min(first + planes, len(result)))
        out = result[span] if held else device.xp.empty(result[span].shape, np.float32)
        yield span, out
        if not held:
            result[span] = device.download(out)


def by_tiles(
    device: Device, volume: Array, reach: int, work: Callable[[Array, slice, Array], None]
) -> Array:
    """A new volume from `work(part, planes, out)`, whose part has `reach` more planes each way."""
    holder = device.holder(volume.size)
    result = holder.xp.empty_like(volume)
    planes = max(device.tile * len(volume) // volume.size, _FEWEST_PLANES)
    for span, out in tiles(device, result, planes):
        first = max(span.start - reach, 0)
        part = volume[first : span.stop + reach]
        part = part if holder is device else device.upload(part)
        work(part, slice(span.start - first, span.stop - first), out)
    return result


def filtering_device(device: Device, shape: tuple[int, ...]) -> Device:
    """The device, unless even a tile of such a volume would be too large for it."""
    return device.holder(min(shape[0], 2 * _FEWEST_PLANES) * shape[1] * shape[2])
