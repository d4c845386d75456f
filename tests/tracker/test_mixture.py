import numpy as np
import pytest
from scipy.special import digamma, softmax

from livelineage.tracker.mixture.fit import Gaussians, fit_mixture, newcomer_density
from livelineage.tracker.segmentation import moments
from livelineage.tracker.settings import Mixture


def clouds(rng, centres, weight):
    """Supervoxels as voxel positions and weights, and as sums."""
    voxels = [(c + rng.normal(0, 0.35, (40, 3)), weight * rng.random(40)) for c in centres]
    sums = np.zeros((len(voxels), moments.COLUMNS))
    for row, (x, w) in zip(sums, voxels, strict=True):
        row[: moments.VOLUME] = w.sum(), *w @ x, *((x.T * w) @ x).ravel()
    return voxels, sums


def reference_fit(voxels, prior, settings):
    """Bishop's equations 10.46 to 10.66, voxel by voxel, with one label for each supervoxel."""
    alpha0, beta0 = settings.alpha * prior.weights, settings.beta * prior.weights
    nu0 = settings.nu * prior.weights + 3

    def posterior(counts, centres, scatters):
        alpha, beta, nu = alpha0 + counts, beta0 + counts, nu0 + counts
        means = (beta0[:, None] * prior.means + counts[:, None] * centres) / beta[:, None]
        scales = []
        for k, miss in enumerate(centres - prior.means):
            inverse = nu0[k] * prior.covariances[k] + counts[k] * scatters[k]
            inverse += beta0[k] * counts[k] / beta[k] * np.outer(miss, miss)
            values, axes = np.linalg.eigh(inverse / nu[k])
            low, high = settings.min_radius**2 / 5, settings.max_radius**2 / 5
            low = max(low, min(values[-1], high) / settings.max_eccentricity**2)
            scales.append(np.linalg.inv(nu[k] * (axes * values.clip(low, high)) @ axes.T))
        return alpha, beta, nu, means, np.array(scales)

    alpha, beta, nu, means, scales = posterior(prior.weights, prior.means, prior.covariances)
    points, weights = (np.concatenate(part) for part in zip(*voxels, strict=True))
    for _ in range(settings.max_iterations):
        rho = np.zeros((len(voxels), len(alpha) + 1))
        for v, (x, w) in enumerate(voxels):
            rho[v, -1] = w.sum() * newcomer_density(prior.weights, flat=False)
            for k in range(len(alpha)):
                log_det = digamma((nu[k] - np.arange(3)) / 2).sum() + np.log(
                    8 * np.linalg.det(scales[k])
                )
                for offset, weight in zip(x - means[k], w, strict=True):
                    distance = 3 / beta[k] + nu[k] * offset @ scales[k] @ offset
                    density = (log_det - 3 * np.log(2 * np.pi) - distance) / 2
                    rho[v, k] += weight * (digamma(alpha[k]) - digamma(alpha.sum()) + density)
        shares = softmax(rho, axis=1)[:, :-1]
        held = (np.repeat(shares, 40, axis=0) * weights[:, None]).T + 1e-300
        centres = held @ points / held.sum(axis=1)[:, None]
        scatters = [np.cov(points.T, aweights=h / h.sum(), bias=True) for h in held]
        alpha, beta, nu, means, scales = posterior(held.sum(axis=1), centres, scatters)
    return held.sum(axis=1), means, np.linalg.inv(nu[:, None, None] * scales)


@pytest.mark.parametrize("weight", [0.02, 3])  # soft responsibilities, and nearly hard ones
@pytest.mark.parametrize("seed", range(3))
def test_the_fit_agrees_with_a_voxel_by_voxel_reference(device, seed, weight):
    rng = np.random.default_rng(seed)
    homes = rng.uniform(0, 4, (4, 3))
    voxels, sums = clouds(rng, np.repeat(homes, 3, axis=0) + rng.normal(0, 0.5, (12, 3)), weight)
    shapes = np.eye(3) * rng.uniform(0.02, 0.5, (4, 3, 1))
    prior = Gaussians(weight * rng.uniform(40, 80, 4), homes + rng.normal(0, 0.3, (4, 3)), shapes)
    settings = Mixture(max_iterations=6, tolerance=1e-12, max_eccentricity=1.5)
    found = fit_mixture(device, sums, prior, False, settings).posterior
    for ours, wanted in zip(
        vars(found).values(), reference_fit(voxels, prior, settings), strict=True
    ):
        np.testing.assert_allclose(ours, wanted, atol=1e-6)


def test_a_gaussian_without_data_dies_and_a_distant_supervoxel_is_left_for_a_birth(device):
    _, sums = clouds(np.random.default_rng(0), np.array([(0, 0, 0.3), (0, 9, 0)]), 3)
    prior = Gaussians(
        np.full(2, 60.0), np.array([(0.0, 0, 0), (0, 0, 5)]), np.stack([np.eye(3) / 5] * 2)
    )
    fit = fit_mixture(device, sums, prior, False, Mixture())
    assert fit.owners.tolist() == [0, -1]
    assert fit.alive.tolist() == [True, False]
