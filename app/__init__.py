"""Track fluorescent nuclei and their lineage while the microscope images them."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from livelineage.acquisition import Sender, SenderError, Subscription
    from livelineage.acquisition.microscope.errors import MicroscopeError
    from livelineage.acquisition.readers import open_movie
    from livelineage.config import load_config
    from livelineage.control.acquisition import acquire
    from livelineage.control.hooks import Hook, MDAHook
    from livelineage.control.plan import load_plan
    from livelineage.control.rig import open_rig
    from livelineage.errors import RunError
    from livelineage.export.tables import data_frame, napari_tracks
    from livelineage.store import Run
    from livelineage.tracker import Settings, Tracker

__all__ = [
    "Hook",
    "MDAHook",
    "MicroscopeError",
    "Run",
    "RunError",
    "Sender",
    "SenderError",
    "Settings",
    "Subscription",
    "Tracker",
    "acquire",
    "data_frame",
    "load_config",
    "load_plan",
    "napari_tracks",
    "open_movie",
    "open_rig",
]

# Names load on first use, so that an acquisition script never imports the tracker's compiler.
_HOMES = {
    "acquisition": ["Sender", "SenderError", "Subscription"],
    "acquisition.microscope.errors": ["MicroscopeError"],
    "acquisition.readers": ["open_movie"],
    "config": ["load_config"],
    "control.acquisition": ["acquire"],
    "control.hooks": ["Hook", "MDAHook"],
    "control.plan": ["load_plan"],
    "control.rig": ["open_rig"],
    "errors": ["RunError"],
    "export.tables": ["data_frame", "napari_tracks"],
    "store": ["Run"],
    "tracker": ["Tracker"],
    "tracker.settings": ["Settings"],
}
__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs=_HOMES)
