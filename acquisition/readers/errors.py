"""How unusable input is reported."""

from collections.abc import Iterator
from contextlib import contextmanager

from livelineage.acquisition.stream import explain


class InputError(ValueError):
    """Images that cannot be read, or whose meaning is not clear."""


class NotYetError(InputError):
    """A watched movie has no whole time point yet."""

    def __init__(self, reason: str, progress: object = None) -> None:
        super().__init__(reason)
        self.progress = progress
        """Anything that changes while files are being written."""


@contextmanager
def reading(what: str, kind: str = "a TIFF") -> Iterator[None]:
    """Name the file or frame in any error: damaged files make decoders raise all sorts."""
    try:
        yield
    except NotYetError:
        raise
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    except OSError as error:
        raise InputError(f"{what}: {error.strerror or error}") from error
    except Exception as error:
        raise InputError(f"{what}: truncated, damaged or not {kind} ({explain(error)})") from error
