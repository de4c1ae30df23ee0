"""A cell's devices, and the pictures of those that are cameras."""

import asyncio
import time
from typing import Any

from cellsense.app.hub import Hub
from cellsense.core.commands import NotFound
from cellsense.drivers.base import Driver
from cellsense.drivers.samples import Frame, FrameNotice

FRAME_WAIT_S = 1.0


class Devices(dict[str, Driver[Any]]):
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    def cause_of_silence(self, name: str) -> str:
        """To follow a message that nothing comes from this device."""
        return f": {self[name].last_error}" if self[name].state == "fault" else ""

    async def next_frame(self, camera: str) -> FrameNotice:
        """The first frame to arrive from now on. Raises `TimeoutError` if none comes within a second."""
        if camera not in self or self[camera].sample_type is not FrameNotice:
            raise NotFound(f"there is no camera {camera[:80]!r}")
        arrived: asyncio.Future[FrameNotice] = asyncio.get_running_loop().create_future()
        asked_s = time.monotonic()

        def take(notice: FrameNotice) -> None:
            if notice.t_s >= asked_s and not arrived.done():
                arrived.set_result(notice)

        stop_listening = self._hub.topic(camera).listen(take)
        try:
            return await asyncio.wait_for(arrived, FRAME_WAIT_S)
        except TimeoutError:
            raise TimeoutError(f"{camera} sends no pictures{self.cause_of_silence(camera)}") from None
        finally:
            stop_listening()

    async def frame(self, camera: str) -> Frame:
        from cellsense.drivers.camera.memory import read_frame

        while not (frame := await asyncio.to_thread(read_frame, await self.next_frame(camera))):
            pass
        return frame
