"""`livelineage train`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from livelineage.cli import options
from livelineage.cli.console import say, show_log, show_notes, warn
from livelineage.errors import ConfigError
from livelineage.export.staging import staged_file
from livelineage.images import ImageSource


def train(
    lineages: Annotated[
        list[Path],
        typer.Argument(metavar="LINEAGE", help="AceTree zips, CSV tables, or corrected runs."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="The preset to write.")],
    images: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT", help="A lineage's images. Give it for each, in their order."),
    ] = None,
    voxel_size: options.VoxelSize = None,
    interval: options.Interval = None,
    axes: options.Axes = None,
    channel: options.Channel = None,
    position: options.Position = None,
    clips: Annotated[
        int, typer.Option(metavar="N", min=2, max=1000, help="Short movies to learn from.")
    ] = 64,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.npz.")] = False,
) -> None:
    """Learn an organism from curated lineages, for --preset."""
    from livelineage.training.organism import learn_preset
    from livelineage.training.sources import read_source

    if images and len(images) != len(lineages):
        raise ConfigError(f"there are {len(lineages)} lineage(s), but {len(images)} --images")
    if out.suffix.lower() != ".npz":
        raise ConfigError(f"a preset's name ends in .npz, and {out} does not")
    if interval is not None and not 0 < interval < 1e9:
        raise ConfigError(f"--interval must be a positive number of seconds, not {interval:g}")
    with staged_file(out, out, overwrite=overwrite) as file:
        sources, notes = [], list[str]()
        for i, path in enumerate(lineages):
            named = ImageSource((images or [])[i : i + 1], axes, channel, position)
            sources.append(read_source(path, named, voxel_size, interval, notes))
            show_notes(notes)
        show_log()
        with tempfile.TemporaryDirectory(prefix="clips-", dir=file.parent) as scratch:
            preset = learn_preset(sources, clips, Path(scratch))
        with file.open("wb") as stream:
            preset.save(stream)
    say(f"Wrote {out}. Track with --preset {out}", "bold")
    if preset.part("atlas"):
        say("It gives Sulston names too.")
    elif any(source.lineage["name"].any() for source in sources):
        warn("It gives no names: that needs Sulston names from the four-cell stage on.")
