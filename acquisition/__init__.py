"""Where frames come from: the wire protocol, the sender, file readers, a simulated specimen."""

from livelineage.acquisition.delivery import SenderError
from livelineage.acquisition.sender import Sender
from livelineage.acquisition.stream import Frame, StreamInfo

__all__ = ["Frame", "Sender", "SenderError", "StreamInfo"]
