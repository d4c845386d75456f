"""Tells an input's format, and opens it with that format's reader."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from livelineage.acquisition.readers.errors import InputError, reading
from livelineage.acquisition.readers.files import expand, image_files, refuse_foreign
from livelineage.acquisition.readers.growing import Folder
from livelineage.acquisition.readers.mmstack import MMStackSource, find_stacks
from livelineage.acquisition.readers.naming import arrange
from livelineage.acquisition.readers.ndtiff import NDTiffSource, find_indices
from livelineage.acquisition.readers.series import Series, open_file
from livelineage.acquisition.readers.source import Choices, Source
from livelineage.acquisition.readers.tgmm import ANISOTROPY, TgmmConfig, is_tgmm_config
from livelineage.acquisition.readers.watch import Watch
from livelineage.acquisition.tiff.source import spans_files

_ZARR_MARKS = (".zgroup", ".zarray", "zarr.json")
_HDF5 = (".h5", ".hdf5")


def open_source(inputs: Sequence[str], choices: Choices, watch: Watch | None) -> Source:
    """Raises InputError, naming the format if it is one that is not read."""
    path = Path(inputs[0]).expanduser() if len(inputs) == 1 else None
    config = TgmmConfig(path) if path and is_tgmm_config(path) else None
    if config:
        source = _open_files(config.images, choices, watch)
        return _with_anisotropy(source, config)
    if watch:
        return _watch(inputs, path, choices, watch)
    if path and path.exists() and (whole := _open_container(path, choices)):
        return whole
    if path and path.is_file():
        refuse_foreign([path])
        return _open_stacks([path], choices) or open_file(path, choices)
    return _open_files(lambda: image_files(inputs, expand(inputs)), choices, None)


def _open_container(path: Path, choices: Choices) -> Source | None:
    """The formats that are more than their image files."""
    if find_indices(path):
        with reading(str(path), NDTiffSource.kind):
            return NDTiffSource(path, choices)
    if any((path / mark).exists() for mark in _ZARR_MARKS):
        from livelineage.acquisition.readers.omezarr import ZarrSource

        with reading(str(path), ZarrSource.kind):
            return ZarrSource(path, choices)
    if description := _find_bdv(path):
        from livelineage.acquisition.readers.bdv import BdvSource

        with reading(str(description), BdvSource.kind):
            return BdvSource(description, choices)
    if path.is_dir() and path.suffix.lower() in (".n5", ".sldy"):
        refuse_foreign([path])
    return None


def _find_bdv(path: Path) -> Path | None:
    if path.is_dir():
        pairs = [file for file in path.glob("[!.]*.xml") if file.with_suffix(".h5").is_file()]
        return pairs[0] if len(pairs) == 1 and not any(path.glob("*.tif*")) else None
    if path.suffix.lower() in _HDF5 and not path.with_suffix(".xml").is_file():
        raise InputError(f"{path}: HDF5 is read only through BigDataViewer's XML; pass that file")
    if path.suffix.lower() in _HDF5:
        return path.with_suffix(".xml")
    return path if path.suffix.lower() == ".xml" else None


def _open_stacks(files: list[Path], choices: Choices) -> Source | None:
    if choices.axes is not None or not (stacks := find_stacks(files)):
        return None
    with reading(str(stacks[0]), MMStackSource.kind):
        return MMStackSource(stacks, files[0] if len(files) == 1 else None, choices)


def _open_files(find: Callable[[], list[Path]], choices: Choices, watch: Watch | None) -> Source:
    if watch:
        return watch.open(Folder(find, choices, watch).open)
    files = find()
    if stacks := _open_stacks(files, choices):
        return stacks
    first = min(files, key=lambda file: (len(file.name), file.name))
    if len(files) == 1:
        return open_file(first, replace(choices, pages_are_z=True))
    if first.suffix.lower() != ".klb" and spans_files(first):
        choices.notes.append(f"Reading the files that {first.name} lists as its movie.")
        return open_file(first, choices)
    return Series(arrange(files, choices.axes, choices.notes), choices)


def _watch(inputs: Sequence[str], path: Path | None, choices: Choices, watch: Watch) -> Source:
    if path is None or path.is_file():
        raise InputError("--watch takes one folder, or one glob in quotes")
    folder = Folder(lambda: image_files(inputs, expand(inputs)), choices, watch)

    def attempt(ended: bool) -> Source:
        if find_indices(path):
            with reading(str(path), NDTiffSource.kind):
                return NDTiffSource(path, choices, growing=not ended)
        if any((path / mark).exists() for mark in _ZARR_MARKS) or any(path.glob("*.h5")):
            raise InputError(
                f"{path}: Zarr and HDF5 do not show what is written yet, so they are not watched"
            )
        if any(path.glob("*_MMStack*")):
            raise InputError(
                f"{path}: a Micro-Manager stack is not watched; "
                "save as NDTiff or separate image files"
            )
        return folder.open(ended)

    return watch.open(attempt)


def _with_anisotropy(source: Source, config: TgmmConfig) -> Source:
    """The files' pixel size is kept, but as in TGMM the z step follows from the ratio."""
    anisotropy, scale = config.number(ANISOTROPY), source.scale
    if anisotropy is not None and anisotropy <= 0:
        raise InputError(f"{config.path}: {ANISOTROPY} must be more than 0")
    source.scale = replace(scale, z=None if anisotropy else scale.z, anisotropy=anisotropy)
    source.path = config.path
    return source
