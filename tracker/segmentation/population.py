"""What a typical nucleus is like, followed as nuclei shrink and bleach."""

from dataclasses import dataclass, replace

import numpy as np

from livelineage.tracker.arrays import Floats, weighted_median
from livelineage.tracker.settings import Detection

_SAME_SIZE, _SAME_PEAK = 0.02, 0.15  # logarithms of ratios


@dataclass(frozen=True)
class Population:
    """Medians over the nuclei, and the spreads of their logarithms."""

    axial_radius: float
    radius: float
    peak: float
    """Height in the band-pass response."""
    volume: float = 1.0
    """Over that of a ball with the typical radii."""
    brightness: float = 1.0
    """Grey levels above the local background, over the peak's square."""
    contrast: float = 0.5
    volume_spread: float = 0.25
    peak_spread: float = 0.2

    @property
    def radii(self) -> Floats:
        """Along z, y and x."""
        return np.array([self.axial_radius, self.radius, self.radius])

    def resembles(self, other: "Population") -> bool:
        """Whether a frame that was segmented for one serves for the other."""
        sizes = np.abs(np.log(self.radii / other.radii)).max()
        return bool(sizes < _SAME_SIZE and abs(np.log(self.peak / other.peak)) < _SAME_PEAK)

    def after(self, traits: Floats, weights: Floats, rate: float) -> "Population":
        """Move towards a frame's nuclei, whose `traits` are logarithms of the first six fields."""
        seen = weights.sum()
        if seen < 0.2:
            # The light may have dropped for good: do not wait for peaks as high as the old ones.
            return replace(self, peak=0.8 * self.peak)
        middle = weighted_median(traits, weights)
        spreads = weighted_median(np.abs(traits - middle)[:, [3, 2]], weights)
        spreads = (seen * spreads + 4 * np.array([0.25, 0.2])) / (seen + 4)
        now = np.log(list(vars(self).values()))
        wanted = np.concatenate([middle, np.log(spreads)])
        return Population(*np.exp(now + rate * min(seen, 1) * (wanted - now)).tolist())

    def overridden(self, settings: Detection, flat: bool) -> "Population":
        """Put the user's radii in place of the estimates."""
        radius = settings.radius_um or self.radius
        axial = radius if flat else settings.axial_radius_um or self.axial_radius
        return replace(
            self, radius=radius, axial_radius=float(np.clip(axial, radius / 20, radius * 20))
        )
