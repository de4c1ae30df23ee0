"""`cellsense simulate force`"""

import csv
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from cellsense.inference.force.files import DIRECTION_COLUMNS
from cellsense.simulator.force.signal import RATE_HZ, touches


def simulate(
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder to write simulated.csv to.")],
    seconds: Annotated[int, typer.Option(min=1, max=3600)] = 120,
    sp: Annotated[bool, typer.Option(help="A 24-electrode BioTac SP.")] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write simulated presses with their true directions, in the columns of a real trial."""
    electrodes = 24 if sp else 19
    out.mkdir(parents=True, exist_ok=True)
    with (out / "simulated.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["t_s", "pdc", *(f"e{at + 1}" for at in range(electrodes)), *DIRECTION_COLUMNS, "contact"])
        for frame in islice(touches(seed, electrodes), seconds * RATE_HZ):
            direction = [round(value, 5) for value in frame.direction or ()]
            contact = "" if frame.contact is None else int(frame.contact)
            writer.writerow([frame.t_s, frame.pdc, *frame.electrodes, *direction, contact])
