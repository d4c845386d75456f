"""Live tracking for an acquisition script that exists already."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from livelineage.acquisition.microscope.calibration import Calibration
from livelineage.acquisition.microscope.clock import Clock
from livelineage.acquisition.microscope.engine import shielded
from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.acquisition.microscope.journal import Journal
from livelineage.acquisition.microscope.options import FeedOptions
from livelineage.acquisition.microscope.planes import Plane
from livelineage.acquisition.stream import Image, explain
from livelineage.control.firing import Firing
from livelineage.control.link import Link
from livelineage.rules import Call, Rule
from livelineage.toml_file import load_toml


class _Hook:
    """Mistakes raise when it is made. From then on they are logged, and the recording goes on."""

    def __init__(
        self,
        planned: Iterable[Plane],
        *,
        channel: str | None = None,
        rules: Sequence[Rule] = (),
        dry_run: bool = False,
        calibration: str | PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        self._calls = {rule.name: rule.do for rule in rules if isinstance(rule.do, Call)}
        if len(self._calls) < len(rules):
            raise MicroscopeError(
                "a hook's rules need distinct names, and can only call functions, since the "
                "script owns the microscope; for other actions use `livelineage acquire`"
            )
        settings = FeedOptions(**options)
        if calibration is not None:
            settings = replace(settings, calibration=load_toml(Path(calibration), Calibration))
        self._dry_run = dry_run
        self._link = Link(planned, channel, settings, rules, self._obey, Clock(), Journal())
        self.problems: list[str] = []
        """After `close`: why a position was not tracked in full."""

    def close(self, interrupted: str | None = None) -> None:
        """Wait until the server has finished the runs, or has been silent for `timeout_s`."""
        self._link.stop_rules()
        self.problems += self._link.feed.close(interrupted)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close(None if error is None else explain(error))

    def _obey(self, firing: Firing) -> None:
        action, now = self._calls[firing.rule.name], self._link.feed.clock.now()
        firing.obey(lambda each: self._link.call(each, action), now, dry_run=self._dry_run)


class Hook(_Hook):
    """Tracks a pycromanager `Acquisition` that has `image_process_fn=hook.process`.

    Parameters
    ----------
    events
        The acquisition's events, or those of its first time point. They say what a stack is.
    name
        The run's name. With several positions, each run is named `<name>-<position>`.
    pixel_size_um
        By default Micro-Manager's.
    **options
        See `docs/microscope.md`.
    """

    def __init__(
        self,
        events: Sequence[Mapping[str, Any]],
        *,
        name: str,
        pixel_size_um: float | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(events, Sequence):  # reading a generator would use its events up
            raise MicroscopeError("a hook needs a list of events; one time point's are enough")
        if pixel_size_um is None:
            from pycromanager import Core

            pixel_size_um = Core().get_pixel_size_um()
        planned = map(Plane.of_event, events)
        super().__init__(planned, name=name, pixel_size_um=pixel_size_um, **options)

    def process(self, image: Image, metadata: dict[str, Any]) -> tuple[Image, dict[str, Any]]:
        """Copy a plane, and return it unchanged to be saved. Never blocks or raises."""
        with shielded():
            self._link.feed.add(image, Plane.of_metadata(metadata))
        return image, metadata

    def saved(self, _axes: Mapping[str, Any], dataset: object) -> None:
        """As `image_saved_fn`, it lets stacks that found no room be sent from the saved images."""
        with shielded():
            self._link.feed.saved(dataset)


class MDAHook(_Hook):
    """Tracks what a pymmcore-plus core acquires until the hook is closed.

    Parameters
    ----------
    core
        A `CMMCorePlus`.
    sequence
        A `useq.MDASequence` or a list of `useq.MDAEvent`; one time point is enough.
    name, pixel_size_um, **options
        As for `Hook`.
    """

    def __init__(
        self,
        core: Any,
        sequence: Iterable[Any],
        *,
        name: str,
        pixel_size_um: float | None = None,
        **options: Any,
    ) -> None:
        if iter(sequence) is sequence:
            raise MicroscopeError("a hook needs an MDASequence or a list, not an iterator")
        images = (event for event in sequence if event.action.type == "acquire_image")
        pixel_size_um = pixel_size_um or core.getPixelSizeUm()
        planned = map(Plane.of_useq, images)
        super().__init__(planned, name=name, pixel_size_um=pixel_size_um, **options)
        self._signal = core.mda.events.frameReady
        self._signal.connect(self._process)

    def close(self, interrupted: str | None = None) -> None:
        """Disconnect from the core, and wait for the server as `Hook.close` does."""
        if self._signal is not None:
            self._signal.disconnect(self._process)
            self._signal = None
        super().close(interrupted)

    def _process(self, image: Image, event: Any, metadata: Mapping[str, Any]) -> None:
        with shielded():
            self._link.feed.add(image, Plane.of_useq(event, metadata.get("camera_device")))
