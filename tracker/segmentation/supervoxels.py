"""Supervoxels: merged basins, trimmed of their local background and reduced to sums."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import float32, uint64

from livelineage.tracker.arrays import Flags, Floats, Ints
from livelineage.tracker.device.cpu import group
from livelineage.tracker.device.kernel import Array, prefetch, summing_kernel, team, teams
from livelineage.tracker.ellipsoids import diagonalise, ranked_axis
from livelineage.tracker.segmentation.filtering import Filtered
from livelineage.tracker.segmentation.moments import (
    COLUMNS,
    LIGHT,
    LIGHT_SQUARED,
    RESPONSE,
    RIM_LIGHT,
    RIM_VOXELS,
    VOLUME,
    WEIGHT,
    ball_variance,
    covariance_of,
)
from livelineage.tracker.segmentation.watershed import Basins, merge_by_persistence, watershed
from livelineage.tracker.settings import Detection

_FAINTEST = 0.05  # of the typical peak; the noise sets no limit in a denoised image
_SHALLOWEST = 0.03  # persistence, as a share of the peak
_AHEAD = 96  # voxels: about a nucleus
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
        self, spans: Ints, peaks: Floats, cuts: Floats | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Sums and peaks (whole, and by halves) and cuts of the supervoxels with these `spans`.

        A cut is a normal and the plane's offset along it. Without cuts, only long supervoxels
        are halved, across their longest axis.
        """
        device = self.image.device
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
            *self.image.response.shape,
            self.image.response.reshape(-1),
            self.image.intensity.reshape(-1),
            float32(self.image.dark),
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

    def rescaled(self, factors: Floats) -> "Supervoxels":
        """A copy in which lengths along z, y and x are larger by these factors."""
        scale = np.ones(COLUMNS)
        scale[1:VOLUME] = *factors, *np.outer(factors, factors).ravel()
        return replace(
            self,
            voxels=replace(self.voxels, step=self.voxels.step * factors),
            sums=self.sums * scale,
            halves=self.halves * scale,
            half_peaks=self.half_peaks.copy(),
            cuts=self.cuts / (*factors, 1),
        )

    def recut(self, rows: Ints, cuts: Floats) -> None:
        """Halve these supervoxels by other planes, unless that would only shave off a sliver."""
        sums, tops, _ = self.voxels.measure(self.spans[rows], self.peaks[rows], cuts)
        fair = sums[:, 1:, WEIGHT].min(axis=1) > 0.06 * sums[:, 0, WEIGHT]
        self.halves[rows[fair]], self.half_peaks[rows[fair]] = sums[fair, 1:], tops[fair, 1:]
        self.cuts[rows[fair]] = cuts[fair]


def find_supervoxels(
    image: Filtered, radii: Floats, typical_peak: float, settings: Detection
) -> Supervoxels:
    """Segment a filtered frame."""
    lowest = max(settings.threshold * image.noise, _FAINTEST * typical_peak)
    basins = watershed(image.device, image.response, lowest / 2)
    summit = merge_by_persistence(
        basins.peaks, basins.contacts, basins.saddles, settings.tau * image.noise, _SHALLOWEST
    )
    chosen = (summit == np.arange(len(summit))) & (basins.peaks >= lowest)
    owners = np.where(chosen, np.cumsum(chosen) - 1, -1)[summit]
    peaks = basins.peaks[chosen].astype(np.float64)
    members, firsts = group(owners, len(peaks))
    spans = np.stack([firsts[:-1], firsts[1:]], 1)
    voxels = Voxels(image, basins, members, image.step / radii, settings.trim)
    sums, tops, cuts = voxels.measure(spans, peaks)

    pairs = owners.take(basins.contacts)
    apart = np.flatnonzero((pairs[:, 0] != pairs[:, 1]) & (np.minimum(*pairs.T) >= 0))
    contacts = pairs.take(apart, axis=0), basins.saddles.take(apart).astype(np.float64)
    halves = sums[:, 1:], tops[:, 1:], cuts
    return Supervoxels(voxels, spans, sums[:, 0].copy(), peaks, *halves, *contacts)


@summing_kernel
def _measure(
    start: int,
    stop: int,
    nz: int,
    ny: int,
    nx: int,
    response: Array,
    intensity: Array,
    dark: float32,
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
    """Sum each supervoxel whole (part 0), then on the near side of its cut (1). 2 is the rest."""
    for item in range(start + team(), stop, teams()):
        level = trim * peaks[item]
        full = 0.5 * (peaks[item] - level)
        grades = 2.0**40 / peaks[item]  # only a maximum of integers is taken in vectors
        for halving in range(2):
            normal = planes[item, halving]
            volume, z1, y1, x1, top, other_top = 0.0, 0.0, 0.0, 0.0, 0, 0
            zz, zy, zx, yy, yx, xx = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            heights, lights, squares, rim, rim_lights = 0.0, 0.0, 0.0, 0.0, 0.0
            for member in range(spans[item, 0], spans[item, 1]):
                first, end = starts[members[member]], starts[members[member] + 1]
                for i in range(first + _AHEAD, min(end + _AHEAD, len(voxels)) * (1 - halving), 2):
                    prefetch(response, voxels[uint64(i)])
                    prefetch(intensity, voxels[uint64(i)])
                for i in range(end - first):
                    voxel = voxels[uint64(first + i)]
                    # Exact, and faster than dividing integers.
                    line = int((voxel + 0.5) * (1 / nx))
                    plane = int((voxel + 0.5) * (1 / (ny * nx)))
                    z = plane * step[0]
                    y = (line - plane * ny) * step[1]
                    x = (voxel - line * nx) * step[2]
                    near = 1.0 - int(z * normal[0] + y * normal[1] + x * normal[2] > normal[3])
                    height = float(response[uint64(voxel)])
                    light = float(intensity[uint64(voxel)] - dark)
                    share = near * min(max(height - level, 0.0) * (1 / full), 1.0)
                    grade = int(height * grades)
                    top = max(top, grade if near else 0)
                    other_top = max(other_top, 0 if near else grade)
                    volume += share
                    z1, y1, x1 = z1 + share * z, y1 + share * y, x1 + share * x
                    zz, zy, zx = zz + share * z * z, zy + share * z * y, zx + share * z * x
                    yy, yx, xx = yy + share * y * y, yx + share * y * x, xx + share * x * x
                    heights += share * height
                    lights += share * light
                    squares += share * light * light
                    rim += (near - share) * (near - share)
                    rim_lights += (near - share) * (near - share) * light
            total = sums[item, halving]
            total[WEIGHT], total[1], total[2], total[3] = volume, z1, y1, x1
            total[4], total[5], total[6] = zz + volume * blur[0], zy, zx
            total[7], total[8], total[9] = zy, yy + volume * blur[1], yx
            total[10], total[11], total[12] = zx, yx, xx + volume * blur[2]
            for column in range(VOLUME):
                total[column] *= full
            total[VOLUME], total[RESPONSE], total[LIGHT] = volume, heights, lights
            total[LIGHT_SQUARED], total[RIM_VOXELS], total[RIM_LIGHT] = squares, rim, rim_lights
            tops[item, halving], tops[item, 2] = top / grades, other_top / grades
            for column in range(COLUMNS * halving):
                sums[item, 2, column] = sums[item, 0, column] - total[column]
            if halving or longest < 0:
                continue
            covariance_of(sums[item, 0], scratch[start + team(), 0])
            diagonalise(scratch[start + team(), 0], scratch[start + team(), 1])
            axis = ranked_axis(scratch[start + team(), 0], 0, nz == 1)
            if scratch[start + team(), 0, axis, axis] < longest:
                break
            for j in range(3):
                planes[item, 1, j] = scratch[start + team(), 1, axis, j]
                planes[item, 1, 3] += planes[item, 1, j] * sums[item, 0, 1 + j] / sums[item, 0, 0]
