"""A network camera: MJPEG over HTTP on loopback."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from cellsense.drivers.jpeg import to_jpeg
from cellsense.drivers.samples import Image
from cellsense.simulator.emulators.line import ticks

HOST = "127.0.0.1"
RESPONSE = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n"
PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
QUALITY = 90
SLOW_SCENE_S = 0.25  # until a slow scene has changed, the camera goes on showing it as it was


class CameraEmulator:
    """Serves `picture(t_s)`, which is called in a thread and only while someone watches.

    Plugged in for the length of an `async with`. The public attributes may be changed at any time.
    """

    def __init__(self, picture: Callable[[float], Image], fps: float, listener: socket.socket | None = None) -> None:
        self.picture = picture
        self.on_sample: Callable[[float, float], None] = lambda t_s, written_s: None
        """Called after a picture is written, with its time and `time.monotonic()` from just before the write."""
        self.frozen = False
        """Connections stay open, and nothing comes."""
        self._fps = fps
        self._listener = listener or socket.create_server((HOST, 0))
        self.url = f"http://{HOST}:{self._listener.getsockname()[1]}/video.mjpg"
        self._plugged = True
        self._viewers: set[asyncio.StreamWriter] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._serve, sock=self._listener)
        self._task = asyncio.create_task(self._play())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._server.close()
        self.unplug()
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task

    def plug(self) -> None:
        self._plugged = True

    def unplug(self) -> None:
        """Cut every connection, and any that comes. The port stays ours."""
        self._plugged = False
        while self._viewers:
            self._viewers.pop().transport.abort()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            await reader.readuntil(b"\r\n\r\n")
            if self._plugged:
                writer.write(RESPONSE)
                self._viewers.add(writer)
                await reader.read(1)
        self._viewers.discard(writer)
        writer.transport.abort()

    async def _play(self) -> None:
        start_s, part = time.monotonic(), b""
        async for due_s in ticks(1 / self._fps):
            late = time.monotonic() - due_s > 1 / self._fps  # a camera skips a picture; it never sends a burst
            if self._viewers and not self.frozen and not late:
                t_s = time.monotonic() - start_s
                drawing = asyncio.create_task(asyncio.to_thread(self._part, t_s))
                while not (await asyncio.wait([drawing], timeout=SLOW_SCENE_S))[0]:
                    self._send(part)
                part, written_s = drawing.result(), time.monotonic()
                self._send(part)
                self.on_sample(t_s, written_s)

    def _send(self, part: bytes) -> None:
        for viewer in self._viewers:
            if not viewer.is_closing() and not viewer.transport.get_write_buffer_size():
                viewer.write(part)

    def _part(self, t_s: float) -> bytes:
        jpeg = to_jpeg(self.picture(t_s), QUALITY)
        return PART % (len(jpeg), jpeg)
