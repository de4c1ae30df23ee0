"""Finds serial ports and cameras by their stable paths, and works out what is on each port."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from serial.tools.list_ports import comports

from cellsense.core.errors import DeviceError
from cellsense.drivers.registry import installed_drivers

DEV = Path("/dev")
VIDEO_CLASS = Path("/sys/class/video4linux")


@dataclass(frozen=True, slots=True)
class Found:
    kind: Literal["serial", "camera"]
    path: str  # the one for cell.toml: it survives replugging and restarts, where the system offers such a path
    name: str | None = None
    usb_id: str | None = None
    driver: str | None = None
    seems: str = "not asked"
    details: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # for its table in cell.toml, beside the path

    @property
    def device(self) -> str:
        return os.path.realpath(self.path)


async def discover(probe: bool = False) -> list[Found]:
    """Opens nothing unless asked to, since opening a port can reset what is on it, such as a gripper.

    Even then only idle USB ports are probed: a built-in one may be a console.
    """
    ports = [_guess_from_usb_id(port) for port in serial_ports()]
    if probe:
        busy = _open_files()
        ports = await asyncio.gather(*(_probe_if_idle(port, busy) for port in ports))
    return [*ports, *cameras()]


async def examine(paths: Sequence[str]) -> list[Found]:
    ports = {port.device: port for port in (Found("serial", path) for path in paths)}
    ports |= {port.device: port for port in serial_ports() if port.device in ports}
    return await asyncio.gather(*map(_probe, ports.values()))


def serial_ports() -> list[Found]:
    return [
        Found(
            "serial",
            _stable_path(Path(port.device), "serial"),
            " ".join(filter(None, [port.manufacturer, port.product])) or None,
            None if port.vid is None else f"{port.vid:04x}:{port.pid:04x}",
        )
        for port in sorted(comports())
    ]


def cameras() -> list[Found]:
    """A camera's nodes after the first carry metadata, not pictures."""
    return [
        Found("camera", _stable_path(DEV / node.name, "v4l"), _text(node / "name"), None, "camera", "a V4L2 camera")
        for node in sorted(VIDEO_CLASS.glob("video*"))
        if _text(node / "index") == "0"
    ]


def _guess_from_usb_id(port: Found) -> Found:
    driver = next(iter(_drivers_by_usb_id(port)), None)
    return replace(port, driver=driver, seems=f"not opened; `cellsense devices {port.path}` asks what is on it")


def _drivers_by_usb_id(port: Found) -> list[str]:
    return [name for name, cls in installed_drivers() if port.usb_id and cls.usb_id == port.usb_id]


def _text(path: Path) -> str:
    return path.read_text(errors="replace").strip()


def _stable_path(device: Path, family: str) -> str:
    links = [link for folder in ("by-id", "by-path") for link in sorted((DEV / family / folder).glob("*"))]
    return str(next((link for link in links if link.resolve() == device.resolve()), device))


def _open_files() -> set[str]:
    """Of the processes that this user may look at."""
    files = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            files |= {os.path.realpath(link) for link in (process / "fd").iterdir()}
    return files


async def _probe_if_idle(port: Found, busy: set[str]) -> Found:
    if not port.usb_id:
        return replace(port, seems=f"a built-in port; `cellsense devices {port.path}` asks what is on it")
    if port.device in busy:
        return replace(port, seems="in use by another program")
    return await _probe(port)


async def _probe(port: Found) -> Found:
    drivers = dict(sorted(installed_drivers(), key=lambda item: item[1].probe_order))
    possible = [name for name, cls in drivers.items() if not (port.usb_id and cls.usb_id)]
    try:
        for name in _drivers_by_usb_id(port) or possible:
            if recognised := await drivers[name].probe(port.path):
                return replace(port, driver=name, **asdict(recognised))
    except DeviceError as error:
        return replace(port, seems=str(error))
    return replace(port, driver=None, seems="nothing that CellSense knows")
