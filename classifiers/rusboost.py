"""Training the background classifier. Only training needs imbalanced-learn."""

import numpy as np
from imblearn.ensemble import RUSBoostClassifier
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from livelineage.classifiers.boosting import BoostedTrees
from livelineage.classifiers.network import Table


def fit_rusboost(
    features: Table, labels: NDArray[np.bool_], held_out: NDArray[np.bool_], seed: int
) -> BoostedTrees:
    """Boost on balanced samples, and turn the votes into log-odds on the `held_out` rows."""
    booster = RUSBoostClassifier(
        DecisionTreeClassifier(max_depth=11, min_samples_leaf=20, max_features=0.2),
        n_estimators=60,
        learning_rate=0.05,
        random_state=seed,
    ).fit(features[~held_out], labels[~held_out])
    trees = [estimator.tree_ for estimator in booster.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.concatenate([np.stack([t.children_left, t.children_right], 1) for t in trees])
    children = np.where(children >= 0, children + np.repeat(roots, sizes)[:, None], -1)
    leanings = np.concatenate([2 * tree.value[:, 0, 1] - 1 for tree in trees])
    votes = leanings * np.repeat(booster.estimator_weights_[: len(trees)], sizes)
    splits = [
        np.concatenate([getattr(t, name) for t in trees]) for name in ("feature", "threshold")
    ]

    scores = BoostedTrees(roots, splits[0], splits[1], children, votes)(features[held_out])
    platt = LogisticRegression().fit(scores[:, None], labels[held_out])
    votes = votes * platt.coef_[0, 0] + platt.intercept_[0] / len(trees)
    return BoostedTrees(roots, splits[0], splits[1], children, votes)
