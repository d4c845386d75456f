"""Fits an atlas to named lineages."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage import sulston
from livelineage.acquisition.updates import places
from livelineage.naming.atlas import FIRST, STEP, Atlas, fill_relatives, generations
from livelineage.naming.pose import align, apply, local_shifts
from livelineage.tracker.arrays import Floats, Ints

_DEEPEST = 12  # generations in the embryo; deeper names are a tracker's errors
_UNSEEN = 2  # generations that are added to those seen, dividing front from back
_SECOND_CYCLE = 16.0  # minutes that the daughters of ABa and ABp live, which sets the unit
_SLOWING = 1.3  # of each cycle over the one before
_STEADY = 8.0  # minutes over which an embryo's pace is taken to hold
_PRIOR = 4.0  # embryos that the pooled spreads are worth
_ANCHORS = ("ABa", "ABp", "ABal", "ABar", "ABpl", "ABpr")


@dataclass(frozen=True)
class _Embryo:
    times: Floats
    """Of each frame."""
    points: Floats
    """By frame, cell and axis; NaN where the cell is not there."""

    def births(self) -> tuple[Ints, Ints]:
        """The first daughters whose birth was seen, and its frame."""
        there = ~np.isnan(self.points[..., 0])
        frames = there.argmax(axis=0)
        first = np.arange(1, there.shape[1], 2)
        first = first[(frames[first] > 0) & (frames[first] == frames[first + 1])]
        return first, frames[first]


def fit_atlas(lineages: Sequence[NDArray[np.void]]) -> dict[str, NDArray[Any]]:
    """The arrays of an `Atlas`, from tables as `read_lineage` returns them.

    There are none unless a lineage has Sulston names from the four-cell stage on.
    """
    names, mothers, seen = _tree([set(np.unique(each["name"]).tolist()) for each in lineages])
    named = (each[np.isin(each["name"], names[:seen])] for each in lineages)
    embryos = [_embryo(rows, names[:seen]) for rows in named if len(rows)]
    embryos = [embryo for embryo in embryos if len(embryo.births()[0]) >= len(_ANCHORS)]
    times = np.full((len(embryos), len(names)), np.nan)
    for row, embryo in zip(times, embryos, strict=True):
        first, frames = embryo.births()
        row[mothers[first]] = (embryo.times[frames] + embryo.times[frames - 1]) / 2
    anchors = [names.index(name) if name in names else 0 for name in _ANCHORS]
    complete = np.flatnonzero(~np.isnan(times[:, anchors]).any(axis=1))
    if not len(complete):
        return {}
    model = int(max(complete, key=lambda i: len(embryos[i].births()[0])))
    ends = times[model]
    for span in (np.inf, np.inf, np.inf, _STEADY):  # bending first would copy the model's quirks
        start, second = ends[anchors[:2]].mean(), ends[anchors[2:]].mean()
        unit = (ends - start) * _SECOND_CYCLE / (second - start)
        stages = np.array([_stages(row, row, unit, span) for row in times])
        ends = _mean(stages)
    embryos = [
        replace(embryo, times=_stages(embryo.times, row, unit, _STEADY))
        for embryo, row in zip(embryos, times, strict=True)
    ]
    ends, end_spreads = _timing(stages, mothers)
    timed = Atlas(np.array(names), mothers, ends, end_spreads, *[np.zeros(0)] * 5)

    atlas = _average([embryos[model]], timed)
    for _ in range(3):
        posed, hands = map(list, zip(*(_posed(embryo, atlas) for embryo in embryos), strict=True))
        atlas = _average(posed, timed)
    if np.mean(hands) < 0:  # the usual hand of the stacks becomes the atlas's
        posed = [replace(embryo, points=-embryo.points) for embryo in posed]
        atlas = _average(posed, timed)
    atlas = replace(atlas, place_spreads=_place_spreads(posed, atlas))
    arrays = {field.name: getattr(atlas, field.name) for field in fields(atlas)}
    small = {key: each.astype(np.float32) for key, each in arrays.items() if each.dtype.kind == "f"}
    return arrays | small | {"places": atlas.places.astype(np.float16)}


def _tree(named: Sequence[set[str]]) -> tuple[list[str], Ints, int]:
    """The names, their mothers' rows, and how many of them come from the lineages."""
    counts = Counter(name for names in named for name in names)
    names, mothers = ["P0"], [-1]
    for row, name in enumerate(names):  # which grows meanwhile
        pairs = [(name + a, name + b) for a, b in ("ap", "lr", "dv")]
        pair = sulston.FOUNDERS.get(name) or max(pairs, key=lambda p: min(counts[d] for d in p))
        known = name in sulston.FOUNDERS or name == "AB" or all(counts[each] for each in pair)
        if known and len(sulston.ancestry(name)) <= _DEEPEST:
            names += pair
            mothers += [row, row]
    seen = len(names)
    for _ in range(_UNSEEN):
        for row in sorted(set(range(len(names))) - set(mothers)):
            if names[row] not in sulston.FOUNDERS["P4"]:  # the germ cells wait for the larva
                names += [names[row] + "a", names[row] + "p"]
                mothers += [row, row]
    return names, np.array(mothers), seen


def _embryo(rows: NDArray[np.void], names: list[str]) -> _Embryo:
    _, first, frames = np.unique(rows["t"], return_index=True, return_inverse=True)
    order = np.argsort(names)
    cells = order[np.searchsorted(names, rows["name"], sorter=order)]
    points = np.full((len(first), len(names), 3), np.nan, np.float32)
    points[frames, cells] = places(rows)
    seconds = rows["time_s"][first]
    return _Embryo(seconds if np.isfinite(seconds).all() else rows["t"][first] + 0.0, points)


def _mean(values: Floats, prior: Floats | float = np.nan, weight: float = 0.0) -> Floats:
    """Along the first axis, leaving out NaN, with a prior that is worth `weight` values."""
    count = (~np.isnan(values)).sum(axis=0)
    total = np.nansum(values, axis=0) + weight * np.nan_to_num(prior)
    return np.where(count > 0, total / np.maximum(count + weight, 1e-9), prior)


def _stages(times: Floats, divisions: Floats, ends: Floats, span: float) -> Floats:
    """The stages at an embryo's times, from its divisions. Its pace may vary, as if it warmed."""
    both = ~np.isnan(divisions + ends)
    if len(np.unique(divisions[both])) < 2:
        return times * np.nan
    line = np.polyfit(divisions[both], ends[both], 1)
    steady, known = np.polyval(line, times), np.polyval(line, divisions[both])
    shares = (1 + ((steady[:, None] - known) / span) ** 2) ** -3
    return np.asarray(steady + (shares * (ends[both] - known)).sum(axis=1) / shares.sum(axis=1))


def _timing(stages: Floats, mothers: Ints) -> tuple[Floats, Floats]:
    """When cells divide, and the spread of that. The rest get slower cycles than their mothers."""
    ends = _mean(stages)
    squares, counts = (stages - ends) ** 2, (~np.isnan(stages)).sum(axis=0)
    last = np.nanmedian(np.nanmax(stages[~np.isnan(stages).all(axis=1)], axis=1))
    ends[:3] = np.where(np.isnan(ends[:3]), [-30, -15, -13], ends[:3])
    cycles = np.full(len(ends), _SECOND_CYCLE)
    for rows in generations(mothers):
        born = ends[mothers[rows]]
        guess = np.maximum(born + _SLOWING * cycles[mothers[rows]], last + 5)
        ends[rows] = np.where(np.isnan(ends[rows]), guess, ends[rows])
        cycles[rows] = ends[rows] - born
    # Where few embryos divided before their movies ended, those were the early ones.
    usual = np.where(counts > 0, 0.04 + 0.1 / np.maximum(counts, 1), 0.25) * cycles + 0.5
    return ends, np.sqrt(_mean(squares, usual**2, _PRIOR))


def _posed(embryo: _Embryo, atlas: Atlas) -> tuple[_Embryo, float]:
    """The embryo in the atlas's space, and its hand."""
    both, misfits = np.full((2, *embryo.points.shape), np.nan, np.float32), np.zeros(2)
    for frame, (stage, points) in enumerate(zip(embryo.times, embryo.points, strict=True)):
        cells = np.flatnonzero(~np.isnan(points[:, 0]))
        if len(cells) < 4 or np.isnan(stage):
            continue
        expected = atlas.at(stage)[cells]
        for side, hand in enumerate((1, -1)):
            pose = align(points[cells], expected, np.ones(len(cells)), hand)
            both[side, frame, cells] = apply(pose, points[cells])
            misfits[side] += np.abs(both[side, frame, cells] - expected).mean()
    side = int(misfits.argmin())
    return replace(embryo, points=both[side].copy()), 1 - 2 * side


def _average(embryos: Sequence[_Embryo], timed: Atlas) -> Atlas:
    """Add the mean axes of division and the mean places."""
    size, mothers = len(timed.names), timed.mothers
    apart = np.full((len(embryos), size, 3), np.nan)
    for row, embryo in zip(apart, embryos, strict=True):
        first, frames = embryo.births()
        row[first] = embryo.points[frames, first] - embryo.points[frames, first + 1]
        row[first + 1] = -row[first]
    lengths = np.linalg.norm(apart, axis=2, keepdims=True) + 1e-6
    directions = apart / lengths
    towards = np.strings.endswith(timed.names, "a") * 1.0 - np.strings.endswith(timed.names, "p")
    front = _mean(_mean(directions)[towards > 0], 0.0)
    axes = _mean(directions, towards[:, None] * front, 0.3)
    errors = directions - axes
    counts = (~np.isnan(errors[..., 0])).sum(axis=0)
    usual = (0.04 + 0.15 / (1 + counts))[:, None, None] * np.eye(3)
    spreads = _mean(errors[..., None] * errors[..., None, :], usual, _PRIOR)
    offsets = axes * _mean(lengths, 4.0) / 2

    reached = np.nanquantile([embryo.times[-1] for embryo in embryos], 0.75)
    stages = np.arange(FIRST, reached, STEP)
    total, count = np.zeros((2, len(stages), size, 3))
    for embryo in embryos:
        nearest = np.abs(embryo.times - stages[:, None])
        sample = np.full(total.shape, np.nan)
        sample[:, : embryo.points.shape[1]] = embryo.points[nearest.argmin(axis=1)]
        sample[~(nearest.min(axis=1) < STEP)] = np.nan
        sample = fill_relatives(sample, mothers, offsets)
        total, count = total + np.nan_to_num(sample), count + ~np.isnan(sample)
    mean = total / np.where(count > 0, count, np.nan)
    whole = np.flatnonzero(~np.isnan(mean).any(axis=(1, 2)))
    mean = mean[whole[np.abs(whole - np.arange(len(stages))[:, None]).argmin(axis=1)]]
    mean[timed.alive(np.arange(size), stages[:, None]) < 1e-3] = np.nan  # relatives will do
    return replace(timed, axes=axes, axis_spreads=spreads, offsets=offsets, places=mean)


def _place_spreads(embryos: Sequence[_Embryo], atlas: Atlas) -> Floats:
    squares = np.full((len(embryos), len(atlas.names), 3, 3), np.nan)
    for row, embryo in zip(squares, embryos, strict=True):
        errors = np.full(embryo.points.shape, np.nan)
        for error, stage, points in zip(errors, embryo.times, embryo.points, strict=True):
            if len(cells := np.flatnonzero(~np.isnan(points[:, 0]))):
                off = points[cells] - atlas.at(stage)[cells]
                error[cells] = off - local_shifts(points[cells], off, np.ones(len(cells)))
        row[: embryo.points.shape[1]] = _mean(errors[..., None] * errors[..., None, :])
    pooled = np.nanmean(np.trace(squares, axis1=2, axis2=3)) / 3 * np.eye(3)
    if len(embryos) < _PRIOR:  # so few embryos lie too near their own mean
        pooled += np.eye(3) / len(embryos)
    spreads = np.tile(pooled, (len(atlas.names), 1, 1))
    for rows in generations(atlas.mothers):
        inherited = (spreads[atlas.mothers[rows]] + pooled) / 2
        spreads[rows] = _mean(squares[:, rows], inherited, _PRIOR)
    return spreads
