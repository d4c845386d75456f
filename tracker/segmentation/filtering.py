"""The band-pass filter that evens out noise and background and brings out the nuclei."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import (
    Array,
)
from livelineage.tracker.segmentation.levels import find_levels, stabilised
from livelineage.tracker.segmentation.resampling import Frame, binned
from livelineage.tracker.segmentation.smoothing import gaussian_taps, smooth_into
from livelineage.tracker.segmentation.tiles import by_tiles, filtering_device

_VOXELS_PER_RADIUS = 2.6
_PIXELS_PER_RADIUS = 3.6  # in 2D, where detail is cheap
# In nuclear radii. The microscope has already blurred z, so the filter adds less there.
_FINE = np.array([0.16, 0.32, 0.32])
_SURROUND = np.array([0.45, 0.55, 0.55])


@dataclass(frozen=True)
class Filtered:
    """One frame on the working grid."""

    device: Device
    """Where the volumes lie, and so where later stages run."""
    intensity: Array
    dark: float
    """The background's level in `intensity`."""
    smooth: Array
    """The square root of the light above it, smoothed within a nucleus."""
    response: Array
    """`smooth` less its surroundings."""
    step: Floats
    """Size of a voxel in micrometres."""
    origin: Floats
    """Centre of the first voxel, from the centre of the frame's first voxel."""
    background: float
    noise: float
    """Standard deviation that noise gives the response."""

    @property
    def flat(self) -> bool:
        """Whether this is a 2D frame."""
        return bool(self.response.shape[0] == 1)


def band_pass(device: Device, frame: Frame, radii: Floats, background: float | None) -> Filtered:
    """Filter for nuclei of these radii (z, y, x). An axial radius of 0 keeps planes apart."""
    full = np.array(frame.pixels.shape)
    resolution = _PIXELS_PER_RADIUS if full[0] == 1 and radii[0] else _VOXELS_PER_RADIUS
    coarsening = np.maximum(radii / frame.voxel_size / resolution, 1)
    # Binning by little more than one would blur unevenly and save nothing.
    coarsening[coarsening < 1.3] = 1
    shape = np.maximum(np.rint(full / coarsening), np.minimum(full, 4)).astype(int)
    step = frame.voxel_size * full / shape
    intensity = binned(device, frame, tuple(shape.tolist()))
    holder, device = device.holder(intensity.size), filtering_device(device, intensity.shape)

    given = None if background is None else background - frame.shift - frame.floor
    levels = find_levels(holder, intensity, given)
    beside_tiles = levels if holder is device else device.upload(levels)
    fine, surround = (width * radii / step * (shape > 1) for width in (_FINE, _SURROUND))

    def within(part: Array, planes: slice, out: Array) -> None:
        smooth_into(device, stabilised(device, part, beside_tiles), fine, planes, out)

    def over_surroundings(part: Array, planes: slice, out: Array) -> None:
        smooth_into(device, part, surround, planes, out)
        device.xp.subtract(part[planes], out, out=out)

    smooth = by_tiles(device, intensity, len(gaussian_taps(fine[0])) - 1, within)
    response = by_tiles(device, smooth, len(gaussian_taps(surround[0])) - 1, over_surroundings)
    dark, span, knee, noise = holder.download(levels).tolist()
    # Rounding is the only noise of a noiseless image.
    noise = max(noise * _noise_gain(fine, surround), 1e-5 * sqrt(knee + span))
    origin = (step - frame.voxel_size) / 2
    level = float(frame.shift + frame.floor + dark)
    return Filtered(holder, intensity, dark, smooth, response, step, origin, level, noise)


def _noise_gain(fine: Floats, surround: Floats) -> float:
    """The norm of the whole filter."""
    products = np.ones(3)
    for sigmas in zip(fine, surround, strict=True):
        inner, outer = (np.concatenate([taps[:0:-1], taps]) for taps in map(gaussian_taps, sigmas))
        both = np.convolve(inner, outer)
        middle = both[len(outer) // 2 :][: len(inner)]
        products *= inner @ inner, inner @ middle, both @ both
    return sqrt(max(float(products @ (1, -2, 1)), 0))
