"""What a camera's own process does with the pictures, whichever library they come from."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from cellsense.core.errors import DeviceError
from cellsense.drivers.camera.memory import FrameRing
from cellsense.drivers.camera.picture import Jpeg, Picture, Roi, Skipped
from cellsense.drivers.pixels import check_pixels

T = TypeVar("T")

FROZEN_SHARE = 0.7  # of `timeout_s`, so that the cause is known by the time that results turn stale


class Stream(NamedTuple):
    details: dict[str, Any]
    pictures: Iterator[Picture | Jpeg | Skipped]
    noisy: bool = True  # whether the sensor's noise reaches us, so that a repeated picture is a frozen one


Opener = Callable[[], AbstractContextManager[Stream]]


def paced(pictures: Iterator[T], fps: float) -> Iterator[T]:
    """A file's pictures at the pace of a camera."""
    due_s = time.monotonic()
    for picture in pictures:
        time.sleep(max(due_s - time.monotonic(), 0))
        yield picture
        due_s = max(due_s + 1 / fps, time.monotonic())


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
                check_pixels(*picture.size, f"the picture of {self.source}")
                used = picture.cropped(self.roi) if self.roi else picture
                if isinstance(used, Jpeg):
                    yield self._ring.put_jpeg(used, time.monotonic())
                elif isinstance(used, Skipped):
                    yield self._ring.skip(used.size, time.monotonic())
                else:
                    yield self._ring.put(used.image, time.monotonic(), used.depth, used.intrinsics)

    def _without_repeats(self, arriving: Iterator[Picture | Jpeg | Skipped]) -> Iterator[Picture | Jpeg]:
        """Noise makes each picture differ from the last. The first is held back, as it may be a repeat too."""
        pictures = (picture for picture in arriving if not isinstance(picture, Skipped))
        previous, changed_s, repeats = next(pictures), time.monotonic(), 0
        for picture in pictures:
            if picture.repeats(previous):
                repeats += 1
                if repeats > 1 and time.monotonic() - changed_s > FROZEN_SHARE * self.timeout_s:
                    raise DeviceError(f"{self.source} is frozen, or sees only black or white: it repeats one picture")
            else:
                previous, changed_s, repeats = picture, time.monotonic(), 0
                yield picture
