"""Shares and means with 95% confidence intervals.

A faint or crowded cell goes wrong in many frames, so the nuclei of one track are not independent.
The variance is therefore taken between groups, such as tracks, rather than between nuclei.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from livelineage.analysis.forest import Flags, Rows, Values

_Z = 1.959964


@dataclass(frozen=True)
class Estimate:
    """A figure from `n` cases. Without cases, or enough for an interval, the numbers are None."""

    value: float | None
    low: float | None
    high: float | None
    n: int


def share(hits: Flags, groups: Rows | None = None) -> Estimate:
    """The share of hits, with Wilson's interval for the effective number of cases."""
    if not len(hits):
        return Estimate(None, None, None, 0)
    p, n = float(hits.mean()), float(len(hits))
    if groups is not None and (variance := _variance(hits, p, groups)[0]) > 0:
        n = min(n, p * (1 - p) / variance)
    middle = p + _Z**2 / (2 * n)
    half, scale = _Z * (p * (1 - p) / n + (_Z / (2 * n)) ** 2) ** 0.5, 1 + _Z**2 / n
    low, high = (middle - half) / scale, (middle + half) / scale
    return Estimate(p, low if p > 0 else 0.0, high if p < 1 else 1.0, len(hits))


def mean(values: Values, groups: Rows) -> Estimate:
    """The mean of distances, with Student's interval. NaN is left out."""
    known = np.isfinite(values)
    values, groups = values[known], groups[known]
    if not len(values):
        return Estimate(None, None, None, 0)
    value = float(values.mean(dtype=float))
    variance, count = _variance(values, value, groups)
    if count < 2:
        return Estimate(value, None, None, len(values))
    half = float(stdtrit(count - 1, 0.975)) * variance**0.5
    return Estimate(value, max(value - half, 0.0), value + half, len(values))


def _variance(values: Values | Flags, average: float, groups: Rows) -> tuple[float, int]:
    """The variance of the mean, and the number of groups."""
    sizes = np.bincount(groups)
    residuals, count = np.bincount(groups, values) - average * sizes, int((sizes > 0).sum())
    if count < 2:
        return 0.0, count
    return float((residuals**2).sum()) * count / (count - 1) / len(values) ** 2, count
