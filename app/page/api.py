"""The runs that a page shows, and the routes to them."""

import threading
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from livelineage.errors import RunError
from livelineage.images import ImageSource
from livelineage.page.requests import Edit, Query
from livelineage.page.view import RunView
from livelineage.page.wire import Answer, as_json
from livelineage.store import Run
from livelineage.store.schema import DATABASE

_ROUTES = {
    "/api/state": RunView.state,
    "/api/frame": RunView.frame,
    "/api/image": RunView.image,
    "/api/check": RunView.check,
    "/api/tree": RunView.tree,
    "/api/queue": RunView.queue,
    "/api/sample": RunView.sample,
}


class Api:
    """Shows one run, or all the runs in a folder as they appear."""

    def __init__(self, folder: Path, images: ImageSource | None = None) -> None:
        self._folder = folder.resolve()
        self._views = lru_cache(maxsize=2)(lambda folder, _started: RunView(folder, images))
        self._opening = threading.Lock()
        self.backlogs: Mapping[str, int] = {}
        """For each run that a server has open, the frames that wait to be tracked."""

    def get(self, path: str, parameters: Mapping[str, str]) -> Answer | None:
        """Answer a request that reads, or give None if there is no such route."""
        if path == "/api/runs":
            return as_json([{"name": n, "backlog": self.backlogs.get(n)} for n in self._runs()])
        if path not in _ROUTES:
            return None
        query = Query.model_validate(parameters)
        return _ROUTES[path](self._view(query.run), query)

    def post(self, path: str, parameters: Mapping[str, str], body: bytes) -> Answer | None:
        """Make an edit."""
        if path != "/api/edit":
            return None
        return self._view(parameters.get("run", "")).edit(Edit.model_validate_json(body))

    def _runs(self) -> dict[str, Path]:
        if (self._folder / DATABASE).is_file():
            return {_text(self._folder.name): self._folder}
        folders = [
            file.parent for file in self._folder.glob(f"*/{DATABASE}") if file.stat().st_size
        ]
        folders.sort(key=lambda folder: folder.stat().st_mtime, reverse=True)
        return {_text(folder.name): folder for folder in folders}

    def _view(self, name: str) -> RunView:
        if (folder := self._runs().get(name)) is None:
            raise RunError(f"there is no run {name!r}")
        started = Run(folder).info.started  # a name may be used again
        with self._opening:
            return self._views(folder, started)


def _text(name: str) -> str:
    return name.encode(errors="replace").decode()
