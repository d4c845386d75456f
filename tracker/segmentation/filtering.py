"""The band-pass filter that evens out noise and background and brings out the nuclei."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy import float32, uint64

from livelineage.tracker.arrays import Floats, quantile
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import (
    Array,
    compiled,
    inlined,
    lane,
    lanes,
    row_kernel,
    team,
    teams,
)
from livelineage.tracker.segmentation.resampling import Frame, binned, spread_rows
from livelineage.tracker.segmentation.smoothing import STRETCH, gaussian_taps, smooth_into
from livelineage.tracker.segmentation.tiles import by_tiles, filtering_device

_VOXELS_PER_RADIUS = 2.6
_PIXELS_PER_RADIUS = 3.6  # in 2D, where detail is cheap
# In nuclear radii. The microscope has already blurred z, so the filter adds less there.
_FINE = np.array([0.16, 0.32, 0.32])
_SURROUND = np.array([0.45, 0.55, 0.55])
_SAMPLE = 1 << 15


@dataclass(frozen=True)
class Filtered:
    """One frame on the working grid, as volumes on the device's holder for their size."""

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

    rows = spread_rows(intensity.shape, _SAMPLE)
    lines = np.clip(rows % shape[1], 1, shape[1] - 2)[:, None] + (-1, 0, 1)
    lines += (rows // shape[1] * shape[1])[:, None]
    sample = holder.download(intensity.reshape(-1, int(shape[2]))[holder.upload(lines)])
    dark, bright = (quantile(sample[:, 1].ravel(), share) for share in (0.01, 0.999))
    if background is not None:
        dark = background - frame.shift - frame.floor
    # Below the knee the root is nearly linear, so it does not inflate the background's noise.
    knee = max(4 * _pixel_noise(sample) + 0.01 * max(bright - dark, 0), 1e-30)
    noise = _pixel_noise(np.sqrt(np.maximum(sample - dark + knee, 0)))

    fine, surround = (width * radii / step * (shape > 1) for width in (_FINE, _SURROUND))

    def within(part: Array, planes: slice, out: Array) -> None:
        stable = device.xp.empty_like(part)
        levels = part.reshape(-1), float32(dark), float32(knee), stable.reshape(-1)
        device.run(_stabilise, -(-part.size // STRETCH), *levels)
        smooth_into(device, stable, fine, planes, out)

    def over_surroundings(part: Array, planes: slice, out: Array) -> None:
        smooth_into(device, part, surround, planes, out)
        device.xp.subtract(part[planes], out, out=out)

    smooth = by_tiles(device, intensity, len(gaussian_taps(fine[0])) - 1, within)
    response = by_tiles(device, smooth, len(gaussian_taps(surround[0])) - 1, over_surroundings)
    # Rounding is the only noise of a noiseless image.
    noise = max(noise * _noise_gain(fine, surround), 1e-5 * sqrt(knee + max(bright - dark, 0)))
    origin = (step - frame.voxel_size) / 2
    level = float(frame.shift + frame.floor + dark)
    return Filtered(intensity, float(dark), smooth, response, step, origin, level, noise)


def _pixel_noise(sample: Floats) -> float:
    """Noise in triples of rows, from second differences, which nuclei hardly pass."""
    residues = _residues(sample)
    return float(quantile(residues, 0.5)) / (6 * 0.6745) if len(residues) else 0.0


@compiled
def _residues(sample: Floats) -> Floats:
    """Clipped and padded areas are left out, as they have no noise to measure."""
    residues, count = np.empty(sample.size // 3, float32), 0
    for rows in sample:
        before = here = float32(0)
        for x in range(rows.shape[1]):
            after = rows[0, x] - float32(2) * rows[1, x] + rows[2, x]
            residues[count] = residue = abs((after - here) - (here - before))
            count += (x >= 2) & (residue > float32(1e-5) * abs(rows[1, x - 1]))
            before, here = here, after
    return residues[:count]


def _noise_gain(fine: Floats, surround: Floats) -> float:
    """The norm of the whole filter."""
    products = np.ones(3)
    for sigmas in zip(fine, surround, strict=True):
        inner, outer = (np.concatenate([taps[:0:-1], taps]) for taps in map(gaussian_taps, sigmas))
        both = np.convolve(inner, outer)
        middle = both[len(outer) // 2 :][: len(inner)]
        products *= inner @ inner, inner @ middle, both @ both
    return sqrt(max(float(products @ (1, -2, 1)), 0))


@row_kernel
def _stabilise(
    start: int, stop: int, intensity: Array, dark: float32, knee: float32, out: Array
) -> None:
    for item in range(start + team(), stop, teams()):
        for x in range(item * STRETCH + lane(), min((item + 1) * STRETCH, len(out)), lanes()):
            level = intensity[uint64(x)] - dark
            out[uint64(x)] = sqrt(level + knee if level + knee > 0 else float32(0))


@inlined
def interpolate(volume: Array, z: float, y: float, x: float) -> float:
    """The value between voxels; beyond the volume, that of its edge."""
    z = min(max(z, 0.0), volume.shape[0] - 1.0)
    y = min(max(y, 0.0), volume.shape[1] - 1.0)
    x = min(max(x, 0.0), volume.shape[2] - 1.0)
    below = _in_plane(volume[uint64(int(z))], y, x)
    above = _in_plane(volume[uint64(min(int(z) + 1, volume.shape[0] - 1))], y, x)
    return below + (z - int(z)) * (above - below)


@inlined
def _in_plane(plane: Array, y: float, x: float) -> float:
    top = plane[uint64(int(y))]
    bottom = plane[uint64(min(int(y) + 1, plane.shape[0] - 1))]
    left = uint64(int(x))
    right = uint64(min(int(x) + 1, plane.shape[1] - 1))
    across = float32(x - int(x))
    first = top[left] + across * (top[right] - top[left])
    second = bottom[left] + across * (bottom[right] - bottom[left])
    return float(first + float32(y - int(y)) * (second - first))
