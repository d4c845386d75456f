"""SALT's bottom-up evidence: shape, the DoG's decay along rays, and the generative mean field."""

from dataclasses import replace
from itertools import product

import numpy as np

from livelineage.tracker.arrays import Floats, Ints, table
from livelineage.tracker.segmentation.candidates import BRIGHTNESS
from livelineage.tracker.segmentation.moments import ball_variance
from livelineage.tracker.segmentation.profiles import responses
from livelineage.tracker.segmentation.view import View
from livelineage.tracker.window.nodes import Nodes

_RAYS = np.vstack([np.eye(3), -np.eye(3), np.array(list(product((-1, 1), repeat=3))) / 3**0.5])
_STATIONS = np.array([0.4, 0.8, 1.2, 1.6])  # semi-axes from the centre
_POINTS = np.vstack([np.zeros(3), (_RAYS[:, None] * _STATIONS[:, None]).reshape(-1, 3)])
_OUTLINE = 0.3  # share of the centre's response
_HEIGHT = 1.7  # of a nucleus's centre over its mean brightness


class Probe:
    """Points along rays through the principal axes of some nodes, placed at `centres`."""

    def __init__(self, view: View, nodes: Nodes, centres: Floats, rows: Ints):
        self._view, self._rows = view, rows
        self._centres = view.local(centres)
        shapes = (
            nodes.covariances / np.outer(view.radii, view.radii) / ball_variance(view.image.flat)
        )
        squares, axes = np.linalg.eigh(shapes)
        lengths = np.sqrt(squares.clip(0.04))
        self._whitening = (axes / lengths[:, None]).astype(np.float32)
        self._heights = _HEIGHT * np.exp(nodes.measures[:, BRIGHTNESS])
        reaches = _POINTS @ (axes * lengths[:, None])[rows].transpose(0, 2, 1)
        self._points = self._centres[rows, None] + reaches

    def _read(self, view: View) -> Floats:
        points = self._points.reshape(-1, 3)
        return responses(view, points).reshape(self._points.shape[:2])

    def rays(self) -> Floats:
        """The discriminative term's features, then a superquadric's exponent and misfit."""
        values = self._read(self._view)
        centre = np.maximum(values[:, :1], self._view.image.noise)
        decays = (values[:, 1:] / centre).clip(-2, 2).reshape(-1, len(_RAYS), len(_STATIONS))
        inside = np.minimum.accumulate((decays - _OUTLINE) / 0.4 + 0.5, axis=2).clip(0, 1)
        reach = np.log(0.4 * inside.sum(axis=2) + 0.2)
        axial, diagonal = reach[:, :6], reach[:, 6:]
        # A superquadric of exponent e reaches 3^(1/2 - 1/e) along its diagonals.
        inverse = 0.5 - (diagonal.mean(axis=1) - axial.mean(axis=1)) / np.log(3)
        misfit = np.hypot(axial.std(axis=1), diagonal.std(axis=1))
        return table(decays.mean(axis=1), decays.std(axis=1), inverse, misfit)

    def mean_field(self, neighbours: Ints, weights: Floats) -> Floats:
        """What each node adds to the light that its weighted `neighbours` already explain.

        The columns are the share of its own light that is there, and the gain in Laplace
        log-likelihood. The background is a free level.
        """
        view, rows = self._view, self._rows
        light = (
            self._read(replace(view, image=replace(view.image, response=view.image.smooth))) ** 2
        )
        near, weights = neighbours[rows], weights[rows]
        for slot in range(near.shape[1]):
            some = np.flatnonzero(weights[:, slot] > 0.02)
            others = near[some, slot]
            apart = (self._points[some] - self._centres[others, None]).astype(np.float32)
            glow = _glow(apart @ self._whitening[others])
            light[some] -= (weights[some, slot] * self._heights[others])[:, None] * glow
        own = _glow(_POINTS) - _glow(_POINTS).mean()
        light = (light - light.mean(axis=1, keepdims=True)) / self._heights[rows, None]
        gain = np.abs(light).mean(axis=1) - np.abs(light - own).mean(axis=1)
        return table(np.arcsinh(light @ own / (own @ own)), gain / np.abs(own).mean())


def _glow(offsets: Floats) -> Floats:
    """A nucleus's light at offsets in its own semi-axes, as the blur leaves it."""
    return np.asarray(np.exp(-0.9 * np.einsum("...i,...i->...", offsets, offsets)))
