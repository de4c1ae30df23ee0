"""A sensor of the user's own: a board that prints lines, and a script that pushes samples."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import httpx
import orjson
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from cellsense.core.encoding import to_json
from cellsense.drivers.samples import Sample, TactileFrame
from cellsense.simulator.emulators.line import SerialEmulator, ticks

RETRY_S = 0.2
MAX_BATCH = 300
HEADER_EVERY = 100  # lines, as in the example sketch
BOOT_MESSAGES = b"\xfe\x80ets Jul 29 2019 12:21:46\r\n\r\nrst:0x1 (POWERON_RESET),boot:0x13\r\nSensor found at 0x28\r\n"


def row_of(sample: Sample) -> dict[str, float]:
    """A sample under the columns of its kind's CSV files."""
    row = {"t_s": sample.t_s} | ({"pdc": sample.pdc} if isinstance(sample, TactileFrame) else {})
    for field, names in sample.columns.items():
        if (values := getattr(sample, field)) is not None:
            row.update(zip(names, map(float, values), strict=False))
    return row


class LinesEmulator(SerialEmulator):
    """Prints boot messages when it is plugged in, and a header now and then. `row` may change names and units."""

    driver = "lines"

    def __init__(
        self,
        path: Path,
        samples: Iterator[Sample],
        rate_hz: float = 100,
        row: Callable[[Sample], dict[str, float]] = row_of,
    ) -> None:
        super().__init__(path)
        self._samples = self._with_faults(samples, lambda sample: sample)
        self._period_s, self._row = 1 / rate_hz, row
        self._lines = 0

    async def play(self) -> None:
        async for _ in ticks(self._period_s):
            sample = next(self._samples)
            row = self._row(replace(sample, t_s=self._lines * self._period_s))
            if self._lines == 0:
                self.write(BOOT_MESSAGES)
            if self._lines % HEADER_EVERY == 0:
                self.write(",".join(row).encode() + b"\r\n")
            self.send(",".join(f"{value:.10g}" for value in row.values()).encode() + b"\r\n", sample)
            self._lines += 1

    def receive(self, data: bytes) -> None:
        """The board does not listen."""

    def reset(self) -> None:
        self._lines = 0


class PushEmulator:
    """Pushes samples to the daemon at `url` for the length of an `async with`, over the WebSocket or REST."""

    def __init__(
        self, url: str, device: str, samples: Iterator[Sample], rate_hz: float = 100, rest: bool = False
    ) -> None:
        self.on_sample: Callable[[Sample, float], None] = lambda sample, written_s: None
        """Called with `time.monotonic()` from just before the sample is sent."""
        self.silent = False
        self._url, self._command, self._rest = url, f"devices/{device}/push", rest
        self._samples, self._period_s = samples, 1 / rate_hz

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._play())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task

    async def _play(self) -> None:
        while True:
            with suppress(OSError, WebSocketException, httpx.TransportError):
                await (self._post() if self._rest else self._send())
            await asyncio.sleep(RETRY_S)

    async def _post(self) -> None:
        async with httpx.AsyncClient(trust_env=False) as client:
            async for request in self._requests():
                await client.post(f"{self._url}/api/v1/{self._command}", content=to_json(request))

    async def _send(self) -> None:
        url = f"{self._url.replace('http', 'ws', 1)}/api/v1/stream?topics=status"
        async with connect(url, proxy=None, compression=None) as socket:
            async for request in self._requests():
                await socket.send(to_json({"id": 0, "command": self._command, "request": request}))
                while "topic" in orjson.loads(await socket.recv()):  # the reply comes among other messages
                    pass

    async def _requests(self) -> AsyncIterator[dict[str, object]]:
        """Each holds all the samples that have come due since the last, as a sensor's buffer would."""
        due_s = time.monotonic()
        while True:
            await asyncio.sleep(due_s - time.monotonic())
            rows: list[dict[str, float]] = []
            while due_s <= time.monotonic() and len(rows) < MAX_BATCH:
                sample = next(self._samples)
                if not self.silent:
                    rows.append(row_of(sample) | {"t_s": due_s})
                    self.on_sample(sample, time.monotonic())
                due_s += self._period_s
            if rows:
                yield {"samples": rows}
