"""What the accuracy benchmarks share: tracking a movie, and scoring it with the suite's scorer."""

import csv
import importlib.util
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.analysis import Forest, match
from livelineage.curated import read_lineage
from livelineage.tracker import Settings, Tracker
from livelineage.tracker.device.cpu import Cpu
from livelineage.tracker.results import Nuclei


def track(
    images: Iterable[NDArray[Any]], voxel_size: Sequence[float] | None, **settings: Any
) -> Nuclei:
    """The final rows of a movie, tracked on one thread so that several can run at once."""
    tracker = Tracker(voxel_size, settings=Settings(**settings), device=Cpu(threads=1))
    final = [frame for image in images for frame in tracker.step(image).final]
    return np.concatenate([frame.nuclei for frame in [*final, *tracker.finish()]])


def score(scorer: Path, truth_file: Path, rows: Nuclei) -> dict[str, float]:
    """The suite's figures, and how well the confidence singles out wrong links."""
    spec = importlib.util.spec_from_file_location("scorer", scorer)
    if spec is None or spec.loader is None:
        raise SystemExit(f"{scorer} is not a Python file")
    suite = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(suite)
    with tempfile.NamedTemporaryFile("w", suffix=".csv", newline="") as file:
        csv.writer(file).writerows([rows.dtype.names or (), *rows.tolist()])
        file.flush()
        figures: dict[str, float] = suite.score(suite.load(truth_file), suite.load(file.name))

    found = Forest.of(rows, ["confidence"])
    matching = match(Forest.of(read_lineage(truth_file), ["scored"]), found)
    links = matching.found_links
    wrong, confidence = matching.false_links[links], found.columns["confidence"][links]
    doubtful = np.argsort(confidence, kind="stable")[: len(wrong) // 20]
    return figures | {
        "wrong_links": int(wrong.sum()),
        "expected_wrong_links": round(float((1 - confidence).sum())),
        "wrong_in_least_confident": round(wrong[doubtful].sum() / max(wrong.sum(), 1), 3),
    }
