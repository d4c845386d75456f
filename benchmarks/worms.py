"""Which curated embryos train the `c-elegans` preset, and which are kept for testing."""

from pathlib import Path

HELD_OUT = ("CD011505_end1red_bright", "wormguides")


def split(folder: Path) -> tuple[list[Path], list[Path]]:
    """The training and the test embryos: those held out by name, and every fifth of the rest."""
    files = sorted(folder.glob("*.csv.gz"))
    others = [file for file in files if embryo(file) not in HELD_OUT]
    training = [file for number, file in enumerate(others, 1) if number % 5]
    return training, [file for file in files if file not in training]


def embryo(file: Path) -> str:
    """The embryo's name."""
    return file.name.removesuffix(".csv.gz")
