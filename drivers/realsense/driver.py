"""An Intel RealSense, or a recording of one, through pyrealsense2."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, Self, cast

import cv2
import numpy as np
from pydantic import Field, FilePath, model_validator

from cellsense.core.errors import DeviceError
from cellsense.core.extras import import_extra
from cellsense.drivers.camera.base import PictureDriver, PictureSettings
from cellsense.drivers.camera.picture import Picture
from cellsense.drivers.camera.process import Opener, Stream, paced
from cellsense.drivers.samples import Depth, Image, Intrinsics

MM_PER_M = 1000
SETTLING_FRAMES = 10  # the automatic exposure starts dark


class RealSenseSettings(PictureSettings):
    serial: str | None = Field(None, pattern=r"^[0-9A-Za-z]{1,32}$")
    """The camera's serial number, in quotes. It may be left out while only one is connected."""
    file: FilePath | None = None
    """A .bag recording to play over and over, in place of a camera."""
    width: int = Field(1280, ge=16, le=8192)
    """Of the colour picture, to which depth is aligned."""
    height: int = Field(720, ge=16, le=8192)
    fps: int = Field(15, ge=1, le=240)
    exposure_ms: float | None = Field(None, ge=0.1, le=1000)
    """A fixed exposure for the colour picture."""
    gain: float | None = Field(None, ge=0)
    """A fixed gain for the colour picture, on the camera's own scale. It needs `exposure_ms`."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.file and (given := self.model_fields_set & {"serial", "width", "height", "fps", "exposure_ms", "gain"}):
            raise ValueError(f"a file plays as it was recorded, so it takes no {', '.join(sorted(given))}")
        if self.gain is not None and self.exposure_ms is None:
            raise ValueError("gain needs exposure_ms, since the automatic exposure sets both")
        return self

    @property
    def source(self) -> str:
        return str(self.file or f"RealSense {self.serial or ''}".strip())


class RealSenseDriver(PictureDriver[RealSenseSettings]):
    """An Intel RealSense, with depth."""

    Settings = RealSenseSettings

    def source(self) -> str:
        return self.settings.source

    def opener(self) -> Opener:
        return partial(open_realsense, self.settings)


@contextmanager
def open_realsense(settings: RealSenseSettings) -> Iterator[Stream]:
    rs = import_extra("pyrealsense2", "realsense")
    try:
        pipeline = rs.pipeline()
        profile = pipeline.start(_config(rs, settings))
    except RuntimeError as error:
        advice = "expected colour and depth" if settings.file else "check width, height and fps, and use a USB 3 port"
        raise DeviceError(f"cannot open {settings.source} ({error}); {advice}") from None
    try:
        device, colour = profile.get_device(), profile.get_stream(rs.stream.color).as_video_stream_profile()
        facts = {
            "model": rs.camera_info.name,
            "serial": rs.camera_info.serial_number,
            "firmware": rs.camera_info.firmware_version,
        }
        details = {name: device.get_info(fact) for name, fact in facts.items() if device.supports(fact)}
        details |= {"width": colour.width(), "height": colour.height(), "fps": colour.fps()}
        pictures = _pictures(rs, pipeline, settings.open_timeout_s, settings.timeout_s)
        if settings.file:
            device.as_playback().set_real_time(False)  # in real time, the library stalls when a file starts again
            yield Stream(details, paced(pictures, colour.fps()), noisy=False)
        else:
            _expose(rs, device, settings)
            yield Stream(details, islice(pictures, SETTLING_FRAMES, None))
    except RuntimeError as error:
        raise DeviceError(f"{settings.source} stopped sending pictures ({error})") from None
    finally:
        with suppress(RuntimeError):  # it may be unplugged
            pipeline.stop()


def _config(rs: Any, settings: RealSenseSettings) -> Any:
    config = rs.config()
    if settings.file:
        config.enable_device_from_file(str(settings.file), repeat_playback=True)
        config.enable_stream(rs.stream.color)
        config.enable_stream(rs.stream.depth)
    else:
        config.enable_device(_serial(rs, settings.serial))
        config.enable_stream(rs.stream.color, settings.width, settings.height, rs.format.rgb8, settings.fps)
        config.enable_stream(rs.stream.depth, rs.format.z16, settings.fps)
    return config


def _serial(rs: Any, wanted: str | None) -> str:
    """Never the first of several, since their order can change."""
    found: list[str] = [device.get_info(rs.camera_info.serial_number) for device in rs.context().query_devices()]
    if not found:
        raise DeviceError("no RealSense is connected; check its cable, and that Intel's udev rules are installed")
    if wanted in found or (wanted is None and len(found) == 1):
        return wanted or found[0]
    raise DeviceError(f"serial must name one of the connected RealSense cameras: {', '.join(sorted(found))}")


def _expose(rs: Any, device: Any, settings: RealSenseSettings) -> None:
    """The camera remembers a fixed exposure until it is unplugged, so the automatic one is asked for too."""
    sensor = next(
        sensor
        for sensor in device.query_sensors()
        if any(profile.stream_type() == rs.stream.color for profile in sensor.get_stream_profiles())
    )
    sensor.set_option(rs.option.enable_auto_exposure, settings.exposure_ms is None)
    # A colour sensor of its own counts in tenths of a millisecond. Where the depth sensor gives colour, microseconds.
    units_per_ms = 1000 if sensor.is_depth_sensor() else 10
    for key, option, units in (("exposure_ms", rs.option.exposure, units_per_ms), ("gain", rs.option.gain, 1)):
        if (value := getattr(settings, key)) is not None:
            allowed = sensor.get_option_range(option)
            if not allowed.min <= value * units <= allowed.max:
                raise DeviceError(f"{key} is {value:g}; expected {allowed.min / units:g} to {allowed.max / units:g}")
            sensor.set_option(option, round(value * units))


def _pictures(rs: Any, pipeline: Any, first_timeout_s: float, timeout_s: float) -> Iterator[Picture]:
    align = rs.align(rs.stream.color)
    for wait_s in chain([first_timeout_s], repeat(timeout_s)):
        frames = align.process(pipeline.wait_for_frames(round(1000 * wait_s)))
        colour, depth = frames.get_color_frame(), frames.get_depth_frame()
        lens = colour.profile.as_video_stream_profile().get_intrinsics()
        yield Picture(_bgr(rs, colour), _millimetres(depth), Intrinsics(lens.fx, lens.fy, lens.ppx, lens.ppy))


def _bgr(rs: Any, colour: Any) -> Image:
    pixels, found = np.asarray(colour.get_data()), colour.profile.format()
    if found not in (rs.format.rgb8, rs.format.bgr8):
        raise DeviceError(f"the colour stream is in {found}; expected RGB8 or BGR8")
    return cast(Image, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)) if found == rs.format.rgb8 else pixels.copy()


def _millimetres(depth: Any) -> Depth:
    """Models count in different units, down to a tenth of a millimetre."""
    millimetres = np.asarray(depth.get_data()) * np.float32(depth.get_units() * MM_PER_M)
    return cast(Depth, millimetres.round().clip(0, 2**16 - 1).astype(np.uint16))
