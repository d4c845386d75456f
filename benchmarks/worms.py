"""The curated embryos: list those that train the `c-elegans` preset, or alter one for a test."""

import argparse
from pathlib import Path

import pandas as pd

from livelineage import sulston

HELD_OUT = ("CD011505_end1red_bright", "wormguides")
_MEASURES = ["z", "y", "x", "radius"]


def split(folder: Path) -> tuple[list[Path], list[Path]]:
    """The training and the test embryos: those held out by name, and every fifth of the rest."""
    files = sorted(folder.glob("*.csv.gz"))
    others = [file for file in files if embryo(file) not in HELD_OUT]
    training = [file for number, file in enumerate(others, 1) if number % 5]
    return training, [file for file in files if file not in training]


def embryo(file: Path) -> str:
    """The embryo's name."""
    return file.name.removesuffix(".csv.gz")


def slowed(table: pd.DataFrame, pace: float) -> pd.DataFrame:
    """The same development at another pace, with places interpolated."""
    frames = dict(iter(table.set_index("name").groupby("t")))
    first, slow = min(frames), []
    for t in range(int((max(frames) - first) / pace) + 1):
        whole, part = divmod(first + t * pace, 1)
        now = frames[int(whole)].assign(t=t)
        later = frames.get(int(whole) + 1, now)[_MEASURES].reindex(now.index).fillna(now)
        now[_MEASURES] += part * (later - now[_MEASURES])
        slow.append(now.reset_index())
    return pd.concat(slow)


def arrested(table: pd.DataFrame, founder: str, cells: int = 50) -> pd.DataFrame:
    """From this many cells on, a founder's descendants each follow one of their own, undivided."""
    counts = table.groupby("t").size()
    start = counts.index[counts >= cells][0]
    names = table["name"][table["t"] == start]
    stuck = {name for name in names if founder in sulston.ancestry(name)}
    heirs = {name: stuck.intersection(sulston.ancestry(name)) for name in table["name"].unique()}
    table = table.sort_values(["t", "name"])
    table["name"] = [min(heirs[name], default=name) for name in table["name"]]
    return table.drop_duplicates(["t", "name"])


def main() -> None:
    """Print the training embryos' files, or an altered embryo's table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the folder of embryos, or one embryo to alter")
    parser.add_argument("--pace", type=float, default=1.0)
    parser.add_argument("--arrest", metavar="CELL", help="whose descendants stop dividing")
    args = parser.parse_args()
    if args.path.is_dir():
        print(*split(args.path)[0], sep="\n")
        return
    table = pd.read_csv(args.path)
    table = arrested(table, args.arrest) if args.arrest else table
    print(slowed(table, args.pace).to_csv(index=False), end="")


if __name__ == "__main__":
    main()
