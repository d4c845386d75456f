"""A reporter's level in each nucleus, freed of what the microscope did to it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from livelineage.acquisition.stream import intensity_column
from livelineage.tracker.arrays import Floats
from livelineage.tracker.results import Nuclei

_FEWEST = 8  # nuclei in a frame that say something about depth
_MOST_GAIN = 4.0
_ESCAPE = 0.6  # a ball of radius r, blurred along z by σ, loses this times σ / r of its light


@dataclass(frozen=True)
class Losses:
    """How a run's images dim with depth and blur along z, as seen in the nuclei's own channel."""

    per_um: float
    """The slope of the logarithm of brightness along z."""
    blur_um: float

    @classmethod
    def of(cls, frames: Iterable[Nuclei]) -> "Losses":
        """Nuclei are compared within frames and at equal size, since both change with age."""
        products, stretches = np.zeros((3, 3)), []
        for nuclei in frames:
            seen = nuclei[~nuclei["interpolated"] & (nuclei["intensity"] > 0)]
            if len(seen) >= _FEWEST:
                values = np.array([seen["z"], np.log(seen["radius"]), np.log(seen["intensity"])])
                products += len(seen) * np.cov(values)
                stretches.append(np.median(seen["axial_radius"] ** 2 - seen["radius"] ** 2))
        slope = np.linalg.solve(products[:2, :2] + np.diag([100, 0.1]), products[:2, 2])[0]
        # A ball's variance along an axis is a fifth of its squared radius.
        variance = max(np.median(stretches) / 5, 0) if stretches else 0
        return cls(float(slope), float(np.sqrt(variance)))

    def expression(self, nuclei: Nuclei, channel: str) -> Floats:
        """One frame's levels, as if each nucleus were sharp and lay at the specimen's middle."""
        depths = nuclei["z"] - nuclei["z"].sum() / max(len(nuclei), 1)
        kept = np.exp(self.per_um * depths) * (1 - _ESCAPE * self.blur_um / nuclei["radius"])
        return np.asarray(nuclei[intensity_column(channel)] / kept.clip(1 / _MOST_GAIN, _MOST_GAIN))
