"""Finds serial ports and cameras by their stable paths, and works out what is on each port."""

import asyncio
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from serial.tools.list_ports import comports

from cellsense.core.errors import DeviceError
from cellsense.drivers.biotac import driver as biotac
from cellsense.drivers.biotac.protocol import Parser, frame_from_sweep
from cellsense.drivers.bno055 import protocol as bno055
from cellsense.drivers.bno055.bus import Bus
from cellsense.drivers.bno055.driver import identify
from cellsense.drivers.myo import protocol as myo
from cellsense.drivers.myo.dongle import Dongle
from cellsense.drivers.port import open_port

DEV = Path("/dev")
VIDEO_CLASS = Path("/sys/class/video4linux")
SCAN_S = 2.0


@dataclass(frozen=True, slots=True)
class Found:
    kind: Literal["serial", "camera"]
    path: str  # the one for cell.toml: it survives replugging and restarts, where the system offers such a path
    name: str | None = None
    usb_id: str | None = None
    driver: str | None = None
    seems: str = "not asked"
    details: dict[str, Any] = field(default_factory=dict)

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
    if port.usb_id == myo.USB_ID:
        return replace(port, driver="myo", seems=f"a Myo dongle; `cellsense devices {port.path}` lists its armbands")
    return replace(port, seems=f"not opened; `cellsense devices {port.path}` asks what is on it")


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
    """Listen first. A dongle is sent only its own protocol, because it cannot recover from foreign bytes."""
    probes = [_try_biotac, _try_bno055] if port.usb_id else [_try_biotac, _try_myo, _try_bno055]
    try:
        for attempt in [_try_myo] if port.usb_id == myo.USB_ID else probes:
            if found := await attempt(port):
                return found
    except DeviceError as error:
        return replace(port, seems=str(error))
    return replace(port, driver=None, seems="nothing that CellSense knows")


async def _try_biotac(found: Found) -> Found | None:
    parser = Parser(Counter())
    sweeps: list[tuple[int, ...]] = []
    async with open_port(found.path, biotac.BAUD) as port:
        port.receive = lambda data: sweeps.extend(parser.feed(data))
        await biotac.find_baud(port, parser, biotac.BAUD)
    if sweeps:
        details = {"electrodes": len(frame_from_sweep(0, sweeps[0]).electrodes)}
        return replace(found, driver="biotac", seems="a BioTac bridge", details=details)
    return replace(found, driver="biotac", seems=f"a BioTac bridge: {parser.problem}") if parser.frames else None


async def _try_bno055(found: Found) -> Found | None:
    async with open_port(found.path, bno055.BAUD) as port:
        with suppress(DeviceError):
            details = {"firmware": await identify(Bus(port, Counter()))}
            return replace(found, driver="bno055", seems="a BNO055", details=details)
    return None


async def _try_myo(found: Found) -> Found | None:
    async with open_port(found.path, myo.BAUD) as port:
        dongle = Dongle(port, Counter())
        try:
            await dongle.hello()
        except DeviceError:
            return None
        await dongle.clear()
        armbands = [asdict(advert) for advert in await dongle.scan(SCAN_S, SCAN_S)]
    seems = "a Myo dongle" if armbands else "a Myo dongle with no armband in range; move one to wake it"
    return replace(found, driver="myo", seems=seems, details={"armbands": armbands})
