"""The tracker: one frame in, that frame's nuclei out."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from livelineage.classifiers.arrays import from_arrays, to_arrays
from livelineage.classifiers.organism import Organism
from livelineage.classifiers.preset import Preset, load_preset
from livelineage.classifiers.store import Models, shipped_models
from livelineage.tracker.adaptation import adapt, prediction, typical_nucleus
from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.base import Device
from livelineage.tracker.errors import FrameError
from livelineage.tracker.intake import Geometry, checked_voxel_size, geometry_of
from livelineage.tracker.lookahead import Lookahead, NextFrame, Recipe, StageTimer
from livelineage.tracker.memory import Memory
from livelineage.tracker.mixture.disputes import settle_disputes
from livelineage.tracker.mixture.motion import Motion, follow
from livelineage.tracker.organism.pedigree import inherit
from livelineage.tracker.organism.terms import Terms
from livelineage.tracker.outlines import draw_labels, outline
from livelineage.tracker.reporting import describe, label
from livelineage.tracker.results import Estimates, FinalFrame, FrameResult, Nuclei
from livelineage.tracker.sampler.search import search
from livelineage.tracker.segmentation.candidates import Candidates, find_candidates
from livelineage.tracker.segmentation.photometry import brightness
from livelineage.tracker.segmentation.resampling import Frame, load
from livelineage.tracker.segmentation.view import Field, View
from livelineage.tracker.selection import select_device
from livelineage.tracker.settings import Settings
from livelineage.tracker.window import window
from livelineage.tracker.window.history import remember
from livelineage.tracker.window.layer import Layer
from livelineage.tracker.window.nodes import plausible
from livelineage.tracker.window.scoring import Evidence, connect, node_features
from livelineage.tracker.window.step import Step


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
    lookahead
        Who segments frames before their turn, in place of another thread.
    stage_timer
        Called with the name of each stage; the stage runs inside the context that it returns.
    models
        Classifiers to use in place of the shipped ones.
    masks
        Give each final frame its `labels`.
    preset
        The organism's priors: `c-elegans`, or a file from `livelineage train`.
    """

    def __init__(
        self,
        voxel_size: Sequence[float] | None = None,
        *,
        settings: Settings | None = None,
        device: str | Device = "auto",
        mask: ArrayLike | None = None,
        lookahead: Lookahead | None = None,
        stage_timer: StageTimer | None = None,
        models: Models | None = None,
        masks: bool = False,
        preset: str | Preset | None = None,
    ) -> None:
        self._voxel_size = checked_voxel_size(voxel_size)
        self.settings = settings or Settings()
        self.device = select_device(device) if isinstance(device, str) else device
        self._mask = None if mask is None else np.array(mask, bool)
        self._stage: StageTimer = stage_timer or nullcontext
        preset = load_preset(preset) if isinstance(preset, str) else preset
        self._organism = organism = Organism.of(preset) if preset else None
        self._models = models or (organism and organism.models) or shipped_models()
        self._window = self.settings.window.resolved(organism is not None)
        self._masks = masks
        self._geometry: Geometry | None = None
        self._finished = False
        self._memory = Memory()
        self._lookahead = lookahead or NextFrame(self.device)

    @property
    def frames(self) -> int:
        """The number of frames tracked so far."""
        return self._memory.layers[-1].t + 1

    def step(
        self,
        image: ArrayLike,
        time_s: float | None = None,
        offset_um: Sequence[float] = (0.0, 0.0, 0.0),
        channels: Sequence[ArrayLike] = (),
        upcoming: ArrayLike | None = None,
    ) -> FrameResult:
        """Track the next frame.

        `time_s` matters when the interval varies. `offset_um` is where the image's first voxel
        lies along z, y and x relative to the first frame's, which takes stage moves out.
        Each nucleus is also measured in the other `channels`, images of the same shape.
        If the next image is already at hand, passing it as `upcoming` saves time and changes no
        result; it must stay unchanged until its own step.
        """
        self.device.bind()
        images = [np.asarray(each) for each in (image, *channels)]
        geometry, (volume, *others), offset = self._admit(images, time_s, offset_um)
        memory, models, settings = self._memory, self._models, self.settings
        pace, detection = memory.advance_clock(time_s), settings.detection
        frame = load(volume, geometry.voxel_size)
        view = self._segment(image, frame, geometry, offset)
        if memory.focus:
            self._lookahead.start(
                self.frames + 1, upcoming, Recipe(memory.focus, geometry, detection)
            )
        typical, filtered = view.population, view.image
        with self._stage("fit"):
            motion = follow(view, prediction(memory, pace), memory.usual, settings)
            settle_disputes(view.supervoxels, motion)
        with self._stage("candidates"):
            found = find_candidates(view, motion.fit.owners, models.appearance)
        with self._stage("link"):
            self._add_layer(view, found, motion, pace, offset)
        if others:
            with self._stage("channels"):
                self._measure(view, [load(other, geometry.voxel_size) for other in others])
        with self._stage("correct"):
            self._solve()
            adapt(memory, view, motion, detection)
            due = len(memory.layers) - 1 > settings.window.lag
            removed = self._remove_background() if due else 0
        with self._stage("report"):
            news, withdrawn, corrections = label(memory)
            *revised, memory.newest = (
                describe(memory.layers[i:], nodes, models.review, geometry)
                for i, nodes in enumerate(news)
                if len(nodes) or i == len(news) - 1
            )
            levels = memory.layers[-1].channels[news[-1]]
            final = (self._commit(geometry),) if due else ()
        known = memory.population is not None
        estimates = Estimates(
            background=filtered.background,
            noise=frame.noise,
            tau=detection.tau * filtered.noise,
            radius_um=typical.radius * known,
            axial_radius_um=typical.axial_radius * known * (not geometry.flat),
            signal_to_noise=typical.peak / filtered.noise * known,
            supervoxels=len(view.supervoxels.peaks),
            fit_iterations=motion.fit.iterations,
            fit_deaths=motion.first_deaths,
            flow_used=motion.flow_used,
            background_removed=removed,
            corrections=corrections,
        )
        nuclei = memory.newest.copy()
        changes = np.concatenate(revised) if revised else nuclei[:0]
        return FrameResult(self.frames - 1, nuclei, levels, final, changes, withdrawn, estimates)

    def predict(self, time_s: float | None = None) -> Nuclei:
        """The newest frame's nuclei, moved to where they should be at a later time.

        Without times, that is the next frame. Voxel coordinates refer to the newest image.
        """
        memory, pace = self._memory, 1.0
        if self._geometry is None or self._finished:
            return memory.newest[:0]
        if time_s is not None and memory.time_s is not None and memory.interval_s:
            pace = max(time_s - memory.time_s, 0) / memory.interval_s
        rows, moves = memory.newest.copy(), prediction(memory, pace).moves
        for axis, move, size in zip("zyx", moves.T, self._geometry.voxel_size, strict=True):
            rows[axis] += move
            rows[f"{axis}_voxel"] += move / size
        return rows

    def finish(self) -> tuple[FinalFrame, ...]:
        """End the run, and return the frames that were still provisional."""
        self._finished, final = True, []
        while self._geometry and len(self._memory.layers) > 1:
            self._solve(closing=True)
            self._remove_background()
            label(self._memory)
            final.append(self._commit(self._geometry))
        return tuple(final)

    def checkpoint(self) -> dict[str, NDArray[Any]]:
        """The tracker's state between two frames, as plain arrays."""
        return to_arrays(self._memory)

    def restore(self, checkpoint: Mapping[str, NDArray[Any]]) -> None:
        """Go on from the checkpoint of a tracker of this release, made with the same arguments."""
        self._memory, self._finished = from_arrays(Memory, checkpoint), False
        shape = self._memory.shape
        self._geometry = None if shape is None else self._geometry_of(tuple(shape.tolist()))

    def _geometry_of(self, shape: tuple[int, ...]) -> Geometry:
        return geometry_of(shape, self._voxel_size, self.settings.crop, self._mask)

    def _admit(
        self, images: list[NDArray[Any]], time_s: float | None, offset_um: Sequence[float]
    ) -> tuple[Geometry, list[NDArray[Any]], Floats]:
        """Check a frame before anything changes."""
        t, offset = self.frames, np.array(offset_um, float)
        if self._finished:
            raise FrameError(f"frame {t} came after the run was finished")
        if offset.shape != (3,) or not np.isfinite(offset).all():
            raise FrameError(f"frame {t} has offset {offset_um}, not three finite lengths z, y, x")
        if time_s is not None and not np.isfinite(time_s):
            raise FrameError(f"frame {t} has time {time_s}, not a number of seconds")
        geometry = self._geometry or self._geometry_of(images[0].shape)
        volumes = [geometry.cut(image, t) for image in images]
        self._geometry, self._memory.shape = geometry, np.array(geometry.shape)
        return geometry, volumes, offset * (not geometry.flat, 1, 1)

    def _segment(self, image: ArrayLike, frame: Frame, geometry: Geometry, offset: Floats) -> View:
        device, detection, t = self.device, self.settings.detection, self.frames
        field = Field(geometry.voxel_size, offset + geometry.corner, geometry.mask)
        with self._stage("survey"):
            looks = self._models.appearance
            typical, focus = typical_nucleus(device, self._memory, frame, field, detection, looks)
        recipe = Recipe(focus, geometry, detection)
        with self._stage("filter"):
            early = self._lookahead.take(t, image, recipe)
        return (early or recipe.apply(device, frame, self._stage)).seen_as(typical, field.corner)

    def _add_layer(
        self, view: View, found: Candidates, motion: Motion, pace: float, offset: Floats
    ) -> Evidence:
        memory, before = self._memory, self._memory.layers[-1]
        step = Step(
            view,
            before.nodes,
            before.graph.beliefs[:, 0].copy(),
            before.history,
            before.nodes.centres + motion.field,
            plausible(found),
            pace,
            memory.spreads,
            np.array([motion.quality, motion.death_share, motion.flow_used]),
        )
        features = node_features(step, found, motion)
        terms = None
        if self._organism:
            if before.prior:
                memory.clock.advance(self._organism.priors, memory.interval_s)
            terms = Terms(self._organism, memory.clock, step, before, found)
        nodes, graph, evidence = connect(
            self._models, step, before.graph, features, self._window, terms
        )
        past = remember(nodes, graph, before.nodes, before.history, step.expected, view.radii)
        memory.layers.append(Layer.of(before.t + 1, nodes, graph, past, view.radii, offset))
        memory.spreads = step.usual[1]
        if self._masks:
            memory.layers[-1].outlines = outline(view, found.hierarchy, step.targets)
        if not terms:
            return evidence
        memory.layers[-1].prior = terms.prior(len(nodes))
        return Evidence(terms.features, evidence.edges, terms.offsets)

    def _solve(self, *, closing: bool = False) -> None:
        layers, clock = self._memory.layers, self._memory.clock
        priors = self._organism.priors if self._organism else None
        improve = partial(search, layers, self._window.moves or 0, priors, clock)
        window.solve(layers, improve, closing=closing)
        if priors:
            inherit(layers)
            if not closing:
                clock.observe(priors, int(layers[-1].shown.sum()), layers[-1].radii[1])

    def _measure(self, view: View, channels: list[Frame]) -> None:
        layer = self._memory.layers[-1]
        shapes = layer.nodes.centres, layer.nodes.covariances
        layer.channels = np.stack([brightness(view, c, *shapes) for c in channels], 1)

    def _remove_background(self) -> int:
        debris = self.settings.debris
        return window.remove_background(self._memory.layers, self._models.background, debris)

    def _commit(self, geometry: Geometry) -> FinalFrame:
        layers = self._memory.layers
        window.settle_gaps(layers)
        nodes = np.flatnonzero(layers[1].shown)
        nodes = nodes[np.argsort(layers[1].ids[nodes])]
        rows = describe(layers, nodes, self._models.review, geometry)
        window.commit(layers)
        layer, draw = layers[0], None
        if layer.outlines:
            draw = partial(draw_labels, layer.outlines, layer.nodes, nodes, layer.offset, geometry)
        layer.outlines = None
        return FinalFrame(layer.t, rows, layer.channels[nodes], draw)
