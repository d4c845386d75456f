"""Fitting networks by gradient descent."""

import numpy as np
from numpy.typing import NDArray

from livelineage.classifiers.network import Network, Table, sigmoid


def untrained(features: Table, widths: tuple[int, ...], rng: np.random.Generator) -> Network:
    """A network scaled to these features, whose outputs start near zero."""
    sizes = (features.shape[1], *widths)
    weights = [
        rng.normal(0, (2 / size) ** 0.5, (size, width)).astype(np.float32)
        for size, width in zip(sizes, widths, strict=False)
    ]
    weights[-1] *= 0.1
    return Network(
        features.mean(axis=0, dtype=np.float64).astype(np.float32),
        features.std(axis=0, dtype=np.float64).astype(np.float32) + np.float32(0.02),
        tuple(weights),
        tuple(np.zeros(width, np.float32) for width in widths),
    )


class Learner:
    """Changes a network in place, by Adam with weight decay."""

    def __init__(self, network: Network, decay: float = 0.02) -> None:
        self.network, self._decay = network, decay
        self._parameters = (*network.weights, *network.biases)
        self._means = [np.zeros_like(p) for p in self._parameters]
        self._squares = [np.zeros_like(p) for p in self._parameters]
        self._inputs: list[Table] = []
        self._steps = 0

    def forward(self, standardised: Table) -> Table:
        """The outputs for a batch, remembering what `learn` needs."""
        values, self._inputs = standardised, []
        for layer, weights in enumerate(self.network.weights):
            if layer:
                np.maximum(values, 0, out=values)
            self._inputs.append(values)
            values = values @ weights
            values += self.network.biases[layer]
        return values

    def learn(self, gradient: NDArray[np.floating], rate: float) -> None:
        """Step against the loss's gradient with respect to the last outputs."""
        # Vanishing gradients turn into subnormal numbers, which are very slow.
        rows = np.flatnonzero(
            np.abs(gradient).max(axis=1, initial=0) > 1e-4 * np.abs(gradient).max(initial=0)
        )
        error = gradient[rows].astype(np.float32)
        count = len(self._inputs)
        gradients: list[Table] = [error] * (2 * count)
        for layer in reversed(range(count)):
            inputs = self._inputs[layer][rows]
            gradients[layer], gradients[count + layer] = inputs.T @ error, error.sum(axis=0)
            if layer:
                error = (error @ self.network.weights[layer].T) * (inputs > 0)
        self._steps += 1
        unbiased = (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for parameter, change, mean, square in zip(
            self._parameters, gradients, self._means, self._squares, strict=True
        ):
            mean += 0.1 * (change - mean) + 1e-20
            square += 0.01 * (change**2 - square) + 1e-20
            parameter *= 1 - rate * self._decay * (parameter.ndim == 2)
            parameter -= rate * unbiased * mean / (np.sqrt(square) + 1e-8)


def schedule(peak: float, progress: float) -> float:
    """A learning rate that rises briefly and then falls to zero."""
    return peak * min(0.05 + 20 * progress, 1 - progress)


def fit_logistic(
    network: Network,
    features: Table,
    labels: Table,
    weights: Table,
    steps: int,
    rng: np.random.Generator,
    rate: float = 4e-3,
) -> None:
    """Fit each output to its column of 0 to 1 labels; NaN marks one that is unknown.

    Rows are drawn in proportion to their `weights`.
    """
    learner, batch = Learner(network), 512
    cumulative = np.cumsum(weights, dtype=np.float64)
    for step in range(steps):
        rows = np.searchsorted(cumulative, np.sort(rng.random(batch)) * cumulative[-1])
        outputs = learner.forward(network.standardise(features[rows]))
        errors = np.nan_to_num(sigmoid(outputs) - labels[rows])
        learner.learn(errors / batch, schedule(rate, step / steps))
