"""The arguments that every `cellsense train` and `cellsense evaluate` command shares."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[list[Path], typer.Argument(exists=True, help="Data files, folders or recordings.")]
Out = Annotated[Path, typer.Option(file_okay=False, help="The model folder to write.")]
Against = Annotated[Path | None, typer.Option(help="A model to score on the same held-out data.")]
ModelFolder = Annotated[Path | None, typer.Option("--model", help="A model folder or a shipped model's name.")]
Plots = Annotated[Path, typer.Option(file_okay=False, help="The folder to write plots to.")]
