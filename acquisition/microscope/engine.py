"""Takes one stack at a time through pycromanager's engine, which hides failures and can hang."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.acquisition.microscope.planes import Plane
from livelineage.acquisition.stream import Image, explain

Core = Any
"""Micro-Manager's core, as either of pycromanager's backends gives it."""
_log = logging.getLogger(__name__)


def require(module: str, extra: str) -> None:
    """Raise MicroscopeError unless an optional part is installed."""
    if find_spec(module) is None:
        raise MicroscopeError(f"{module} is missing: pip install 'livelineage[{extra}]'")


@contextmanager
def open_core(micro_manager: Path | None, config: Path | None) -> Iterator[Core]:
    """Start Micro-Manager from its folder, once in a process; or else join the running program."""
    require("pycromanager", "microscope")
    import pycromanager

    try:
        if micro_manager:
            pycromanager.start_headless(
                str(micro_manager), config and str(config.absolute()), python_backend=True
            )
        core = pycromanager.Core()
    except Exception as error:
        raise MicroscopeError(f"cannot open Micro-Manager: {explain(error)}") from error
    try:
        yield core
    finally:
        if micro_manager:
            pycromanager.stop_headless()


class Engine:
    """Saves NDTiff. When a hardware error aborts the acquisition, it goes on in a new data set."""

    def __init__(
        self,
        folder: Path,
        name: str,
        on_plane: Callable[[Image, Plane], None],
        timeout_s: float,
        on_saved: Callable[[Any], None] = lambda _dataset: None,
    ) -> None:
        self._folder, self._name, self._on_plane, self._on_saved = folder, name, on_plane, on_saved
        self._timeout_s = timeout_s
        self._changed = threading.Condition()
        self._awaited: list[Mapping[str, Any]] = []
        self._acquisition: Any = None
        self._ended = threading.Event()

    def take(self, events: Sequence[Mapping[str, Any]]) -> int:
        """Run the events, and return the number of their images that were not saved."""
        if self._ended.is_set():
            self.close()
        patience = self._timeout_s + max(event["exposure"] for event in events) / 1000
        with self._changed:
            self._awaited = [event["axes"] for event in events]
        try:
            self._acquisition = self._acquisition or self._open()
            self._acquisition.acquire(list(events))
        except Exception as error:
            _log.error("The engine refused a stack: %s", explain(error))
            self._ended.set()
        with self._changed:
            while self._awaited and not self._ended.is_set():
                if not self._changed.wait(patience):
                    break
            return len(self._awaited)

    def close(self) -> None:
        """Finish the data set."""
        acquisition, self._acquisition = self._acquisition, None

        def finish() -> None:
            try:
                acquisition.mark_finished()
                acquisition.await_completion()
            except Exception as error:
                _log.error("The engine reports: %s", explain(error))

        if acquisition is not None:
            closer = threading.Thread(target=finish, name="livelineage-engine", daemon=True)
            closer.start()
            closer.join(self._timeout_s)

    def _open(self) -> Any:
        from pycromanager import AcqNotification, Acquisition

        ended = self._ended = threading.Event()

        def notified(notification: Any) -> None:
            if AcqNotification.is_data_sink_finished_notification(notification):
                with self._changed:
                    ended.set()
                    self._changed.notify()

        self._folder.mkdir(parents=True, exist_ok=True)
        return Acquisition(
            directory=str(self._folder),
            name=self._name,
            image_process_fn=self._process,
            image_saved_fn=self._saved,
            notification_callback_fn=notified,
            show_display=False,
        )

    def _process(self, image: Image, metadata: dict[str, Any]) -> tuple[Image, dict[str, Any]]:
        with shielded():
            self._on_plane(image, Plane.of_metadata(metadata))
        return image, metadata

    def _saved(self, axes: Mapping[str, Any], dataset: object) -> None:
        with shielded():
            self._on_saved(dataset)
        with self._changed:
            # The engine may add axes of its own, such as the camera.
            if match := next(
                (each for each in self._awaited if each.items() <= axes.items()), None
            ):
                self._awaited.remove(match)
            self._changed.notify()


@contextmanager
def shielded() -> Iterator[None]:
    """Log any error of the block. Raised into an engine, it would end the recording."""
    try:
        yield
    except Exception as error:
        _log.error("A plane will not be tracked: %s: %s", type(error).__name__, explain(error))
