"""What the models of rules and plans share."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from livelineage import sulston


def _as_tuple(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError(f"must run from low to high, not {span[0]:g} to {span[1]:g}")
    return span


def _as_cells(value: object) -> object:
    return (value,) if isinstance(value, str) else _as_tuple(value)


def _cell(text: str) -> str:
    stem = text.strip().removesuffix("*")
    if (name := sulston.canonical(stem)) is None:
        raise ValueError(f"{text[:40]!r} is not a Sulston name like 'ABplpa' or 'E*'")
    return name + text.strip()[len(stem) :]


Positive = Annotated[float, Field(gt=0, le=1e9)]
NonNegative = Annotated[float, Field(ge=0, le=1e9)]
Probability = Annotated[float, Field(gt=0, le=1)]
Span = Annotated[tuple[float, float], BeforeValidator(_as_tuple), AfterValidator(_ordered)]
Cells = Annotated[
    tuple[Annotated[str, AfterValidator(_cell)], ...],
    Field(min_length=1, max_length=2000),
    BeforeValidator(_as_cells),
]
Planes = Annotated[int, Field(ge=1, le=4096)]
Seconds = Annotated[float, Field(ge=0.01, le=1e8)]


class Table(BaseModel):
    """A table of a TOML file. A misspelt key, or true for a number, is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, strict=True, use_attribute_docstrings=True
    )
