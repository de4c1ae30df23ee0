"""The table of drivers. Each is imported only when a cell names it."""

from pkgutil import resolve_name
from typing import Any, cast

from cellsense.drivers.base import Driver

DRIVERS = {
    "biotac": "cellsense.drivers.biotac.driver:BioTacDriver",
    "biotac_ros": "cellsense.drivers.ros.tactile:RosTactileDriver",
    "biotac_text": "cellsense.drivers.syntouch.driver:SynTouchTextDriver",
    "bno055": "cellsense.drivers.bno055.driver:Bno055Driver",
    "myo": "cellsense.drivers.myo.driver:MyoDriver",
    "camera": "cellsense.drivers.camera.driver:CameraDriver",
    "recording": "cellsense.drivers.recording.driver:RecordingDriver",
}


def driver_class(name: str) -> type[Driver[Any]]:
    return cast(type[Driver[Any]], resolve_name(DRIVERS[name]))
