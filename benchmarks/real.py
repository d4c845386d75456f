"""Measure accuracy and robustness on the real movies. The last line printed is JSON."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree
from tracking import score, track

from livelineage.acquisition.readers import open_movie
from livelineage.tracker.results import Nuclei

# Model-labelled from the images: the daughters' first frame, and the pixel between them.
HACAT_DIVISIONS = Path(__file__).with_name("hacat-divisions.csv")
HACAT_SECOND_HALF = 103
FLY_VOXEL = (2.03, 0.406, 0.406)
SHIFT, EVENT = 26, 15  # pixels, and the frame at which the shift or the blank comes


def read(folder: Path) -> NDArray[Any]:
    """A whole movie."""
    return np.stack([frame.image for frame in open_movie([str(folder / "images")], (1, 1, 1))])


def links(rows: Nuclei) -> NDArray[np.float64]:
    """Each link's frame (spread far apart) and the voxel coordinates of its two ends."""
    order = np.argsort(rows["id"])
    children = rows[rows["parent_id"] >= 0]
    parents = rows[order[np.searchsorted(rows["id"], children["parent_id"], sorter=order)]]
    ends = [each[f"{axis}_voxel"] for each in (parents, children) for axis in "zyx"]
    return np.stack([1000.0 * children["t"], *ends], 1)


def kept(wanted: NDArray[np.float64], found: NDArray[np.float64]) -> float:
    """The share of links that were found again, each coordinate within three voxels."""
    return float((cKDTree(found).query(wanted, p=np.inf)[0] < 3).mean())


def divisions(rows: Nuclei) -> NDArray[np.float64]:
    """Each division's first frame of daughters, and their midpoint."""
    daughters = np.sort(rows[rows["division_confidence"] > 0], order="parent_id")
    return np.stack([daughters[name].reshape(-1, 2).mean(axis=1) for name in "tzyx"], 1)


def census(rows: Nuclei) -> dict[str, Any]:
    """Figures that need no truth."""
    return {
        "nuclei": np.quantile(np.bincount(rows["t"]), (0, 0.5, 1)).tolist(),
        "linked": float((rows["parent_id"][rows["t"] > 0] >= 0).mean()),
        "divisions": len(divisions(rows)),
    }


def drosophila(images: NDArray[Any]) -> dict[str, Any]:
    """Compare the links with those found after changes that should not matter."""
    rows, width = track(images, FLY_VOXEL), images.shape[-1]
    plain = links(rows)
    mirrored = links(track(images[..., ::-1], FLY_VOXEL))
    mirrored[:, [3, 6]] = width - 1 - mirrored[:, [3, 6]]

    # A narrower view slides across the movie, so only links in the part seen throughout count.
    jumping = [*images[:EVENT, ..., :-SHIFT], *images[EVENT:, ..., SHIFT:]]
    shifted = track(jumping, FLY_VOXEL)
    shifted["x_voxel"] += SHIFT * (shifted["t"] >= EVENT)
    seen = ((plain[:, [3, 6]] > SHIFT + 5) & (plain[:, [3, 6]] < width - SHIFT - 6)).all(axis=1)
    across = seen & (plain[:, 0] == 1000 * EVENT)

    blanked = track([*images[:EVENT], 0 * images[EVENT], *images[EVENT + 1 :]], FLY_VOXEL)
    before, after = (blanked["track_id"][blanked["t"] == EVENT + step] for step in (-1, 1))
    return census(rows) | {
        "rescaled": kept(plain, links(track(0.37 * images + 1234, FLY_VOXEL))),
        "mirrored": kept(plain, mirrored),
        "across_shift": kept(plain[across], links(shifted)),
        "after_blank": float(np.isin(before, after).mean()),
    }


def hacat(images: NDArray[Any]) -> dict[str, Any]:
    """Divisions in the second half count if within one frame and 15 pixels of a label."""
    rows, labels = track(images, None), np.loadtxt(HACAT_DIVISIONS, delimiter=",", skiprows=1)
    found = divisions(rows)[:, [0, 2, 3]]
    found = found[found[:, 0] >= HACAT_SECOND_HALF]
    misses = (np.abs(labels[:, None] - found) / (1, 15, 15)).max(axis=2)
    right = int((misses.min(axis=1, initial=np.inf) <= 1).sum())
    f1 = 2 * right / (len(found) + len(labels))
    return census(rows) | {"labelled": len(labels), "called": len(found), "right": right, "f1": f1}


def main() -> None:
    """Track each movie with default settings."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds drosophila, organoid, hacat and polecells")
    parser.add_argument("--scorer", type=Path, required=True, help="the suite's score.py")
    args = parser.parse_args()
    organoid = track(read(args.data / "organoid"), (2, 0.26, 0.26))
    figures = {
        "drosophila": drosophila(read(args.data / "drosophila")),
        "organoid": census(organoid)
        | score(args.scorer, args.data / "organoid/truth.csv", organoid),
        "hacat": hacat(read(args.data / "hacat")),
        "polecells": census(track(read(args.data / "polecells"), (1, 1, 1))),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
