"""What every camera shares: a process of its own, the check for frozen pictures, and `roi`."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, TypeVar

from pydantic import Field, NonNegativeInt

from cellsense.drivers.base import DeviceSettings
from cellsense.drivers.camera.process import Opener, PictureReader
from cellsense.drivers.isolated import IsolatedDriver, Reader, Timeouts
from cellsense.drivers.samples import FrameNotice, Sample

Side = Annotated[int, Field(ge=16)]


class PictureSettings(DeviceSettings):
    roi: tuple[NonNegativeInt, NonNegativeInt, Side, Side] | None = None
    """The part of the picture to use: [x, y, width, height] in pixels. After a change, calibrate again."""
    timeout_s: float = Field(1.0, ge=0.1, le=60)
    """How long without a picture is a fault."""
    open_timeout_s: float = Field(5.0, ge=0.1, le=60)
    """How long opening may take."""


SettingsT = TypeVar("SettingsT", bound=PictureSettings)


class PictureDriver(IsolatedDriver[SettingsT]):
    """A subclass gives `opener`, and a `source` that names the same camera at every start."""

    sample_type = FrameNotice
    niceness = 5  # after the 100 Hz streams, but before the workers that wait for these frames
    awaited = "picture"

    def __init__(self, name: str, settings: SettingsT, deliver: Callable[[Sample], None]) -> None:
        super().__init__(name, settings, deliver)
        self._next_index = 0
        # Calibrations are kept under this name. Another roi gives each pixel another place, so it is part of it.
        self.details["source"] = self.source() + (f", roi {list(settings.roi)}" if settings.roi else "")

    @abstractmethod
    def opener(self) -> Opener:
        """It is pickled, and called in the camera's process."""

    def timeouts(self) -> Timeouts:
        return Timeouts(self.settings.open_timeout_s, self.settings.open_timeout_s, self.settings.timeout_s)

    def reader(self) -> Reader:
        settings = self.settings
        return PictureReader(self.opener(), self.source(), settings.roi, settings.timeout_s, self._next_index)

    def take(self, message: FrameNotice) -> None:
        self._next_index = message.index + 1
        self.emit(message)
