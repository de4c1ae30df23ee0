"""From what time on anyone wants a camera's pixels. The daemon says so, and the camera's process asks at each frame.

Every frame of H.264 must be decoded. To convert and copy it costs more than half as much again, and a pick pipeline
looks at only one frame in six.
"""

import mmap
import os
import struct
import time
import weakref
from pathlib import Path

TIME = struct.Struct("d")


class Demand:
    """Until someone has said otherwise, all frames are wanted."""

    def __init__(self) -> None:
        file = os.memfd_create("cellsense-demand")
        weakref.finalize(self, os.close, file)
        os.ftruncate(file, TIME.size)
        self._shared = mmap.mmap(file, TIME.size)  # unlike a write to the file, this cannot fail
        self.path = Path(f"/proc/{os.getpid()}/fd/{file}")
        self._from_s: dict[object, float] = {}

    def want(self, who: object, from_s: float | None) -> None:
        """Every frame from that time on, in place of what `who` wanted before. None withdraws the wish."""
        if from_s is None:
            self._from_s.pop(who, None)
        else:
            self._from_s[who] = from_s
        self._shared[:] = TIME.pack(min(self._from_s.values(), default=0.0))


def is_wanted(demand: Path) -> bool:
    """Whether a frame that arrives now is, going by the `path` of a `Demand`."""
    from_s: float = TIME.unpack(demand.read_bytes())[0]
    return time.monotonic() >= from_s
