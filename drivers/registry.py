"""The table of drivers. Each is imported only when a cell names it."""

from pkgutil import resolve_name
from typing import Any, cast

from drivers.base import Driver

DRIVERS = {
    "biotac": "drivers.biotac.driver:BioTacDriver",
    "biotac_ros": "drivers.ros.tactile:RosTactileDriver",
    "biotac_text": "drivers.syntouch.driver:SynTouchTextDriver",
    "bno055": "drivers.bno055.driver:Bno055Driver",
    "myo": "drivers.myo.driver:MyoDriver",
    "camera": "drivers.camera.driver:CameraDriver",
    "recording": "drivers.recording.driver:RecordingDriver",
}


def driver_class(name: str) -> type[Driver[Any]]:
    return cast(type[Driver[Any]], resolve_name(DRIVERS[name]))
