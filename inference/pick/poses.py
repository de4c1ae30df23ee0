"""How a part lies, in the robot's base frame."""

from dataclasses import dataclass, replace

import numpy as np

from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.bin import Bin
from cellsense.inference.pick.matching import Match

AXIS_PX = 20  # an angle is carried from the picture to the base by a line so long


@dataclass(frozen=True, slots=True)
class Pose:
    """Each is None where it is unknown."""

    angle_deg: float | None = None
    z_mm: float | None = None
    normal: tuple[float, float, float] | None = None
    offset_mm: tuple[float, float] | None = None


def base_angles_deg(bin: Bin, pixels: Points, angles_deg: list[float | None], period_deg: int) -> list[float | None]:
    """From the base's +x toward its +y, for lines in the picture. Any level plane gives the same angles."""
    radians = np.radians([angle_deg or 0 for angle_deg in angles_deg])
    along_px = AXIS_PX / 2 * np.c_[np.cos(radians), np.sin(radians)]
    starts_mm, ends_mm = np.split(bin.mapping.to_mm(np.r_[pixels - along_px, pixels + along_px], bin.floor_z_mm), 2)
    dx, dy = (ends_mm - starts_mm).T
    turned_deg = (np.degrees(np.arctan2(dy, dx)).round(1) % period_deg).round(1).tolist()
    return [None if seen is None else turned for seen, turned in zip(angles_deg, turned_deg, strict=True)]


def grips_px(matches: list[Match]) -> Points:
    return np.reshape([match.grip_px for match in matches], (-1, 2))


def with_offsets(poses: list[Pose], bin: Bin, matches: list[Match], z_mm: Points) -> list[Pose]:
    """The part's frame has its x at `angle_deg` and its z upward. A round part's is turned like the base."""
    centres_px = [match.centre_px for match in matches]
    dx, dy = (bin.mapping.to_mm(grips_px(matches), z_mm) - bin.mapping.to_mm(centres_px, z_mm)).T
    radians = np.radians([pose.angle_deg or 0 for pose in poses])
    offsets_mm = np.c_[dx * np.cos(radians) + dy * np.sin(radians), dy * np.cos(radians) - dx * np.sin(radians)]
    return [replace(pose, offset_mm=(x, y)) for pose, (x, y) in zip(poses, offsets_mm.round(2).tolist(), strict=True)]
