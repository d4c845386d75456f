"""What the acquisition tells the server for the run's record."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_TEXT = 500
GAP = "gap:"
"""How the detail of an incident begins if the acquisition was stopped and went on."""
Outcome = Literal["done", "dry_run", "expired", "declined", "failed"]
_Text = Annotated[str, Field(max_length=MAX_TEXT)]
_Number = Annotated[int, Field(ge=0, lt=2**53)]


class _Note(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Trigger(_Note):
    """One firing of a rule. A later note with the same `number` replaces it."""

    kind: Literal["trigger"] = "trigger"
    number: _Number
    rule: Annotated[str, Field(max_length=100)]
    t: _Number
    """The frame in which the cause was seen."""
    track_id: _Number | None = None
    cause: _Text
    time_s: float
    """When the rule fired, on the frames' clock."""
    latency_ms: float
    """From the last plane of the stack whose results fired the rule."""
    outcome: Outcome
    detail: _Text
    """What the microscope did, or why it did not."""


class Incident(_Note):
    """Something that went wrong at the microscope, such as a missing plane."""

    kind: Literal["incident"] = "incident"
    time_s: float
    detail: _Text


Note = Annotated[Trigger | Incident, Field(discriminator="kind")]
