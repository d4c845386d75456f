"""The options of a feed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from livelineage.acquisition import protocol
from livelineage.acquisition.connection import KeyPath
from livelineage.acquisition.microscope.calibration import Calibration
from livelineage.acquisition.sender import MEMORY_LIMIT
from livelineage.acquisition.spill import Spill


@dataclass(frozen=True)
class FeedOptions:
    """What the events of an acquisition do not say. `docs/microscope.md` describes each."""

    name: str
    endpoint: str = protocol.DEFAULT_ENDPOINT
    key: KeyPath = None
    pixel_size_um: float | None = None
    z_step_um: float | None = None
    affine: ArrayLike | None = None
    calibration: Calibration | None = None
    view: Mapping[str, object] = field(default_factory=dict)
    interval_s: float | None = None
    images: str | None = None
    memory_limit: int = MEMORY_LIMIT
    spill: Spill = field(default_factory=Spill)
    timeout_s: float = 30.0
