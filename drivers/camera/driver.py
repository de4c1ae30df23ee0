"""A V4L2 camera, an RTSP or HTTP stream, or a video file."""

import re
from collections.abc import Callable
from functools import partial
from typing import Self

import cv2
from pydantic import Field, FilePath, SecretStr, field_serializer, field_validator, model_validator

from cellsense.drivers.camera.base import PictureDriver, PictureSettings
from cellsense.drivers.camera.capture import Backend, open_capture
from cellsense.drivers.camera.demand import Demand
from cellsense.drivers.camera.diagnosis import DIAGNOSIS_S
from cellsense.drivers.camera.process import Opener
from cellsense.drivers.camera.source import SCHEMES, Source, with_login, without_secrets
from cellsense.drivers.isolated import Timeouts
from cellsense.drivers.samples import Sample

OPEN_MARGIN_S = 1.0  # lets FFmpeg's own timeout come first


class CameraSettings(PictureSettings):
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
    exposure_ms: float | None = Field(None, ge=0.1, le=1000)
    """A fixed exposure for a V4L2 camera."""
    gain: float | None = Field(None, ge=0, le=65535)
    """A fixed gain for a V4L2 camera, on the camera's own scale."""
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

    @model_validator(mode="after")
    def _controls_need_v4l2(self) -> Self:
        if (self.exposure_ms is not None or self.gain is not None) and self.to_source().kind != "v4l2":
            raise ValueError("exposure_ms and gain are for V4L2 cameras; set a network camera's on its own web page")
        return self

    def to_source(self) -> Source:
        address = self.source
        if self.username is not None:
            address = with_login(address, self.username, self.password.get_secret_value() if self.password else "")
        return Source(address, **self.model_dump(exclude={"driver", "source", "username", "password", "roi"}))

    @field_serializer("source")
    def _hide_secrets(self, source: str) -> str:
        return without_secrets(source)


class CameraDriver(PictureDriver[CameraSettings]):
    Settings = CameraSettings
    usual_name = "camera"

    def __init__(self, name: str, settings: CameraSettings, deliver: Callable[[Sample], None]) -> None:
        self.backend: Backend = cv2.VideoCapture
        self.demand = Demand()
        self._source = settings.to_source()
        super().__init__(name, settings, deliver)

    def source(self) -> str:
        return str(self._source)

    def opener(self) -> Opener:
        return partial(open_capture, self._source, self.backend, self.demand.path)

    def timeouts(self) -> Timeouts:
        settings = self.settings
        open_s = settings.open_timeout_s + OPEN_MARGIN_S
        keyframe_s = settings.first_picture_timeout_s + settings.timeout_s if self._source.kind == "network" else 0.0
        return Timeouts(open_s + DIAGNOSIS_S, open_s + keyframe_s, settings.timeout_s)
