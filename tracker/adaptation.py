"""Keeping the tracker's idea of the nuclei true to the stream."""

import numpy as np

from livelineage.classifiers.network import Network
from livelineage.tracker.arrays import quantile, sigmoid
from livelineage.tracker.device.base import Device
from livelineage.tracker.memory import Memory
from livelineage.tracker.mixture.motion import Motion, Prediction
from livelineage.tracker.segmentation.candidates import NUCLEUS, PEAK, VOLUME, wholeness
from livelineage.tracker.segmentation.population import Population
from livelineage.tracker.segmentation.resampling import Frame
from livelineage.tracker.segmentation.survey import survey
from livelineage.tracker.segmentation.view import Field, View
from livelineage.tracker.settings import Detection
from livelineage.tracker.window import history

_FOLLOWING = 0.3  # share of the way to a frame's medians that the typical nucleus moves
_FEW = 5  # this few nuclei could be clusters, or the dirt that was there before the specimen
_CONVINCING = 0.35  # merit that a new size needs to replace one that was found before
_SETTLING = 10  # frames that the typical nucleus takes to forget the first survey's rough guess
LARGE = 1 << 25  # voxels from which it pays to keep the focus, and segment many frames at once
_PATIENCE = 128  # most frames between surveys while in doubt


def typical_nucleus(
    device: Device,
    memory: Memory,
    frame: Frame,
    field: Field,
    settings: Detection,
    appearance: Network,
) -> tuple[Population, Population]:
    """The frame's population and focus. While in doubt, survey ever more rarely."""
    known, doubts = memory.population, memory.doubts
    due = doubts > 1 and (doubts & (doubts - 1) == 0 or doubts % _PATIENCE == 0)
    if known is None or due:
        trials = survey(device, frame, field, settings, appearance)
        best = max(trials, key=lambda trial: trial.merit, default=None)
        if best and known:
            alike = [t for t in trials if abs(np.log(t.population.radius / known.radius)) < 0.35]
            bar = max([_CONVINCING, *(1.2 * trial.merit for trial in alike)])
            lost = not memory.layers[-1].shown.any() and best in alike
            best = best if best.merit > bar or lost else None
        if best:
            memory.population = memory.promised = memory.focus = best.population
    typical, focus, memory.promised = memory.promised, memory.focus, memory.population
    if typical and focus and memory.promised:
        steady = frame.pixels.size >= LARGE and memory.layers[-1].t >= _SETTLING
        if not (steady and focus.resembles(memory.promised)):
            memory.focus = memory.promised
        return typical, focus
    # With no nucleus in sight, a peak that nothing reaches gives an empty frame.
    radius = 8 * float(frame.voxel_size[2])
    unknown = Population(radius, radius, peak=1e30)
    return unknown, unknown


def prediction(memory: Memory, pace: float) -> Prediction:
    """Carry the newest frame's nuclei ahead by `pace` times the last interval."""
    layer = memory.layers[-1]
    nuclei = np.flatnonzero(layer.shown)
    nodes, past = layer.nodes, layer.history.take(nuclei, axis=0)
    # One jump does not foretell another, and a move foretells little of a much longer one.
    momentum = 0.8 * (memory.jumps != 1) * min(pace, 2)
    moves = momentum * (past[:, history.TISSUE_MOVE] + 0.3 * past[:, history.OWN_MOVE])
    peaks, volumes = (
        np.exp(nodes.measures[nuclei, column], dtype=np.float64) for column in (PEAK, VOLUME)
    )
    covariances = nodes.covariances.take(nuclei, axis=0)
    return Prediction(nodes.centres, nuclei, moves, covariances, peaks, volumes)


def adapt(memory: Memory, view: View, motion: Motion, settings: Detection) -> None:
    """Let the typical nucleus and the usual fit follow the newest frame."""
    layer = memory.layers[-1]
    memory.jumps = (memory.jumps + 1) * motion.flow_used
    if len(motion.trust):
        memory.usual = memory.usual.after(motion)
    if memory.population is None:
        return
    seen = (layer.nodes.gaps == 0) & ~layer.removed
    weights = layer.graph.beliefs[:, 0] * wholeness(layer.nodes.margins) * seen
    # Faint false picks can be many, and must not become the typical nucleus.
    heights = np.exp(layer.nodes.measures[:, PEAK]) / view.population.peak
    weights *= np.minimum(heights / 0.6, 1) ** 2 * sigmoid(layer.nodes.looks[:, NUCLEUS] + 2)
    followed = memory.population.after(layer.nodes.traits, weights, _FOLLOWING)
    memory.population = followed.overridden(settings, view.image.flat)
    looks = layer.nodes.looks[layer.shown & seen, NUCLEUS]
    doubtful = len(looks) < _FEW or quantile(looks, 0.5) < 1
    memory.doubts = (memory.doubts + 1) * bool(doubtful)
