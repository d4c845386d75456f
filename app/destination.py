"""Writes a user's file so that it appears only when whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from livelineage.errors import RunError


@contextmanager
def whole_file(file: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path to write, which becomes `file` if the block ends well."""
    if file.exists() and not file.is_file():
        raise RunError(f"{file} is not a regular file")
    if file.exists() and not overwrite:
        raise RunError(f"{file} already exists; pass --overwrite to replace it")
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(exist_ok=False)
        yield partial
        partial.replace(file)
    except OSError as error:
        raise RunError(f"cannot write {file}: {error.strerror or error}") from error
    finally:
        if partial.exists():
            partial.unlink()
