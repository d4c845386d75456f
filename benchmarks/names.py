"""Score names and expression on the embryos that were left out of the `c-elegans` preset."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from accuracy import print_table
from priors import track
from scipy.spatial.transform import Rotation
from worms import embryo, split

from livelineage import Run
from livelineage.acquisition.stream import intensity_column
from livelineage.acquisition.updates import places
from livelineage.analysis import Forest, match
from livelineage.classifiers.preset import Preset, load_preset
from livelineage.config import Config
from livelineage.curated import Lineage, read_lineage
from livelineage.export import export
from livelineage.naming import name_lineage

SURE = 0.9


def turned(lineage: Lineage, seed: int) -> Lineage:
    """In a random orientation, and mirrored if the seed is odd."""
    rows = lineage.copy()
    points = (-1) ** seed * Rotation.random(random_state=seed).apply(places(rows))
    rows["z"], rows["y"], rows["x"] = points.T
    return rows


def true_lineages(folder: Path, preset: Preset) -> None:
    """Name each test embryo from its curated positions and links."""
    table, totals = [], np.zeros(2)
    for seed, file in enumerate(split(folder)[1]):
        lineage = read_lineage(file)
        right = name_lineage(turned(lineage, seed), preset.part("atlas"))["name"] == lineage["name"]
        last = right[lineage["t"] == lineage["t"][-1]]
        totals += last.sum(), len(last)
        table.append([embryo(file), str(len(last)), f"{last.mean():.1%}", f"{right.mean():.1%}"])
    table.append(["All", f"{totals[1]:.0f}", f"{totals[0] / totals[1]:.1%}", ""])
    print_table(["Embryo", "Cells", "Right at the last frame", "In all frames"], table)


def from_images(scene: Path, run: Run, scratch: Path) -> list[str]:
    """A true nucleus that was not found counts as wrongly named."""
    truth, rows, info = read_lineage(scene / "truth.csv"), run.nuclei(), run.info
    matching = match(Forest.of(truth), Forest.of(rows))
    right = np.append(rows["name"], "")[matching.matches] == truth["name"]
    last, sure = truth["t"] == truth["t"][-1], rows["name_confidence"] >= SURE
    figures = [
        scene.name,
        str(last.sum()),
        f"{(matching.matches >= 0)[last].mean():.1%}",
        f"{right[last].mean():.1%}",
        f"{right.mean():.1%}",
        f"{np.append(right, False)[matching.owners][sure].mean():.1%} of {sure.mean():.0%}",
    ]
    if not info.channels:
        return [*figures, "", ""]
    export(run, scratch / "CD.csv")
    table = read_lineage(scratch / "CD.csv", info.voxel_size)
    exported = dict(zip(table[["name", "t"]].tolist(), table["expression"], strict=True))
    by_name = [exported.get(key, np.nan) for key in truth[["name", "t"]].tolist()]
    raw = np.append(rows[intensity_column(info.channels[0])], np.nan)[matching.matches]
    for levels in (np.array(by_name), raw):
        known = np.isfinite(levels)
        figures.append(f"{np.corrcoef(levels[known], truth['expression'][known])[0, 1]:.3f}")
    return figures


def cost(run: Run, preset: Preset) -> str:
    """The namer's processor time for a frame, over the last 20."""
    rows, seconds = run.nuclei(), []
    for part in (rows[rows["t"] <= rows["t"][-1] - 20], rows):
        began = time.process_time()
        name_lineage(part, preset.part("atlas"))
        seconds.append(time.process_time() - began)
    return f"{1000 * (seconds[1] - seconds[0]) / 20:.0f} ms"


def main() -> None:
    """Print a table for the curated lineages, and one for the scenes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, nargs="*", help="folders with images/ and truth.csv")
    parser.add_argument("--worms", type=Path, help="the folder of curated embryos")
    parser.add_argument("--preset", default="c-elegans")
    parser.add_argument("--cost", action="store_true", help="also time the namer")
    args = parser.parse_args()
    preset, table = load_preset(args.preset), []
    if args.worms:
        true_lineages(args.worms, preset)
    for scene in args.scenes:
        with tempfile.TemporaryDirectory() as scratch:
            track(scene, folder := Path(scratch, "run"), Config(preset=preset))
            run = Run(folder)
            table.append(from_images(scene, run, Path(scratch)))
            if args.cost:
                print(f"{scene.name}: naming takes {cost(run, preset)} a frame at the end")
    if table:
        header = ["Scene", "Cells", "Found", "Right at the last frame", "In all frames"]
        print_table([*header, f"Right at confidence {SURE}", "Expression", "Uncorrected"], table)


if __name__ == "__main__":
    main()
