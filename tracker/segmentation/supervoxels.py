"""Supervoxels: merged basins, trimmed of their local background and reduced to sums."""

from dataclasses import dataclass

import numpy as np

from livelineage.tracker.arrays import Flags, Floats, Ints
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import Array, kernel, team, teams
from livelineage.tracker.ellipsoids import diagonalise, ranked_axis
from livelineage.tracker.segmentation.filtering import Filtered
from livelineage.tracker.segmentation.moments import (
    COLUMNS,
    LIGHT,
    LIGHT_SQUARED,
    RESPONSE,
    RIM_LIGHT,
    RIM_VOXELS,
    SQUARES,
    VOLUME,
    ball_variance,
    covariance_of,
)
from livelineage.tracker.segmentation.watershed import merge_by_persistence, watershed
from livelineage.tracker.settings import Detection

_FAINTEST = 0.05  # of the typical peak; the noise sets no limit in a denoised image
_SHALLOWEST = 0.03  # persistence, as a share of the peak
_LONG = 1.08  # longest semi-axis, in radii, from which a supervoxel may be two nuclei


@dataclass(frozen=True)
class Supervoxels:
    """The supervoxels of a frame. Positions are in nuclear radii from the first working voxel."""

    sums: Floats
    peaks: Floats
    halves: Floats
    """Sums on either side of the plane across the longest axis; zeros unless it is long."""
    half_peaks: Floats
    contacts: Ints
    saddles: Floats

    def select(self, kept: Flags) -> "Supervoxels":
        """Keep some of the supervoxels."""
        touching = kept[self.contacts].all(axis=1)
        contacts = (np.cumsum(kept) - 1)[self.contacts[touching]]
        rows = (a[kept] for a in (self.sums, self.peaks, self.halves, self.half_peaks))
        return Supervoxels(*rows, contacts, self.saddles[touching])  # type: ignore[call-arg]


def find_supervoxels(
    device: Device, image: Filtered, radii: Floats, typical_peak: float, settings: Detection
) -> Supervoxels:
    """Segment a filtered frame."""
    lowest = max(settings.threshold * image.noise, _FAINTEST * typical_peak)
    basins = watershed(device, image.response, lowest / 2)
    summit = merge_by_persistence(
        basins.peaks, basins.contacts, basins.saddles, settings.tau * image.noise, _SHALLOWEST
    )
    chosen = (summit == np.arange(len(summit))) & (basins.peaks >= lowest)
    group = np.where(chosen[summit], (np.cumsum(chosen) - 1)[summit], -1)
    members = np.argsort(group, kind="stable")
    peaks = basins.peaks[chosen].astype(np.float64)
    firsts = np.searchsorted(group[members], np.arange(len(peaks) + 1))

    xp, count, step = device.xp, len(peaks), image.step / radii
    # A voxel is a box, not a point; in 2D it is as deep as a nucleus.
    blur = step**2 / 12
    if image.flat:
        blur[0] = ball_variance(flat=True)
    sums, tops = xp.zeros((count, 3, COLUMNS)), xp.zeros((count, 3))
    lists = (basins.voxels, basins.starts, *map(device.upload, (members, firsts, peaks, step, blur)))
    longest = _LONG**2 * ball_variance(image.flat)
    scratch = xp.empty((count, 2, 3, 3))
    volumes = (image.response, image.intensity)
    device.run(_measure, count, *volumes, *lists, settings.trim, longest, scratch, sums, tops)

    sums, tops, pairs = device.download(sums), device.download(tops), group[basins.contacts]
    apart = (pairs[:, 0] != pairs[:, 1]) & (pairs.min(axis=1) >= 0)
    saddles = basins.saddles[apart].astype(np.float64)
    return Supervoxels(sums[:, 0].copy(), peaks, sums[:, 1:], tops[:, 1:], pairs[apart], saddles)


@kernel
def _measure(
    start: int,
    stop: int,
    response: Array,
    intensity: Array,
    voxels: Array,
    starts: Array,
    members: Array,
    firsts: Array,
    peaks: Array,
    step: Array,
    blur: Array,
    trim: float,
    longest: float,
    scratch: Array,
    sums: Array,
    tops: Array,
) -> None:
    """Sum each supervoxel as a whole (part 0) and then, if it is long, by halves (1 and 2)."""
    nz, ny, nx = response.shape
    for item in range(start + team(), stop, teams()):
        level = trim * peaks[item]
        full = 0.5 * (peaks[item] - level)
        axis = 0
        middle = 0.0
        for halving in range(2):
            for member in range(firsts[item], firsts[item + 1]):
                for i in range(starts[members[member]], starts[members[member] + 1]):
                    line = int(voxels[i] / nx)
                    plane = int(line / ny)
                    row = line - plane * ny
                    column = voxels[i] - line * nx
                    z = plane * step[0]
                    y = row * step[1]
                    x = column * step[2]
                    part = 0
                    if halving:
                        along = z * scratch[item, 1, axis, 0] + y * scratch[item, 1, axis, 1]
                        part = 1 + int(along + x * scratch[item, 1, axis, 2] > middle)
                    height = float(response[plane, row, column])
                    light = float(intensity[plane, row, column])
                    weight = min(max(height - level, 0.0), full)
                    share = weight / full
                    tops[item, part] = max(tops[item, part], height)
                    sums[item, part, 0] += weight
                    sums[item, part, 1] += weight * z
                    sums[item, part, 2] += weight * y
                    sums[item, part, 3] += weight * x
                    sums[item, part, SQUARES] += weight * (z * z + blur[0])
                    sums[item, part, SQUARES + 1] += weight * z * y
                    sums[item, part, SQUARES + 2] += weight * z * x
                    sums[item, part, SQUARES + 4] += weight * (y * y + blur[1])
                    sums[item, part, SQUARES + 5] += weight * y * x
                    sums[item, part, SQUARES + 8] += weight * (x * x + blur[2])
                    sums[item, part, VOLUME] += share
                    sums[item, part, RESPONSE] += share * height
                    sums[item, part, LIGHT] += share * light
                    sums[item, part, LIGHT_SQUARED] += share * light * light
                    sums[item, part, RIM_VOXELS] += (1 - share) * (1 - share)
                    sums[item, part, RIM_LIGHT] += (1 - share) * (1 - share) * light
            for part in range(3):
                sums[item, part, SQUARES + 3] = sums[item, part, SQUARES + 1]
                sums[item, part, SQUARES + 6] = sums[item, part, SQUARES + 2]
                sums[item, part, SQUARES + 7] = sums[item, part, SQUARES + 5]
            if halving:
                break
            covariance_of(sums[item, 0], scratch[item, 0])
            diagonalise(scratch[item, 0], scratch[item, 1])
            axis = ranked_axis(scratch[item, 0], 0, nz == 1)
            if scratch[item, 0, axis, axis] < longest:
                break
            for j in range(3):
                middle += scratch[item, 1, axis, j] * sums[item, 0, 1 + j] / sums[item, 0, 0]
