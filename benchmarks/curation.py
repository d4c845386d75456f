"""Follow the page's queue with the truth as the judge, and count the link errors that are left.

At each place the judge makes one edit, as one key press does, and looks no further.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.analysis import evaluate
from livelineage.analysis.forest import Forest
from livelineage.analysis.matching import match
from livelineage.curated import read_lineage
from livelineage.curation import Editor, Index

SHARES = (0.005, 0.01, 0.02, 0.05)


class Judge:
    """Sees three frames around one place, as the page shows them."""

    def __init__(self, editor: Editor, truth: NDArray[np.void], t: int) -> None:
        self.editor = editor
        rows = np.concatenate([frame.nuclei for frame in editor.run.frames(t - 1, t + 2)])
        self.true, self.found = Forest.of(truth[abs(truth["t"] - t) <= 1]), Forest.of(rows)
        matching = match(self.true, self.found)
        self.matches, self.owners = matching.matches, matching.owners

    def settle(self, kind: bytes, t: int, nucleus: int) -> None:
        """Make the one edit that the place calls for."""
        [row] = np.flatnonzero(self.found.ids == nucleus).tolist()
        if (true := self.owners[row]) < 0:
            self.editor.delete(t, nucleus)
        elif kind != b"end":
            self._backwards(t, nucleus, row, true)
        elif not len(children := np.flatnonzero(self.true.parents == true)):
            self.editor.end(t, nucleus)
        elif (child := self.matches[children].max()) >= 0:
            self.editor.relink(t + 1, int(self.found.ids[child]), nucleus)
        else:
            self.editor.add(t + 1, self.true.centres[children[0]].tolist(), parent=nucleus)

    def _backwards(self, t: int, nucleus: int, row: int, true: int) -> None:
        if (mother := self.true.parents[true]) < 0:
            self.editor.relink(t, nucleus, -1)
            return
        if (parent := self.matches[mother]) < 0:
            self.editor.add(t - 1, self.true.centres[mother].tolist(), child=nucleus)
            return
        others = self.owners[np.setdiff1d(np.flatnonzero(self.found.parents == parent), [row])]
        sisters = (others >= 0) & (self.true.parents[others] == mother)
        if self.found.parents[row] == parent and sisters.all():
            self.editor.accept(t, nucleus)
        else:
            self.editor.relink(t, nucleus, int(self.found.ids[parent]), sister=bool(sisters.any()))


def curate(run: Path, truth: NDArray[np.void]) -> list[Any]:
    """The links, their errors, and those left after each share of the links has been visited."""
    editor, index = Editor(run), Index(run)

    def errors() -> int:
        figures = evaluate(editor.run, truth, challenge=False)
        return int(figures.missed_links + figures.false_links)

    links, visited, left = editor.run.summary().linked, 0, [errors()]
    for share in SHARES:
        while left[-1] and visited + 2 <= share * links and len(queue := index.queue(1)):
            kind, t, nucleus, _ = queue[0].item()
            Judge(editor, truth, t).settle(kind, t, nucleus)
            visited += 2 if kind == b"division" else 1
        left.append(errors())
    return [links, *left, f"{1 - left[-1] / max(left[0], 1):.0%}"]


def main() -> None:
    """Track and curate each scene."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, nargs="+", help="folders with images/ and truth.csv")
    header = [
        "Scene",
        "Links",
        "Link errors",
        *(f"After {share:.1%}" for share in SHARES),
        "Removed",
    ]
    scenes = parser.parse_args().scenes
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for scene in scenes:
        with tempfile.TemporaryDirectory() as folder:
            run = Path(folder, "run")
            track = ["track", str(scene / "images"), "--out", str(run)]
            subprocess.run(
                [sys.executable, "-m", "livelineage", *track], check=True, capture_output=True
            )
            row = [scene.name, *curate(run, read_lineage(scene / "truth.csv"))]
        print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
