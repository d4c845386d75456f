"""Puts an export in its place only when it is whole."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from livelineage.errors import RunError
from livelineage.export.formats import LAYOUTS, Format, Layout
from livelineage.picture import PICTURE
from livelineage.store.schema import LOCK, MASK, MASKS, PRESET

SIGNATURE = "Written by livelineage export"
"""Marks a companion file as one that may be replaced."""
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_RUN_FILES = re.compile(
    "|".join([r".*\.sqlite(-\w+)?", *map(re.escape, (LOCK, MASK, MASKS, PRESET, PICTURE))]), re.I
)


@contextmanager
def staged(
    target: Path, layout: Layout, run: Path, notes: list[str], *, overwrite: bool
) -> Iterator[Path]:
    """Yield the path to write. Files written beside it are companions, and move with it."""
    try:
        _check(target, layout, run, overwrite)
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(".partial", ".export-", target.parent))
        new, old = stage / "new" / target.name, stage / "old"
        try:
            new.parent.mkdir()
            yield new
            _check(target, layout, run, overwrite)  # a long export gives time for a file to appear
            _move(new, target, old)
            for companion in new.parent.iterdir():
                _accompany(companion, target.with_name(companion.name), notes)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        raise RunError(f"cannot write {target}: {error.strerror or error}") from error


def staged_file(target: Path, run: Path, *, overwrite: bool) -> AbstractContextManager[Path]:
    """The same for any single file."""
    return staged(target, LAYOUTS[Format.CSV], run, [], overwrite=overwrite)


def _check(target: Path, layout: Layout, run: Path, overwrite: bool) -> None:
    inside = target.resolve().is_relative_to(run.resolve())
    parts = target.resolve().relative_to(run.resolve()).parts if inside else ()
    if (parts and _RUN_FILES.fullmatch(parts[0])) or target.name.startswith("run.sqlite"):
        raise RunError(f"{target} is named like one of a run's own files; choose another name")
    if not target.exists():
        return
    if layout.members is None and not target.is_file():
        raise RunError(f"{target} is not a regular file")
    if layout.members is not None:
        if not target.is_dir():
            raise RunError(f"{target} is a file, and this format is a folder; choose another name")
        names = {path.name for path in target.iterdir()} - _LITTER
        if not names:
            return
        foreign = sorted(name for name in names if not re.fullmatch(layout.members, name))
        # An image in OME-Zarr has the members of exported labels, but for their table.
        if foreign or ("0" in names and "nuclei.csv" not in names):
            raise RunError(
                f"{target} holds {(foreign or ['an image'])[0]}, which is no part of such an "
                "export, so it is never replaced; choose another name"
            )
    if not overwrite:
        raise RunError(f"{target} already exists; pass --overwrite to replace it")


def _move(new: Path, target: Path, old: Path) -> None:
    if new.is_file():
        with new.open("rb+") as file:
            os.fsync(file)
    elif target.exists():
        target.rename(old)
    new.replace(target)


def _accompany(new: Path, target: Path, notes: list[str]) -> None:
    if target.exists():
        with target.open("rb") as file:
            if SIGNATURE.encode() not in file.read(1024):
                notes.append(f"{target} belongs with the export, but another file has that name.")
                return
    new.replace(target)
