"""How the image moves when the stage does."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

Floats = NDArray[np.float64]
_Pair = tuple[float, float]
_TOLERANCE = 0.1


class Calibration(BaseModel):
    """What `livelineage calibrate` measures."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    pixel_size_um: Annotated[float, Field(gt=0)]
    """As it was set during the measurement."""
    x: _Pair
    """Rows and columns by which the field of view moves over the specimen, per µm of stage x."""
    y: _Pair
    """Likewise for stage y."""

    @model_validator(mode="after")
    def _rigid(self) -> Self:
        scales = np.linalg.svd(self._matrix.clip(-1e6, 1e6), compute_uv=False)
        if np.abs(scales - 1).max() > _TOLERANCE:
            raise ValueError(
                f"1 um of stage travel moves the image by {scales[1]:.2f} to {scales[0]:.2f} um; "
                f"check the stage, and the pixel size of {self.pixel_size_um:g} um"
            )
        return self

    @property
    def mirrored(self) -> bool:
        """Whether no rotation turns the stage's x and y into the camera's columns and rows."""
        return bool(np.linalg.det(self._matrix) > 0)

    @property
    def rotation_deg(self) -> float:
        """The angle from the camera's rows, left to right, to the stage's x."""
        return float(np.degrees(np.arctan2(*self.x)))

    def to_image(self, stage_xy: ArrayLike) -> Floats:
        """The field's move along the image's y and x, in micrometres, for a move of the stage."""
        move: Floats = self._matrix @ np.asarray(stage_xy)
        return move

    def to_stage(self, image_yx: ArrayLike) -> Floats:
        """The inverse of `to_image`."""
        return np.linalg.solve(self._matrix, np.asarray(image_yx, float))

    def save(self, file: Path) -> None:
        """Write it as TOML."""
        lines = [f"{key} = {value}\n" for key, value in self.model_dump(mode="json").items()]
        file.write_text("# Measured by `livelineage calibrate`.\n" + "".join(lines), "utf-8")

    @property
    def _matrix(self) -> Floats:
        matrix: Floats = np.column_stack([self.x, self.y]) * self.pixel_size_um
        return matrix
