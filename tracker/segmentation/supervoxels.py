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
    WEIGHT,
    ball_variance,
    covariance_of,
)
from livelineage.tracker.segmentation.watershed import Basins, merge_by_persistence, watershed
from livelineage.tracker.settings import Detection

_FAINTEST = 0.05  # of the typical peak; the noise sets no limit in a denoised image
_SHALLOWEST = 0.03  # persistence, as a share of the peak
_LONG = 1.08  # longest semi-axis, in radii, from which a supervoxel may be two nuclei


@dataclass(frozen=True)
class Voxels:
    """What it takes to go over a frame's supervoxels voxel by voxel."""

    image: Filtered
    basins: Basins
    members: Ints
    """Basins, supervoxel after supervoxel."""
    step: Floats
    trim: float

    def measure(
        self, device: Device, spans: Ints, peaks: Floats, cuts: Floats | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Sums and peaks (whole, and by halves) and cuts of the supervoxels with these `spans`.

        A cut is a normal and the plane's offset along it. Without cuts, only long supervoxels
        are halved, across their longest axis.
        """
        xp, count, flat = device.xp, len(peaks), self.image.flat
        # A voxel is a box, not a point; in 2D it is as deep as a nucleus.
        blur = self.step**2 / 12
        if flat:
            blur[0] = ball_variance(flat)
        planes = np.zeros((count, 2, 4))
        planes[:, 1] = 0 if cuts is None else cuts
        longest = _LONG**2 * ball_variance(flat) if cuts is None else -1.0
        sums, tops = xp.zeros((count, 3, COLUMNS)), xp.zeros((count, 3))
        volumes = (
            self.image.response,
            self.image.intensity,
            self.basins.voxels,
            self.basins.starts,
        )
        tables = list(map(device.upload, (self.members, spans, peaks, self.step, blur, planes)))
        scratch = xp.empty((count, 2, 3, 3))
        device.run(_measure, count, *volumes, *tables, self.trim, longest, scratch, sums, tops)
        return device.download(sums), device.download(tops), device.download(tables[-1])[:, 1]


@dataclass(frozen=True)
class Supervoxels:
    """The supervoxels of a frame. Positions are in nuclear radii from the first working voxel."""

    voxels: Voxels
    spans: Ints
    sums: Floats
    peaks: Floats
    halves: Floats
    """Sums on either side of a cut; zeros if there is none."""
    half_peaks: Floats
    cuts: Floats
    contacts: Ints
    saddles: Floats

    def select(self, kept: Flags) -> "Supervoxels":
        """Keep some of the supervoxels."""
        touching = kept[self.contacts].all(axis=1)
        return Supervoxels(
            self.voxels,
            self.spans[kept],
            self.sums[kept],
            self.peaks[kept],
            self.halves[kept],
            self.half_peaks[kept],
            self.cuts[kept],
            (np.cumsum(kept) - 1)[self.contacts[touching]],
            self.saddles[touching],
        )

    def recut(self, device: Device, rows: Ints, cuts: Floats) -> None:
        """Halve these supervoxels by other planes, unless that would only shave off a sliver."""
        sums, tops, _ = self.voxels.measure(device, self.spans[rows], self.peaks[rows], cuts)
        fair = sums[:, 1:, WEIGHT].min(axis=1) > 0.06 * sums[:, 0, WEIGHT]
        self.halves[rows[fair]], self.half_peaks[rows[fair]] = sums[fair, 1:], tops[fair, 1:]
        self.cuts[rows[fair]] = cuts[fair]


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
    spans = np.searchsorted(group[members], np.arange(len(peaks))[:, None] + (0, 1))
    voxels = Voxels(image, basins, members, image.step / radii, settings.trim)
    sums, tops, cuts = voxels.measure(device, spans, peaks)

    pairs = group[basins.contacts]
    apart = (pairs[:, 0] != pairs[:, 1]) & (pairs.min(axis=1) >= 0)
    contacts = pairs[apart], basins.saddles[apart].astype(np.float64)
    halves = sums[:, 1:], tops[:, 1:], cuts
    return Supervoxels(voxels, spans, sums[:, 0].copy(), peaks, *halves, *contacts)


@kernel
def _measure(
    start: int,
    stop: int,
    response: Array,
    intensity: Array,
    voxels: Array,
    starts: Array,
    members: Array,
    spans: Array,
    peaks: Array,
    step: Array,
    blur: Array,
    planes: Array,
    trim: float,
    longest: float,
    scratch: Array,
    sums: Array,
    tops: Array,
) -> None:
    """Sum each supervoxel as a whole (part 0) and then by halves (1 and 2)."""
    nz, ny, nx = response.shape
    for item in range(start + team(), stop, teams()):
        level = trim * peaks[item]
        full = 0.5 * (peaks[item] - level)
        for halving in range(2):
            normal = planes[item, halving]
            for member in range(spans[item, 0], spans[item, 1]):
                # Voxels come in runs along x, which share their z and y terms.
                i = starts[members[member]]
                last = starts[members[member] + 1]
                while i < last:
                    line = voxels[i] // nx
                    heights = response[line // ny, line % ny]
                    lights = intensity[line // ny, line % ny]
                    z = line // ny * step[0]
                    y = line % ny * step[1]
                    beyond = z * normal[0] + y * normal[1] - normal[3]
                    side = beyond + (voxels[i] - line * nx) * step[2] * normal[2] > 0
                    volume = 0.0
                    first = 0.0
                    second = 0.0
                    top = 0.0
                    part = halving + int(side)
                    total = sums[item, part]
                    while i < last:
                        column = voxels[i] - line * nx
                        x = column * step[2]
                        if column >= nx or (beyond + x * normal[2] > 0) != side:
                            break
                        height = float(heights[column])
                        light = float(lights[column])
                        share = min(max(height - level, 0.0) / full, 1.0)
                        top = max(top, height)
                        volume += share
                        first += share * x
                        second += share * x * x
                        total[RESPONSE] += share * height
                        total[LIGHT] += share * light
                        total[LIGHT_SQUARED] += share * light * light
                        total[RIM_VOXELS] += (1 - share) * (1 - share)
                        total[RIM_LIGHT] += (1 - share) * (1 - share) * light
                        i += 1
                    tops[item, part] = max(tops[item, part], top)
                    weight = full * volume
                    total[VOLUME] += volume
                    total[0] += weight
                    total[1] += weight * z
                    total[2] += weight * y
                    total[3] += full * first
                    total[SQUARES] += weight * (z * z + blur[0])
                    total[SQUARES + 1] += weight * z * y
                    total[SQUARES + 2] += full * first * z
                    total[SQUARES + 4] += weight * (y * y + blur[1])
                    total[SQUARES + 5] += full * first * y
                    total[SQUARES + 8] += full * second + weight * blur[2]
            for part in range(3):
                sums[item, part, SQUARES + 3] = sums[item, part, SQUARES + 1]
                sums[item, part, SQUARES + 6] = sums[item, part, SQUARES + 2]
                sums[item, part, SQUARES + 7] = sums[item, part, SQUARES + 5]
            if halving or longest < 0:
                continue
            covariance_of(sums[item, 0], scratch[item, 0])
            diagonalise(scratch[item, 0], scratch[item, 1])
            axis = ranked_axis(scratch[item, 0], 0, nz == 1)
            if scratch[item, 0, axis, axis] < longest:
                break
            for j in range(3):
                planes[item, 1, j] = scratch[item, 1, axis, j]
                planes[item, 1, 3] += planes[item, 1, j] * sums[item, 0, 1 + j] / sums[item, 0, 0]
