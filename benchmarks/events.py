"""1,000 touches of 30 ms, through a PLC that scans every 100 ms and a WebSocket: `python -m benchmarks.events`."""

import argparse
import json
import sys
import time
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

import cellsense
from cellsense.app.events.edges import watch_edges
from cellsense.app.hub import Hub
from cellsense.inference.force.vibration import Vibration
from cellsense.kinds.registry import find_kind
from cellsense.simulator.emulators.biotac import BioTacEmulator
from cellsense.simulator.force.signal import touches
from tests.events.rig import Taps, scan_touches
from tests.force.rig import pipeline
from tests.harness import Daemon, free_port, in_background

CELL = '[devices.finger]\ndriver = "biotac"\nport = "finger"\n[pipelines.force]\ndevice = "finger"\n'


def touches_seen(folder, count):
    taps, port = Taps(), free_port()
    with (
        in_background(BioTacEmulator(folder / "finger", taps.frames())),
        Daemon.run(folder, f"{CELL}[links.modbus]\nport = {port}") as cell,
        cellsense.Client(cell.url) as client,
    ):
        cell.wait_for_result("force")
        events = client.events()
        by_count, by_contact = uvloop.run(scan_touches(port, taps, count))
        client.command("pipelines/force/stop")
        ended = 0
        while (event := next(events)).get("to") != "stopped":
            ended += event["event"] == "touch_ended"
    return {"touches": taps.made, "modbus_count": by_count, "modbus_contact": by_contact, "websocket": ended}


def cpu_us_each(function, items):
    started_s = time.process_time()
    for item in items:
        function(item)
    return (time.process_time() - started_s) / len(items) * 1e6


def cost():
    """The CPU time that edges and the vibration level add to each of a finger's samples."""
    frames, force = list(islice(touches(0), 20_000)), pipeline()
    results = [force.process(frame) | {"t_s": frame.t_s} for frame in frames]
    plain, watched = Hub(), Hub()
    watch_edges(watched, "force", find_kind("force"))
    without, with_edges = (cpu_us_each(hub.topic("force").publish, results) for hub in (plain, watched))
    vibration = cpu_us_each(Vibration().update, [frame.pac for frame in frames])
    return {"edges_us": round(with_edges - without, 1), "vibration_us": round(vibration, 1)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--touches", type=int, default=1000, help="About eight a second.")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        figures = cost() | touches_seen(Path(scratch), options.touches)
    print(json.dumps(figures))
