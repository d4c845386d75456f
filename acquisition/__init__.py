"""Where frames come from: the wire protocol, microscopes, file readers, a simulated specimen."""

from importlib import import_module
from typing import TYPE_CHECKING

from livelineage.acquisition.stream import Frame, StreamInfo

if TYPE_CHECKING:
    from livelineage.acquisition.connection import SenderError
    from livelineage.acquisition.sender import Sender
    from livelineage.acquisition.spill import Spill
    from livelineage.acquisition.subscription import Subscription

# These load on first use, since a movie on disk needs no ZeroMQ.
_HOMES = {
    "Sender": "sender",
    "SenderError": "connection",
    "Spill": "spill",
    "Subscription": "subscription",
}

__all__ = ["Frame", "Sender", "SenderError", "Spill", "StreamInfo", "Subscription"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
