"""Score worm scenes with the defaults, with a preset, and after `livelineage refine`."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from accuracy import print_table
from speed import measure
from tracking import score

from livelineage import Run, open_movie
from livelineage.acquisition.updates import places
from livelineage.analysis import Forest, evaluate, match
from livelineage.classifiers.preset import load_preset
from livelineage.config import Config
from livelineage.curated import Lineage, read_lineage
from livelineage.recorder import Recorder
from livelineage.tracker import select_device, warm_up
from livelineage.tracker.neighbours import nearest_others

STAGES = (350, 550)


def track(scene: Path, folder: Path, config: Config) -> float:
    """As a server does. Returns the seconds a frame over the ten that are nearest 350 cells."""
    seconds, counts, device = [], [], select_device("cpu")
    warm_up(device, preset=config.preset)
    with open_movie([str(scene / "images")], channel=0) as movie:
        recorder = Recorder(folder, movie.info, config, device)
        for frame in movie:
            began = time.perf_counter()
            counts.append(len(recorder.add(frame).nuclei))
            seconds.append(time.perf_counter() - began)
        recorder.close("finished")
    return float(np.mean(np.take(seconds, np.argsort(np.abs(np.subtract(counts, 350)))[:10])))


def edits(run: Run, truth: Lineage, cells: int) -> str:
    """Detection and linking edits until the embryo has this many cells, if it nearly gets there."""
    if np.bincount(truth["t"]).max() < 0.95 * cells:
        return ""
    counted = evaluate(run, truth, up_to_cells=cells, challenge=False).edits
    return f"{counted.detection} + {counted.linking}"


def missed(run: Run, truth: Lineage) -> str:
    """How many nuclei are missed, and how many of those truly overlap their nearest neighbour."""
    lost = (match(Forest.of(truth), Forest.read(run)).matches < 0) & truth["scored"]
    distances, near = nearest_others(places(truth) + 1e3 * truth["t"][:, None] * (1, 0, 0), 1)
    overlap = distances[:, 0] < truth["radius"] + truth["radius"][near[:, 0]]
    return f"{lost.sum()} ({(lost & overlap).sum()})"


def main() -> None:
    """Print one table. Its times mean something only on an idle machine."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, nargs="+", help="folders with images/ and truth.csv")
    parser.add_argument("--scorer", type=Path, required=True, help="the suite's score.py")
    parser.add_argument("--preset", default="c-elegans")
    args = parser.parse_args()
    table = []
    for scene in args.scenes:
        truth = read_lineage(scene / "truth.csv")
        with tempfile.TemporaryDirectory() as scratch:
            runs = [Path(scratch, name) for name in ("defaults", "preset", "refined")]
            configs = Config(), Config(preset=load_preset(args.preset))
            times = [f"{track(scene, *pair):.3f} s" for pair in zip(runs, configs, strict=False)]
            refining = measure(
                sys.executable, "-m", "livelineage", "refine", runs[1], "--out", runs[2]
            )
            for run, spent in zip(
                map(Run, runs), [*times, f"{refining.seconds:.0f} s in all"], strict=True
            ):
                figures = score(args.scorer, scene / "truth.csv", run.nuclei())
                cells = [
                    f"{figures['errors']:.1f}",
                    f"{figures['division_f1']:.3f}",
                    missed(run, truth),
                ]
                cells += [edits(run, truth, stage) for stage in STAGES]
                table.append([scene.name, run.folder.name, *cells, spent])
    header = ["Scene", "Run", "Errors per 1,000", "Division F1", "Missed (overlapping)"]
    print_table([*header, *(f"Edits to {stage}" for stage in STAGES), "Time"], table)


if __name__ == "__main__":
    main()
