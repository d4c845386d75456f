"""Links of the automatic result, drawn at random for the user to mark right or wrong."""

import zlib
from collections import Counter
from os import PathLike
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from livelineage.errors import RunError
from livelineage.store import Run
from livelineage.store.edits import MARKS, Change, EditLog

MARKED = np.dtype([("id", np.int64), ("parent_id", np.int64), ("t", np.int64), ("right", np.bool_)])
Verdict = Literal["right", "wrong", "unsure"]


def marked_sample(run: Run) -> NDArray[np.void]:
    """The `id`, `parent_id`, `t` and `right` of each marked link, without the undecided ones."""
    marks = (each for each in _marks(EditLog(run.folder)) if each.action != "unsure")
    return np.array([(m.id, m.parent_id, m.t, m.action == "right") for m in marks], MARKED)


class Sample:
    """Draws links uniformly and without replacement. A link stays drawn until it is marked."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.run = Run(folder, edits=False)
        self._log = EditLog(self.run.folder)
        self._drawn: dict[int, tuple[int, int, int]] = {}  # by the number of marks before it

    def tally(self) -> dict[str, int]:
        """How many links have each verdict."""
        actions = [mark.action for mark in _marks(self._log)]
        return {verdict: actions.count(verdict) for verdict in MARKS}

    def draw(self) -> tuple[int, int, int] | None:
        """The frame, id and parent of the link to mark next, or None if none is left."""
        marks = _marks(self._log)
        if len(marks) not in self._drawn:
            marked, unsettled = Counter(mark.t for mark in marks), self.run.unsettled()
            counts = self.run.counts().items()
            links = {t: each[1] - marked[t] for t, each in counts if t not in unsettled}
            if not (total := sum(links.values())):
                return None
            rng = np.random.default_rng([zlib.crc32(self.run.info.started.encode()), len(marks)])
            t = int(rng.choice(list(links), p=np.array(list(links.values())) / total))
            [nuclei] = (frame.nuclei for frame in self.run.frames(t, t + 1))
            free = (nuclei["parent_id"] >= 0) & ~np.isin(nuclei["id"], [m.id for m in marks])
            row = nuclei[rng.choice(np.flatnonzero(free))]
            self._drawn[len(marks)] = t, int(row["id"]), int(row["parent_id"])
        return self._drawn[len(marks)]

    def mark(self, nucleus: int, verdict: Verdict) -> None:
        """Judge the drawn link, which leads to this nucleus."""
        seen, link = self._log.revision(), self.draw()
        if link is None or link[1] != nucleus:
            raise RunError("only the link that was drawn can be marked")
        self._log.append("mark", [Change(verdict, *link)], seen)

    def unmark(self) -> Change:
        """Take back the last mark, but no correction: the sample would not show its loss."""
        seen, changes = self._log.revision(), self._log.changes()
        if changes and changes[-1].action not in MARKS:
            raise RunError("the last edit is a correction, not a mark; undo it in Curate")
        return self._log.undo(seen)


def _marks(log: EditLog) -> list[Change]:
    return [change for change in log.changes() if change.action in MARKS]
