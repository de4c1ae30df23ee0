"""The files of a calibration: a lens, and a target to print."""

import io
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
from pydantic import ValidationError

from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.inference.calibration.lens import Lens
from cellsense.inference.calibration.targets import Target
from cellsense.inference.table_text import read_text

MAX_LENS_BYTES = 100_000
PRINT_PX_PER_MM = 12
PAPERS_MM = [(297, 210), (420, 297), (594, 420), (841, 594)]  # A4 to A1
BORDER_MM, CAPTION_MM, RULER_MM = 15, 15, 100


def read_lens(path: Path) -> Lens:
    if path.stat().st_size > MAX_LENS_BYTES:
        raise InputError(f"{path.name} is too large for a lens; expected the JSON of `cellsense calibrate --out`")
    try:
        lens = Lens.model_validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(f"{path.name} is no lens as `cellsense calibrate --out` writes it: {explain(error)}") from None
    if not (0 < lens.cx < lens.width and 0 < lens.cy < lens.height and min(lens.fx, lens.fy) > lens.width / 20):
        raise InputError(f"{path.name}: expected fx, fy, cx and cy in pixels of its {lens.width} x {lens.height}")
    return lens


def require_size(lens: Lens, size_px: tuple[int, int]) -> None:
    if (lens.width, lens.height) != size_px:
        found = "{} x {}".format(*size_px)
        raise InputError(f"the lens is for pictures of {lens.width} x {lens.height}, and these are {found}")


def printable(target: Target) -> bytes:
    """A PDF with the target at its true size, on the smallest sheet that holds it."""
    pattern_mm = np.ptp(target.corners_mm, axis=0) + (target.kind != "marker") * 2 * target.square_mm
    needed_mm = pattern_mm + np.array([2 * BORDER_MM, 2 * BORDER_MM + CAPTION_MM])
    sheets = (sheet for paper in PAPERS_MM for sheet in (paper, paper[::-1]))
    if not (sheet_mm := next((sheet for sheet in sheets if (needed_mm <= sheet).all()), None)):
        raise InputError("the target is {:g} x {:g} mm, and does not fit on A1".format(*pattern_mm))
    width, height = (side * PRINT_PX_PER_MM for side in sheet_mm)
    page, pattern = PIL.Image.new("1", (width, height), 1), PIL.Image.fromarray(target.draw(PRINT_PX_PER_MM) > 127)
    page.paste(pattern, ((width - pattern.width) // 2, (height - pattern.height - CAPTION_MM * PRINT_PX_PER_MM) // 2))
    pen, left, top = PIL.ImageDraw.Draw(page), (width - RULER_MM * PRINT_PX_PER_MM) // 2, height - 21 * PRINT_PX_PER_MM
    pen.rectangle((left, top, left + RULER_MM * PRINT_PX_PER_MM - 1, top + PRINT_PX_PER_MM // 2), fill=0)
    side = f"{target.marker_mm:g} mm" if target.kind == "marker" else f"squares of {target.square_mm:g} mm"
    caption = f"Print at 100%: this line is {RULER_MM} mm long.\n{target}, {side}"
    font = PIL.ImageFont.load_default(3 * PRINT_PX_PER_MM)
    pen.text((width // 2, top + 2 * PRINT_PX_PER_MM), caption, fill=0, font=font, anchor="ma", align="center")
    page.save(pdf := io.BytesIO(), "PDF", resolution=PRINT_PX_PER_MM * 25.4)
    return pdf.getvalue()
