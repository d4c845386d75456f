"""Memory for a sender's copies, used again since a fresh page costs more than copying into it."""

import weakref
from collections import deque

import numpy as np

from livelineage.acquisition.stream import Image

_SPARES = 8


class Buffers:
    """A buffer comes back when nothing refers to its copy any more, so the peak never rises."""

    def __init__(self) -> None:
        self._spares: deque[Image] = deque(maxlen=_SPARES)

    def copy(self, image: Image) -> Image:
        """The image in the protocol's layout. For one thread at a time."""
        spare = self._spares.pop() if self._spares else None
        if spare is None or len(spare) != image.nbytes:
            spare = np.empty(image.nbytes, np.uint8)
        # Through a memoryview, so that every view of the copy keeps `flat` alive.
        flat = np.frombuffer(spare.data, image.dtype.newbyteorder("<"))
        weakref.finalize(flat, self._spares.append, spare).atexit = False
        copy = flat.reshape(image.shape)
        copy[...] = image
        return copy
