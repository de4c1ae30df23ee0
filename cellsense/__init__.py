"""CellSense: real-time touch, motion, muscle and camera inference for a robot cell.

The names here are the public API, and docs/python.md describes them. Any other module may change in any release.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# ONNX Runtime reports to Microsoft unless it finds this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Client",
    "CommandError",
    "DeviceError",
    "DeviceSettings",
    "Done",
    "Driver",
    "Empty",
    "InputError",
    "Message",
    "Model",
    "Pipeline",
    "PipelineSettings",
    "Recording",
    "Refused",
    "Sample",
    "command",
    "infer",
    "open_recording",
]

if TYPE_CHECKING:
    from cellsense.client import Client, CommandError
    from cellsense.core.commands import Done, Empty, Message, Refused, command
    from cellsense.core.errors import DeviceError, InputError
    from cellsense.drivers.base import DeviceSettings, Driver
    from cellsense.drivers.samples import Sample
    from cellsense.files import Recording, infer, open_recording
    from cellsense.inference.model import Model
    from cellsense.inference.pipeline import Pipeline, PipelineSettings
else:
    # Each name is imported when it is first used, so that a script with a `Client` never waits for ONNX Runtime.
    _NAMES_BY_MODULE = {
        "client": ["Client", "CommandError"],
        "core.commands": ["Done", "Empty", "Message", "Refused", "command"],
        "core.errors": ["InputError", "DeviceError"],
        "drivers.base": ["DeviceSettings", "Driver"],
        "drivers.samples": ["Sample"],
        "files": ["Recording", "infer", "open_recording"],
        "inference.model": ["Model"],
        "inference.pipeline": ["Pipeline", "PipelineSettings"],
    }

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"cellsense.{module}"), name)
        raise AttributeError(f"module 'cellsense' has no attribute {name!r}")
