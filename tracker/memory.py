"""All that the tracker carries from one frame to the next."""

from dataclasses import dataclass, field

import numpy as np

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.mixture.motion import Usual
from livelineage.tracker.organism.clock import Clock
from livelineage.tracker.results import NUCLEUS, Nuclei
from livelineage.tracker.segmentation.population import Population
from livelineage.tracker.window.layer import Layer
from livelineage.tracker.window.step import FIRST_SPREADS


@dataclass
class Memory:
    """Its size depends on the number of nuclei and on the lag, not on the length of the run."""

    layers: list[Layer] = field(default_factory=lambda: [Layer.before_start()])
    """The last final frame, then the provisional ones."""
    shape: Ints | None = None
    population: Population | None = None
    promised: Population | None = None
    """The next frame's population. It is fixed a frame early."""
    focus: Population | None = None
    """What that frame is segmented for: the same, or for large frames an earlier one like it."""
    doubts: int = 0
    """Frames in a row that the nuclei have accounted for poorly."""
    usual: Usual = field(default_factory=Usual)
    spreads: Floats = field(default_factory=FIRST_SPREADS.copy)
    jumps: int = 0
    """Frames in a row that needed optical flow."""
    time_s: float | None = None
    interval_s: float | None = None
    clock: Clock = field(default_factory=Clock)
    next_id: int = 0
    newest: Nuclei = field(default_factory=lambda: np.zeros(0, NUCLEUS))

    def advance_clock(self, time_s: float | None) -> float:
        """Return the interval that ends now over the one before; 1 if either is unknown."""
        last, interval = self.interval_s, None
        if time_s is not None and self.time_s is not None and time_s > self.time_s:
            interval = time_s - self.time_s
        self.time_s, self.interval_s = time_s, interval
        return float(np.clip(interval / last, 0.02, 50)) if interval and last else 1.0
