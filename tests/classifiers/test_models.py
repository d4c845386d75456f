import numpy as np
import pytest

from livelineage.classifiers.arrays import to_arrays
from livelineage.classifiers.learning import fit_logistic, untrained
from livelineage.classifiers.rusboost import fit_rusboost
from livelineage.classifiers.store import Models, shipped_models


def rings(rng, count):
    """A rare class that no straight line separates."""
    features = rng.normal(50, 10, (count, 4)).astype(np.float32)
    return features, np.hypot(features[:, 0] - 50, features[:, 1] - 50) > 22


def test_a_network_learns_what_is_labelled_and_ignores_what_is_not():
    rng = np.random.default_rng(0)
    features, labels = rings(rng, 5000)
    known = np.where(rng.random(5000) < 0.5, labels, np.nan).astype(np.float32)[:, None]
    network = untrained(features, (16, 16, 1), rng)
    fit_logistic(network, features, known, np.ones(5000, np.float32), 3000, rng)
    features, labels = rings(rng, 2000)
    assert ((network(features)[:, 0] > 0) == labels).mean() > 0.98


def test_a_row_scores_the_same_in_any_company():
    network = shipped_models().link
    features = np.random.default_rng(0).normal(size=(1500, len(network.mean))).astype(np.float32)
    assert network(features)[1024:1057].tobytes() == network(features[1024:1057]).tobytes()
    assert network(features[:0]).shape == (0, 1)


def test_a_network_agrees_with_matrix_products():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(401, 7)).astype(np.float32) ** 5
    network = untrained(features, (13, 6, 5), rng)
    values = network.standardise(features)
    for weights, biases in zip(network.weights, network.biases, strict=True):
        biases += rng.normal(size=biases.shape)
        wanted = values @ weights + biases
        values = np.maximum(wanted, 0)
    np.testing.assert_allclose(network(features), wanted, atol=1e-4)
    with pytest.raises(ValueError, match="6 features"):
        network(features[:, :6])


def test_boosted_trees_give_calibrated_odds_for_a_rare_class():
    rng = np.random.default_rng(0)
    trees = fit_rusboost(*rings(rng, 6000), np.arange(6000) % 4 == 0, seed=0)
    features, labels = rings(rng, 5000)
    probabilities = 1 / (1 + np.exp(-trees(features)))
    assert ((probabilities > 0.5) == labels).mean() > 0.97
    assert probabilities.mean() == pytest.approx(labels.mean(), rel=0.15)


def test_models_are_stored_as_plain_arrays(tmp_path):
    shipped_models().save(tmp_path / "models.npz")
    for name, model in vars(Models.load(tmp_path / "models.npz")).items():
        np.testing.assert_equal(to_arrays(model), to_arrays(getattr(shipped_models(), name)))
