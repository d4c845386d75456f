"""Decides which axis of a file is time, z, channel and position."""

from dataclasses import dataclass

from livelineage.acquisition.readers.errors import InputError

# tifffile calls colour samples S, and Micro-Manager's positions R.
_MEANING = {letter: letter for letter in "TZCYX"} | {"S": "C", "R": "P", "P": "P"}
_UNLABELLED = "IQ"


@dataclass(frozen=True)
class Axes:
    """The meaning of each axis of a stack: T, Z, C, P, Y or X, or - for one of length 1."""

    letters: str
    shape: tuple[int, ...]

    def size(self, letter: str) -> int:
        """Length of an axis; 1 if the stack has none such."""
        return self.shape[self.letters.index(letter)] if letter in self.letters else 1

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """(z, y, x), or (y, x) for a single plane."""
        return tuple(self.size(letter) for letter in "ZYX" if letter in self.letters)

    @property
    def frame_order(self) -> list[int]:
        """The transposition that puts a frame in z, y, x order."""
        spatial = [letter for letter in self.letters if letter in "ZYX"]
        return [spatial.index(letter) for letter in "ZYX" if letter in spatial]

    def index(self, t: int, channel: int, position: int) -> list[int | slice]:
        """The index of one frame in the stack."""
        fixed = {"T": t, "C": channel, "P": position, "-": 0}
        return [fixed.get(letter, slice(None)) for letter in self.letters]


def resolve_axes(
    labels: str, shape: tuple[int, ...], stated: str | None, *, pages_are_z: bool = False
) -> Axes:
    """Take the user's `stated` axes, or else the file's `labels`. Never guess z or time."""
    long = [i for i, size in enumerate(shape) if size > 1 or labels[i] in "YX"]
    sizes = tuple(shape[i] for i in long)
    if stated is None:
        named = "".join(labels[i] for i in long)
        letters = _from_file(named, sizes, pages_are_z)
    else:
        letters = _from_user(stated, shape, long, pages_are_z)
    meaning = dict(zip(long, letters, strict=True))
    return Axes("".join(meaning.get(i, "-") for i in range(len(shape))), shape)


def _from_file(named: str, sizes: tuple[int, ...], pages_are_z: bool) -> str:
    meaning = _MEANING | dict.fromkeys(_UNLABELLED if pages_are_z else "", "Z")
    letters = "".join(meaning.get(letter, "?") for letter in named)
    if "?" in letters or len(set(letters)) < len(letters):
        colour = "C" * named.endswith("S")
        example = {
            3: f"ZYX{colour} for one volume or --axes TYX{colour} for a 2D movie",
            4: f"TZYX{colour}",
        }.get(len(sizes) - len(colour), "TZCYX")
        raise InputError(
            f"the file does not say what the axes of its {sizes} array are; pass --axes {example}"
        )
    return letters


def _from_user(stated: str, shape: tuple[int, ...], long: list[int], pages_are_z: bool) -> str:
    letters = "".join(_MEANING.get(letter, "?") for letter in stated.upper())
    if "?" in letters or len(set(letters)) < len(letters) or not {"Y", "X"} <= set(letters):
        raise InputError(
            f"--axes {stated} must name Y and X, and may name T, Z, C (channel) and P (position), "
            "each once"
        )
    if len(letters) == len(shape):
        letters = "".join(letters[i] for i in long)
    elif pages_are_z and len(letters) == len(long) + 1:
        letters = letters.removeprefix("T")  # time runs across the files
    if len(letters) != len(long) or not {"Y", "X"} <= set(letters):
        sizes = tuple(shape[i] for i in long)
        raise InputError(f"--axes {stated} does not fit an array of shape {sizes}")
    return letters
