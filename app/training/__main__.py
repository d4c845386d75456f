"""Train every model from a seed, and write the file that the tracker loads."""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from livelineage.training.recipe import train
from livelineage.training.studio import Studio

MOVIES_PER_SEED = 10_000  # movie seeds from 100,000 up are left for testing


def main() -> None:
    """Run the recipe."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the .npz file to write")
    parser.add_argument("--seed", type=int, choices=range(10), default=0)
    parser.add_argument("--movies", type=int, default=440)
    parser.add_argument("--frames", type=int, default=24)
    parser.add_argument(
        "--keep", type=Path, help="a folder that keeps the movies for the next time"
    )
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    first = arguments.seed * MOVIES_PER_SEED
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        seeds, rng = range(first, first + arguments.movies), np.random.default_rng(arguments.seed)
        train(Studio(folder, arguments.frames), seeds, rng).save(arguments.out)


if __name__ == "__main__":
    main()
