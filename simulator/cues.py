"""How a simulated person sees the cues that the dashboard shows."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

RETRY_S = 0.5


async def watch_cues(topic: str, url: str, token: str | None) -> AsyncIterator[dict[str, Any]]:
    """A topic's messages for ever, and an empty one whenever the daemon is out of reach."""
    address = f"{url.replace('http', 'ws', 1)}/api/v1/stream?topics={topic}"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    while True:
        with suppress(OSError, WebSocketException):  # the daemon is starting or stopping
            async with connect(address, additional_headers=headers, proxy=None) as messages:
                async for message in messages:
                    yield json.loads(message)
        yield {}
        await asyncio.sleep(RETRY_S)
