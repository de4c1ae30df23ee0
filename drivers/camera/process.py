"""What a camera's own process does with the pictures, whichever library they come from."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cellsense.core.errors import DeviceError
from cellsense.drivers.camera.memory import FrameRing
from cellsense.drivers.pixels import check_pixels
from cellsense.drivers.samples import Depth, Image, Intrinsics

FROZEN_SHARE = 0.7  # of `timeout_s`, so that the cause is known by the time that results turn stale

Roi = tuple[int, int, int, int]  # x, y, width, height


class Picture(NamedTuple):
    image: Image
    depth: Depth | None = None
    intrinsics: Intrinsics | None = None

    def repeats(self, other: "Picture") -> bool:
        """A depth camera's two streams can each stall alone."""
        return _same(self.image, other.image) or (
            self.depth is not None and other.depth is not None and _same(self.depth, other.depth)
        )

    def cropped(self, roi: Roi) -> "Picture":
        (x, y, width, height), (rows, columns) = roi, self.image.shape[:2]
        if x + width > columns or y + height > rows:
            raise DeviceError(f"roi {list(roi)} (x, y, width, height) reaches past the {columns} x {rows} picture")
        area, lens = np.s_[y : y + height, x : x + width], self.intrinsics
        depth = None if self.depth is None else self.depth[area]
        return Picture(self.image[area], depth, lens and replace(lens, cx=lens.cx - x, cy=lens.cy - y))


class Stream(NamedTuple):
    details: dict[str, Any]
    pictures: Iterator[Picture]
    noisy: bool = True  # whether the sensor's noise reaches us, so that a repeated picture is a frozen one


Opener = Callable[[], AbstractContextManager[Stream]]


@dataclass
class PictureReader:
    """Yields a camera's details, and then a `FrameNotice` for each picture that it has put in shared memory."""

    open: Opener
    source: str
    roi: Roi | None
    timeout_s: float
    first_index: int

    @cached_property
    def _ring(self) -> FrameRing:
        return FrameRing(self.first_index)

    def __call__(self) -> Generator[Any, None, None]:
        with self.open() as stream:
            yield stream.details
            for picture in self._without_repeats(stream.pictures) if stream.noisy else stream.pictures:
                check_pixels(picture.image.shape[1], picture.image.shape[0], f"the picture of {self.source}")
                image, depth, intrinsics = picture.cropped(self.roi) if self.roi else picture
                yield self._ring.put(image, time.monotonic(), depth, intrinsics)

    def _without_repeats(self, pictures: Iterator[Picture]) -> Iterator[Picture]:
        """Noise makes each picture differ from the last. The first is held back, as it may be a repeat too."""
        previous, changed_s, repeats = next(pictures), time.monotonic(), 0
        for picture in pictures:
            if picture.repeats(previous):
                repeats += 1
                if repeats > 1 and time.monotonic() - changed_s > FROZEN_SHARE * self.timeout_s:
                    raise DeviceError(f"{self.source} is frozen, or sees only black or white: it repeats one picture")
            else:
                previous, changed_s, repeats = picture, time.monotonic(), 0
                yield picture


def _same(one: Image | Depth, other: Image | Depth) -> bool:
    return np.array_equal(one[::64], other[::64]) and np.array_equal(one, other)  # a few rows nearly always settle it
