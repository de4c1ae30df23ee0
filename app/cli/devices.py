"""`cellsense devices`."""

import asyncio
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from cellsense.core.console import emit
from cellsense.drivers.discovery import discover, examine

Probe = Annotated[
    bool | None,
    typer.Option(help="Open every idle USB port and ask what is on it. This can reset or disturb other equipment."),
]


def devices(
    ports: Annotated[list[str] | None, typer.Argument(help="Ask what is on these serial ports.")] = None,
    probe: Probe = None,
) -> None:
    """List serial ports and cameras by their stable paths. A port is opened only if it is named, or with --probe."""
    if ports and probe is False:
        raise typer.BadParameter("naming a port asks for it to be probed", param_hint="--no-probe")
    found = asyncio.run(examine(ports) if ports else discover(bool(probe)))
    for device in found:
        emit(asdict(device))
    if not found:
        print("Found no serial port and no camera. In a container, the devices must be passed in.", file=sys.stderr)
