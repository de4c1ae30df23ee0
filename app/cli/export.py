"""`cellsense export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cellsense.app.recording.export import export_csv


def export(
    recording: Annotated[Path, typer.Argument(exists=True, help="A recording's folder, or one part.")],
    topic: Annotated[str, typer.Argument(help="A device or a pipeline.")],
) -> None:
    """Write one topic of a recording to standard output as CSV."""
    export_csv(recording, topic, sys.stdout)
