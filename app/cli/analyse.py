"""`livelineage evaluate`, `measure` and `report`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from livelineage.cli.console import say, warn
from livelineage.errors import RunError
from livelineage.export.staging import staged_file
from livelineage.store import Run

if TYPE_CHECKING:
    from livelineage.analysis import Evaluation
    from livelineage.analysis.wording import Sections

_Run = Annotated[Path, typer.Argument(metavar="RUN", help="The run's folder.")]
_Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing files.")]
_Partial = Annotated[
    bool | None,
    typer.Option(
        "--partial/--complete",
        help="Whether the reference follows only some cells. By default, if under half.",
    ),
]
_Start = Annotated[
    int,
    typer.Option(
        metavar="T", min=-(10**7), max=10**7, help="The run's frame that is the reference's 0."
    ),
]
_Surface = Annotated[
    Literal["all", "low-z", "high-z"] | None,
    typer.Option(help="Where the specimen's outside is. By default, from its shape."),
]
_Anterior = Annotated[
    tuple[float, float, float] | None,
    typer.Option(metavar="Z Y X", help="The direction of the head. By default, the long axis."),
]


def evaluate(
    run: _Run,
    reference: Annotated[
        Path | None,
        typer.Argument(
            metavar="[REFERENCE]",
            help="A curated run, CSV or AceTree zip. Without it, the links marked in the page.",
        ),
    ] = None,
    up_to_cells: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Stop when the reference has N nuclei.")
    ] = None,
    partial: _Partial = None,
    start: _Start = 0,
    voxel_size: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="Z Y X", help="Of an AceTree reference. By default, the run's."),
    ] = None,
    automatic: Annotated[
        bool, typer.Option("--automatic", help="Judge the run without its edits.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure a run's accuracy, with confidence intervals."""
    from livelineage.analysis import evaluate_sample, plots, wording

    stored = _open(run, edits=not automatic)
    if reference is not None:
        result = _compare(stored, reference, partial, start, up_to_cells, voxel_size)
        figures = asdict(result) | {"length_unit": stored.info.length_unit}
        sections = wording.describe_evaluation(result, plots.length_unit(stored.info))
    elif (up_to_cells, partial, start, voxel_size) != (None, None, 0, None):
        raise typer.BadParameter("these options need a REFERENCE")
    elif sample := evaluate_sample(stored):
        figures, sections = asdict(sample), wording.describe_sample(sample)
    else:
        raise RunError(
            f"there is nothing to compare {run} with: give a reference lineage, "
            "or mark random links in `livelineage view`"
        )
    if as_json:
        say(json.dumps(figures, indent=2, allow_nan=False))
    else:
        _show(sections)


def measure(
    run: _Run,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="*.csv or *.parquet. By default, RUN/measures.csv."),
    ] = None,
    surface: _Surface = None,
    anterior: _Anterior = None,
    overwrite: _Overwrite = False,
) -> None:
    """Write a table of each track's features, and plots beside it."""
    from livelineage import analysis
    from livelineage.analysis import plots, table, wording

    stored, file = _open(run), _named(file or run / "measures.csv", ".csv", ".parquet")
    picture = file.with_suffix(".png")
    with (
        staged_file(file, run, overwrite=overwrite) as rows,
        staged_file(picture, run, overwrite=overwrite) as png,
    ):
        measures = analysis.measure(stored, surface=surface, anterior=anterior)
        table.write_table(measures, rows, as_parquet=file.suffix.lower() == ".parquet")
        png.write_bytes(plots.plot_features(measures))
    _show(wording.describe_measures(measures))
    say(f"Wrote {file} and {picture}")


def report(
    run: _Run,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="By default, RUN/report.html.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add the accuracy against this lineage.")
    ] = None,
    partial: _Partial = None,
    start: _Start = 0,
    channel: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Colours the tree. By default, the first other channel."),
    ] = None,
    surface: _Surface = None,
    anterior: _Anterior = None,
    overwrite: _Overwrite = False,
) -> None:
    """Write one HTML file that shows a run."""
    from livelineage import analysis
    from livelineage.analysis.report import render_report

    stored, file = _open(run), _named(file or run / "report.html", ".html", ".htm")
    with staged_file(file, run, overwrite=overwrite) as page:
        evaluation = _compare(stored, reference, partial, start) if reference else None
        measures = None
        if stored.summary().nuclei:
            measures = analysis.measure(stored, surface=surface, anterior=anterior)
        page.write_text(render_report(stored, measures, evaluation, channel), "utf-8", "replace")
    say(f"Wrote {file}")


def _open(folder: Path, *, edits: bool = True) -> Run:
    run = Run(folder, edits=edits)
    if run.info.state == "running":
        warn("The run has not ended: its last frames are provisional and are left out.")
    return run


def _named(file: Path, *suffixes: str) -> Path:
    if file.suffix.lower() not in suffixes:
        raise RunError(f"the name of {file} must end in {' or '.join(suffixes)}")
    return file


def _compare(
    run: Run,
    reference: Path,
    partial: bool | None,
    start: int,
    cells: int | None = None,
    voxel_size: tuple[float, float, float] | None = None,
) -> "Evaluation":
    from livelineage import analysis
    from livelineage.curated import read_lineage

    if reference.is_dir():
        true = analysis.Forest.read(Run(reference))
    else:
        scale = voxel_size or (1.0, 1.0, 1.0, *(run.info.voxel_size or ()))[-3:]
        true = analysis.Forest.of(read_lineage(reference, scale), ["scored"])
    return analysis.evaluate(run, true, up_to_cells=cells, partial=partial, start=start)


def _show(sections: "Sections") -> None:
    width = max(len(label) for lines in sections.values() for label, _ in lines)
    for title, lines in sections.items():
        say(title, "bold")
        for label, text in lines:
            say(f"  {label:{width}}  {text}")
