"""Refuses labels whose coordinates cannot be pixels of their pictures, and names the likely cause."""

import numpy as np

from cellsense.core.errors import InputError
from cellsense.inference.points.coco import Label, from_keypoints
from cellsense.inference.points.maps import Flags, Floats

EDGE_MARGIN = 0.02  # of a side: a click on a point at the very edge may land just outside
LARGEST_FRACTION = 1.5  # a fraction of the picture passes 1 where the subject leaves it


def check_coordinates(file: str, names: list[str], frames: list[Label]) -> None:
    """Each frame must carry its picture's true size. Hidden points may lie anywhere."""
    frames = [frame for frame in frames if frame.keypoints is not None]
    if not frames:
        return
    points, visible = from_keypoints(np.array([frame.keypoints for frame in frames]))
    sizes = np.array([[(frame.width, frame.height)] for frame in frames])

    counts = visible.sum(axis=1)
    in_corner = (visible & (np.abs(points) <= LARGEST_FRACTION).all(axis=2)).sum(axis=1)
    # One lone point may really be in the corner, but not in every frame.
    fractions = (in_corner == counts) & (counts >= (1 if in_corner.sum() == counts.sum() else 2))
    if fractions.any():
        raise InputError(
            f"{file}: the points of {frames[fractions.argmax()].file} all lie between 0 and 1, as normalised "
            "coordinates do; expected pixels, so multiply x by the picture's width and y by its height"
        )

    outside = visible & ~_inside(points, sizes)
    if outside.any():
        row, column = np.argwhere(outside)[0]
        frame, (x, y) = frames[row], points[row, column]
        cause = "the labels may be for pictures of another size; a point that is really out of view must be hidden"
        if _inside(points[..., ::-1], sizes)[visible].all():
            cause = "x and y seem to be swapped, since every point fits the other way round"
        raise InputError(
            f"{file}: {names[column]} is at ({x:g}, {y:g}) in {frame.file}, outside its {frame.width} x {frame.height} "
            f"pixels ({outside.sum()} of {counts.sum()} visible points are outside); {cause}"
        )


def _inside(points: Floats, sizes: Floats) -> Flags:
    margin = EDGE_MARGIN * sizes + 1
    return np.asarray(((points >= -margin) & (points <= sizes + margin)).all(axis=2))
