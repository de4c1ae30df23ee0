"""Plays the measured devices, starts a contender on them, and times its results from outside."""

import asyncio
import json
import os
import pickle
import socket
import subprocess
import sys
import time
from bisect import bisect_left
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import orjson
import psutil

from benchmarks.rig.client import Client
from cellsense.simulator.cursor.signal import strokes
from cellsense.simulator.emulators.biotac import BioTacEmulator
from cellsense.simulator.emulators.bno055 import Bno055Emulator
from cellsense.simulator.force.signal import touches
from tests.harness import CELLSENSE, free_port

PROJECT = Path(__file__).resolve().parents[2]
ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
CONTENDERS = {
    "relay": [sys.executable, "-m", "benchmarks.peers.relay"],
    "cellsense": [CELLSENSE, "run", "--config"],
    "plain": [sys.executable, "-m", "benchmarks.peers.plain"],
    "ros": [*ISOLATED, sys.executable, "-m", "benchmarks.peers.nodes", "ros", "graph"],
    "dora": [*ISOLATED, sys.executable, "-m", "benchmarks.peers.nodes", "dora", "graph"],
}
LOAD_PIPELINES = {
    "emg": {"device": "armband"},
    "pick": {"device": "bin_camera"},
    "points": {"device": "arm_camera", "model": "arm"},
}
DASHBOARD = "status,force,finger,cursor,emg,armband,emg.generated,pick.view,points.view,pick,points&batch_ms=50"
SIGNAL_SAMPLES = 12_000
JOB_NICENESS = 19
PING_EVERY_S = 0.001


class Bench:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.port = folder, stack, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.devices, self.pipelines, self.black_box = {}, {}, True
        self.written, self.arrived = defaultdict(list), []

    async def plug(self, name, kind, emulator):
        emulator.on_sample = lambda sample, written_s: self.written[name].append(written_s)
        await self.stack.enter_async_context(emulator)
        device = emulator.path.name
        self.devices[device] = {"driver": emulator.driver, "port": str(emulator.path.resolve())}
        self.pipelines[name] = {"kind": kind, "device": device}

    async def spawn(self, *command, **options):
        environment = os.environ | {"PYTHONPATH": str(PROJECT)}
        process = await asyncio.create_subprocess_exec(*map(str, command), cwd=self.folder, env=environment, **options)
        self.stack.push_async_callback(_end, process)
        return process

    async def helper(self, module, *arguments):
        command = sys.executable, "-m", f"benchmarks.rig.{module}", *arguments
        return await self.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    async def audience(self, topics, reading=1, stalled=0):
        """Returns a function that gives the audience's counts."""
        counts = partial(_ask, await self.helper("audience", self.port, topics, reading, stalled))
        await counts()
        return counts

    async def launch(self, contender):
        tables = {f"devices.{name}": table for name, table in self.devices.items()}
        tables |= {f"pipelines.{name}": table for name, table in self.pipelines.items()} | {"http": {"port": self.port}}
        tables["black_box"] = {"enabled": self.black_box}
        lines = ["state = 'state'"]
        for name, table in tables.items():
            lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
        (self.folder / "cell.toml").write_text("\n".join(lines))
        log = self.stack.enter_context((self.folder / "output.txt").open("w"))
        self.started_s = time.monotonic()
        return await self.spawn(*CONTENDERS[contender], self.folder / "cell.toml", stdout=log, stderr=log)

    async def start(self, contender):
        self.process = psutil.Process((await self.launch(contender)).pid)
        await (self._listen_to_sink() if CONTENDERS[contender][0] == "unshare" else self._connect())
        await self.until(lambda: all(name in self.first_ok_s() for name in self.written))

    async def until(self, condition):
        while not condition():
            assert time.monotonic() - self.started_s < 90, (self.folder / "output.txt").read_text()
            await asyncio.sleep(0.25)

    async def _connect(self):
        while time.monotonic() - self.started_s < 90:
            with suppress(ConnectionRefusedError):
                self.client = await Client.connect(self.port, self.written, lambda *each: self.arrived.append(each))
                return self.stack.callback(self.client.transport.abort)
            await asyncio.sleep(0.02)
        raise TimeoutError((self.folder / "output.txt").read_text())

    async def _listen_to_sink(self):
        sink = self.stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        sink.bind(str(self.folder / "rig.socket"))
        loop = asyncio.get_running_loop()
        loop.add_reader(sink, lambda: self.arrived.extend(pickle.loads(sink.recv(1 << 17))))
        self.stack.callback(loop.remove_reader, sink)

    async def post(self, path, **options):
        reply = await asyncio.to_thread(httpx.post, f"{self.url}/api/v1/{path}", timeout=30, **options)
        return reply.raise_for_status().json()

    async def train(self):
        """Starts a job that outlasts the measurement."""
        await (await self.spawn(CELLSENSE, "simulate", "force", "--out", "data", stdout=subprocess.DEVNULL)).wait()
        data = (self.folder / "data/simulated.csv").read_bytes()
        upload = (await self.post("uploads", params={"name": "presses.csv"}, content=data))["upload"]
        job = {"pipeline": "force", "name": "new", "uploads": [upload], "options": {"steps": 20_000}}
        await self.post("jobs/start", json=job)

    def results(self):
        return [(orjson.loads(text) if isinstance(text, bytes) else text, at_s) for text, at_s in self.arrived]

    def first_ok_s(self):
        good = [(result["topic"], at_s) for result, at_s in self.results() if result.get("status", "ok") == "ok"]
        return {topic: at_s - self.started_s for topic, at_s in reversed(good)}

    def processes(self):
        """The contender's, apart from a training job."""
        return [each for each in [self.process, *self.process.children(recursive=True)] if each.nice() < JOB_NICENESS]

    def is_training(self):
        return any(each.nice() == JOB_NICENESS and each.status() != "zombie" for each in self.process.children())

    def cpu_s(self):
        """By process. A helper ends only after it has been idle for longer than a measurement takes."""
        return {each.pid: sum(each.cpu_times()[:2]) for each in self.processes()}

    def pss_mb(self):
        return sum(each.memory_full_info().pss for each in self.processes()) / 1e6

    async def pings_ms(self, seconds):
        """One follows another so closely that the slowest is the event loop's longest stall, to a millisecond."""
        pings_s, end_s = [], time.monotonic() + seconds
        while time.monotonic() < end_s:
            pings_s.append(await asyncio.wait_for(self.client.ping_s(), 30))
            await asyncio.sleep(PING_EVERY_S)
        return np.array(pings_s) * 1e3

    async def measure(self, seconds):
        """By topic: `written` and `stamped` latencies in ms, and how many samples were `lost`."""
        self.arrived.clear()
        await asyncio.sleep(0.5)
        begin_s, cpu_s = time.monotonic(), self.cpu_s()
        await asyncio.sleep(seconds)
        end_s = time.monotonic()
        self.cores = sum(now - cpu_s.get(pid, 0) for pid, now in self.cpu_s().items()) / seconds
        await asyncio.sleep(1)
        results = [pair for pair in self.results() if pair[0]["status"] != "stale"]
        return {
            topic: _pair(written, [(r["t_s"], at_s) for r, at_s in results if r["topic"] == topic], begin_s, end_s)
            for topic, written in self.written.items()
        }


def _pair(written, results, begin_s, end_s):
    """Samples are paired in order, between two moments at which the contender was known to have caught up."""
    anchors = []
    for index, (stamp_s, _) in enumerate(results):
        sample = bisect_left(written, stamp_s) - 1
        if begin_s < stamp_s < end_s and stamp_s - written[sample] < 0.002 < written[sample] - written[sample - 1]:
            anchors.append((index, sample))
    (first, first_sample), (last, last_sample) = anchors[0], anchors[-1]
    stamps, arrivals = np.array(results[first:last]).T
    lost = (last_sample - first_sample) - (last - first)
    sent = np.array(written)[np.searchsorted(written, stamps) - 1] if lost else written[first_sample:last_sample]
    rate_hz = len(stamps) / (stamps[-1] - stamps[0])
    return {"written": (arrivals - sent) * 1e3, "stamped": (arrivals - stamps) * 1e3, "lost": lost, "rate_hz": rate_hz}


async def _ask(helper, line=""):
    helper.stdin.write(f"{line}\n".encode())
    return json.loads(await helper.stdout.readline())


async def _end(process):
    with suppress(ProcessLookupError, psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.kill()
    await process.wait()


@asynccontextmanager
async def running(contender, fingers=1, imu=True, load=False, black_box=True):
    """With `load`: five pipelines and a calibrated bin. `work` then adds the rest of a busy cell."""
    async with AsyncExitStack() as stack:
        bench = Bench(Path(stack.enter_context(TemporaryDirectory())), stack)
        frames = list(islice(touches(11), SIGNAL_SAMPLES))
        for number in ["", *range(2, fingers + 1)]:
            await bench.plug(f"force{number}", "force", BioTacEmulator(bench.folder / f"finger{number}", cycle(frames)))
        if imu:
            motion = [sample for sample, _ in islice(strokes(11), SIGNAL_SAMPLES)]
            await bench.plug("cursor", "cursor", Bno055Emulator(bench.folder / "imu", cycle(motion)))
        for name in bench.pipelines:
            bench.written[name] = []
        if load:
            scenery = await bench.helper("scenery", bench.folder, bench.url)
            bench.devices |= json.loads(await scenery.stdout.readline())
            bench.pipelines |= LOAD_PIPELINES
            bench.cobot, commissioning = partial(_ask, scenery), await bench.launch("cellsense")
            await bench.cobot("commission")
            commissioning.terminate()
            await commissioning.wait()
        bench.black_box = black_box
        await bench.start(contender)
        yield bench


async def work(bench):
    """A cobot that picks, a recording, a training job, and a client that takes what the dashboard does."""
    bench.dashboard = await bench.audience(DASHBOARD)
    await asyncio.sleep(3)
    await bench.post("recordings/start")
    await bench.cobot("pick")
    await bench.train()
    await asyncio.sleep(5)
