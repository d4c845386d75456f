"""Draws a projection, a slice or a close-up from the best source at hand."""

import io

import numpy as np
from PIL import Image

from livelineage.images import ImageSource
from livelineage.page.requests import Query
from livelineage.page.saved import SavedImages
from livelineage.page.wire import Answer, as_arrays
from livelineage.previews import Album, Volume
from livelineage.previews.album import PROJECTIONS
from livelineage.previews.volume import levels, to_bytes
from livelineage.store import Run, RunInfo
from livelineage.store.grid import Floats, Grid

_SIDE = 2048


class Pictures:
    """A run's images: the saved ones if they can be reached, and otherwise its previews."""

    def __init__(self, run: Run, named: ImageSource | None) -> None:
        self._album, self._saved = Album(run.folder), SavedImages(run, named)

    def projection(self, t: int, axis: int = 0) -> Volume | None:
        """The whole frame's maximum along an axis."""
        if stored := self._album.volumes(t, PROJECTIONS[axis]):
            return stored[0]
        saved = self._saved.volume(t)
        return saved and saved.projected(axis)

    def draw(self, info: RunInfo, query: Query) -> Answer:
        """A JPEG with the box that it covers, and where it comes from."""
        grid, t, axis = Grid(info), query.t, query.axis
        source, whole, shown = "projection", None, None
        if query.low and query.high:
            low, high = query.low / grid.spacing, query.high / grid.spacing
            source, whole = self._source(query, (low + high) / 2)
            shown = whole and whole.cut(low, high).projected(axis)
        if shown is None:
            source, whole = "projection", self.projection(t, axis)
            shown = whole
            if whole and query.low and query.high:
                shown = whole.cut(low, high)
        facts = {"source": source, "problem": "" if source == "saved" else self._saved.problem}
        if shown is None or whole is None:
            return as_arrays(facts | {"source": "none"}, {})
        shown = shown.thinned(grid.spacing, _SIDE**2, _SIDE)
        dark, bright = levels(whole.data)
        if query.close:  # dim nuclei come up, but mere noise does not
            dark, peak = levels(shown.data)
            bright = max(peak, dark + (bright - dark) / 3)
        jpeg = io.BytesIO()
        grey = to_bytes(shown.data.squeeze(axis), dark, bright, 0.9)
        Image.fromarray(grey).save(jpeg, "JPEG", quality=90)
        box = [(face * grid.spacing).tolist() for face in shown.bounds]
        return as_arrays({**facts, "box": box}, {"jpeg": np.frombuffer(jpeg.getbuffer(), np.uint8)})

    def _source(self, query: Query, centre: Floats) -> tuple[str, Volume | None]:
        t = query.t
        if saved := self._saved.volume(t):
            return "saved", saved
        if stack := self._album.volumes(t, "stack"):
            return "stack", stack[0]
        crops = [
            crop
            for near in range(t - 1, t + 2)
            if query.close and (times := self._album.facts(near, "crops").get("times"))
            for crop, time in zip(self._album.volumes(near, "crops"), times, strict=False)
            if time == t and _off_centre(crop, centre) < 1
        ]
        return "crop", min(crops, key=lambda crop: _off_centre(crop, centre), default=None)


def _off_centre(volume: Volume, point: Floats) -> float:
    """0 in the middle of the volume, and 1 on its faces."""
    low, high = volume.bounds
    return float(np.max(abs(2 * point - low - high) / (high - low)))
