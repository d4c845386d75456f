"""Segmenting frames before their turn, while earlier ones are linked."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from livelineage.tracker.adaptation import LARGE
from livelineage.tracker.device.base import Device
from livelineage.tracker.intake import Geometry
from livelineage.tracker.segmentation.filtering import band_pass
from livelineage.tracker.segmentation.population import Population
from livelineage.tracker.segmentation.profiles import prepared
from livelineage.tracker.segmentation.resampling import Frame, load
from livelineage.tracker.segmentation.view import Field, View, segment
from livelineage.tracker.settings import Detection

StageTimer = Callable[[str], AbstractContextManager[Any]]
_WORTH_A_THREAD = 1 << 20  # voxels; for fewer, two threads mostly wait for the interpreter


@dataclass(frozen=True)
class Recipe:
    """All that a frame's supervoxels depend on, besides its pixels. It changes seldom."""

    focus: Population
    geometry: Geometry = field(compare=False)
    detection: Detection = field(compare=False)

    def __call__(self, device: Device, image: ArrayLike, t: int) -> View:
        """Filter and segment the image of frame `t`, or raise FrameError."""
        volume = self.geometry.cut(np.asarray(image), t)
        return self.apply(device, load(volume, self.geometry.voxel_size))

    def apply(self, device: Device, frame: Frame, stage: StageTimer = nullcontext) -> View:
        """The same for a frame that has been cut out and loaded."""
        geometry, focus = self.geometry, self.focus
        with stage("filter"):
            filtered = band_pass(device, frame, focus.radii, self.detection.background)
        with stage("supervoxels"):
            place = Field(geometry.voxel_size, geometry.corner, geometry.mask)
            return segment(filtered, place, focus, self.detection)


class Lookahead(Protocol):
    """Applies recipes early. It only saves time: results never depend on it."""

    def start(self, t: int, image: ArrayLike | None, recipe: Recipe) -> None:
        """Frame `t` comes next, and is likely to need this recipe. Its image may be at hand."""

    def take(self, t: int, image: ArrayLike, recipe: Recipe) -> View | None:
        """The outcome, if work was begun for this very frame and recipe."""


class NextFrame:
    """Works on the next image beside the tracker, on the same device."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._pending: tuple[ArrayLike, Recipe, Callable[[], View]] | None = None

    def start(self, t: int, image: ArrayLike | None, recipe: Recipe) -> None:
        """Begin, if the image is at hand and not too small."""
        if image is not None and np.size(image) >= _WORTH_A_THREAD:
            work = partial(self._segment, t, image, recipe)
            self._pending = image, recipe, self._device.beside(work)

    def take(self, t: int, image: ArrayLike, recipe: Recipe) -> View | None:
        """Wait for the outcome."""
        pending, self._pending = self._pending, None
        return pending[2]() if pending and pending[0] is image and pending[1] == recipe else None

    def _segment(self, t: int, image: ArrayLike, recipe: Recipe) -> View:
        view = recipe(self._device, image, t)
        # A large frame will be seen in other radii than the recipe's.
        return view if np.size(image) >= LARGE else prepared(view)
