"""`livelineage keys`."""

from pathlib import Path
from typing import Annotated

import typer

from livelineage.acquisition.keys import KeyFileError, add_client
from livelineage.cli.console import say
from livelineage.errors import ConfigError


def keys(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The server's folder of keys.")],
    client: Annotated[
        str, typer.Option(metavar="NAME", help="The computer that is to be let in.")
    ] = "microscope",
) -> None:
    """Make the keys with which another computer can reach the server."""
    try:
        file = add_client(folder, client)
    except KeyFileError as error:
        raise ConfigError(str(error)) from None
    say(f"Wrote {file}", "bold")
    say(f"  Here:  livelineage serve --out runs --listen tcp://ADDRESS:5871 --keys {folder}")
    say(f"  There: move {file.name} over, and give it as `key` to the plan, the hook or --key.")
