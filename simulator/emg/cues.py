"""The simulated wearer watches the dashboard's cues, as a real one does."""

import asyncio
import json
from contextlib import suppress

from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from cellsense.simulator.emg.recorded import RecordedWearer
from cellsense.simulator.emg.signal import Wearer

REACTION_S = 0.25
RETRY_S = 0.5


async def follow_cues(wearer: Wearer | RecordedWearer, url: str, token: str | None) -> None:
    address = f"{url.replace('http', 'ws', 1)}/api/v1/stream?topics=emg.cues"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    while True:
        with suppress(OSError, WebSocketException):  # the daemon is starting or stopping
            async with connect(address, additional_headers=headers, proxy=None) as cues:
                async for message in cues:
                    await asyncio.sleep(REACTION_S)
                    wearer.cue = json.loads(message).get("intent")
        wearer.cue = None
        await asyncio.sleep(RETRY_S)
