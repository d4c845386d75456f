"""Where frames come from: the wire protocol, microscopes, file readers, a simulated specimen."""

from typing import TYPE_CHECKING

import lazy_loader

from livelineage.acquisition.stream import Frame, StreamInfo

if TYPE_CHECKING:
    from livelineage.acquisition.connection import SenderError
    from livelineage.acquisition.sender import Sender
    from livelineage.acquisition.spill import Spill
    from livelineage.acquisition.subscription import Subscription


__all__ = ["Frame", "Sender", "SenderError", "Spill", "StreamInfo", "Subscription"]

# These load on first use, since a movie on disk needs no ZeroMQ.
_HOMES = {
    "connection": ["SenderError"],
    "sender": ["Sender"],
    "spill": ["Spill"],
    "subscription": ["Subscription"],
}
__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs=_HOMES)
