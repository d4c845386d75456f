"""Draw the shipped models' precision-recall and calibration curves, on unseen movies."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score, precision_recall_curve

from livelineage.classifiers.store import shipped_models
from livelineage.tracker.arrays import sigmoid
from livelineage.tracker.segmentation.candidates import NUCLEUS
from livelineage.tracker.window.review import DIVIDES_SOON, RIGHT_PARENT, TRUE_DAUGHTER
from livelineage.training.episodes import examples
from livelineage.training.recipe import credulous
from livelineage.training.studio import Studio, Subject

FIRST_TEST_SEED = 200_000
# Label, model, output, and whether the curve is about the output's being false.
CURVES: list[tuple[str, Subject, int, bool]] = [
    ("Region is one nucleus", "appearance", NUCLEUS, False),
    ("Track is background", "background", 0, False),
    ("Called division is true", "review", TRUE_DAUGHTER, False),
    ("Divides soon", "review", DIVIDES_SOON, False),
    ("Parent is wrong", "review", RIGHT_PARENT, True),
]


def main() -> None:
    """Track the test movies once for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the picture to write")
    parser.add_argument("--movies", type=int, default=48)
    args = parser.parse_args()
    models, seeds = shipped_models(), range(FIRST_TEST_SEED, FIRST_TEST_SEED + args.movies)
    with tempfile.TemporaryDirectory() as folder:
        studio, collected = Studio(Path(folder)), {}
        for subject in dict.fromkeys(curve[1] for curve in CURVES):
            tracking = credulous(models) if subject == "background" else models
            collected[subject] = examples(studio.episodes(seeds, tracking, subject), subject)

    figure = Figure(figsize=(11, 5), layout="constrained")
    ranking, calibration = figure.subplots(1, 2)
    for label, subject, output, negated in CURVES:
        features, labels, _ = collected[subject]
        chance = sigmoid(getattr(models, subject)(features).reshape(len(features), -1)[:, output])
        known = np.isin(labels[:, output], (0, 1))
        truth, chance = labels[known, output] != negated, np.abs(negated - chance[known])
        precision, recall, _ = precision_recall_curve(truth, chance, drop_intermediate=True)
        area = average_precision_score(truth, chance)
        ranking.plot(recall, precision, label=f"{label}: {area:.2f} ({truth.mean():.1%})")
        calibration.plot(*calibration_curve(truth, chance, n_bins=8)[::-1], marker=".")
    ranking.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    ranking.legend(title="Average precision (share of cases)", loc="lower left")
    calibration.plot((0, 1), (0, 1), ":", color="grey")
    calibration.set(xlabel="Stated probability", ylabel="Observed frequency")
    figure.savefig(args.out, dpi=90)


if __name__ == "__main__":
    main()
