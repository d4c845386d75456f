"""Reaching a cluster, and telling its workers where a movie is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING

from livelineage.acquisition.readers import Movie, open_movie
from livelineage.errors import RunError

if TYPE_CHECKING:
    from distributed import Client

CONNECT_S = 10
RELEASE = version("livelineage")


@dataclass(frozen=True)
class Archive:
    """The arguments of `open_movie`, with absolute paths."""

    inputs: tuple[str, ...]
    voxel_size: tuple[float, float, float] | None = None
    interval_s: float | None = None
    axes: str | None = None
    channel: int | None = None
    position: int | None = None
    release: str = RELEASE

    def open(self) -> Movie:
        """Open it on this machine, which must run the same release."""
        *arguments, release = vars(self).values()
        if release != RELEASE:
            raise RunError(f"a worker runs livelineage {RELEASE}, and this machine {release}")
        return open_movie(*arguments)


@contextmanager
def connect(address: str) -> Iterator["Client"]:
    """Connect to a scheduler, or raise RunError."""
    try:
        from distributed import Client
    except ImportError:
        raise RunError("--cluster needs Dask: pip install 'livelineage[cluster]'") from None
    if not address.strip():  # Dask would start a cluster of its own
        raise RunError("no Dask scheduler is named; pass --cluster tcp://HOST:PORT")
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise RunError(f"no Dask scheduler answers at {address!r}: {error}") from None
    try:
        yield client
    finally:
        client.close()
