"""Says whether a frame's detection looks right, while there is still time to change the imaging."""

from typing import NamedTuple

import numpy as np

from livelineage.previews import Volume
from livelineage.store import FrameRecord, RunInfo
from livelineage.store.grid import Floats, Grid

_MIN_COVERED = 0.8
_MIN_SIGNAL_TO_NOISE = 6.0
_MIN_PIXELS, _MIN_PLANES = 4.0, 1.5
_MAX_STRETCH = 3.0
_MAX_CLIPPED_A_NUCLEUS = 2.0


class Finding(NamedTuple):
    """One measure of a frame. It has advice only if something is amiss."""

    label: str
    value: str
    advice: str = ""


def check(
    info: RunInfo, frame: FrameRecord, voxels: Floats, projection: Volume | None, clipped: int
) -> list[Finding]:
    """Judge a frame, given its nuclei's voxel coordinates and its projection along z."""
    grid, nuclei, estimates = Grid(info), frame.nuclei, frame.estimates
    if not len(nuclei):
        advice = "Check the channel, the focus, the exposure and the voxel size."
        return [Finding("Nuclei found", "none", advice)]
    findings = [Finding("Nuclei found", f"{len(nuclei):,}")]

    def note(label: str, value: str, amiss: bool, advice: str) -> None:
        findings.append(Finding(label, value, advice if amiss else ""))

    if projection is not None:
        covered = _covered(projection, voxels, nuclei["radius"], grid)
        note(
            "Bright signal outlined",
            f"{covered:.0%}",
            covered < _MIN_COVERED,
            "Look at the bright places without an outline. If they are nuclei, set the nuclear "
            "radius in a settings file; if they are debris, all is well.",
        )
        note(
            "Saturated pixels",
            f"{clipped:,}" if clipped > 3 else "none",
            clipped > 3 + _MAX_CLIPPED_A_NUCLEUS * len(nuclei),
            "Saturated neighbours merge. Lower the exposure or the laser power.",
        )
    clarity = estimates["signal_to_noise"]
    note(
        "Signal to noise",
        f"{clarity:.0f}" if clarity < 1000 else "over 1,000",
        clarity < _MIN_SIGNAL_TO_NOISE,
        "Dim nuclei will be missed, more so as they bleach. Raise the exposure or bin the camera.",
    )
    radius, axial = (float(np.median(nuclei[name])) for name in ("radius", "axial_radius"))
    pixels, unit = 2 * radius / grid.spacing[1:].max(), info.length_unit.replace("um", "µm")
    note(
        "Diameter",
        f"{2 * radius:.1f} {unit}, {pixels:.0f} px" if unit == "µm" else f"{pixels:.0f} pixels",
        pixels < _MIN_PIXELS,
        "So few pixels hardly tell nuclei from noise. Magnify more or bin less.",
    )
    if grid.shape[0] > 1:
        planes, stretch = 2 * axial / grid.spacing[0], axial / radius
        note(
            "Depth in planes",
            f"{planes:.1f}",
            planes < _MIN_PLANES,
            "Nuclei can fall between planes. Take a finer z step.",
        )
        note(
            "Depth over width",
            f"{stretch:.1f}",
            not 1 / _MAX_STRETCH < stretch < _MAX_STRETCH,
            "Nuclei are seldom so far from round. Check the voxel size.",
        )
    return findings


def _covered(projection: Volume, voxels: Floats, radii: Floats, grid: Grid) -> float:
    """The share of pixels as bright as a typical nucleus that lie on a nucleus."""
    from scipy.spatial import KDTree  # slow to import

    image, origin, step = projection.data[0], projection.origin[1:], projection.step[1:]
    rows, columns = np.rint((voxels[:, 1:] - origin) / step).astype(int).T
    peaks = image[rows.clip(0, image.shape[0] - 1), columns.clip(0, image.shape[1] - 1)]
    dark, peak = np.nanpercentile(image, 10), np.nanmedian(peaks)
    bright = np.argwhere(image >= dark + 0.8 * (peak - dark))
    if not len(bright):
        return 1.0
    points = (origin + step * bright[:: 1 + len(bright) // 5000]) * grid.spacing[1:]
    distances, nearest = KDTree(voxels[:, 1:] * grid.spacing[1:]).query(points)
    return float(np.mean(distances < 1.5 * np.maximum(radii[nearest], np.median(radii))))
