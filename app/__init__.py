"""Track fluorescent nuclei and their lineage while the microscope images them."""

from importlib import import_module
from typing import TYPE_CHECKING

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
    "Hook": "control.hooks",
    "MDAHook": "control.hooks",
    "MicroscopeError": "acquisition.microscope.errors",
    "Run": "store",
    "RunError": "errors",
    "Sender": "acquisition",
    "SenderError": "acquisition",
    "Settings": "tracker.settings",
    "Subscription": "acquisition",
    "Tracker": "tracker",
    "acquire": "control.acquisition",
    "data_frame": "export.tables",
    "load_config": "config",
    "load_plan": "control.plan",
    "napari_tracks": "export.tables",
    "open_movie": "acquisition.readers",
    "open_rig": "control.rig",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
