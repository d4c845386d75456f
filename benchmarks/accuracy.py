"""Score scenes with a known lineage, and with --parts show what each correction contributes."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from tracking import score, track

from livelineage.acquisition.readers import open_movie

PARTS: dict[str, dict[str, Any]] = {
    "Everything": {},
    "No optical flow": {"flow": {"enabled": False}},
    "No background classifier": {"debris": {"enabled": False}},
    "No divisions": {"window": {"divisions": False}},
    "No window (lag 0)": {"window": {"lag": 0}},
}
COLUMNS = {
    "errors": "Errors per 1,000",
    "linkage": "Linkage",
    "recall": "Recall",
    "precision": "Precision",
    "division_f1": "Division F1",
    "wrong_links": "Wrong links",
    "expected_wrong_links": "Expected from confidence",
    "wrong_in_least_confident": "In the least confident 5%",
}


def measure(scorer: Path, job: tuple[Path, str]) -> dict[str, float]:
    """Track one scene with one choice of parts."""
    scene, part = job
    movie = open_movie([str(scene / "images")])
    rows = track((frame.image for frame in movie), movie.info.voxel_size, **PARTS[part])
    return score(scorer, scene / "truth.csv", rows)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """Print Markdown."""
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def main() -> None:
    """Track every scene, on all cores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, nargs="+", help="folders with images/ and truth.csv")
    parser.add_argument("--scorer", type=Path, required=True, help="the suite's score.py")
    parser.add_argument("--parts", action="store_true", help="also leave out each part in turn")
    args = parser.parse_args()
    jobs = list(product(args.scenes, list(PARTS)[: None if args.parts else 1]))
    with ProcessPoolExecutor() as pool:
        figures = dict(zip(jobs, pool.map(partial(measure, args.scorer), jobs), strict=True))

    print_table(
        ["Scene", *COLUMNS.values()],
        [
            [s.name, *(f"{figures[s, 'Everything'][key]:.4g}" for key in COLUMNS)]
            for s in args.scenes
        ],
    )
    if args.parts:
        cell = "{errors:.0f} / {division_f1:.2f}"
        print_table(
            ["Errors per 1,000 / division F1", *(scene.name for scene in args.scenes)],
            [[part, *(cell.format(**figures[s, part]) for s in args.scenes)] for part in PARTS],
        )


if __name__ == "__main__":
    main()
