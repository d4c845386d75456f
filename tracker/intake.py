"""Checking each frame, and cutting out the part that is tracked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.tracker.arrays import Flags, Floats
from livelineage.tracker.errors import FrameError
from livelineage.tracker.settings import Crop

SMALLEST_SIDE = 8
MOST_VOXELS = 2**33  # sixteen stacks of 128 planes from a 2048 × 2048 camera


@dataclass(frozen=True)
class Geometry:
    """What all frames of a run have in common. Vectors run z, y, x, in 2D too."""

    shape: tuple[int, ...]
    voxel_size: Floats
    box: tuple[slice, ...]
    mask: Flags | None

    @property
    def flat(self) -> bool:
        """Whether the tracked part has a single plane."""
        return bool(self.box[0].stop - self.box[0].start == 1)

    @property
    def corner(self) -> Floats:
        """The tracked part's first voxel, in micrometres from the image's."""
        return np.asarray([part.start for part in self.box] * self.voxel_size)

    def cut(self, image: NDArray[Any], t: int) -> NDArray[Any]:
        """The tracked part of frame `t`, as a volume."""
        if image.shape != self.shape:
            raise FrameError(
                f"frame {t} has shape {image.shape}, but the run began with {self.shape}"
            )
        if image.dtype.kind not in "buif":
            raise FrameError(f"frame {t} holds {image.dtype}, not grey levels")
        return image.reshape(-1, *image.shape[-2:])[self.box]


def checked_voxel_size(voxel_size: Sequence[float] | None) -> tuple[float, ...] | None:
    """Refuse anything but two or three positive lengths."""
    if voxel_size is None:
        return None
    sizes = np.asarray(voxel_size, float)
    if sizes.shape not in ((2,), (3,)) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(f"voxel_size must be (z, y, x) or (y, x), all above 0, not {voxel_size}")
    return tuple(sizes.tolist())


def geometry_of(
    shape: tuple[int, ...], voxel_size: tuple[float, ...] | None, crop: Crop, mask: Flags | None
) -> Geometry:
    """Work out the geometry from the first frame's shape."""
    if len(shape) not in (2, 3) or 0 in shape:
        raise FrameError(f"frame 0 has shape {shape}; a frame is (z, y, x) or (y, x)")
    full = (1, *shape)[-3:]
    given = voxel_size or (1.0, 1.0)
    if full[0] > 1 and len(given) < 3:
        raise FrameError(f"frame 0 has {full[0]} planes, so it needs a voxel size (z, y, x)")
    sizes = np.array((given[0], *given)[-3:])

    box = []
    for (axis, span), length, size in zip(crop, full, sizes, strict=True):
        low, high = span if span and length > 1 else (0, np.inf)
        first, last = int(np.ceil(low / size - 1e-9)), int(min(high / size + 1e-9, length - 1))
        least = 1 if axis == "z" else SMALLEST_SIDE
        if last + 1 - first < least:
            raise FrameError(
                f"frame 0 has {max(last + 1 - first, 0)} voxels along {axis}"
                + (f" within the crop (the image spans {length * size:g} µm)" if span else "")
                + f"; tracking needs {least}"
            )
        box.append(slice(first, last + 1))
    voxels = int(np.prod([part.stop - part.start for part in box]))
    if voxels > MOST_VOXELS:
        raise FrameError(
            f"frame 0 has {voxels:,} voxels, over the limit of {MOST_VOXELS:,}: crop it"
        )

    if mask is not None:
        if mask.shape not in (full, full[1:], (1, *full[1:])):
            raise FrameError(f"the mask has shape {mask.shape}, but frame 0 has {shape}")
        mask = np.broadcast_to(mask, full)[tuple(box)]
    return Geometry(shape, sizes, tuple(box), mask)
