"""A V4L2 camera, an RTSP or HTTP stream, or a video file."""

import asyncio
import re
from collections.abc import Callable
from typing import Any, Self

import cv2
from pydantic import Field, FilePath, SecretStr, field_serializer, field_validator, model_validator

from cellsense.core.errors import DeviceError
from cellsense.core.process import Child
from cellsense.drivers.base import DeviceSettings, Driver
from cellsense.drivers.camera.capture import Backend, serve
from cellsense.drivers.camera.diagnosis import DIAGNOSIS_S
from cellsense.drivers.camera.source import SCHEMES, Source, with_login, without_secrets
from cellsense.drivers.samples import FrameNotice, Sample

NICENESS = 5  # after the 100 Hz streams, but before the workers that wait for these frames
PROCESS_START_S = 10.0  # importing OpenCV on a busy edge PC
OPEN_MARGIN_S = 1.0  # lets FFmpeg's own timeout come first


class CameraSettings(DeviceSettings):
    source: str = Field(min_length=1, max_length=2000, pattern=r"^[^\x00]*$", repr=False)
    """A path under /dev/v4l/by-id, an rtsp:// or http:// address, or a video file."""
    username: str | None = Field(None, max_length=200)
    """For a network camera."""
    password: SecretStr | None = Field(None, max_length=200)
    """For a network camera, as it is, without escaping."""
    ca_file: FilePath | None = None
    """For rtsps:// and https://: a PEM file with the camera's certificate, or that of its authority."""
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
    first_picture_timeout_s: float = Field(30.0, ge=0.1, le=300)
    """How long a network stream may then take to send a keyframe."""

    @field_validator("source")
    @classmethod
    def _known_scheme(cls, source: str) -> str:
        if "://" in source and source.partition("://")[0] not in SCHEMES:
            raise ValueError(f"expected a path, or an address that starts with one of {', '.join(SCHEMES)}")
        return source

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        if self.password is not None and self.username is None:
            raise ValueError("a password needs a username")
        if self.username is not None and not re.match(r"\w+://[^/@]+(/|$)", self.source):
            raise ValueError("username and password need a network address that holds no login of its own")
        return self

    def to_source(self) -> Source:
        address = self.source
        if self.username is not None:
            address = with_login(address, self.username, self.password.get_secret_value() if self.password else "")
        return Source(address, **self.model_dump(exclude={"driver", "source", "username", "password"}))

    @field_serializer("source")
    def _hide_secrets(self, source: str) -> str:
        return without_secrets(source)


class CameraDriver(Driver[CameraSettings]):
    Settings = CameraSettings
    sample_type = FrameNotice
    usual_name = "camera"

    def __init__(self, name: str, settings: CameraSettings, deliver: Callable[[Sample], None]) -> None:
        super().__init__(name, settings, deliver)
        self.backend: Backend = cv2.VideoCapture
        self._source = settings.to_source()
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
        settings = self.settings
        open_s = settings.open_timeout_s + OPEN_MARGIN_S
        start_s = 0.0 if self._child else PROCESS_START_S
        if not self._child:  # it outlasts failed attempts, so that an absent camera costs next to nothing
            arguments = self._source, self._next_index, self.backend
            self._child = await Child.start(serve, *arguments, niceness=NICENESS)
        self._child.send(True)
        self.details |= await self._receive(start_s + open_s + DIAGNOSIS_S)
        self._open = True
        keyframe_s = settings.first_picture_timeout_s + settings.timeout_s if self._source.kind == "network" else 0.0
        return await self._receive(open_s + keyframe_s)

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
