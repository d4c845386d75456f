"""Where a cell will be, from the newest results."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from livelineage.acquisition.microscope.calibration import Floats
from livelineage.acquisition.stream import StreamInfo
from livelineage.acquisition.updates import Snapshot, Table, places
from livelineage.control.firing import DeclinedError, Firing
from livelineage.rules.actions import Target
from livelineage.rules.evaluator import Cause

_HORIZON = 2.0  # in intervals: a move foretells little of a much longer one


@dataclass(frozen=True)
class Aim:
    """Places are the run's z, y, x. An offset is the place of a stack's first voxel."""

    frame: Snapshot
    predicted: Table
    stream: StreamInfo

    def place(self, cause: Cause, time_s: float) -> Floats:
        """Where the cell will be at a time; for the specimen, what began in the middle."""
        frame = self.frame
        if cause.track_id is None:
            return np.add(frame.offset_um, frame.drift_um) + self.middle
        if cause.ended:
            return np.array(cause.place_um)
        here = frame.nuclei["track_id"] == cause.track_id
        if not here.any():
            raise DeclinedError("the cell has divided, or is no longer tracked")
        now, then = places(frame.nuclei[here])[0], places(self.predicted[here])[0]
        ahead = (time_s - (frame.time_s or 0)) / (frame.interval_s or np.inf)
        place: Floats = now + min(ahead, _HORIZON) * (then - now)
        return place

    @property
    def middle(self) -> Floats:
        """From a stack's first voxel to its centre."""
        middle: Floats = self.stream.matrix @ self._last_voxel / 2
        return middle

    def target(self, firing: Firing, time_s: float, offset_um: ArrayLike) -> Target:
        """What a callback needs to hit the cell, with the stage at an offset."""
        place = self.place(firing.cause, time_s)
        voxel = np.linalg.solve(self.stream.matrix, place - np.asarray(offset_um))
        inside = np.abs(voxel - self._last_voxel / 2) <= self._last_voxel / 2 + 0.5
        if firing.cause.track_id is not None and not inside.all():
            raise DeclinedError("the cell will be outside the stack")
        names = firing.rule.name, firing.cause.text, firing.feed.name, firing.cause.track_id
        return Target(*names, time_s, tuple(place.tolist()), tuple(voxel.tolist()))

    @property
    def _last_voxel(self) -> Floats:
        return np.array([size - 1.0 for size in (1, *self.frame.shape)[-3:]])
