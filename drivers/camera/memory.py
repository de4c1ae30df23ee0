"""The newest frames of a camera, in memory that any of the daemon's processes can read.

Each slot is an anonymous file, reached through /proc. It has no name to clean up, so it goes with its writer,
even after `kill -9`.
"""

import os
import struct
from pathlib import Path

import numpy as np

from cellsense.core.errors import InputError
from cellsense.drivers.camera.picture import Jpeg
from cellsense.drivers.jpeg import from_jpeg
from cellsense.drivers.samples import Depth, Frame, FrameNotice, Image, Intrinsics

SLOTS = 8  # a frame lasts 230 ms at 30 frames a second
SLOT_NAME = "cellsense-frame"
LABEL = struct.Struct("qd")  # the index and time of the frame whose pixels follow


class FrameRing:
    """Writes pictures of any size, as BGR with any depth or as JPEG, and numbers them from `first_index`."""

    def __init__(self, first_index: int = 0) -> None:
        self._index = first_index
        self._slots = [os.memfd_create(SLOT_NAME) for _ in range(SLOTS)]

    def put(
        self, image: Image, t_s: float, depth: Depth | None = None, intrinsics: Intrinsics | None = None
    ) -> FrameNotice:
        buffers = [np.ascontiguousarray(array).data for array in (image, depth) if array is not None]
        index, memory = self._write(t_s, buffers)
        return FrameNotice(t_s, index, image.shape[1], image.shape[0], memory, intrinsics)

    def put_jpeg(self, jpeg: Jpeg, t_s: float) -> FrameNotice:
        index, memory = self._write(t_s, [memoryview(jpeg.data)])
        return FrameNotice(t_s, index, *jpeg.size, memory, jpeg_bytes=len(jpeg.data), corner_px=jpeg.corner)

    def skip(self, size: tuple[int, int], t_s: float) -> FrameNotice:
        """Counts a frame without keeping its pixels."""
        self._index += 1
        return FrameNotice(t_s, self._index - 1, *size, memory="")

    def _write(self, t_s: float, buffers: list[memoryview]) -> tuple[int, str]:
        index, slot = self._index, self._slots[self._index % SLOTS]
        self._index += 1
        os.pwrite(slot, LABEL.pack(index, t_s), 0)  # first, so that a reader of the old frame sees it has gone
        os.pwritev(slot, buffers, LABEL.size)
        return index, f"/proc/{os.getpid()}/fd/{slot}"

    def close(self) -> None:
        while self._slots:
            os.close(self._slots.pop())


def read_frame(notice: FrameNotice) -> Frame | None:
    """A private copy of the frame, or None if it has been overwritten or is damaged, or its writer has gone."""
    if notice.jpeg_bytes:
        return _decode(notice, jpeg) if (jpeg := read_jpeg(notice)) else None
    image = np.empty((notice.height, notice.width, 3), np.uint8)
    depth = np.empty(image.shape[:2], np.uint16) if notice.intrinsics else None
    if not _read_into([image.data] if depth is None else [image.data, depth.data], notice):
        return None
    return Frame(notice.t_s, notice.index, image, depth=depth, intrinsics=notice.intrinsics)


def read_jpeg(notice: FrameNotice) -> bytes | None:
    """For a notice with `jpeg_bytes`."""
    data = bytearray(notice.jpeg_bytes)
    return bytes(data) if _read_into([memoryview(data)], notice) else None


def _decode(notice: FrameNotice, jpeg: bytes) -> Frame | None:
    try:
        image = from_jpeg(jpeg)
    except InputError:
        return None
    if notice.corner_px is None:
        return Frame(notice.t_s, notice.index, image, jpeg=jpeg)
    x, y = notice.corner_px
    return Frame(notice.t_s, notice.index, image[y : y + notice.height, x : x + notice.width].copy())


def _read_into(buffers: list[memoryview], notice: FrameNotice) -> bool:
    path = Path(notice.memory)
    try:
        if not path.readlink().name.startswith(f"memfd:{SLOT_NAME}"):  # process and file numbers are reused
            return False
        with path.open("rb", buffering=0) as slot:
            os.preadv(slot.fileno(), buffers, LABEL.size)
            label = slot.read(LABEL.size)  # last, to confirm that the slot was not overwritten meanwhile
    except OSError:
        return False
    return label == LABEL.pack(notice.index, notice.t_s)
