"""Fits depth against time with a sigmoid, for many tracks at once."""

import numpy as np
from scipy.special import expit

from livelineage.analysis.forest import Forest, Rows, Values

MIN_FRAMES = 8
MIN_RADII = 2
"""A cell has internalised if it sank by this many of its radii."""
MIN_EXPLAINED = 0.8
_WIDTHS = 2.2  # from its middle, a sigmoid is at 10% and 90% of its rise
_RESTING_FRAMES = 3
_STEPS = 25
_BATCH = 2**16  # nuclei


def internalisation(forest: Forest, depths: Values) -> tuple[Values, Values]:
    """For each track, the time of half its rise and its resting depth, or NaN if it has none."""
    found = np.full((2, len(forest.firsts)), np.nan)
    rows = np.flatnonzero(np.isfinite(depths))
    rows = rows[np.argsort(forest.tracks[rows], kind="stable")]
    sizes = np.bincount(forest.tracks[rows], minlength=len(forest.firsts))
    starts, tracks = np.cumsum(sizes) - sizes, np.flatnonzero(sizes >= MIN_FRAMES)
    radii = np.bincount(forest.tracks, np.nan_to_num(forest.radii)) / np.bincount(forest.tracks)
    before = depths[rows[starts[tracks, None] + np.arange(3)]].mean(axis=1)
    after = depths[rows[(starts + sizes - 1)[tracks, None] - np.arange(3)]].mean(axis=1)
    tracks = tracks[after - before > MIN_RADII / 2 * radii[tracks]]
    batches = np.flatnonzero(np.diff(np.cumsum(sizes[tracks]) // _BATCH)) + 1
    for batch in filter(len, np.split(tracks, batches)):
        counts = sizes[batch]
        heads = np.cumsum(counts) - counts
        members = rows[np.arange(counts.sum()) + (starts[batch] - heads).repeat(counts)]
        times = forest.times[forest.t[members]]
        begin, span = times[heads], (times[heads + counts - 1] - times[heads]).clip(1e-9)
        phases = (times - begin.repeat(counts)) / span.repeat(counts)
        (base, rise, middle, width), explained = _fit(phases, depths[members].astype(float), counts)
        reach = _WIDTHS * np.exp(width)
        whole = (middle >= reach) & (middle + reach <= 1 - _RESTING_FRAMES / (counts - 1))
        good = whole & (rise >= MIN_RADII * radii[batch]) & (explained >= MIN_EXPLAINED)
        found[:, batch[good]] = (begin + middle * span)[good], (base + rise)[good]
    return found[0], found[1]


def _fit(x: Values, y: Values, counts: Rows) -> tuple[Values, Values]:
    """Levenberg-Marquardt on `base + rise * expit((x - middle) / exp(width))`, with x from 0 to 1.

    The series lie end to end. Returns their four parameters, and the share of variance explained.
    """
    heads = np.cumsum(counts) - counts

    def total(values: Values) -> Values:
        return np.add.reduceat(values, heads, axis=-1)

    def linearise(parameters: Values) -> tuple[Values, Values]:
        base, rise, middle, width = parameters.repeat(counts, axis=1)
        u = (x - middle) * (steepness := np.exp(-width))
        slope = rise * (s := expit(u)) * (1 - s)
        return y - base - rise * s, np.stack([np.ones_like(s), s, -slope * steepness, -slope * u])

    low, high, average = y[heads], y[heads + counts - 1], total(y) / counts
    middle = ((high - average) / (high - low).clip(1e-9)).clip(0.1, 0.9)
    best = np.stack([low, high - low, middle, np.full(len(heads), np.log(0.08))])
    damping = np.full(len(heads), 0.01)
    for _ in range(_STEPS):
        residuals, jacobian = linearise(best)
        cost = total(residuals**2)
        normal = total(jacobian[:, None] * jacobian).T
        normal = normal * (1 + damping[:, None, None] * np.eye(4)) + 1e-9 * np.eye(4)
        trial = best + np.linalg.solve(normal, total(jacobian * residuals).T[..., None])[..., 0].T
        trial[3] = trial[3].clip(np.log(0.1 / counts), 1)
        better = total(linearise(trial)[0] ** 2) < cost
        best, damping = np.where(better, trial, best), damping * np.where(better, 0.3, 5)
    variance = total((y - average.repeat(counts)) ** 2).clip(1e-12)
    return best, 1 - total(linearise(best)[0] ** 2) / variance
