"""Finds a movie's files, and refuses formats that are not read."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path

from livelineage.acquisition.readers.errors import InputError

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
SUFFIXES = (*TIFF_SUFFIXES, ".klb")
_FOREIGN = {
    suffix: name
    for name, suffixes in {
        "Zeiss CZI": ".czi",
        "Zeiss ZVI": ".zvi",
        "Nikon ND2": ".nd2",
        "Leica LIF": ".lif .lof .xlef",
        "Olympus": ".oib .oif .oir .vsi",
        "Imaris": ".ims",
        "DeltaVision or MRC": ".dv .r3d .mrc",
        "SlideBook": ".sld .sldy",
        "Volocity": ".mvd2",
        "Hamamatsu DCIMG": ".dcimg",
        "ICS": ".ics .ids",
        "N5": ".n5",
        "NIfTI": ".nii",
        "NRRD": ".nrrd",
        "NumPy": ".npy .npz",
        "MATLAB": ".mat",
        "video": ".avi .mp4 .mov .mkv",
        "PNG": ".png",
        "JPEG": ".jpg .jpeg .jp2",
        "raw binary": ".raw .stack .bin",
        "compressed archive": ".zip .gz .tar .7z",
    }.items()
    for suffix in suffixes.split()
}


def expand(inputs: Sequence[str]) -> list[Path]:
    """What some files, folders or globs stand for: a folder's content, and a glob's matches."""
    found: list[Path] = []
    for text in inputs:
        path = Path(text).expanduser()
        if path.is_dir():
            matches = list(path.iterdir())
        elif path.exists():
            matches = [path]
        elif not (matches := [Path(name) for name in glob.glob(str(path))]):  # noqa: PTH207
            raise InputError(f"{text}: no such file or folder, and no file matches it")
        found += (match for match in matches if not match.name.startswith("."))
    return list(dict.fromkeys(found))


def image_files(inputs: Sequence[str], found: list[Path]) -> list[Path]:
    """Those of the `found` files that are TIFF, or those that are KLB if they are more."""
    kinds = (
        [file for file in found if file.name.lower().endswith(suffixes)]
        for suffixes in (TIFF_SUFFIXES, ".klb")
    )
    if files := max(kinds, key=len):
        return files
    refuse_foreign(found)
    raise InputError(
        f"{inputs[0]}: no TIFF files (.tif or .tiff) or KLB files here; sub-folders are not read, "
        f"but a quoted glob can reach them, like '{Path(inputs[0], '*', '*.tif')}'"
    )


def refuse_foreign(files: Iterable[Path]) -> None:
    """Raise InputError if a file's name shows a format that is not read."""
    for file in sorted(files):
        if name := _FOREIGN.get(file.suffix.lower()):
            raise InputError(
                f"{file}: {name} files are not read; convert the movie to OME-TIFF or OME-Zarr, "
                "for instance with Fiji or bioformats2raw"
            )
