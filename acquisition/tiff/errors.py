"""How unusable input is reported."""

from collections.abc import Iterator
from contextlib import contextmanager

from livelineage.acquisition.stream import explain


class InputError(ValueError):
    """Images that cannot be read, or whose meaning is not clear."""


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Name the file or frame in any error: damaged files make decoders raise all sorts."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    except OSError as error:
        raise InputError(f"{what}: {error.strerror or error}") from error
    except Exception as error:
        raise InputError(f"{what}: truncated, damaged or not a TIFF ({explain(error)})") from error
