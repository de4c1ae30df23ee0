"""`cellsense simulate cursor`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from cellsense.core.console import progress
from cellsense.drivers.builders import GYRO, LINEAR, QUATERNION
from cellsense.simulator.cursor.hand import RATE_HZ
from cellsense.simulator.cursor.signal import Style, strokes

HEADER = ",".join(["t_s", *LINEAR, *GYRO, *QUATERNION, "x_mm", "y_mm"])
FORMATS = ["%.2f"] * 4 + ["%.5f"] * 7 + ["%.3f"] * 2


def simulate(
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder to write.")],
    count: Annotated[int, typer.Option(min=0, max=10_000, help="Files of desk strokes with pauses.")] = 20,
    quiet: Annotated[int, typer.Option(min=0, max=10_000, help="Files of such strokes by better sensors.")] = 0,
    writing: Annotated[int, typer.Option(min=0, max=10_000, help="Files of writing, which hardly pauses.")] = 0,
    air: Annotated[int, typer.Option(min=0, max=10_000, help="Files of an arm that swings through the air.")] = 0,
    seconds: Annotated[int, typer.Option(min=5, max=3600, help="The length of each file.")] = 60,
    seed: Annotated[int, typer.Option(min=0, help="Sets with different seeds share no file.")] = 0,
) -> None:
    """Write a BNO055's view of desk strokes within 128 x 72 mm, with true positions. Each file is another sensor."""
    out.mkdir(parents=True, exist_ok=True)
    files: list[tuple[Style, float]] = [("strokes", 1.0)] * count
    files += [("strokes", index % 3 / 4) for index in range(quiet)]
    files += [("writing", 1.0)] * writing
    files += [("air", (0.1, 0.4, 1.0)[index % 3]) for index in range(air)]
    for index, (style, flaws) in enumerate(progress(files, "simulating")):
        played = islice(strokes(seed << 16 | index, style, flaws), seconds * RATE_HZ)
        rows = [[sample.t_s, *sample.linear_m_s2, *sample.gyro_rad_s, *sample.quaternion, *at] for sample, at in played]
        np.savetxt(out / f"simulated_{style}_{index:03d}.csv", rows, FORMATS, ",", header=HEADER, comments="")
