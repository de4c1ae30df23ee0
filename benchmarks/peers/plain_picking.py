"""The plain daemon's pick cycle: CellSense's own choice of spots and its learning, in threads, over one SQLite file."""

import asyncio
import json
import random
import sqlite3
import time
from pathlib import Path

from cellsense.app.workflows.pick.attempts import StoredTiles
from cellsense.app.workflows.pick.station import STATION_KEY, Stored
from cellsense.app.workflows.pick.teacher import STUDY_EVERY, study
from cellsense.drivers.jpeg import to_jpeg
from cellsense.inference.pick.choice import Aim, choose
from cellsense.inference.pick.pipeline import Setup
from cellsense.inference.pick.spots import Spot, Spots

DATABASE = Path("state/state.sqlite")  # where CellSense has left the calibration
TRIES = 15


class Picking:
    def __init__(self, name, stage):
        self._name, self._stage, self._spots = name, stage, Spots()
        self._database = sqlite3.connect(DATABASE, check_same_thread=False, isolation_level=None)
        (stored,) = self._database.execute("SELECT value FROM settings WHERE key = ?", [STATION_KEY.format(name)])
        station = Stored.model_validate(json.loads(stored[0]))
        self._part = station.parts[station.part]
        self._setup = Setup(bin=station.bin, part_length_mm=self._part.length_mm, head=self._part.head)
        stage.call("configure", self._setup)
        self._asking, self._outcomes, self._learning, self._new_setup = None, 0, None, None

    async def look(self, frame):
        """After each picture's result."""
        if self._asking and self._asking[0] <= frame.t_s:
            avoided = self._spots.avoided(time.monotonic())
            arguments = self._stage.pipeline, frame, avoided, "best", random.getrandbits(32)
            self._asking[1].set_result((await asyncio.to_thread(choose, *arguments), frame))
            self._asking = None
        if setup := self._new_setup:
            self._new_setup = None
            await asyncio.to_thread(self._stage.call, "configure", setup)

    async def next(self):
        for _ in range(TRIES):
            self._asking = time.monotonic(), asyncio.get_running_loop().create_future()
            choice, frame = await self._asking[1]
            self._spots.update(choice.comparison)
            if isinstance(aim := choice.found, Aim):
                pick_id = await asyncio.to_thread(self._store, aim, frame)
                self._spots.add(Spot(pick_id, aim.pixel, aim.tile_jpeg, time.monotonic()))
                place = {"x_mm": aim.x_mm, "y_mm": aim.y_mm} | self._setup.bin.descent.model_dump()
                return {"status": "ok", "pick_id": pick_id, **place}
        return {"status": "blocked"}

    async def outcome(self, pick_id, result):
        sql = "UPDATE pick_attempts SET result = ? WHERE id = ?"
        await asyncio.to_thread(self._database.execute, sql, [result, pick_id])
        self._spots.report(pick_id, result, time.monotonic())
        self._outcomes += 1
        if self._outcomes % STUDY_EVERY[0] == 0:
            self._learning = asyncio.create_task(self._learn())

    def _store(self, aim, frame):
        row = self._name, self._part.name, time.time(), *aim.pixel, aim.x_mm, aim.y_mm, aim.score, aim.tile_jpeg
        sql = "INSERT INTO pick_attempts VALUES (NULL, ?, ?, ?, 'best', ?, ?, ?, ?, ?, 0, NULL, NULL, NULL, ?)"
        pick_id = self._database.execute(sql, row).lastrowid
        Path(f"pick {pick_id}.jpg").write_bytes(to_jpeg(frame.image))
        return pick_id

    async def _learn(self):
        tiles = StoredTiles(DATABASE, self._name, self._part.name)
        head, _, _ = await asyncio.to_thread(study, self._stage.pipeline.model, self._setup.head, tiles, 0)
        self._new_setup = self._setup = self._setup.model_copy(update={"head": head})
