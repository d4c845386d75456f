"""Developmental time and its rate, from how the number of nuclei has grown."""

from dataclasses import dataclass, field

import numpy as np

from livelineage.classifiers.priors import Priors
from livelineage.tracker.arrays import Floats

_MEMORY = 0.8  # share of the known stages over which an old count loses its say


@dataclass
class Clock:
    """A line through the stages that each frame's count stands for."""

    elapsed: float = 0.0
    """Seconds since the first frame, or frames if the run has no times."""
    interval: float = 0.0
    stage: float = 0.0
    rate: float = 1.0
    """Stages in a unit of `elapsed`."""
    doubt: float = 1.0
    """Relative error of the rate."""
    guess: Floats = field(default_factory=lambda: np.ones(2))
    """The rate and its doubt before any count."""
    sums: Floats = field(default_factory=lambda: np.zeros((3, 3)))
    """Weighted products of 1, elapsed time and stage."""
    samples: float = 0.0
    size_offset: float = 0.0
    """Logarithm of the radii as imaged over those of the curated lineages."""

    @property
    def step(self) -> float:
        """Stages between the last two frames."""
        return float(np.clip(self.rate * self.interval, 0.1, 10))

    def stage_at(self, elapsed: Floats) -> Floats:
        """The stages of earlier times."""
        return np.asarray(self.stage + self.rate * (elapsed - self.elapsed))

    def advance(self, priors: Priors, interval_s: float | None) -> None:
        """Go on to the next frame."""
        if not self.interval:
            timed = interval_s is not None and np.isfinite(priors.stage_s)
            self.guess = np.array(
                [1 / priors.stage_s, 0.4] if timed else [1 / (interval_s or 1), 1]
            )
            self.rate, self.doubt = self.guess.tolist()
        self.interval = interval_s or self.interval or 1.0
        self.elapsed += self.interval
        self.stage += self.rate * self.interval

    def observe(self, priors: Priors, count: int, radius: float) -> None:
        """Learn from the newest frame's number of nuclei and their typical radius."""
        levels, stages, spreads = priors.staging.T
        span, level = np.ptp(priors.knots), np.log(max(count, 1))
        if count and level <= levels[-1]:
            kept, spread = np.exp(-self.step / (_MEMORY * span)), np.interp(level, levels, spreads)
            point = np.array([1, self.elapsed, np.interp(level, levels, stages)])
            self.sums = kept * self.sums + self.step / spread**2 * np.outer(point, point)
            self.samples = kept * self.samples + self.step
            self._fit()
        elif count and not self.samples:
            self.stage = float(priors.knots[-1] + span)  # older than any that was seen
        offset = np.log(radius) - priors.at(priors.radius.means, self.stage)[0]
        self.size_offset += float(max(0.2, not self.interval) * (offset - self.size_offset))

    def _fit(self) -> None:
        moments = self.sums / self.sums[0, 0]
        time, stage = moments[0, 1:]
        variance, covariance = moments[1, 1:] - time * moments[0, 1:]
        logs, weights = [np.log(self.guess[0])], [self.guess[1] ** -2]
        if variance > 1e-9 * moments[1, 1] and covariance > 0:
            # Neighbouring frames err alike, so only the range of stages sharpens the rate.
            logs.append(np.log(covariance / variance))
            weights.append(2 * covariance**2 / variance * self.sums[0, 0] / self.samples)
        self.rate, self.doubt = (
            float(np.exp(np.average(logs, weights=weights))),
            sum(weights) ** -0.5,
        )
        self.stage = float(stage + self.rate * (self.elapsed - time))
