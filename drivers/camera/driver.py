"""A V4L2 camera, an RTSP or HTTP stream, or a video file."""

import asyncio
from collections.abc import Callable
from typing import Any

import cv2
from pydantic import Field, field_serializer, field_validator

from cellsense.core.errors import DeviceError
from cellsense.core.process import Child
from cellsense.drivers.base import DeviceSettings, Driver
from cellsense.drivers.camera.capture import Backend, serve
from cellsense.drivers.camera.source import SCHEMES, Source, without_secrets
from cellsense.drivers.samples import FrameNotice, Sample

NICENESS = 5  # after the 100 Hz streams, but before the workers that wait for these frames
PROCESS_START_S = 10.0  # importing OpenCV on a busy edge PC
OPEN_MARGIN_S = 1.0  # lets FFmpeg's own timeout come first


class CameraSettings(DeviceSettings):
    source: str = Field(min_length=1, max_length=2000, pattern=r"^[^\x00]*$", repr=False)
    """A path under /dev/v4l/by-id, an rtsp:// or http:// address, or a video file."""
    width: int | None = Field(None, ge=16, le=8192)
    """The width to ask of a V4L2 camera."""
    height: int | None = Field(None, ge=16, le=8192)
    """The height to ask of a V4L2 camera."""
    fps: float | None = Field(None, ge=1, le=240)
    """The rate to ask of a V4L2 camera, or to play a file at."""
    timeout_s: float = Field(1.0, ge=0.1, le=60)
    """How long without a picture is a fault."""
    open_timeout_s: float = Field(5.0, ge=0.1, le=60)
    """How long opening may take."""

    @field_validator("source")
    @classmethod
    def _known_scheme(cls, source: str) -> str:
        if "://" in source and source.partition("://")[0] not in SCHEMES:
            raise ValueError(f"expected a path, or an address that starts with one of {', '.join(SCHEMES)}")
        return source

    @field_serializer("source")
    def _hide_secrets(self, source: str) -> str:
        return without_secrets(source)


class CameraDriver(Driver[CameraSettings]):
    Settings = CameraSettings
    sample_type = FrameNotice

    def __init__(self, name: str, settings: CameraSettings, deliver: Callable[[Sample], None]) -> None:
        super().__init__(name, settings, deliver)
        self.backend: Backend = cv2.VideoCapture
        self._source = Source(settings.source, **settings.model_dump(exclude={"driver", "source"}))
        self._child: Child | None = None
        self._open = False
        self._next_index = 0
        self.details["source"] = str(self._source)

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            await self._end_process()

    async def stream(self) -> None:
        """A silent process gets this one more try before it is killed: it may only be short of CPU."""
        notice = await (self._receive(self.settings.timeout_s) if self._open else self._first_frame())
        while True:
            self._next_index = notice.index + 1
            self.emit(notice)
            notice = await self._receive(self.settings.timeout_s, last_try=False)

    async def _first_frame(self) -> Any:
        open_s = self.settings.open_timeout_s + OPEN_MARGIN_S
        start_s = 0.0 if self._child else PROCESS_START_S
        if not self._child:  # it outlasts failed attempts, so that an absent camera costs next to nothing
            arguments = self._source, self._next_index, self.backend
            self._child = await Child.start(serve, *arguments, niceness=NICENESS)
        self._child.send(True)
        self.details |= await self._receive(start_s + open_s)
        self._open = True
        return await self._receive(open_s)

    async def _receive(self, timeout_s: float, last_try: bool = True) -> Any:
        assert self._child
        try:
            async with asyncio.timeout(timeout_s):
                message = await self._child.receive()
        except TimeoutError:
            if last_try:
                await self._end_process()
            raise DeviceError(f"{self._source} gave no new picture for {timeout_s:g} s") from None
        except EOFError:
            await self._end_process()
            raise DeviceError(f"the process that reads {self._source} ended") from None
        if isinstance(message, DeviceError):
            self._open = False
            raise message
        return message

    async def _end_process(self) -> None:
        child, self._child, self._open = self._child, None, False
        if child:
            await child.kill()
