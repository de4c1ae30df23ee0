"""A stand-in for a camera that sees the pointer twice a second, to 1 mm and a tenth of a second late."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress

import httpx

INTERVAL_S = 0.5
DELAY_S = 0.1
NOISE_MM = 1.0


async def send_fixes(truth: Callable[[], tuple[float, float] | None], url: str, token: str | None) -> None:
    """Send fixes for ever. `truth` gives the position in mm of the sample now playing, or None while unseen."""
    noise = random.Random(0)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with httpx.AsyncClient(base_url=url, headers=headers, trust_env=False) as client:
        while True:
            position, seen_s = truth(), time.monotonic()
            await asyncio.sleep(DELAY_S)
            if position:
                x_mm, y_mm = (noise.gauss(value, NOISE_MM) for value in position)
                with suppress(httpx.TransportError):  # the daemon is starting or stopping
                    await client.post("/api/v1/pipelines/cursor/fix", json={"x_mm": x_mm, "y_mm": y_mm, "t_s": seen_s})
            await asyncio.sleep(INTERVAL_S - DELAY_S)
