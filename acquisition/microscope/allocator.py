"""Memory for stacks, made ready off the camera's thread."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from livelineage.acquisition.stream import Image


class Allocator:
    """Keeps one array ahead, since first touching fresh memory costs more than copying into it."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1, "livelineage-allocator")
        self._spare: Future[Image] | None = None

    def __call__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Image:
        """An array with any content. Never waits for the spare one."""
        spare = self._spare
        if spare is None or spare.done():
            self._spare = self._pool.submit(lambda: np.ones(shape, dtype))
        if spare and self._spare is not spare and not spare.exception():
            array = spare.result()
            if (array.shape, array.dtype) == (shape, dtype):
                return array
        return np.empty(shape, dtype)

    def close(self) -> None:
        """End the thread and free the spare."""
        self._pool.shutdown()
        self._spare = None
