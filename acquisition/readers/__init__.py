"""Reads a movie in any of the formats of `docs/formats.md`, one frame at a time."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path

from livelineage.acquisition.readers.errors import InputError
from livelineage.acquisition.readers.movie import Movie
from livelineage.acquisition.readers.source import Choices
from livelineage.acquisition.readers.watch import Watch
from livelineage.acquisition.stream import ReadAs

__all__ = ["InputError", "Movie", "Watch", "open_movie"]

_Input = str | PathLike[str]


def open_movie(
    inputs: _Input | Sequence[_Input],
    voxel_size: Sequence[float] | None = None,
    interval_s: float | None = None,
    axes: str | None = None,
    channel: int | None = None,
    position: int | None = None,
    watch: Watch | None = None,
) -> Movie:
    """Open a file, a folder, a glob or several of them. The options are those of `track`.

    Only metadata is read, and InputError is raised if the movie's meaning is not clear. With
    `watch`, this waits for the first time point to be written.
    """
    from livelineage.acquisition.readers.opening import open_source  # its readers import this

    texts = [fspath(path) for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
    choices = Choices(axes, channel, position)
    source = open_source(texts, choices, watch)
    first = Path(texts[0]).expanduser().absolute()
    pattern = None if len(texts) > 1 or first.exists() else first
    try:
        read_as = ReadAs(pattern=pattern and _text(pattern), axes=axes, channel=source.channel)
        origin = {"images": _text(source.path.absolute()), "read_as": read_as}
        movie = Movie(source, choices.notes, origin, voxel_size, interval_s, watch)
        movie.positions = max(choices.position_counts, default=1)
        return movie
    except Exception:
        source.close()
        raise


def _text(path: Path) -> str:
    return str(path).encode(errors="replace").decode()  # a path need not be text
