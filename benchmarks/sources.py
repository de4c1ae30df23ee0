"""Times each source from its bytes to the result on a WebSocket: `python -m benchmarks.sources [SOURCE...]`.

The time starts just before the emulator writes a sample, and ends when another process has the result. A camera's
result is its frame's notice. The time of `camera_ros` includes decoding a 640 x 480 JPEG, which `decoding_ms` gives
alone, and that of `lsl` the library's own transport. BrainFlow plays a file and pylon makes its own pictures, so their
time starts when the library hands a sample over. BrainFlow is polled every millisecond, which comes on top.
"""

import argparse
import asyncio
import json
import os
import time
from contextlib import AsyncExitStack
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import uvloop

from benchmarks.rig.bench import Bench
from benchmarks.rig.publishers import decoding_ms, lsl, ros_camera, ros_imu
from cellsense.simulator.cursor.signal import strokes
from cellsense.simulator.emg.signal import gestures
from cellsense.simulator.emulators.own_sensor import LinesEmulator, PushEmulator, row_of
from cellsense.simulator.force.signal import touches
from cellsense.simulator.pick.scene import BinScene

SEED, SAMPLES = 11, 24_000
# For each kind of sample: its pipeline, its rate, and a signal.
SENSORS = {
    "tactile": ("force", 100, lambda: touches(SEED)),
    "imu": ("cursor", 100, lambda: (sample for sample, _ in strokes(SEED))),
    "emg": ("emg", 200, lambda: (sample for sample, _ in gestures(SEED))),
    "pictures": (None, 30, lambda: cycle(list(map(BinScene(SEED).picture, range(4))))),
}


def without_orientation(sample):
    """As a six-axis IMU prints it, so that the daemon has to fuse."""
    w, x, y, z = sample.quaternion
    up = 2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)
    row = {name: value for name, value in row_of(sample).items() if not name.startswith("q")}
    return row | {name: row[name] + 9.81 * share for name, share in zip(("lax", "lay", "laz"), up, strict=True)}


def lines(bench, samples, signal, rate_hz, row=row_of):
    emulator = LinesEmulator(bench.folder / "board", signal, rate_hz, row)
    return emulator, {"driver": "lines", "port": str(emulator.path), "samples": samples}


def push(bench, samples, signal, rate_hz, rest=False):
    return PushEmulator(bench.url, "sensor", signal, rate_hz, rest=rest), {"driver": "push", "samples": samples}


def brainflow(bench, samples, signal, rate_hz):
    """Not its synthetic board, whose steady sine waves leave the model undecided for seconds on end."""
    from brainflow import BoardIds, BoardShim, DataFilter

    cyton, counts = BoardShim.get_board_descr(BoardIds.CYTON_BOARD), np.array([sample.channels for sample in signal])
    table, path = np.zeros((cyton["num_rows"], len(counts))), str(bench.folder / "board.csv")
    table[cyton["emg_channels"]] = counts.T
    table[cyton["timestamp_channel"]] = time.time() + np.arange(len(counts)) / rate_hz
    DataFilter.write_file(table, path, "w")
    board = {"board": "PLAYBACK_FILE_BOARD", "master_board": "CYTON_BOARD", "file": path, "rate": rate_hz}
    return None, {"driver": "brainflow"} | board


def basler(bench, samples, signal, rate_hz):
    os.environ["PYLON_CAMEMU"] = "1"
    return None, {"driver": "basler", "interface": "emulator", "fps": rate_hz, "roi": [0, 0, 640, 480]}


# Each gives an emulator with `on_sample` (or None), and the table of its device, which is named "sensor".
SOURCES = {
    **{f"lines-{samples}": (samples, lines) for samples in ("tactile", "imu", "emg")},
    "lines-imu-fused": ("imu", partial(lines, row=without_orientation)),
    **{f"push-{samples}": (samples, push) for samples in ("tactile", "imu", "emg")},
    "push-imu-rest": ("imu", partial(push, rest=True)),
    "imu_ros": ("imu", ros_imu),
    "lsl": ("emg", lsl),
    "brainflow": ("emg", brainflow),
    "camera_ros": ("pictures", ros_camera),
    "basler": ("pictures", basler),
}


async def measure(name, seconds):
    samples, make = SOURCES[name]
    kind, rate_hz, signal = SENSORS[samples]
    async with AsyncExitStack() as stack:
        bench = Bench(Path(stack.enter_context(TemporaryDirectory())), stack)
        emulator, bench.devices["sensor"] = make(bench, samples, iter(list(islice(signal(), SAMPLES))), rate_hz)
        written = bench.written[kind or "sensor"]
        if kind:
            bench.pipelines[kind] = {"device": "sensor"} | ({"counts_per_unit": 1} if make is brainflow else {})
        if emulator:
            emulator.on_sample = lambda sample, written_s: written.append(written_s)
            await stack.enter_async_context(emulator)
        await bench.start("cellsense")
        await asyncio.sleep(1)
        bench.arrived.clear()
        await asyncio.sleep(seconds)
        good = [(result["t_s"], at_s) for result, at_s in bench.results() if result.get("status", "ok") == "ok"]
    assert good, f"{name} gave no ok result in {seconds:g} s; the last was {bench.results()[-1:]}"
    # A result's time is its sample's, which lies within half a period of the write.
    times_s, arrivals_s = np.array(good).T
    if written:
        times_s = np.array(written)[np.searchsorted(written, times_s - 0.5 / rate_hz).clip(max=len(written) - 1)]
    median_ms, p99_ms = np.percentile((arrivals_s - times_s) * 1e3, [50, 99]).round(2).tolist()
    figures = {"source": name, "results": len(good), "median_ms": median_ms, "p99_ms": p99_ms}
    if make is ros_camera:
        figures["decoding_ms"] = decoding_ms(next(signal()))
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", help=f"Of {', '.join(SOURCES)}; by default all.")
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    for source in options.sources or SOURCES:
        uvloop.run(measure(source, options.seconds))
