"""Keeps the stage within its limits. Stage vectors run x, y, z, and image vectors z, y, x."""

import numpy as np

from livelineage.acquisition.microscope.calibration import Calibration, Floats
from livelineage.control.firing import DeclinedError
from livelineage.control.plan import StageLimits


class Stage:
    """A place is that of a stack's middle, and `depth` is from its lowest plane to its highest."""

    def __init__(self, limits: StageLimits | None, calibration: Calibration | None) -> None:
        self._limits, self.calibration = limits, calibration

    def allows(self, place: Floats, depth: float) -> bool:
        """Whether every plane of a stack lies within the limits, if there are any."""
        low, high = self._box(depth)
        return not ((place < low - 1e-6) | (place > high + 1e-6)).any()

    def offset(self, move: Floats) -> Floats:
        """The move of the field over the specimen, for a move of the stage."""
        sideways = self.calibration.to_image(move[:2]) if self.calibration else (0, 0)
        return np.nan_to_num([move[2], *sideways])

    def towards(self, start: Floats, offset: Floats, now: Floats, depth: float) -> Floats:
        """As near as one step from `now` may come to where the field lies `offset` from `start`."""
        if self._limits is None or self.calibration is None:
            raise DeclinedError("the stage is not calibrated; run `livelineage calibrate`")
        move = np.array([*self.calibration.to_stage(offset[1:]), offset[0]]) + start - now
        move[:2] /= max(np.hypot(*move[:2]) / self._limits.max_step_um, 1)
        move[2] = np.clip(move[2], -self._limits.max_z_step_um, self._limits.max_z_step_um)
        place: Floats = np.clip(now + move, *self._box(depth))
        if not (np.isfinite(move[:2]).all() and self.allows(now, depth)):
            raise DeclinedError("the stack would reach beyond the stage's limits")
        return place

    def _box(self, depth: float) -> tuple[Floats, Floats]:
        if self._limits is None:
            return np.full(3, -np.inf), np.full(3, np.inf)
        low, high = np.transpose([self._limits.x_um, self._limits.y_um, self._limits.z_um])
        margin = np.array([0, 0, depth / 2])
        return low + margin, high - margin
