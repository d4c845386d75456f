"""Tracks a finished run's images again, looking further ahead and with more moves."""

from collections.abc import Iterator
from dataclasses import replace

from livelineage.acquisition.readers import Watch
from livelineage.acquisition.stream import Frame, StreamInfo
from livelineage.acquisition.tiff import read_mask
from livelineage.classifiers.preset import Preset, load_preset
from livelineage.config import Config
from livelineage.errors import RunError
from livelineage.images import RunImages
from livelineage.store import Run, schema
from livelineage.tracker.settings import MOST_LAG, Settings

MOVES = 10_000


class Retake:
    """A run's frames as its tracker got them: the saved images, with the run's times and places."""

    watch: Watch | None = None

    def __init__(self, run: Run, images: RunImages) -> None:
        info, self._timeline, self._images = run.info, run.timeline(), images
        if info.state == "running":
            raise RunError(f"{run.folder} has not ended; stop it, or resume it if it was killed")
        if info.skipped:
            raise RunError(f"{run.folder} lost frames that its images have; track those anew")
        self[len(self) - 1]  # the wrong images are refused before the work, not after it
        self.notes = images.movie.notes
        own = {
            "voxel_size": info.voxel_size,
            "affine": info.affine,
            "calibrated": info.length_unit == "um",
            "position": self._timeline[0].position,
        }
        self.info: StreamInfo = images.info.model_copy(update=own)

    def __len__(self) -> int:
        return len(self._timeline)

    def __getitem__(self, t: int) -> Frame:
        stored = self._timeline[t]
        return replace(self._images[t], time_s=stored.time_s, offset_um=stored.offset_um)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.__getitem__, range(len(self)))


def thorough(run: Run, preset: Preset | None, moves: int) -> Config:
    """The run's own configuration, with the longest lag and this budget of moves for a frame."""
    info, folder = run.info, run.folder
    window = info.settings["window"] | {"lag": MOST_LAG, "moves": moves}
    if info.preset and not preset:
        preset = replace(load_preset(folder / schema.PRESET), name=info.preset)
    return Config(
        Settings.model_validate(info.settings | {"window": window}),
        read_mask(folder / schema.MASK) if info.mask else None,
        preset,
        masks=(folder / schema.MASKS).exists(),
    )
