"""Variational Bayes for a Gaussian mixture over supervoxels (Bishop 2006, section 10.2).

All voxels of a supervoxel share one responsibility, so both steps need only its moments.
Lengths are in nuclear radii and weights in voxels of a typical nucleus.
"""

from dataclasses import dataclass
from math import exp, log, pi

import numpy as np

from livelineage.tracker.arrays import Flags, Floats, Ints, quantile
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.cpu import group
from livelineage.tracker.device.kernel import Array, inlined, kernel, team, teams
from livelineage.tracker.ellipsoids import diagonalise
from livelineage.tracker.neighbours import nearest
from livelineage.tracker.segmentation import moments
from livelineage.tracker.segmentation.moments import SQUARES, WEIGHT, ball_variance
from livelineage.tracker.settings import Mixture

CLAIMANTS = 4  # Gaussians that compete for each supervoxel
_REACH = 1.8  # radii from a typical Gaussian at which a supervoxel is as likely to be new
_LOG_TAU = log(2 * pi)


@dataclass(frozen=True)
class Gaussians:
    """A mixture."""

    weights: Floats
    means: Floats
    covariances: Floats


@dataclass(frozen=True)
class Fit:
    """A fitted mixture."""

    posterior: Gaussians
    """Weights are those of the data alone."""
    centroids: Floats
    """Where each Gaussian's data lie; for one without any, its prior mean."""
    owners: Ints
    """Each supervoxel's Gaussian, or -1 for a possible birth."""
    alive: Flags
    iterations: int


def newcomer_density(weights: Floats, flat: bool) -> float:
    """Log density of the uniform component that takes supervoxels far from every Gaussian."""
    variance = ball_variance(flat)
    share = quantile(weights, 0.5) / weights.sum()
    return float(np.log(share) - 1.5 * (log(2 * pi * variance) + 1) - _REACH**2 / variance / 2)


def fit_mixture(
    device: Device, sums: Floats, prior: Gaussians, flat: bool, settings: Mixture
) -> Fit:
    """Fit the supervoxels with these `sums`, starting from the prior."""
    count = len(prior.weights)
    if not count or not len(sums):
        empty = Gaussians(np.zeros(count), prior.means, prior.covariances)
        return Fit(empty, prior.means, np.full(len(sums), -1), np.zeros(count, bool), 0)
    claimants = nearest(prior.means, moments.centres(sums), CLAIMANTS)[1]
    claims, firsts = group(claimants.ravel(), count)
    # Before any data, the prediction stands in for them.
    gathered = np.zeros((count, SQUARES + 9))
    gathered[:, WEIGHT] = prior.weights
    gathered[:, 1:4] = prior.means
    gathered[:, SQUARES:] = prior.covariances.reshape(-1, 9)
    gathered[:, SQUARES:] += (prior.means[:, :, None] * prior.means[:, None]).reshape(-1, 9)
    gathered[:, 1:] *= gathered[:, :1]

    xp, up = device.xp, device.upload
    data, claimants_, claims_, firsts_, totals = map(
        up, (sums, claimants, claims, firsts, gathered)
    )
    belief = (up(prior.weights), up(prior.means), up(prior.covariances))
    strengths = (settings.alpha, settings.beta, settings.nu)
    shortest, longest = (
        r**2 * ball_variance(flat) for r in (settings.min_radius, settings.max_radius)
    )
    limits = (shortest, longest, settings.max_eccentricity**2)
    means, constants, moves = xp.zeros((count, 3)), xp.zeros(count), xp.zeros(count)
    matrices, shares = xp.empty((count, 4, 3, 3)), xp.zeros(claimants.shape)
    fitted = xp.full(count, -1.0)
    state = (means, matrices, constants)
    newcomer = newcomer_density(prior.weights, flat)

    device.run(_update, count, totals, *belief, *strengths, *limits, *state, moves, fitted)
    largest, settled = xp.full(settings.max_iterations + 1, np.inf), settings.tolerance**2
    constant = float(settings.alpha * prior.weights.sum()), newcomer, settled
    # A GPU is given every iteration without being waited for. Once settled, they change nothing.
    for i in range(settings.max_iterations):
        so_far = totals[:, WEIGHT].sum(keepdims=True), largest[i:]
        device.run(_expect, len(sums), data, claimants_, *state, *so_far, *constant, shares)
        device.run(_gather, count, data, shares, claims_, firsts_, totals)
        device.run(_update, count, totals, *belief, *strengths, *limits, *state, moves, fitted)
        largest[i + 1] = moves.max()
        if device.peek(largest[i + 1], np.inf) < settled:
            break

    iterations = 1 + int(np.cumprod(device.download(largest)[1:-1] >= settled).sum())
    gathered, shares = device.download(totals), device.download(shares)
    best = np.take_along_axis(claimants, shares.argmax(axis=1)[:, None], 1)[:, 0]
    owners = np.where(np.asfortranarray(shares).max(axis=1) > 0.5, best, -1)
    alive = np.bincount(owners[owners >= 0], minlength=count) > 0
    centroids = prior.means.copy()
    centroids[alive] = moments.centres(gathered[alive, :4])
    posterior = Gaussians(
        gathered[:, WEIGHT], device.download(means), device.download(matrices[:, 0])
    )
    return Fit(posterior, centroids, owners, alive, iterations)


@inlined
def _digamma(x: float) -> float:
    total = 0.0
    while x < 6:
        total -= 1 / x
        x += 1.0
    inverse = 1 / (x * x)
    return total + log(x) - 0.5 / x - inverse * (1 / 12 - inverse * (1 / 120 - inverse / 252))


@kernel
def _expect(
    start: int,
    stop: int,
    sums: Array,
    claimants: Array,
    means: Array,
    matrices: Array,
    constants: Array,
    data_weight: Array,
    last_move: Array,
    prior_weight: float,
    newcomer: float,
    settled: float,
    shares: Array,
) -> None:
    """Responsibilities: log rho = sum over voxels of w (constant - (x - m)' P (x - m) / 2)."""
    density = newcomer + _digamma(prior_weight + data_weight[0])
    for item in range(start + team(), 0 if last_move[0] < settled else stop, teams()):
        weight = sums[item, WEIGHT]
        outside = weight * density
        top = outside
        for slot in range(claimants.shape[1]):
            k = claimants[item, slot]
            shares[item, slot] = -1e300
            if k >= 0:
                spread = 0.0
                for i in range(3):
                    for j in range(3):
                        about = (
                            sums[item, SQUARES + 3 * i + j] - 2 * means[k, i] * sums[item, 1 + j]
                        )
                        spread += matrices[k, 1, i, j] * (
                            about + weight * means[k, i] * means[k, j]
                        )
                shares[item, slot] = weight * constants[k] - spread / 2
                top = max(top, shares[item, slot])
        total = exp(outside - top)
        for slot in range(claimants.shape[1]):
            shares[item, slot] = (
                exp(shares[item, slot] - top) if shares[item, slot] > top - 40 else 0.0
            )
            total += shares[item, slot]
        for slot in range(claimants.shape[1]):
            shares[item, slot] /= total


@kernel
def _gather(
    start: int, stop: int, sums: Array, shares: Array, claims: Array, firsts: Array, totals: Array
) -> None:
    for k in range(start + team(), stop, teams()):
        for column in range(totals.shape[1]):
            totals[k, column] = 0.0
        for i in range(firsts[k], firsts[k + 1]):
            item = claims[i] // CLAIMANTS
            share = shares[item, claims[i] % CLAIMANTS]
            if share > 1e-12:
                for column in range(totals.shape[1]):
                    totals[k, column] += share * sums[item, column]


@kernel
def _update(
    start: int,
    stop: int,
    totals: Array,
    prior_weights: Array,
    prior_means: Array,
    prior_covariances: Array,
    alpha: float,
    beta: float,
    nu: float,
    shortest: float,
    longest: float,
    eccentricity: float,
    means: Array,
    matrices: Array,
    constants: Array,
    moves: Array,
    fitted: Array,
) -> None:
    """The posterior. `matrices` hold covariance, expected precision and two for scratch."""
    for k in range(start + team(), stop, teams()):
        weight = totals[k, WEIGHT]
        moves[k] = 0.0
        if weight == fitted[k]:  # most Gaussians have their data after one iteration
            continue
        fitted[k] = weight
        beta0 = beta * prior_weights[k]
        nu0 = nu * prior_weights[k] + 3
        for i in range(3):
            mean = (beta0 * prior_means[k, i] + totals[k, 1 + i]) / (beta0 + weight)
            moves[k] += (mean - means[k, i]) * (mean - means[k, i])
            means[k, i] = mean
        for i in range(3):
            for j in range(3):
                scatter = totals[k, SQUARES + 3 * i + j] + nu0 * prior_covariances[k, i, j]
                scatter += beta0 * prior_means[k, i] * prior_means[k, j]
                scatter -= (beta0 + weight) * means[k, i] * means[k, j]
                matrices[k, 2, i, j] = scatter / (nu0 + weight)

        shape = matrices[k, 2]
        axes = matrices[k, 3]
        diagonalise(shape, axes)
        largest = min(max(max(shape[0, 0], shape[1, 1]), shape[2, 2]), longest)
        smallest = max(shortest, largest / eccentricity)
        constant = _digamma(alpha * prior_weights[k] + weight) - 1.5 * (
            _LOG_TAU + 1 / (beta0 + weight)
        )
        for i in range(3):
            shape[i, i] = min(max(shape[i, i], smallest), longest)
            constant += (
                _digamma((nu0 + weight - i) / 2) - log((nu0 + weight) * shape[i, i] / 2)
            ) / 2
        constants[k] = constant
        for i in range(3):
            for j in range(3):
                matrices[k, 0, i, j] = 0.0
                matrices[k, 1, i, j] = 0.0
                for axis in range(3):
                    matrices[k, 0, i, j] += axes[axis, i] * axes[axis, j] * shape[axis, axis]
                    matrices[k, 1, i, j] += axes[axis, i] * axes[axis, j] / shape[axis, axis]
