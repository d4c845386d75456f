"""What each track did: the features of TGMM's Supplementary Note 4."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.stream import intensity_column
from livelineage.analysis.divisions import sisters
from livelineage.analysis.forest import Forest, Values, at
from livelineage.analysis.sigmoid import internalisation
from livelineage.analysis.surface import Depths, Side, Walls, find_depths, fullest_frame, is_flat
from livelineage.errors import RunError
from livelineage.store import Run, RunInfo


@dataclass(frozen=True)
class Measures:
    """The features of a run's tracks, and what they were taken from."""

    table: dict[str, NDArray[Any]]
    """A column for each feature and a row for each track; NaN where a feature does not apply."""
    info: RunInfo
    forest: Forest
    depths: Values
    """Of each nucleus in `forest`."""
    surface: Side | None
    """None if the outside could not be told, so that nothing has a depth."""
    anterior: Values
    """The unit vector from which ψ is counted."""


def measure(
    run: Run, *, surface: Side | None = None, anterior: Sequence[float] | None = None
) -> Measures:
    """Measure the final frames. `surface` and `anterior` (z, y, x) default from the shape."""
    info = run.info
    channels = [intensity_column(channel) for channel in info.channels]
    forest = Forest.read(run, ["name", "confidence", *channels])
    if not len(forest):
        raise RunError(f"{run.folder} has no final nuclei" + " yet" * (info.state == "running"))
    forward = _unit_anterior(forest, anterior)
    under = find_depths(forest, Walls(run), surface)
    first, last, tracks = forest.firsts, forest.lasts, forest.tracks
    mothers, divides = forest.parents[first], forest.children[last] > 1
    after = np.append(forest.times[1:], np.nan)
    division_time = np.where(divides, after[forest.t[last]], np.nan)
    start_time, end_time = forest.times[forest.t[first]], forest.times[forest.t[last]]
    path, (half_time, resting) = _path_lengths(forest), internalisation(forest, under.depths)
    roots, generations = ancestry(forest)
    lowest = np.ones(len(first), np.float32)
    np.minimum.at(lowest, tracks, forest.columns["confidence"])
    cut = forest.t[last] == len(forest.times) - 1
    table = {
        "track_id": forest.ids[first],
        "parent_track_id": at(forest.ids[first], at(tracks, mothers)),
        "root_track_id": forest.ids[first][roots],
        "generation": generations,
        **({"name": forest.columns["name"][last]} if "name" in forest.columns else {}),
        "start_t": forest.t[first],
        "end_t": forest.t[last],
        "fate": np.array(["ends", "continues", "divides"], object)[2 * divides + cut],
        "start_time": start_time,
        "end_time": end_time,
        "division_time": division_time,
        "division_interval": np.where(mothers >= 0, division_time - start_time, np.nan),
        "start_depth": under.depths[first],
        "end_depth": under.depths[last],
        "depth_at_division": np.where(divides, under.depths[last], np.nan),
        "internalisation_time": half_time,
        "final_depth": resting,
        **_angles(forest, under, forward),
        "path_length": path,
        "displacement": np.linalg.norm(forest.centres[last] - forest.centres[first], axis=1),
        "speed": _ratio(path, end_time - start_time),
        "lowest_confidence": lowest,
    }
    for name in channels:
        known = np.isfinite(values := forest.columns[name])
        sums = np.bincount(tracks, np.where(known, values, 0))
        table[f"mean_{name}"] = _ratio(sums, np.bincount(tracks, known))
    return Measures(table, info, forest, under.depths, under.side, forward)


def ancestry(forest: Forest) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each track, the oldest track of its family and the number of divisions since."""
    up = at(forest.tracks, forest.parents[forest.firsts])
    roots, steps = np.where(up >= 0, up, np.arange(len(up))), (up >= 0).astype(np.intp)
    while (roots[roots] != roots).any():
        roots, steps = roots[roots], steps + steps[roots]
    return roots, steps


def _path_lengths(forest: Forest) -> Values:
    steps = np.zeros(len(forest), np.float32)
    for rows in forest.frames.values():
        up = forest.parents[rows]
        lengths = np.linalg.norm(forest.centres[rows] - forest.centres[up], axis=1)
        steps[rows] = np.where((up >= 0) & ~forest.daughters[rows], lengths, 0)
    return np.bincount(forest.tracks, steps).astype(float)


def _unit_anterior(forest: Forest, given: Sequence[float] | None) -> Values:
    if given is None:
        points = forest.centres[forest.frames[fullest_frame(forest)]].astype(float)
        vector = np.linalg.eigh(np.cov(points.T, ddof=0))[1][:, -1]
        vector = vector * np.sign(vector[np.abs(vector).argmax()])
    else:
        vector = np.array(given, float) * (not is_flat(forest), 1, 1)
    if not 0 < (length := float(np.linalg.norm(vector))) < np.inf:
        raise RunError(f"the anterior direction {given} must be finite and not zero in the image")
    unit: Values = vector / length
    return unit


def _angles(forest: Forest, under: Depths, forward: Values) -> dict[str, Values]:
    """The axis from the deeper daughter to the other, and its angles in degrees."""
    mothers, daughters = sisters(forest)
    tracks, flat = forest.tracks[mothers], is_flat(forest)
    axis = (forest.centres[daughters[:, 1]] - forest.centres[daughters[:, 0]]).astype(float)
    axis = _ratio(axis, np.linalg.norm(axis, axis=1, keepdims=True))
    normal = under.normals[tracks]
    outward = (axis * normal).sum(axis=1)
    axis[outward < 0] *= -1
    # Angles turn about this pole, anticlockwise for someone who looks down it.
    pole = np.broadcast_to([-1.0, 0, 0], axis.shape) if flat else normal
    ahead = forward - (pole @ forward)[:, None] * pole
    ahead = _ratio(ahead, np.linalg.norm(ahead, axis=1, keepdims=True))
    left = -np.cross(pole, ahead)  # z, y, x is a left-handed order
    psi = np.degrees(np.arctan2((axis * left).sum(axis=1), (axis * ahead).sum(axis=1)))
    columns = {
        "division_eta": np.degrees(np.arccos(np.abs(outward).clip(max=1))),
        "division_psi": psi.round(6) % (180 if flat else 360),
        **{f"division_axis_{name}": axis[:, i] for i, name in enumerate("zyx")},
    }
    whole = np.full((len(columns), len(forest.firsts)), np.nan)
    whole[:, tracks] = list(columns.values())
    return dict(zip(columns, whole, strict=True))


def _ratio(above: NDArray[Any], below: NDArray[Any]) -> Values:
    ratios: Values = above / np.where(below > 0, below, np.nan)
    return ratios
