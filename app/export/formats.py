"""The formats that a run is exported in."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from livelineage.errors import RunError


class Format(StrEnum):
    """The values of `--format`."""

    CSV = "csv"
    PARQUET = "parquet"
    GEFF = "geff"
    CTC = "ctc"
    TGMM = "tgmm"
    TRACKMATE = "trackmate"
    MAMUT = "mamut"
    ACETREE = "acetree"
    CD = "cd"
    LABELS = "labels"


@dataclass(frozen=True)
class Layout:
    """How a format is written."""

    writer: str
    """A module of this package and its function, which takes a `Job` and the path to write."""
    endings: tuple[str, ...] = ()
    """Names that end so need no `--format`."""
    members: str | None = None
    """For a folder, a pattern of all that it holds. No folder with anything else is replaced."""
    from_images: bool = False
    """Whether it needs the shape of the run's frames."""


_ZARR = r"\.z(group|attrs)|zarr\.json"
LAYOUTS = {
    Format.CSV: Layout("csv.write_csv", (".csv",)),
    Format.PARQUET: Layout("parquet.write_parquet", (".parquet", ".pq")),
    Format.GEFF: Layout("geff.write_geff", (".geff", ".geff.zarr"), f"{_ZARR}|nodes|edges"),
    Format.CTC: Layout(
        "ctc.write_ctc", ("_res",), r"mask\d+\.tif|res_track\.txt|nuclei\.csv", True
    ),
    Format.TGMM: Layout(
        "tgmm.write_tgmm", (), r"GMEMfinalResult_frame\d+\.(xml|svb)|nuclei\.csv", True
    ),
    Format.TRACKMATE: Layout("trackmate.write_trackmate", ("trackmate.xml",)),
    Format.MAMUT: Layout("trackmate.write_mamut", ("mamut.xml",)),
    Format.ACETREE: Layout("acetree.write_acetree", (".zip",), from_images=True),
    Format.CD: Layout("expression.write_expression", from_images=True),
    Format.LABELS: Layout("ctc.write_labels", (".ome.zarr",), rf"{_ZARR}|0|nuclei\.csv", True),
}


def format_of(file: Path) -> Format:
    """The format that a name plainly stands for."""
    for kind, layout in LAYOUTS.items():
        if file.name.lower().endswith(layout.endings):
            return kind
    likely = {".xml": (Format.TRACKMATE, Format.MAMUT), ".zarr": (Format.GEFF, Format.LABELS)}
    choices = "|".join(likely.get(file.suffix.lower(), Format))
    raise RunError(f"cannot tell the format of {file} from its name; pass --format {choices}")
