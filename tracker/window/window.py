"""The last few frames, whose lineage is still open to correction."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from livelineage.classifiers.store import Models
from livelineage.tracker.arrays import sigmoid
from livelineage.tracker.settings import Debris
from livelineage.tracker.window.background import hysteresis, track_features
from livelineage.tracker.window.decoding import UNUSED, decode
from livelineage.tracker.window.graph import NEVER, Graph, propagate
from livelineage.tracker.window.layer import Layer

ROUNDS = 2  # for each frame; messages are kept, so they go on converging as the window slides


class LagWindow:
    """`layers[0]` is the last final frame, and the rest are provisional."""

    def __init__(self, models: Models, debris: Debris) -> None:
        self._models, self._debris = models, debris
        self.layers = [Layer.before_start()]

    def solve(self, *, closing: bool = False) -> None:
        """Update the beliefs and decode every provisional frame."""
        propagate([layer.graph for layer in self.layers], ROUNDS)
        for before, layer in pairwise(self.layers):
            layer.ways = decode(layer.graph, before.picked, before.graph.ends)
            layer.sources = np.append(layer.graph.edges[:, 0], -1)[np.maximum(layer.ways, -1)]
        # A stand-in that leads nowhere bridges nothing.
        heirs = np.zeros(0, np.int64)
        for layer in reversed(self.layers[1:]):
            if closing or layer is not self.layers[-1]:
                idle = layer.nodes.gaps > 0
                idle[heirs] = False
                layer.ways[idle], layer.sources[idle] = UNUSED, -1
            heirs = layer.sources[layer.sources >= 0]
        self._hand_down_removals(1)

    def remove_background(self) -> int:
        """Classify the oldest provisional frame's tracks; return how many are removed."""
        layer = self.layers[1]
        rows = np.flatnonzero(layer.picked)
        if self._debris.enabled and len(rows):
            scores = sigmoid(self._models.background(track_features(self.layers[1:], rows)))
            layer.removed[rows] = hysteresis(scores, layer.removed[rows], self._debris)
            self._hand_down_removals(2)
        return int(layer.removed.sum())

    def settle_gaps(self) -> None:
        """Move the oldest frame's stand-ins onto the line to where their nuclei are seen again."""
        misses, spans = np.zeros((0, 3)), np.zeros(0)
        for before, layer in reversed(list(pairwise(self.layers[1:]))):
            children = np.flatnonzero(layer.sources >= 0)
            children = children[before.nodes.gaps[layer.sources[children]] > 0]
            miss = layer.history[children, :3]
            span = before.nodes.gaps[layer.sources[children]] + 1.0
            if len(spans):
                unseen = layer.nodes.gaps[children] > 0
                miss[unseen], span[unseen] = misses[children[unseen]], spans[children[unseen]]
            misses, spans = np.zeros((len(before.nodes), 3)), np.ones(len(before.nodes))
            family = np.bincount(layer.sources[children], minlength=len(spans)).clip(1)
            np.add.at(misses, layer.sources[children], miss / family[layer.sources[children], None])
            spans[layer.sources[children]] = span
        if len(spans):
            nodes = self.layers[1].nodes
            shift = misses * (nodes.gaps / spans)[:, None]
            self.layers[1].nodes = replace(nodes, centres=nodes.centres + shift)

    def commit(self) -> None:
        """Make the oldest provisional frame final: its picks become certain."""
        del self.layers[0]
        layer = self.layers[0]
        count = len(layer.nodes)
        certain = np.where(layer.picked, 1 / NEVER**2, 0.0)
        edges = layer.graph.edges[:0]
        beliefs = layer.graph.beliefs
        layer.graph = Graph.of(np.full(count, -1), certain, np.ones(count), layer.graph.ends, edges, certain[:0])
        layer.graph.beliefs = beliefs

    def _hand_down_removals(self, first: int) -> None:
        for before, layer in pairwise(self.layers[first - 1 :]):
            layer.removed = np.append(before.removed, False)[layer.sources]
