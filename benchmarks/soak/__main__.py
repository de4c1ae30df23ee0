"""Runs the whole cell through seeded faults: `python -m benchmarks.soak --minutes 30 --seed 1`.

It prints a JSON line for each fault and each violation, then a summary, and exits with 1 after any violation.
However short the run, every kind of fault comes at least once.
"""

import argparse
import asyncio
import json
import os
import shutil
import tempfile
import time
from itertools import count
from pathlib import Path
from random import Random

import uvloop

from benchmarks.soak import deceptions, faults, keeping
from benchmarks.soak.cell import PATIENCE_S, Broken, Cell
from benchmarks.soak.ledger import Ledger
from benchmarks.soak.own_sensors import own_sensors
from benchmarks.soak.truth import Truth
from benchmarks.soak.witness import Witness
from cellsense.simulator.cell import ARM_FPS, simulated_cell
from cellsense.simulator.pick.cobot import commission
from tests.harness import CELLSENSE, Daemon

ONE_DAEMON_SHARE = 0.85  # killing the daemon hides its leaks, so that comes last
STOP_LIMIT_S = 2.0
BLACK_BOX_FULL_S = 35  # until then the daemon is meant to grow
GROWTH_LIMITS = {"processes": 0, "descriptors": 4, "threads": 8, "memory_mb": 40}  # pools fill, and modules load late


class Soak:
    def __init__(self, cell, seed, only):
        self.cell, self.random, self.ledger = cell, Random(seed), Ledger(cell)
        self.witness = Witness(cell, self.ledger.checked)
        self.only = only
        self.censuses = []
        self.episodes = 0

    async def run(self, seconds):
        start_s = time.monotonic()
        for fault in self._deck():
            await self.episode(*fault)
        more = (fault for _ in count() for fault in self._deck())
        while time.monotonic() - start_s < ONE_DAEMON_SHARE * seconds:
            await self.episode(*next(more))
        await asyncio.gather(self._check_growth(), self.witness.require_alarms_to_end())
        await self.episode(faults.kill_daemon)
        while time.monotonic() - start_s < seconds:
            await self.episode(faults.kill_daemon)

    def _deck(self):
        deck = faults.deck(self.random) + deceptions.deck(self.random) + [(keeping.back_up,)]
        self.random.shuffle(deck)
        return [fault for fault in deck if not self.only or fault[0].__name__ in self.only]

    async def episode(self, fault, *device):
        cell = self.cell
        self.episodes += 1
        cell.doing = " ".join([f"fault {self.episodes},", fault.__name__, *device])
        harm = {faults.fill_disk: "disk", faults.kill_daemon: "daemon"}.get(fault)
        before = await self._connections()
        async with self.ledger.writing(f"soak {self.episodes}", harm):
            await fault(cell, self.random, *device)
            await cell.answering()
        if cell.timed and fault is not faults.kill_daemon:
            after = await self._connections()
            involved = faults.CAMERAS if fault is faults.kill_cameras else device
            disturbed = [name for name in before if name not in involved and after[name] != before[name]]
            cell.require(not disturbed, f"it also interrupted {', '.join(disturbed)}")
        self.ledger.checked["black boxes saved"] += await keeping.thin_black_boxes(cell)
        census = await asyncio.to_thread(cell.census)
        if (await cell.get("status"))["uptime_s"] > BLACK_BOX_FULL_S:
            self.censuses.append(census)
        print(json.dumps({"after": cell.doing, **census}), flush=True)

    async def _connections(self):
        return {name: device["connections"] for name, device in (await self.cell.get("status"))["devices"].items()}

    async def _check_growth(self):
        """Against the least of the first third. Learning from picks takes a process, which is left time to end."""
        if not self.censuses:
            return
        cell, third = self.cell, 1 + len(self.censuses) // 3
        cell.doing, early = "over the run", _least(self.censuses[:third])
        async with cell.robot:
            await cell.until(lambda: len(cell.processes()) <= early["processes"], "the end of surplus processes", 0.5)
            late = await asyncio.to_thread(cell.census)
        # Memory falls by a fifth whenever a fault has replaced the helpers, so only like can be compared with like.
        late["memory_mb"] = _least([*self.censuses[-third:], late])["memory_mb"]
        for key, limit in GROWTH_LIMITS.items():
            cell.measure(f"growth in {key}", late[key] - early[key], limit)


def _least(censuses):
    return {key: min(census[key] for census in censuses) for key in GROWTH_LIMITS}


async def soak(folder, options):
    clock_file = folder / "clock"
    clock_file.write_bytes(bytes(8))
    os.environ |= {"SOAK_CLOCK_FILE": str(clock_file), "PYTHONPATH": str(Path(__file__).with_name("stepped_clock"))}
    os.environ["CELLSENSE_BLACK_BOX__KEEP_DAYS"] = "1000"  # or a step of the clock would expire its recordings
    truth, daemon = Truth(options.seed), Daemon(folder, "run", "--config", folder / "cell.toml")
    stage, daemon.arguments[0] = truth.stage, options.cellsense
    async with (
        simulated_cell(folder, stage, options.arm_fps) as emulators,
        own_sensors(folder, daemon.url, truth) as own,
    ):
        cell = Cell(daemon, emulators | own, truth, clock_file, not options.untimed)
        trial = Soak(cell, options.seed, options.only)
        await asyncio.to_thread(daemon.start)
        try:
            async with asyncio.TaskGroup() as tasks:
                await asyncio.wait_for(commission(stage.bin_scene, daemon.url, None), 2 * PATIENCE_S)
                chores = [
                    cell.follow_stream(),
                    cell.poll_results(),
                    trial.witness.follow(),
                    trial.ledger.pick(stage.bin_scene),
                ]
                chores += [act(daemon.url, None) for act in stage.actors]
                running = [tasks.create_task(chore) for chore in chores]
                await cell.answering()
                await trial.run(options.minutes * 60)
                for task in running:
                    task.cancel()
        except* Broken as broken:
            cell.require(False, broken.exceptions[0])
        finally:
            await _stop(cell)
    trial.ledger.checked["black boxes replayed"] = replayed = keeping.replay_black_boxes(cell)
    cell.require(replayed or options.only, "no alarm has saved the black box")
    return {
        "seed": options.seed,
        "faults": trial.episodes,
        "acknowledged": trial.ledger.checked,
        "judged": +truth.judged,
        "contradicted": +truth.contradicted,
        "worst": dict(sorted(cell.worst.items())),
        "violations": cell.violations,
    }


async def _stop(cell):
    cell.doing, processes, start_s = "stopping", cell.processes(), time.monotonic()
    await asyncio.to_thread(cell.daemon.stop)
    cell.measure_time("SIGTERM to exit", time.monotonic() - start_s, STOP_LIMIT_S)
    cell.require(not any(map(faults.is_alive, processes)), "a process outlived the daemon")
    crashed = any(words in cell.daemon.log for words in ("Traceback", "never retrieved"))
    cell.require(not crashed, "the log holds an unhandled exception")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--untimed", action="store_true", help="for a busy machine: report times, but do not judge them"
    )
    parser.add_argument("--arm-fps", type=float, default=ARM_FPS, help="lower it on a busy machine")
    parser.add_argument("--only", nargs="+", metavar="FAULT", help="just these faults, such as lag or reach_in")
    parser.add_argument("--cellsense", default=CELLSENSE, help="another installation's command, to try that instead")
    options, folder, start_s = parser.parse_args(), Path(tempfile.mkdtemp(prefix="cellsense-soak-")), time.monotonic()
    summary = uvloop.run(soak(folder, options))
    print(json.dumps({"minutes": round((time.monotonic() - start_s) / 60, 1), **summary}))
    if summary["violations"]:
        raise SystemExit(f"The daemon's log and state are in {folder}")
    shutil.rmtree(folder)


main()
