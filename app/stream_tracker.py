"""A `Tracker` for the frames of a stream, which may be skewed and have other channels."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from livelineage import tracker
from livelineage.acquisition.stream import Frame, Offset, StreamInfo, intensity_column
from livelineage.acquisition.updates import places
from livelineage.config import Config
from livelineage.deskew import Deskew
from livelineage.tracker.results import NUCLEUS, FinalFrame, FrameResult, Nuclei

if TYPE_CHECKING:
    from livelineage.naming import Namer
    from livelineage.tracker import Device, Tracker
    from livelineage.tracker.lookahead import Lookahead, StageTimer

_Result = TypeVar("_Result", FrameResult, FinalFrame)


class StreamTracker:
    """Its nuclei lie in the specimen's own axes, and have a column for each other channel.

    If the preset has an atlas, they also have a `name` and a `name_confidence`.
    """

    def __init__(
        self,
        stream: StreamInfo,
        config: Config,
        device: "Device",
        stage: "StageTimer",
        lookahead: "Lookahead | None" = None,
    ) -> None:
        self._stream, self._config, self._device, self._stage = stream, config, device, stage
        self._lookahead = None if stream.affine else lookahead  # it would see skewed images
        levels = [(intensity_column(name), np.float64) for name in stream.channels]
        self._namer = _namer(config)
        self._dtype = np.dtype(
            [*NUCLEUS.descr, *levels, *(self._namer.fields if self._namer else ())]
        )
        self._tracker: Tracker | None = None
        self._open: dict[int, tuple[Offset, list[str]]] = {}  # of the frames not yet final
        self._next = 0
        self._shape: tuple[int, ...] = ()
        self.deskew: Deskew | None = None

    def step(self, frame: Frame, upcoming: Frame | None = None) -> FrameResult:
        """Track the next frame, or raise FrameError."""
        images, offset = [frame.image, *frame.channels.values()], np.array(frame.offset_um)
        try:
            if unknown := frame.channels.keys() - self._stream.channels:
                raise ValueError(f"the run has no channel {min(unknown)!r}")
            self._tracker = self._tracker or self._begin(frame.image.shape)
            if self.deskew:
                with self._stage("deskew"):
                    images, offset = list(map(self.deskew, images)), offset @ self.deskew.axes
        except ValueError as error:
            raise tracker.FrameError(f"frame {self._next}: {error}") from error
        ahead = upcoming.image if upcoming and not self.deskew else None
        result = self._tracker.step(images[0], frame.time_s, offset.tolist(), images[1:], ahead)
        self._open = {t: self._open[t] for t in self._open if t >= result.t - self._lag}
        self._open[result.t], self._next = (frame.offset_um, list(frame.channels)), result.t + 1
        final = tuple(map(self._measured, result.final))
        result = replace(self._measured(result), revised=self._placed(result.revised), final=final)
        if self._namer:
            with self._stage("name"):
                self._namer.amend(result)
                self._namer.step(result.nuclei, [each.nuclei for each in final], frame.time_s)
                self._namer.name_revised(result.revised)
        return result

    def predict(self) -> Nuclei:
        """The newest nuclei, one interval ahead."""
        rows = self._placed(self._tracker.predict() if self._tracker else np.zeros(0, NUCLEUS))
        if self._namer and len(rows):
            self._namer.name_predicted(rows)
        return rows

    def finish(self) -> tuple[FinalFrame, ...]:
        """End the run, and return the frames that were still provisional."""
        final = tuple(map(self._measured, self._tracker.finish() if self._tracker else ()))
        if self._namer:
            self._namer.finish([frame.nuclei for frame in final])
        return final

    def checkpoint(self) -> dict[str, NDArray[Any]]:
        """Everything that is carried from one frame to the next, as plain arrays."""
        if self._tracker is None:
            return {}
        own = json.dumps([self._shape, self._next, list(self._open.items())])
        names = self._namer.checkpoint() if self._namer else {}
        return self._tracker.checkpoint() | names | {"stream": np.array(own)}

    def restore(self, checkpoint: Mapping[str, NDArray[Any]]) -> None:
        """Go on from the checkpoint of one that was made with the same arguments."""
        if "stream" not in checkpoint:
            return
        shape, self._next, frames = json.loads(checkpoint["stream"].item())
        self._open = {t: (tuple(offset), channels) for t, (offset, channels) in frames}
        self._tracker = self._begin(tuple(shape))
        self._tracker.restore(checkpoint)
        if self._namer:
            self._namer.restore(checkpoint)

    @property
    def _lag(self) -> int:
        return self._config.settings.window.lag

    def _begin(self, shape: tuple[int, ...]) -> "Tracker":
        self._shape, voxel_size, mask = shape, self._stream.voxel_size, self._config.mask
        if self._stream.affine:
            self.deskew = Deskew(self._stream.matrix, shape)
            if mask is not None and mask.shape not in (shape, shape[1:], (1, *shape[1:])):
                raise ValueError(f"its shape is {shape}, but the mask's is {mask.shape}")
            mask = self.deskew(np.broadcast_to(True if mask is None else mask, shape), "constant")
            voxel_size = self.deskew.voxel_size
        return tracker.Tracker(
            voxel_size,
            settings=self._config.settings,
            device=self._device,
            lookahead=self._lookahead,
            mask=mask,
            masks=self._config.masks,
            stage_timer=self._stage,
            preset=self._config.preset,
        )

    def _measured(self, result: _Result) -> _Result:
        rows = self._placed(result.nuclei)
        for name, levels in zip(self._open[result.t][1], result.channels.T, strict=False):
            rows[intensity_column(name)] = levels
        return replace(result, nuclei=rows)

    def _placed(self, nuclei: Nuclei) -> Nuclei:
        rows = np.zeros(len(nuclei), self._dtype)
        rows[list(NUCLEUS.names or ())] = nuclei
        for name in self._stream.channels:
            rows[intensity_column(name)] = np.nan
        if self.deskew and len(rows):
            points = self.deskew.specimen(places(rows))
            offsets = [self._open[t][0] for t in rows["t"].tolist()]
            voxels = np.linalg.solve(self._stream.matrix, (points - offsets).T)
            for axis, place, voxel in zip("zyx", points.T, voxels, strict=True):
                rows[axis], rows[f"{axis}_voxel"] = place, voxel
        return rows


def _namer(config: Config) -> "Namer | None":
    if not (atlas := config.preset and config.preset.part("atlas")):
        return None
    from livelineage.naming import Namer  # SciPy is slow to import

    return Namer(atlas)
