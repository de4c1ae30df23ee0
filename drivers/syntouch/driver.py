"""SynTouch's text format, live from a named pipe."""

import asyncio
import time
from pathlib import Path

from pydantic import Field

from cellsense.core.errors import DeviceError
from cellsense.drivers.base import DeviceSettings, Driver
from cellsense.drivers.samples import TactileFrame
from cellsense.drivers.syntouch.protocol import MAX_LINE_BYTES, TextParser

SILENCE_S = 0.8


class SynTouchTextSettings(DeviceSettings):
    pipe: Path
    """A named pipe, made with mkfifo, that SynTouch's program writes to."""
    finger: int = Field(1, ge=1, le=16)
    """Which of the lines' sensors to take, from 1."""


class SynTouchTextDriver(Driver[SynTouchTextSettings]):
    """A BioTac behind SynTouch's own software, through a named pipe."""

    Settings = SynTouchTextSettings
    sample_type = TactileFrame

    async def stream(self) -> None:
        path = self.settings.pipe
        if not path.is_fifo():
            raise DeviceError(f"{path} is not a named pipe; make one with mkfifo, or read a file with cellsense infer")
        inode = path.stat().st_ino
        reader = asyncio.StreamReader()
        # Held open for writing too, so that the writer may come and go.
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), path.open("r+b", buffering=0)
        )
        try:
            while path.stat().st_ino == inode:
                try:
                    await self._read(reader)
                except DeviceError as error:  # closing the pipe would kill its writer with SIGPIPE
                    self._note_fault(error)
        finally:
            transport.close()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        parser, finger, unfinished = TextParser(), self.settings.finger, b""
        try:
            async with asyncio.timeout(SILENCE_S) as deadline:
                while chunk := await reader.read(4096):
                    # Of a line that is too long, only enough is kept for the parser to refuse it.
                    *lines, unfinished = (unfinished[: MAX_LINE_BYTES + 1] + chunk).split(b"\n")
                    for frame in self._frames(parser, lines):
                        frame.t_s = time.monotonic()
                        self.details = {"electrodes": len(frame.electrodes)}
                        self.emit(frame)
                        deadline.reschedule(asyncio.get_running_loop().time() + SILENCE_S)
                    await asyncio.sleep(0)  # a full pipe must not hold the event loop
        except TimeoutError:
            raise DeviceError(f"{self.settings.pipe} gave no good frame of finger {finger} for {SILENCE_S} s") from None

    def _frames(self, parser: TextParser, lines: list[bytes]) -> list[TactileFrame]:
        frames = []
        for line in lines:
            try:
                frames.append(parser.feed(line.decode(errors="replace")).get(self.settings.finger))
            except DeviceError:
                self.errors["bad_lines"] += 1  # the library's programs print banners too
        if dropped := parser.dropped.pop(self.settings.finger, 0):
            self.errors["bad_frames"] += dropped
        return [frame for frame in frames if frame]
