"""What the page may ask for. Places are lengths along the frame's planes, rows and columns."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from livelineage.curation.index import MAX_QUEUE
from livelineage.curation.sample import Verdict

_Count = Annotated[int, Field(ge=0, lt=2**53)]
_Length = Annotated[float, Field(ge=-1e9, le=1e9)]
_Place = Annotated[
    tuple[_Length, _Length, _Length],
    BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value),
]


class Query(BaseModel):
    """The parameters of any request that reads."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    run: str = ""
    t: _Count = 0
    id: _Count | None = None
    value: str = "confidence"
    """The column that colours the nuclei."""
    alone: bool = False
    """Whether the tree shows only the lineage of `id`."""
    axis: Annotated[int, Field(ge=0, le=2)] = 0
    low: _Place | None = None
    high: _Place | None = None
    """With `low`, the box to show. Without them, the whole frame."""
    close: bool = False
    """Whether the box is a close-up, which gets its own contrast."""
    kind: Literal["link", "division", "start", "end"] | None = None
    count: Annotated[int, Field(ge=1, le=MAX_QUEUE)] = 50


class Edit(BaseModel):
    """One edit, mark or undo."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    action: (
        Literal["accept", "end", "relink", "add", "delete", "background", "undo", "unmark"]
        | Verdict
    )
    revision: tuple[_Count, _Count]
    """Of the edits that the user was looking at."""
    t: _Count = 0
    id: _Count | None = None
    parent: Annotated[int, Field(ge=-1, lt=2**53)] | None = None
    child: _Count | None = None
    sister: bool = False
    place: _Place | None = None
