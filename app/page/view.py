"""Answers the page's questions about one run."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.stream import intensity_column
from livelineage.acquisition.updates import places
from livelineage.curation import Editor, Index, Sample
from livelineage.curation.doubts import KINDS, certainty
from livelineage.curation.index import Links
from livelineage.errors import RunError
from livelineage.images import ImageSource
from livelineage.page.check import check
from livelineage.page.pictures import Pictures
from livelineage.page.requests import Edit, Query
from livelineage.page.tree import tree
from livelineage.page.wire import Answer, as_arrays, as_json
from livelineage.previews import Album
from livelineage.store import FrameRecord
from livelineage.store.grid import Grid, radii
from livelineage.store.overlay import daughters, rows_of
from livelineage.tracker.results import Nuclei

_LISTED_NOTES = 200
_QUICKLY_INDEXED = 300_000  # nuclei


class RunView:
    """Any thread may use it. Places are lengths along the planes, rows and columns of a frame."""

    def __init__(self, folder: Path, images: ImageSource | None) -> None:
        self._editor, self._sample, self._index = Editor(folder), Sample(folder), Index(folder)
        self._run, self._album = self._editor.run, Album(folder)
        self._pictures = Pictures(self._run, images)
        self._editing = threading.Lock()

    def state(self, _: Query) -> Answer:
        """The run at a glance."""
        revision, info, counts = self._editor.log.revision(), self._run.info, self._run.counts()
        grid, latest = Grid(info), self._run.latest()
        triggers, incidents = self._run.triggers(), self._run.incidents()
        return as_json(
            {
                **info.model_dump(include={"state", "reason", "length_unit", "skipped"}),
                "shape": grid.shape,
                "spacing": grid.spacing.tolist(),
                "channels": {intensity_column(name): name for name in info.channels},
                "counts": list(counts.values()),
                "frames": max(len(counts), latest.t + 1 if latest else 0),
                "newest": len(latest.nuclei) if latest else None,
                "pictured": self._album.newest(),
                "revision": revision,
                "fired": len(triggers),
                "triggers": triggers[-_LISTED_NOTES:],
                "incidents": incidents[-_LISTED_NOTES:],
            }
        )

    def frame(self, query: Query) -> Answer:
        """A frame's nuclei, final or provisional."""
        grid, (frame, final) = Grid(self._run.info), self._frame(query.t)
        nuclei, names = frame.nuclei, frame.nuclei.dtype.names or ()
        points = grid.voxels(places(nuclei), frame.offset_um) * grid.spacing
        quick = self._index.built or self._run.summary().nuclei < _QUICKLY_INDEXED
        roots = self._roots(self._index.frames(), frame.t, nuclei) if quick else nuclei["track_id"]
        expressed = query.value.startswith("intensity_") and query.value in names
        arrays: dict[str, NDArray[Any]] = {
            **{name: nuclei[name].astype(np.float64) for name in ("id", "parent_id", "track_id")},
            **{axis: points[:, i].astype(np.float32) for i, axis in enumerate("zyx")},
            **{name: nuclei[name].astype(np.float32) for name in ("radius", "axial_radius")},
            "confidence": certainty(nuclei).astype(np.float32),
            "value": (nuclei[query.value] if expressed else certainty(nuclei)).astype(np.float32),
            "lineage": roots.astype(np.int32),
            "born": daughters(nuclei["parent_id"]).astype(np.uint8),
            "interpolated": nuclei["interpolated"].astype(np.uint8),
        }
        facts = {
            "t": frame.t,
            "time_s": frame.time_s,
            "final": final,
            "rooted": quick,
            "origin": (grid.voxels(np.zeros((1, 3)), frame.offset_um)[0] * grid.spacing).tolist(),
            "names": nuclei["name"].astype(str).tolist() if "name" in names else [],
        }
        return as_arrays(facts, arrays)

    def image(self, query: Query) -> Answer:
        """A projection, a slice or a close-up."""
        return self._pictures.draw(self._run.info, query)

    def check(self, query: Query) -> Answer:
        """Whether a frame's detection looks right."""
        info, (frame, _) = self._run.info, self._frame(query.t)
        voxels = Grid(info).voxels(places(frame.nuclei), frame.offset_um)
        projection = self._pictures.projection(frame.t)
        clipped = self._album.facts(frame.t, "z").get("clipped", 0)
        return as_json([each._asdict() for each in check(info, frame, voxels, projection, clipped)])

    def tree(self, query: Query) -> Answer:
        """Lineages to draw."""
        return tree(self._index.frames(), query.t, query.id, query.value, query.alone)

    def queue(self, query: Query) -> Answer:
        """The least confident places."""
        rows = self._index.queue(query.count, [query.kind] if query.kind else KINDS).tolist()
        keys = ("kind", "t", "id", "confidence")
        return as_json([dict(zip(keys, row, strict=True)) for row in rows])

    def sample(self, _: Query) -> Answer:
        """The link to mark next, where the tracker put it, and the marks so far."""
        with self._editing:
            link, drawn = self._sample.draw(), None
        if link is not None:
            grid, (t, nucleus, parent) = Grid(self._run.info), link
            frames = list(self._sample.run.frames(t - 1, t + 1))
            rows = [each.nuclei[np.isin(each.nuclei["id"], (nucleus, parent))] for each in frames]
            pair, ends, centres = np.concatenate(rows), [], []
            for i, frame in enumerate(frames):
                points = grid.voxels(places(pair), frame.offset_um) * grid.spacing
                ends.append({"place": points[i].tolist(), "radii": radii(pair)[i].tolist()})
                centres.append(points.mean(axis=0).tolist())
            drawn = {"t": t, "id": nucleus, "ends": ends, "centres": centres}
        return as_json({"link": drawn, "tally": self._sample.tally()})

    def edit(self, edit: Edit) -> Answer:
        """Make an edit. An undo answers with the change that it took back."""
        with self._editing:
            if edit.revision != self._editor.log.revision():
                raise RunError("the run was edited elsewhere meanwhile; look again")
            if edit.action == "undo":
                return as_json(self._editor.undo()._asdict())
            if edit.action == "unmark":
                return as_json(self._sample.unmark()._asdict())
            self._apply(edit)
            return as_json({})

    def _apply(self, edit: Edit) -> None:
        editor, t, action = self._editor, edit.t, edit.action
        if action == "add" and edit.place:
            grid = Grid(self._run.info)
            [place] = grid.places(np.array([edit.place]) / grid.spacing, self._facts(t).offset_um)
            editor.add(t, place, edit.parent, edit.child, sister=edit.sister)
        elif edit.id is None or action == "add" or (action == "relink" and edit.parent is None):
            raise RunError(f"the edit does not say what to {action}")
        elif action == "relink" and edit.parent is not None:
            editor.relink(t, edit.id, edit.parent, sister=edit.sister)
        elif action == "right" or action == "wrong" or action == "unsure":
            self._sample.mark(edit.id, action)
        else:
            getattr(editor, action)(t, edit.id)

    def _facts(self, t: int) -> FrameRecord:
        if not (frames := self._run.timeline(t, t + 1)):
            raise RunError(f"frame {t} has not been tracked")
        return frames[0]

    def _frame(self, t: int) -> tuple[FrameRecord, bool]:
        """A frame, and whether it is final."""
        provisional = self._album.provisional(t)  # first, since it may become final meanwhile
        if frame := self._run.frame(t):
            return frame, t not in self._run.unsettled()
        if provisional is not None:
            return replace(self._facts(t), nuclei=provisional), False
        latest = self._run.latest()
        return latest if latest and latest.t == t else self._facts(t), False

    def _roots(self, final: Sequence[Links], t: int, nuclei: Nuclei) -> NDArray[np.int64]:
        """The id of each nucleus's earliest ancestor."""
        if t < len(final):
            ids, roots, keys = final[t].ids, final[t].roots, nuclei["id"]
        elif not t:
            return nuclei["id"]
        elif t == len(final):
            ids, roots, keys = final[-1].ids, final[-1].roots, nuclei["parent_id"]
        else:
            before = self._frame(t - 1)[0].nuclei
            ids, roots, keys = before["id"], self._roots(final, t - 1, before), nuclei["parent_id"]
        rows = rows_of(ids, keys)
        return np.where(rows >= 0, np.append(roots, -1)[rows], nuclei["id"])
