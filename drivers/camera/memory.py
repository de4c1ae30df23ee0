"""The newest frames of a camera, in memory that any of the daemon's processes can read.

Each slot is an anonymous file, reached through /proc. It has no name to clean up, so it goes with its writer,
even after `kill -9`.
"""

import os
import struct
from pathlib import Path

import numpy as np

from cellsense.drivers.samples import Depth, Frame, FrameNotice, Image, Intrinsics

SLOTS = 8  # a frame lasts 230 ms at 30 frames a second
SLOT_NAME = "cellsense-frame"
LABEL = struct.Struct("qd")  # the index and time of the frame whose pixels follow


class FrameRing:
    """Writes BGR pictures of any size, each with its depth if it has any, and numbers them from `first_index`."""

    def __init__(self, first_index: int = 0) -> None:
        self._index = first_index
        self._slots = [os.memfd_create(SLOT_NAME) for _ in range(SLOTS)]

    def put(
        self, image: Image, t_s: float, depth: Depth | None = None, intrinsics: Intrinsics | None = None
    ) -> FrameNotice:
        index, slot = self._index, self._slots[self._index % SLOTS]
        self._index += 1
        os.pwrite(slot, LABEL.pack(index, t_s), 0)  # first, so that a reader of the old frame sees it has gone
        os.pwrite(slot, np.ascontiguousarray(image).data, LABEL.size)
        if depth is not None:
            os.pwrite(slot, np.ascontiguousarray(depth).data, LABEL.size + image.nbytes)
        return FrameNotice(t_s, index, image.shape[1], image.shape[0], f"/proc/{os.getpid()}/fd/{slot}", intrinsics)

    def close(self) -> None:
        while self._slots:
            os.close(self._slots.pop())


def read_frame(notice: FrameNotice) -> Frame | None:
    """A private copy of the frame, or None if it has been overwritten or its writer has gone."""
    image = np.empty((notice.height, notice.width, 3), np.uint8)
    depth = np.empty(image.shape[:2], np.uint16) if notice.intrinsics else None
    path = Path(notice.memory)
    try:
        if not path.readlink().name.startswith(f"memfd:{SLOT_NAME}"):  # process and file numbers are reused
            return None
        with path.open("rb", buffering=0) as slot:
            os.preadv(slot.fileno(), [image.data] if depth is None else [image.data, depth.data], LABEL.size)
            label = slot.read(LABEL.size)  # last, to confirm that the slot was not overwritten meanwhile
    except OSError:
        return None
    if label != LABEL.pack(notice.index, notice.t_s):
        return None
    return Frame(notice.t_s, notice.index, image, depth=depth, intrinsics=notice.intrinsics)
