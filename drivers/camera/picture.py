"""A camera's picture on its way to shared memory: as pixels, or still as the JPEG that the camera sent."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cellsense.core.errors import DeviceError
from cellsense.drivers.samples import Depth, Image, Intrinsics

START_OF_SCAN = b"\xff\xda"

Roi = tuple[int, int, int, int]  # x, y, width, height


class Picture(NamedTuple):
    image: Image
    depth: Depth | None = None
    intrinsics: Intrinsics | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    def repeats(self, other: "Picture | Jpeg") -> bool:
        """A depth camera's two streams can each stall alone."""
        if isinstance(other, Jpeg):
            return False
        return _same(self.image, other.image) or (
            self.depth is not None and other.depth is not None and _same(self.depth, other.depth)
        )

    def cropped(self, roi: Roi) -> "Picture":
        _require_inside(roi, self.size)
        x, y, width, height = roi
        area, lens = np.s_[y : y + height, x : x + width], self.intrinsics
        depth = None if self.depth is None else self.depth[area]
        return Picture(self.image[area], depth, lens and replace(lens, cx=lens.cx - x, cy=lens.cy - y))


class Jpeg(NamedTuple):
    """Whoever uses it decodes it. A pick pipeline looks at one picture in six, so most never are."""

    data: bytes
    size: tuple[int, int]
    corner: tuple[int, int] | None = None  # of the part that is meant, which then has that size

    def repeats(self, other: "Picture | Jpeg") -> bool:
        """The headers are left out, since a camera may put the time there."""
        return isinstance(other, Jpeg) and self.data.endswith(other.data[other.data.rfind(START_OF_SCAN) :])

    def cropped(self, roi: Roi) -> "Jpeg":
        _require_inside(roi, self.size)
        return Jpeg(self.data, roi[2:], roi[:2])


class Skipped(NamedTuple):
    """A picture that came while nobody wanted its pixels."""

    size: tuple[int, int]

    def cropped(self, roi: Roi) -> "Skipped":
        _require_inside(roi, self.size)
        return Skipped(roi[2:])


def _require_inside(roi: Roi, size: tuple[int, int]) -> None:
    (x, y, width, height), (columns, rows) = roi, size
    if x + width > columns or y + height > rows:
        raise DeviceError(f"roi {list(roi)} (x, y, width, height) reaches past the {columns} x {rows} picture")


def _same(one: Image | Depth, other: Image | Depth) -> bool:
    return np.array_equal(one[::64], other[::64]) and np.array_equal(one, other)  # a few rows nearly always settle it
