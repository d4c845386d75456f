"""The `livelineage` command. Only the subcommand that is asked for is imported."""

import ast
import logging
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from livelineage.cli.process import tune

# Each subcommand is the function of its name in a module of this package.
_MODULES = {
    "demo": "demo",
    "track": "track",
    "serve": "serve",
    "keys": "keys",
    "replay": "replay",
    "acquire": "acquire",
    "calibrate": "calibrate",
    "view": "view",
    "export": "export",
    "evaluate": "analyse",
    "measure": "analyse",
    "report": "analyse",
    "refine": "refine",
    "train": "train",
}


class _Commands(TyperGroup):
    """Holds a placeholder for each subcommand until it is run."""

    def __init__(self, **options: Any) -> None:
        options["commands"] = {name: TyperCommand(name) for name in _MODULES}
        super().__init__(**options)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for name, module in _MODULES.items():
            source = ast.parse(Path(__file__).with_name(f"{module}.py").read_bytes())
            for node in source.body:
                if isinstance(node, ast.FunctionDef) and node.name == name:
                    self.commands[name].help = ast.get_docstring(node)
        super().format_commands(ctx, formatter)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if module := _MODULES.get(name := args[0]):
            single = typer.Typer(add_completion=False, rich_markup_mode=None)
            single.command()(getattr(import_module(f"{__name__}.{module}"), name))
            self.commands[name] = typer.main.get_command(single)
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"livelineage {version('livelineage')}")
        raise typer.Exit


@app.callback()
def _top(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Track fluorescent nuclei and their lineage while the microscope images them."""


def main() -> None:
    """Run the command line."""
    # What tifffile logs about a damaged file is reported once, as an error naming the frame.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    tune()
    try:
        app(prog_name="livelineage")
    except Exception as error:
        from livelineage.acquisition import SenderError
        from livelineage.acquisition.microscope.errors import MicroscopeError
        from livelineage.acquisition.readers import InputError
        from livelineage.cli.console import say
        from livelineage.errors import ConfigError, RunError

        expected = (ConfigError, InputError, MicroscopeError, RunError, SenderError, OSError)
        if not isinstance(error, expected):
            raise
        say(f"Error: {error}", "bold red", error=True)
        sys.exit(1)
