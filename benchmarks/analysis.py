"""Time evaluate, measure and report on a synthetic run of ten million nuclei, with peak memory.

Each is a whole process. The reference is the run itself with its positions shaken and 1% of its
nuclei left out. Needs Linux or macOS.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from exports import make_run
from speed import measure

from livelineage.export.csv import csv_table
from livelineage.export.job import Job
from livelineage.store import FrameRecord, Run


def shaken(run: Run) -> Iterator[FrameRecord]:
    """The frames of the reference."""
    rng = np.random.default_rng(1)
    for frame in run.frames():
        nuclei = frame.nuclei[rng.random(len(frame.nuclei)) > 0.01]
        for axis in "zyx":
            nuclei[axis] += rng.normal(0, 0.3, len(nuclei))
        yield replace(frame, nuclei=nuclei)


def main() -> None:
    """Print a line for each command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nuclei", type=int, default=10**7)
    parser.add_argument("--frames", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run, reference = Path(scratch, "run"), Path(scratch, "reference.csv")
        make_run(run, options.nuclei, options.frames)
        with csv_table(Job(Run(run), []), reference) as table:
            for frame in shaken(Run(run)):
                table.add(frame)
        print(f"{'command':10} {'seconds':>8} {'peak MB':>8}")
        side = "--surface=low-z"  # the nuclei fill the view, so they would have no depths
        for command, more in (("measure", side), ("report", side), ("evaluate", str(reference))):
            done = measure(sys.executable, "-m", "livelineage", command, run, more)
            print(f"{command:10} {done.seconds:8.1f} {done.peak_mb:8.0f}", flush=True)


if __name__ == "__main__":
    main()
