"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path, typer.Option(envvar="CELLSENSE_CONFIG", help="The cell's settings.")]
StateFolder = Annotated[
    Path | None, typer.Option("--state", file_okay=False, resolve_path=True, help="Where everything is stored.")
]
Host = Annotated[str | None, typer.Option(help="The address to listen on. Beyond loopback, a token is needed.")]
Port = Annotated[int | None, typer.Option(min=1, max=65535, help="The HTTP port.")]

DEFAULT_CONFIG = Path("cell.toml")
