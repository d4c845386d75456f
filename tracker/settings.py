"""Every setting of the tracker. None needs changing: unset values come from the stream."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Span = tuple[NonNegative, NonNegative]
MOST_LAG = 20


class _Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class Crop(_Section):
    """The part of the image to track, in micrometres from its first voxel, ends included."""

    z: Span | None = None
    """Lowest and highest z."""
    y: Span | None = None
    """Lowest and highest y."""
    x: Span | None = None
    """Lowest and highest x."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for axis, span in self:
            if span is not None and span[0] >= span[1]:
                raise ValueError(f"{axis} must run from low to high, not {span[0]} to {span[1]}")
        return self


class Detection(_Section):
    """Filtering and supervoxels."""

    radius_um: Positive | None = None
    """Radius of a typical nucleus in the image plane."""
    axial_radius_um: Positive | None = None
    """Its radius along z as imaged, blur included."""
    background: float | None = None
    """Grey level of the darkest background."""
    threshold: Positive = 4.0
    """Height that a supervoxel's peak must reach, in standard deviations of the filtered noise."""
    tau: NonNegative = 1.0
    """Persistence below which watershed basins always merge, in the same unit."""
    trim: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """Share of a supervoxel's peak below which its voxels count as local background."""


class Mixture(_Section):
    """Priors of the variational mixture, as shares of each nucleus's previous weight."""

    alpha: Positive = 0.8
    """Weight of the previous brightness. Lower values let nuclei die sooner."""
    beta: Positive = 0.1
    """Weight of the predicted position."""
    nu: Positive = 1.0
    """Weight of the previous shape."""
    min_radius: Positive = 0.4
    """Shortest semi-axis of a Gaussian, in typical radii."""
    max_radius: Positive = 2.5
    """Longest semi-axis of a Gaussian, in typical radii."""
    max_eccentricity: Annotated[float, Field(ge=1)] = 3.0
    """Largest ratio of two semi-axes."""
    max_iterations: Annotated[int, Field(ge=1, le=1000)] = 10
    """Most iterations of one fit."""
    tolerance: Positive = 0.01
    """The fit stops once no mean moves further than this, in typical radii."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_radius > self.max_radius:
            raise ValueError("min_radius must not exceed max_radius")
        return self


class Flow(_Section):
    """The optical flow fallback."""

    enabled: bool = True
    """Estimate the flow when deaths spike or the fit is poor."""
    deaths: Annotated[int, Field(ge=0)] | None = None
    """Number of deaths in one frame above which the flow is estimated."""


class Window(_Section):
    """Corrections within the lag window."""

    lag: Annotated[int, Field(ge=0, le=MOST_LAG)] = 5
    """Frames for which a result stays provisional."""
    max_gap: Annotated[int, Field(ge=0, le=100)] | None = None
    """Most frames in a row that a track may bridge without being seen: 3, or 40 with a preset."""
    divisions: bool = True
    """Look for divisions."""
    moves: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    """Reversible-jump moves in each frame: none, or 1,000 with a preset."""

    def resolved(self, preset: bool) -> Self:
        """A copy with nothing unset. Only a preset's evidence carries a gap beyond the lag."""
        gap = (40 if preset else 3) if self.max_gap is None else self.max_gap
        gap = gap if preset and self.lag else min(gap, self.lag)
        moves = 1000 * preset if self.moves is None else self.moves
        return self.model_copy(update={"max_gap": gap, "moves": moves})


class Debris(_Section):
    """The background classifier, which removes tracks of yolk and other debris."""

    enabled: bool = True
    """Use the classifier."""
    high: Probability = 0.6
    """Probability of being background above which a track is removed."""
    low: Probability = 0.35
    """Probability below which a removed track comes back."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high:
            raise ValueError("low must not exceed high")
        return self


class Settings(_Section):
    """All settings, one section for each table of the TOML file."""

    crop: Crop = Crop()
    detection: Detection = Detection()
    mixture: Mixture = Mixture()
    flow: Flow = Flow()
    window: Window = Window()
    debris: Debris = Debris()
