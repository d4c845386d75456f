"""Track fluorescent nuclei and their lineage while the microscope images them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from livelineage.acquisition import Sender, SenderError
    from livelineage.config import load_config
    from livelineage.errors import RunError
    from livelineage.store import Run
    from livelineage.tracker import Settings, Tracker

__all__ = ["Run", "RunError", "Sender", "SenderError", "Settings", "Tracker", "load_config"]

# Names load on first use, so that an acquisition script never imports the tracker's compiler.
_HOMES = {
    "Run": "store",
    "RunError": "errors",
    "Sender": "acquisition",
    "SenderError": "acquisition",
    "Settings": "tracker.settings",
    "Tracker": "tracker",
    "load_config": "config",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
