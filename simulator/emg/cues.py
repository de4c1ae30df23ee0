"""The simulated wearer watches the dashboard's cues, as a real one does."""

import asyncio

from cellsense.simulator.cues import watch_cues
from cellsense.simulator.emg.recorded import RecordedWearer
from cellsense.simulator.emg.signal import Wearer

REACTION_S = 0.25


async def follow_cues(wearer: Wearer | RecordedWearer, url: str, token: str | None) -> None:
    async for cue in watch_cues("emg.cues", url, token):
        await asyncio.sleep(REACTION_S)
        wearer.cue = cue.get("intent")
