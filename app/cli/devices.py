"""`cellsense devices`."""

import asyncio
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from cellsense.core.console import emit
from cellsense.drivers.discovery import discover, examine


def devices(
    ports: Annotated[list[str] | None, typer.Argument(help="Ask only these serial ports, even built-in ones.")] = None,
    probe: Annotated[
        bool, typer.Option(help="Open each idle USB port, and send it a few bytes if it is silent.")
    ] = True,
) -> None:
    """List serial ports and cameras by their stable paths, say what each seems to be, and scan for Myo armbands."""
    if ports and not probe:
        raise typer.BadParameter("naming a port asks for it to be probed", param_hint="--no-probe")
    found = asyncio.run(examine(ports) if ports else discover(probe))
    for device in found:
        emit(asdict(device))
    if not found:
        print("Found no serial port and no camera. In a container, the devices must be passed in.", file=sys.stderr)
