"""A cell's devices, and the pictures of those that are cameras."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from cellsense.app.hub import Hub
from cellsense.core.commands import NotFound
from cellsense.core.errors import DeviceError
from cellsense.drivers.base import Driver
from cellsense.drivers.camera.demand import Demand
from cellsense.drivers.samples import Frame, FrameNotice

FRAME_WAIT_S = 1.0
UNREADABLE_FRAMES = 10  # in a row; a single one may have been overwritten, or damaged on its way
UNREADABLE = f"{{}} has sent {UNREADABLE_FRAMES} pictures in a row that cannot be read"


class Devices(dict[str, Driver[Any]]):
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    def cause_of_silence(self, name: str) -> str:
        """To follow a message that nothing comes from this device."""
        return f": {self[name].last_error}" if self[name].state == "fault" else ""

    def want_frames(self, camera: str, who: object, from_s: float | None) -> None:
        """A camera may give the frames that nobody wants without their pixels. Their notices have no `memory`."""
        if isinstance(demand := getattr(self[camera], "demand", None), Demand):
            demand.want(who, from_s)

    def listen_to_frames(self, camera: str, listener: Callable[[FrameNotice], object]) -> Callable[[], None]:
        """Call `listener` with every frame from now on. Returns the function that ends this."""
        stop_listening = self._hub.topic(camera).listen(lambda notice: notice.memory and listener(notice))
        self.want_frames(camera, listener, from_s=0.0)

        def stop() -> None:
            stop_listening()
            self.want_frames(camera, listener, from_s=None)

        return stop

    async def next_frame(self, camera: str) -> FrameNotice:
        """The first frame to arrive from now on. Raises `TimeoutError` if none comes within a second."""
        if camera not in self or self[camera].sample_type is not FrameNotice:
            raise NotFound(f"there is no camera {camera[:80]!r}")
        arrived: asyncio.Future[FrameNotice] = asyncio.get_running_loop().create_future()
        asked_s = time.monotonic()

        def take(notice: FrameNotice) -> None:
            if notice.t_s >= asked_s and not arrived.done():
                arrived.set_result(notice)

        stop_listening = self.listen_to_frames(camera, take)
        try:
            return await asyncio.wait_for(arrived, FRAME_WAIT_S)
        except TimeoutError:
            raise TimeoutError(f"{camera} sends no pictures{self.cause_of_silence(camera)}") from None
        finally:
            stop_listening()

    async def frame(self, camera: str) -> Frame:
        from cellsense.drivers.camera.memory import read_frame

        for _ in range(UNREADABLE_FRAMES):
            if frame := await asyncio.to_thread(read_frame, await self.next_frame(camera)):
                return frame
        raise DeviceError(UNREADABLE.format(camera))
