"""A network camera: MJPEG over HTTP on loopback."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self, cast

import cv2
import numpy as np

from cellsense.drivers.jpeg import to_jpeg
from cellsense.drivers.samples import Image
from cellsense.simulator.emulators.line import ticks

HOST = "127.0.0.1"
RESPONSE = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n"
PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
QUALITY = 90
NOISE_FIELDS = 1000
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
        self.repeating = False
        """The newest picture comes again and again, byte for byte, at the full rate."""
        self.lag_s = 0.0
        """How long after it was taken each picture arrives. Raising it leaves a gap in the stream."""
        self._fps = fps
        self._jpeg = b""
        self._in_transit: asyncio.Queue[tuple[float, float, bytes]] = asyncio.Queue()
        self._random = np.random.default_rng(0)
        self._noise = np.empty(0, np.int8)
        self._noise_start = 0
        self._listener = listener or socket.create_server((HOST, 0))
        self.url = f"http://{HOST}:{self._listener.getsockname()[1]}/video.mjpg"
        self._plugged = True
        self._viewers: set[asyncio.StreamWriter] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._serve, sock=self._listener)
        self._tasks = asyncio.gather(self._play(), self._transmit())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._server.close()
        self.unplug()
        self._tasks.cancel()
        with suppress(asyncio.CancelledError):
            await self._tasks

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
        start_s, scene = time.monotonic(), None
        async for due_s in ticks(1 / self._fps):
            late = time.monotonic() - due_s > 1 / self._fps  # a camera skips a picture; it never sends a burst
            if self._viewers and not self.frozen and not late:
                t_s = time.monotonic() - start_s
                drawing = asyncio.create_task(asyncio.to_thread(self.picture, t_s))
                while not (await asyncio.wait([drawing], timeout=SLOW_SCENE_S))[0]:
                    if scene is not None:
                        await self._expose(scene, t_s)
                scene = drawing.result()
                await self._expose(scene, t_s)

    async def _expose(self, scene: Image, t_s: float) -> None:
        if not (self.repeating and self._jpeg):
            self._jpeg = await asyncio.to_thread(self._encode, scene)
        self._in_transit.put_nowait((time.monotonic() + self.lag_s, t_s, self._jpeg))

    async def _transmit(self) -> None:
        while True:
            due_s, t_s, jpeg = await self._in_transit.get()
            await asyncio.sleep(due_s - time.monotonic())
            written_s = time.monotonic()
            for viewer in self._viewers:
                if not viewer.is_closing() and not viewer.transport.get_write_buffer_size():
                    viewer.write(PART % (len(jpeg), jpeg))
            self.on_sample(t_s, written_s)

    def _encode(self, scene: Image) -> bytes:
        """With a sensor's noise, which makes every picture of a still scene differ from the one before."""
        if len(self._noise) != scene.size + NOISE_FIELDS:
            self._noise = self._random.integers(-1, 2, scene.size + NOISE_FIELDS, np.int8)
        self._noise_start = start = (self._noise_start + 1) % NOISE_FIELDS
        noise = self._noise[start : start + scene.size].reshape(scene.shape)
        return to_jpeg(cast(Image, cv2.add(scene, noise, dtype=cv2.CV_8U)), QUALITY)
