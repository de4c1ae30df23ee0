"""Reads, `next` and a whole bin through each controller link, on loopback: `python -m benchmarks.links`."""

import argparse
import json
import sys
import time
from contextlib import closing, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import uvloop

from cellsense.simulator.emulators.biotac import BioTacEmulator
from cellsense.simulator.force.signal import touches
from cellsense.simulator.pick.scene import FULL_BIN
from tests.harness import in_background
from tests.links.rigs import LINKS, pick_cell

FINGER = '[devices.finger]\ndriver = "biotac"\nport = "finger"\n[pipelines.force]\ndevice = "finger"'
READS = {
    "rest": lambda link: link.ask("GET", "results/force"),
    "socket": lambda link: link.ask("get force"),
    "modbus": lambda link: link.read(100, "HHiHxx4f"),
}
OPEN = LINKS | {"modbus": partial(LINKS["modbus"], scan_s=0.002)}


def report(part, link, **figures):
    print(json.dumps({"part": part, "link": link} | figures), file=sys.__stdout__, flush=True)


def spread(seconds):
    median_ms, p99_ms = np.percentile(seconds, [50, 99]) * 1000
    return {"count": len(seconds), "median_ms": round(median_ms, 3), "p99_ms": round(p99_ms, 3)}


async def timed(seconds, call):
    started_s = time.perf_counter()
    reply = await call
    seconds.append(time.perf_counter() - started_s)
    return reply


class Stopwatch:
    """A link that notes how long each call takes."""

    def __init__(self, link):
        self.link, self.nexts, self.outcomes = link, [], []

    async def next(self, request_id):
        return await timed(self.nexts, self.link.next(request_id))

    async def outcome(self, *report):
        await timed(self.outcomes, self.link.outcome(*report))


async def time_reads(cell, name, link, count):
    """The daemon's CPU time includes the finger and the camera, which run meanwhile."""
    daemon, seconds = psutil.Process(cell.daemon.process.pid), []
    cpu_s = sum(daemon.cpu_times()[:2])
    for _ in range(count):
        await timed(seconds, READS[name](link))
    report("read", name, **spread(seconds), daemon_cpu_us=round((sum(daemon.cpu_times()[:2]) - cpu_s) / count * 1e6))


async def time_bin(cell, name, link, parts):
    watch = Stopwatch(link)
    tally = await cell.empty_bin(watch, parts)
    report("next", name, **spread(watch.nexts))
    report("outcome", name, **spread(watch.outcomes))
    report("bin", name, parts=parts, left=len(cell.scene.heap.parts), **tally)


async def measure(cell, options):
    for name, open_link in OPEN.items():
        with closing(open_link(cell.ports[name])) as link:
            await time_reads(cell, name, link, options.reads)
            await time_bin(cell, name, link, options.parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reads", type=int, default=10_000)
    parser.add_argument("--parts", type=int, default=FULL_BIN)
    options = parser.parse_args()
    with (
        redirect_stdout(sys.stderr),  # the daemon's log
        TemporaryDirectory() as folder,
        in_background(BioTacEmulator(Path(folder) / "finger", touches(0))),
        pick_cell(Path(folder), FINGER) as cell,
    ):
        cell.daemon.wait_for_result("force")
        uvloop.run(measure(cell, options))


if __name__ == "__main__":
    main()
