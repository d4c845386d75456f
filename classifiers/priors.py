"""SALT's top-down priors: what an organism's nuclei are like at each developmental time.

Developmental time counts the frames of the average training specimen, and is called a stage.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

DIVISION, DEATH, FINAL = range(3)
_LEAST_MOVE_UM = 0.15  # curated positions are rounded to pixels
_FADING = 0.08  # share of the known stages over which familiarity falls to 1/e beyond them
_UNTIMELY = 0.02  # share of divisions that come at any age, as in a mutant
_USUAL_DEATHS = 0.03  # of the cells in one cycle, as the general models expect


def link_traits(moves: Floats, growth: Floats) -> Floats:
    """A link's moves along z and in the plane, and its change of the radius's logarithm."""
    lengths = np.stack([np.abs(moves[:, 0]), np.hypot(moves[:, 1], moves[:, 2])], 1)
    return np.column_stack([np.log(lengths + _LEAST_MOVE_UM), growth])


def division_traits(moves: Floats, growths: Floats) -> Floats:
    """From both daughters' moves and growths: their sum and difference, and the angle."""
    lengths = np.linalg.norm(moves, axis=2) + _LEAST_MOVE_UM
    return np.column_stack(
        [
            np.log(lengths.sum(axis=1)),
            np.abs(np.log(lengths[:, 0] / lengths[:, 1])),
            growths.mean(axis=1),
            np.abs(growths[:, 0] - growths[:, 1]),
            (moves[:, 0] * moves[:, 1]).sum(axis=1) / lengths.prod(axis=1),
        ]
    )


@dataclass(frozen=True)
class Trend:
    """Normal distributions of some traits, at each knot."""

    means: Floats
    spreads: Floats
    slopes: Floats
    """Change of each mean with the logarithm of the developmental time between two frames."""
    widenings: Floats
    """The same for the logarithm of each spread."""


@dataclass(frozen=True)
class Priors:
    """Every curve has a row for each knot."""

    knots: Floats
    """Evenly spaced stages, from the first that was seen to the last."""
    stage_s: Floats
    """Seconds in one stage; NaN if the lineages had no times."""
    staging: Floats
    """Rows of a count's logarithm, and the mean and spread of the stages that have that count."""
    count: Trend
    radius: Trend
    link: Trend
    division: Trend
    cores: Floats
    """Soft and hard core, as shares of the median distance between nearest neighbours."""
    fates: Floats
    """Probability of each fate, for a cell born at the knot."""
    lifetimes: Floats
    """Mean and spread of the root of the time from birth to division, and to death."""

    def familiarity(self, stage: float) -> float:
        """1 within the stages that were seen, and falling to 0 beyond them."""
        first, last = self.knots[[0, -1]]
        return float(np.exp(-max(first - stage, stage - last, 0) / (_FADING * (last - first))))

    def at(self, curve: Floats, stages: Floats | float) -> Floats:
        """A curve's rows between its knots; beyond them, its first or last."""
        place = np.interp(stages, self.knots, np.arange(len(self.knots)))
        low = np.minimum(place, len(self.knots) - 2).astype(int)
        share = np.reshape(place - low, np.shape(low) + (1,) * (curve.ndim - 1))
        return np.asarray(curve[low] + share * (curve[low + 1] - curve[low]))

    def deviations(self, trend: Trend, traits: Floats, stage: float, step: float = 1) -> Floats:
        """Standard scores of traits over a `step` of stages. They shrink where priors widen."""
        means = self.at(trend.means, stage) + trend.slopes * np.log(step)
        spreads = self.at(trend.spreads, stage) * step**trend.widenings
        return np.asarray((traits - means) / spreads * self.familiarity(stage))

    def crowding(self, distances: Floats, stage: float) -> Floats:
        """Penalties for pairs of nuclei at these shares of the usual spacing."""
        soft, hard = self.at(self.cores, stage) * self.familiarity(stage)
        depth = np.maximum(soft - distances, 0) / (soft - hard + 1e-9)
        return np.asarray(np.where(distances < hard, 20, 2 * depth**2))

    def timeliness(self, births: Floats, stage: float, doubt: float) -> Floats:
        """Log-odds that cells born at these stages divide now, and die now, against any age.

        `doubt` is the relative error of the rate of development. An overdue cell is left
        alone, so that a slow or arrested lineage is not pushed to divide.
        """
        from scipy.special import ndtr  # slow to import, and only a preset needs it

        fates, lifetimes = self.at(self.fates, births), self.at(self.lifetimes, births)
        means = lifetimes[..., 0]
        spreads = np.hypot(lifetimes[..., 1], 0.5 * doubt * means) / (self.familiarity(stage) + 0.1)
        roots = np.sqrt(np.maximum(stage - births, 0.25))[:, None]
        scores = (roots - means) / spreads
        density = np.exp(-(scores**2) / 2) / (np.sqrt(2 * np.pi) * spreads * 2 * roots)
        alive = (fates[:, :FINAL] * ndtr(-scores)).sum(axis=1) + fates[:, FINAL]
        cycle = means[:, [DIVISION]] ** 2
        ratios = fates[:, :FINAL] * density / alive[:, None] * cycle / (1, _USUAL_DEATHS)
        overdue = scores[:, DIVISION] > 0
        ratios[overdue, DIVISION] = np.maximum(ratios[overdue, DIVISION], 1)
        odds = np.log(np.minimum(ratios, (2, 1)) + np.array([_UNTIMELY, 0.2]))
        return np.asarray(odds * self.familiarity(stage) / (1 + (2 * doubt) ** 4))
