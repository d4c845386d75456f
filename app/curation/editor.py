"""Turns what the user asks for into changes that keep the lineage a forest of binary trees."""

import json
from collections.abc import Sequence
from os import PathLike

import numpy as np

from livelineage.acquisition.updates import places
from livelineage.errors import RunError
from livelineage.store import FrameRecord, Run
from livelineage.store.edits import FIRST_ADDED_ID, Change, EditLog
from livelineage.store.grid import Grid
from livelineage.tracker.results import Nuclei


class Editor:
    """Edits the final frames of a run. Each call is one edit, or raises RunError.

    A nucleus is named by its frame and its id. One that an edit leaves without its parent gets
    confidence 0, and so comes first in the queue.
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.run = Run(folder)
        self.log = EditLog(self.run.folder)

    def accept(self, t: int, nucleus: int) -> None:
        """Confirm a nucleus's parent or that it has none; for a daughter, her sister's too."""
        seen, nuclei = self.log.revision(), self._frame(t).nuclei
        parent = int(_find(nuclei, nucleus, t)["parent_id"])
        family = _children(nuclei, parent)["id"].tolist() if parent >= 0 else []
        ids = dict.fromkeys([nucleus, *family])
        self.log.append("accept", [Change("accept", t, each, parent) for each in ids], seen)

    def end(self, t: int, nucleus: int) -> None:
        """Confirm that a track ends with this nucleus."""
        seen = self.log.revision()
        _find(self._frame(t).nuclei, nucleus, t)
        self.log.append("end", [Change("end", t, nucleus)], seen)

    def relink(self, t: int, nucleus: int, parent: int, *, sister: bool = False) -> None:
        """Give a nucleus another parent, or none with -1.

        The parent's other children are detached. With `sister`, the most confident one stays,
        which makes a division.
        """
        seen, nuclei = self.log.revision(), self._frame(t).nuclei
        _find(nuclei, nucleus, t)
        self.log.append("relink", self._link(nuclei, t, nucleus, parent, sister), seen)

    def add(
        self,
        t: int,
        place: Sequence[float],
        parent: int | None = None,
        child: int | None = None,
        *,
        sister: bool = False,
    ) -> int:
        """Add a nucleus at z, y, x, sized like the nearest, and return its id.

        It may follow a `parent`, as in `relink`, and be followed by a `child`.
        """
        seen, frame, grid = self.log.revision(), self._frame(t), Grid(self.run.info)
        [voxel] = voxels = grid.voxels(np.array([place], float), frame.offset_um)
        if not grid.holds(voxels).all():
            raise RunError("that place lies outside the image")
        fields: dict[str, object] = dict(zip("zyx", map(float, place), strict=True))
        fields |= {f"{axis}_voxel": value for axis, value in zip("zyx", voxel, strict=True)}
        fields |= _size(frame, place)
        nucleus = FIRST_ADDED_ID + seen[0]
        links = [] if parent is None else self._link(frame.nuclei, t, nucleus, parent, sister)
        if child is not None:
            _find(self._frame(t + 1).nuclei, child, t + 1)
            links.append(Change("link", t + 1, child, nucleus))
        self.log.append("add", [Change("add", t, nucleus, -1, json.dumps(fields)), *links], seen)
        return nucleus

    def delete(self, t: int, nucleus: int) -> None:
        """Remove one nucleus from one frame."""
        seen = self.log.revision()
        _find(self._frame(t).nuclei, nucleus, t)
        self.log.append("delete", [Change("delete", t, nucleus)], seen)

    def background(self, t: int, nucleus: int) -> None:
        """Remove a nucleus's whole unbranched track, as something that is no nucleus."""
        seen = self.log.revision()
        track = _find(self._frame(t).nuclei, nucleus, t)["track_id"]
        changes = [Change("background", t, nucleus)]
        # In frames that a resumed run tracks anew, the same ids may go to other nuclei.
        later = self.run.frames(t + 1, next(iter(self.run.unsettled()), None))
        for frames in (later, map(self._frame, range(t - 1, -1, -1))):
            for frame in frames:
                if not len(ids := frame.nuclei["id"][frame.nuclei["track_id"] == track]):
                    break
                changes.append(Change("background", frame.t, int(ids[0])))
        self.log.append("background", changes, seen)

    def undo(self) -> Change:
        """Take back the last edit or mark, and return its first change."""
        return self.log.undo(self.log.revision())

    def _link(
        self, nuclei: Nuclei, t: int, nucleus: int, parent: int, sister: bool
    ) -> list[Change]:
        if parent == -1:
            return [Change("link", t, nucleus)]
        if not t:
            raise RunError("a nucleus of the first frame has no parent")
        _find(self._frame(t - 1).nuclei, parent, t - 1)
        others = _children(nuclei, parent)
        others = others[others["id"] != nucleus]
        ids = others["id"][np.argsort(-others["confidence"], kind="stable")].tolist()
        return [
            *(Change("link", t, each, parent) for each in (nucleus, *ids[:sister])),
            *(Change("detach", t, each) for each in ids[sister:]),
        ]

    def _frame(self, t: int) -> FrameRecord:
        if (frame := self.run.frame(t)) is None:
            raise RunError(f"frame {t} is not final, so it cannot be edited")
        if t in self.run.unsettled():
            raise RunError(f"frame {t} cannot be edited: it changes if the run is resumed")
        return frame


def _find(nuclei: Nuclei, nucleus: int, t: int) -> np.void:
    if not len(found := nuclei[nuclei["id"] == nucleus]):
        raise RunError(f"frame {t} has no nucleus {nucleus}")
    row: np.void = found[0]
    return row


def _children(nuclei: Nuclei, parent: int) -> Nuclei:
    children: Nuclei = nuclei[nuclei["parent_id"] == parent]
    return children


def _size(frame: FrameRecord, place: Sequence[float]) -> dict[str, float]:
    names = ("radius", "axial_radius")
    if not len(frame.nuclei):
        return {name: frame.estimates[f"{name}_um"] for name in names}
    nearest = frame.nuclei[np.linalg.norm(places(frame.nuclei) - place, axis=1).argmin()]
    return {name: float(nearest[name]) for name in names}
