"""Keeps the cell writing during each fault, and afterwards looks for everything that it acknowledged."""

import asyncio
import json
import time
from collections import Counter
from contextlib import asynccontextmanager
from itertools import count

import httpx

from cellsense.drivers.recording.reader import read_messages
from cellsense.simulator.pick.cobot import Cobot, RestLink

TUNE = "pipelines/cursor/tune"
PICK_PACE_S = 0.1
RECORDING_LOSS_LIMIT_S = 1.0


class NotingLink(RestLink):
    def __init__(self, cell):
        super().__init__(cell.daemon.url)
        self.outcomes = {}
        self._cell = cell

    async def next(self, request_id):
        reply = await super().next(request_id)
        self._cell.object_to(self._cell.truth.judge_pick(reply))
        return reply

    async def outcome(self, pick_id, result, contact_z_mm):
        self._cell.truth.end_pick(pick_id)
        await super().outcome(pick_id, result, contact_z_mm)
        self.outcomes[pick_id] = result


class Ledger:
    def __init__(self, cell):
        self.cell, self.checked = cell, Counter()
        self._link = NotingLink(cell)
        self._gains = (1 + step / 100_000 for step in count(1))

    async def pick(self, scene):
        cobot = Cobot(scene, self._link, PICK_PACE_S)
        while True:
            try:
                async with self.cell.robot:
                    await cobot.cycle()
            except httpx.HTTPStatusError as error:
                self.cell.require(error.response.status_code in (409, 507), error)
            except httpx.TransportError:
                pass
            await asyncio.sleep(PICK_PACE_S)

    @asynccontextmanager
    async def writing(self, name, harm):
        """`harm` is what the fault does to storage: it fills the `disk`, kills the `daemon`, or None."""
        cell, sent, acknowledged = self.cell, [], []
        cell.require(await cell.post("recordings/start", name=name), "the recording did not start")
        tuning = asyncio.create_task(self._tune(sent, acknowledged))
        try:
            yield
        finally:
            tuning.cancel()
        end_s = cell.killed_s if harm == "daemon" else time.monotonic()
        await cell.post("recordings/stop")
        await self._check_gain(sent, acknowledged, audited=harm != "disk")
        await self._check_outcomes()
        await self._check_recording(name, None if harm == "disk" else end_s)

    async def _tune(self, sent, acknowledged):
        """Ends with the daemon, so that what a new one reports can only have come from the disk."""
        process = self.cell.daemon.process
        while process.returncode is None:
            sent.append(gain := next(self._gains))
            if await self.cell.post(TUNE, gain=gain):
                acknowledged.append(gain)
            await asyncio.sleep(0.1)

    async def _check_gain(self, sent, acknowledged, audited):
        cell, gain = self.cell, (await self.cell.post(TUNE))["gain"]
        cell.require(gain in sent and gain >= max(acknowledged, default=0), f"the gain went back to {gain}")
        self.checked["settings"] += len(acknowledged)
        if audited:
            changes = (await cell.get("audit/list", limit=1000))["changes"]
            logged = {json.loads(change["request"]).get("gain") for change in changes if change["command"] == TUNE}
            cell.require(logged >= set(acknowledged), "the log of changes has lost some")

    async def _check_outcomes(self):
        outcomes, self._link.outcomes = self._link.outcomes, {}
        attempts = (await self.cell.get("pipelines/pick/attempts", limit=500))["attempts"]
        lost = outcomes.items() - {attempt["id"]: attempt["result"] for attempt in attempts}.items()
        self.cell.require(not lost, f"the outcomes {sorted(lost)} were lost")
        self.checked["pick outcomes"] += len(outcomes)

    async def _check_recording(self, name, end_s):
        """It must open, have no gap, and reach to within a second of `end_s`."""
        cell, folder = self.cell, self.cell.daemon.state / "recordings" / name
        results = await asyncio.to_thread(lambda: [result for _, result in read_messages(folder, "force")])
        numbers = [result["seq"] for result in results]
        cell.require(not numbers or numbers == list(range(numbers[0], numbers[-1] + 1)), "the recording has a gap")
        if end_s:
            missing_s = end_s - (results[-1]["t_s"] if results else 0)
            cell.measure_time("end missing from a recording", missing_s, RECORDING_LOSS_LIMIT_S)
        self.checked["recordings"] += 1
        await cell.post("recordings/remove", name=name)
