"""Where frames come from: the wire protocol, microscopes, file readers, a simulated specimen."""

from livelineage.acquisition.connection import SenderError
from livelineage.acquisition.sender import Sender
from livelineage.acquisition.spill import Spill
from livelineage.acquisition.stream import Frame, StreamInfo
from livelineage.acquisition.subscription import Subscription

__all__ = ["Frame", "Sender", "SenderError", "Spill", "StreamInfo", "Subscription"]
