"""The tracker: one frame in, that frame's nuclei out."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from livelineage.classifiers.store import Models, shipped_models
from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.base import Device
from livelineage.tracker.errors import FrameError
from livelineage.tracker.intake import Geometry, checked_voxel_size, geometry_of
from livelineage.tracker.mixture.motion import Motion, Prediction, Usual, follow
from livelineage.tracker.results import NUCLEUS, Estimates, FinalFrame, FrameResult, Nuclei
from livelineage.tracker.segmentation.candidates import (
    PEAK,
    VOLUME,
    Candidates,
    find_candidates,
    wholeness,
)
from livelineage.tracker.segmentation.filtering import band_pass
from livelineage.tracker.segmentation.photometry import brightness
from livelineage.tracker.segmentation.population import Population
from livelineage.tracker.segmentation.resampling import Frame, load
from livelineage.tracker.segmentation.survey import survey
from livelineage.tracker.segmentation.view import Field, View, segment
from livelineage.tracker.selection import select_device
from livelineage.tracker.settings import Settings
from livelineage.tracker.window import history
from livelineage.tracker.window.graph import propagate
from livelineage.tracker.window.layer import Layer
from livelineage.tracker.window.nodes import plausible
from livelineage.tracker.window.reporting import Reporter
from livelineage.tracker.window.scoring import Evidence, connect, node_features
from livelineage.tracker.window.step import FIRST_SPREADS, Step
from livelineage.tracker.window.window import LagWindow

StageTimer = Callable[[str], AbstractContextManager[Any]]
_FOLLOWING = 0.3  # share of the way to a frame's medians that the typical nucleus moves


class Tracker:
    """Follows nuclei through a stream of 2D or 3D frames.

    Parameters
    ----------
    voxel_size
        Micrometres along (z, y, x) or (y, x). Without it, 2D frames are tracked in pixels.
    settings
        Overrides of what is otherwise estimated from the frames.
    device
        `auto`, `cpu`, `cuda`, or what `select_device` returned.
    mask
        True where nuclei are tracked: of a frame's shape, or one plane for all planes.
    stage_timer
        Called with the name of each stage; the stage runs inside the context that it returns.
    models
        Classifiers to use in place of the shipped ones.
    """

    def __init__(
        self,
        voxel_size: Sequence[float] | None = None,
        *,
        settings: Settings | None = None,
        device: str | Device = "auto",
        mask: ArrayLike | None = None,
        stage_timer: StageTimer | None = None,
        models: Models | None = None,
    ) -> None:
        self._voxel_size = checked_voxel_size(voxel_size)
        self.settings = settings or Settings()
        self.device = select_device(device) if isinstance(device, str) else device
        self._mask = None if mask is None else np.array(mask, bool)
        self._stage: StageTimer = stage_timer or nullcontext
        self._models = models or shipped_models()
        self._window = LagWindow(self._models, self.settings.debris)
        self._reporter = Reporter(self._models.review)
        self._geometry: Geometry | None = None
        self._population: Population | None = None
        self._usual, self._spreads = Usual(), FIRST_SPREADS
        self._time: float | None = None
        self._interval: float | None = None
        self._jumps = 0  # frames in a row that needed optical flow
        self._newest = np.zeros(0, NUCLEUS)
        self._finished = False

    def step(
        self,
        image: ArrayLike,
        time_s: float | None = None,
        offset_um: Sequence[float] = (0.0, 0.0, 0.0),
        channels: Sequence[ArrayLike] = (),
    ) -> FrameResult:
        """Track the next frame.

        `time_s` matters when the interval varies. `offset_um` is where the image's first voxel
        lies along z, y and x relative to the first frame's, which takes stage moves out.
        Each nucleus is also measured in the other `channels`, images of the same shape.
        """
        t = self._window.layers[-1].t + 1
        images = [np.asarray(each) for each in (image, *channels)]
        geometry, (volume, *others), offset = self._admit(images, t, time_s, offset_um)
        pace = self._advance_clock(time_s)
        field = Field(geometry.voxel_size, offset + geometry.corner, geometry.mask)
        detection = self.settings.detection
        with self._stage("filter"):
            frame = load(self.device, volume, geometry.voxel_size)
            population = self._typical_nucleus(frame, field)
            filtered = band_pass(self.device, frame, population.radii, detection.background)
        with self._stage("supervoxels"):
            view = segment(self.device, filtered, field, population, detection)
        with self._stage("fit"):
            motion = follow(self.device, view, self._prediction(pace), self._usual, self.settings)
        with self._stage("candidates"):
            found = find_candidates(self.device, view, motion.fit.owners, self._models.appearance)
        with self._stage("link"):
            self._observe(view, found, self._add_layer(view, found, motion, pace, offset))
        if others:
            with self._stage("channels"):
                self._measure(view, [load(self.device, v, geometry.voxel_size) for v in others])
        with self._stage("correct"):
            self._window.solve()
            self._adapt(view, motion)
            due = len(self._window.layers) - 1 > self.settings.window.lag
            removed = self._window.remove_background() if due else 0
        with self._stage("report"):
            layers = self._window.layers
            news, withdrawn, corrections = self._reporter.update(layers)
            *revised, nuclei = (
                self._reporter.rows(layers[i:], rows, geometry) for i, rows in enumerate(news)
            )
            levels = layers[-1].channels[news[-1]]
            final = (self._commit(geometry),) if due else ()
        self._newest = nuclei.copy()
        known = self._population is not None
        estimates = Estimates(
            background=filtered.background,
            noise=frame.noise,
            tau=detection.tau * filtered.noise,
            radius_um=population.radius * known,
            axial_radius_um=population.axial_radius * known * (not geometry.flat),
            signal_to_noise=population.peak / filtered.noise * known,
            supervoxels=len(view.supervoxels.peaks),
            fit_iterations=motion.fit.iterations,
            fit_deaths=motion.first_deaths,
            flow_used=motion.flow_used,
            background_removed=removed,
            corrections=corrections,
        )
        changes = np.concatenate([np.zeros(0, NUCLEUS), *revised])
        return FrameResult(t, nuclei, levels, final, changes, withdrawn, estimates)

    def predict(self, time_s: float | None = None) -> Nuclei:
        """The newest frame's nuclei, moved to where they should be at a later time.

        Without times, that is the next frame. Voxel coordinates refer to the newest image.
        """
        if self._geometry is None or self._finished:
            return np.zeros(0, NUCLEUS)
        rows, pace = self._newest.copy(), 1.0
        if time_s is not None and self._time is not None and self._interval:
            pace = max(time_s - self._time, 0) / self._interval
        for axis, move, size in zip("zyx", self._prediction(pace).moves.T, self._geometry.voxel_size, strict=True):
            rows[axis] += move
            rows[f"{axis}_voxel"] += move / size
        return rows

    def finish(self) -> tuple[FinalFrame, ...]:
        """End the run, and return the frames that were still provisional."""
        self._finished, final = True, []
        while self._geometry and len(self._window.layers) > 1:
            self._window.solve(closing=True)
            self._window.remove_background()
            self._reporter.update(self._window.layers)
            final.append(self._commit(self._geometry))
        return tuple(final)

    def _admit(
        self, images: list[NDArray[Any]], t: int, time_s: float | None, offset_um: Sequence[float]
    ) -> tuple[Geometry, list[NDArray[Any]], Floats]:
        """Check a frame before anything changes."""
        if self._finished:
            raise FrameError(f"frame {t} came after the run was finished")
        offset = np.array(offset_um, float)
        if offset.shape != (3,) or not np.isfinite(offset).all():
            raise FrameError(f"frame {t} has offset {offset_um}, not three finite lengths z, y, x")
        if time_s is not None and not np.isfinite(time_s):
            raise FrameError(f"frame {t} has time {time_s}, not a number of seconds")
        geometry = self._geometry or geometry_of(
            images[0].shape, self._voxel_size, self.settings.crop, self._mask
        )
        volumes = [geometry.cut(image, t) for image in images]
        self._geometry = geometry
        return geometry, volumes, offset * (not geometry.flat, 1, 1)

    def _advance_clock(self, time_s: float | None) -> float:
        """Return this interval over the last; 1 if either is unknown."""
        last, interval = self._interval, None
        if time_s is not None and self._time is not None and time_s > self._time:
            interval = time_s - self._time
        self._time, self._interval = time_s, interval
        return float(np.clip(interval / last, 0.02, 50)) if interval and last else 1.0

    def _typical_nucleus(self, frame: Frame, field: Field) -> Population:
        if not self._window.layers[-1].shown.any():
            settings, appearance = self.settings.detection, self._models.appearance
            trials = survey(self.device, frame, field, settings, appearance)
            best = max(trials, key=lambda trial: trial.merit, default=None)
            if best and (best.merit > 0.3 or not self._population):
                self._population = best.population
        # With no nucleus in sight, a peak that nothing reaches gives an empty frame.
        unknown = 8 * float(frame.voxel_size[2])
        return self._population or Population(unknown, unknown, peak=1e30)

    def _prediction(self, pace: float) -> Prediction:
        layer = self._window.layers[-1]
        nodes, past = layer.nodes.take(layer.shown), layer.history[layer.shown]
        # One jump does not foretell another, and a move foretells little of a much longer one.
        momentum = 0.8 * (self._jumps != 1) * min(pace, 2)
        moves = momentum * (past[:, history.TISSUE_MOVE] + 0.3 * past[:, history.OWN_MOVE])
        peaks, volumes = np.exp(nodes.measures[:, [PEAK, VOLUME]], dtype=np.float64).T
        return Prediction(layer.nodes.centres, np.flatnonzero(layer.shown), moves, nodes.covariances, peaks.copy(), volumes)

    def _add_layer(
        self, view: View, found: Candidates, motion: Motion, pace: float, offset: Floats
    ) -> Evidence:
        before = self._window.layers[-1]
        step = Step(
            view,
            before.nodes,
            before.graph.beliefs[:, 0].copy(),
            before.history,
            before.nodes.centres + motion.field,
            plausible(found),
            pace,
            self._spreads,
            np.array([motion.quality, motion.death_share, motion.flow_used]),
        )
        features = node_features(step, found, motion)
        nodes, graph, evidence = connect(
            self.device, self._models, step, before.graph, features, self.settings.window
        )
        propagate([before.graph, graph], 2)
        past = history.remember(nodes, graph, before.nodes, before.history, step.expected, view.radii)
        self._window.layers.append(Layer.of(before.t + 1, nodes, graph, past, view.radii, offset))
        self._spreads = step.usual[1]
        return evidence

    def _measure(self, view: View, channels: list[Frame]) -> None:
        layer = self._window.layers[-1]
        shapes = layer.nodes.centres, layer.nodes.covariances
        layer.channels = np.stack([brightness(self.device, view, c, *shapes) for c in channels], 1)

    def _adapt(self, view: View, motion: Motion) -> None:
        """Let the typical nucleus and the usual fit follow the newest frame."""
        layer = self._window.layers[-1]
        self._jumps = (self._jumps + 1) * motion.flow_used
        if len(motion.trust):
            self._usual = self._usual.after(motion)
        if self._population:
            weights = layer.graph.beliefs[:, 0] * wholeness(layer.nodes.margins)
            weights *= (layer.nodes.gaps == 0) & ~layer.removed
            followed = self._population.after(layer.nodes.traits, weights, _FOLLOWING)
            self._population = followed.overridden(self.settings.detection, view.image.flat)

    def _commit(self, geometry: Geometry) -> FinalFrame:
        self._window.settle_gaps()
        layers = self._window.layers
        nodes = np.flatnonzero(layers[1].shown)
        nodes = nodes[np.argsort(layers[1].ids[nodes])]
        rows = self._reporter.rows(layers, nodes, geometry)
        self._window.commit()
        return FinalFrame(layers[0].t, rows, layers[0].channels[nodes])

    def _observe(self, view: View, found: Candidates, evidence: Evidence) -> None:
        """Called once the newest layer is scored. Training collects its examples here."""
