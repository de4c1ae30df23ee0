"""Serial ports. The only module that knows pyserial-asyncio."""

import asyncio
import errno
import termios
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import serial
from pydantic import Field
from serial_asyncio import SerialTransport

from cellsense.core.errors import DeviceError
from cellsense.drivers.base import DeviceSettings

# Silence is counted in polls rather than seconds, so that a stall of our own is not blamed on the device.
POLL_S = 0.1
SILENCE_S = 0.8
ADVICE = {
    errno.ENOENT: "it does not exist; `cellsense devices` lists the ports",
    errno.EACCES: "permission denied; add this user to the group dialout",
    errno.EAGAIN: "another program is using it",
    errno.EBUSY: "another program is using it",
}


class PortSettings(DeviceSettings):
    port: str = Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")
    """The serial port, best by its stable path under /dev/serial/by-id."""


class Port(asyncio.Protocol):
    """An open port. `receive` is called straight from the event loop's read callback."""

    def __init__(self, path: str, device: serial.Serial) -> None:
        self.path = path
        self.receive: Callable[[bytes], None] = lambda data: None
        self._device = device
        self._closed = asyncio.Event()
        self._transport = SerialTransport(asyncio.get_running_loop(), self, device)

    def data_received(self, data: bytes) -> None:
        self.receive(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()

    def check(self) -> None:
        if self._transport.is_closing():
            raise DeviceError(f"{self.path} has gone; it was probably unplugged")

    def write(self, data: bytes) -> None:
        self.check()
        try:
            self._device.write(data)  # it never blocks; the transport would log a traceback for an unplugged port
        except serial.SerialException:
            self._transport.abort()

    async def set_baud(self, baud: int) -> None:
        with suppress(OSError, ValueError, termios.error):  # an adapter that lacks this rate keeps the one it has
            await asyncio.to_thread(setattr, self._device, "baudrate", baud)

    async def wait_for_silence(self, samples: Callable[[], int], first_s: float = SILENCE_S) -> None:
        """Return once the count of samples stands still. The first may take `first_s`. Raises if the port goes."""
        seen, polls_left = samples(), round(first_s / POLL_S)
        while polls_left:
            await asyncio.sleep(POLL_S)
            self.check()
            polls_left = polls_left - 1 if samples() == seen else round(SILENCE_S / POLL_S)
            seen = samples()

    async def close(self) -> None:
        if not self._transport.is_closing():
            with suppress(termios.error):  # closing would block the event loop until unsent bytes had left
                self._device.reset_output_buffer()
            self._transport.abort()
        await self._closed.wait()


@asynccontextmanager
async def open_port(path: str, baud: int) -> AsyncIterator[Port]:
    port = Port(path, await asyncio.to_thread(_open, path, baud))  # a USB adapter takes many milliseconds to open
    try:
        yield port
    finally:
        await port.close()


def _open(path: str, baud: int) -> serial.Serial:
    try:
        device = serial.Serial(path, baud, timeout=0, write_timeout=0, exclusive=True)
    except (OSError, ValueError, termios.error) as error:
        advice = ADVICE.get(getattr(error, "errno", None) or 0, f"it is not a serial port that runs at {baud} baud")
        raise DeviceError(f"cannot open {path}: {advice}") from None
    with suppress(ValueError):  # FTDI adapters otherwise hold bytes for 16 ms; other ports have no such setting
        device.set_low_latency_mode(True)
    return device
