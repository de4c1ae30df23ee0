"""The daemon that one would write first: FastAPI, `asyncio.to_thread`, default ONNX Runtime options, `send_json`.

It does CellSense's work with CellSense's own serial drivers, pipelines and models, on uvloop and httptools.
"""

import asyncio
import json
import subprocess
import sys
import time
from base64 import b64encode
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path

import cv2
import uvicorn
from fastapi import FastAPI, Request, WebSocket, WebSocketDisconnect
from mcap.writer import Writer

from benchmarks.peers.common import DefaultOptions, make_driver, make_stage
from benchmarks.peers.plain_picking import Picking
from cellsense.app.recording.pictures import SHORTEST_INTERVAL_S
from cellsense.app.runners.frames import VIEW_INTERVAL_S
from cellsense.app.settings import load_settings
from cellsense.drivers.jpeg import RECORDING_QUALITY, to_jpeg
from cellsense.drivers.samples import Frame
from cellsense.inference.emg.generated import Prompt

settings = load_settings(Path(sys.argv[1]))
clients, latest, channels = defaultdict(set), {}, {}
disk, recordings = ThreadPoolExecutor(1), []
black_box, picking = deque(), {}


def write(topic, message):
    for writer in recordings:
        if topic not in channels:
            channels[topic] = writer.register_channel(topic, "json", 0)
        writer.add_message(channels[topic], time.time_ns(), json.dumps(message).encode(), 0)


async def publish(topic, message, record=True):
    latest[topic] = message
    for client in list(clients[topic]):
        with suppress(WebSocketDisconnect, RuntimeError):
            await client.send_json(message)
    if recordings and record:
        disk.submit(write, topic, message)
    if record and "jpeg" not in message:
        remember(message)


def remember(message):
    black_box.append((now_s := time.monotonic(), message))
    while black_box[0][0] < now_s - settings.black_box.seconds:
        black_box.popleft()


def process(stage, sample):
    return {key: value.tolist() if hasattr(value, "tolist") else value for key, value in stage.process(sample).items()}


async def stream(name, pipeline):
    stage, samples = make_stage(name, pipeline, DefaultOptions), asyncio.Queue()
    driver = make_driver(name, settings.devices[pipeline.device], samples.put_nowait)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(driver.run())
        while True:
            sample = await samples.get()
            result = await asyncio.to_thread(process, stage, sample)
            if not stage.pipeline.repeating:
                await publish(name, result)
            await publish(pipeline.device, asdict(sample) | {"topic": pipeline.device})


async def watch(name, pipeline):
    stage, newest, shown_s = make_stage(name, pipeline, DefaultOptions), deque(maxlen=1), 0
    remembered_s = 0
    if pipeline.kind == "pick":
        picking[name] = Picking(name, stage)
    camera, arrived = (
        await asyncio.to_thread(cv2.VideoCapture, settings.devices[pipeline.device].source),
        asyncio.Event(),
    )

    async def capture():
        for index in count():
            _, image = await asyncio.to_thread(camera.read)
            newest.append(Frame(time.monotonic(), index, image))
            arrived.set()

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(capture())
        while await arrived.wait():
            arrived.clear()
            frame = newest[0]
            await publish(name, result := await asyncio.to_thread(process, stage, frame))
            if name in picking:
                await picking[name].look(frame)
            jpeg = b64encode(await asyncio.to_thread(to_jpeg, frame.image, RECORDING_QUALITY)).decode()
            await publish(pipeline.device, {"jpeg": jpeg})
            if frame.t_s - remembered_s > SHORTEST_INTERVAL_S:
                remembered_s = frame.t_s
                remember(jpeg)
            if time.monotonic() - shown_s > VIEW_INTERVAL_S:
                shown_s = time.monotonic()
                await publish(f"{name}.view", result | {"topic": f"{name}.view", "jpeg": jpeg}, record=False)


async def generate(name, pipeline):
    stage = make_stage(name, pipeline, DefaultOptions, "generated")
    for seed in count():
        prompt = Prompt(time.monotonic(), rows=[[25] * 8] * 150, intent="relax", seed=seed)
        result, _ = await asyncio.gather(asyncio.to_thread(process, stage, prompt), asyncio.sleep(1))
        await publish(stage.topic, result)


@asynccontextmanager
async def lifespan(app):
    async with asyncio.TaskGroup() as tasks:
        for name, pipeline in settings.pipelines.items():
            tasks.create_task((watch if pipeline.kind in ("pick", "points") else stream)(name, pipeline))
            if pipeline.kind == "emg":
                tasks.create_task(generate(name, pipeline))
        yield


app = FastAPI(lifespan=lifespan)


@app.get("/api/v1/results/{topic}")
async def result(topic: str):
    return latest.get(topic, {"status": "stale"})


@app.post("/api/v1/recordings/start")
async def record():
    writer = Writer("plain.mcap")
    writer.start()
    recordings.append(writer)


@app.post("/api/v1/pipelines/{name}/next")
async def next_pick(name: str):
    return await picking[name].next()


@app.post("/api/v1/pipelines/{name}/outcome")
async def outcome(name: str, report: dict):
    await picking[name].outcome(report["pick_id"], report["result"])
    return {}


@app.post("/api/v1/uploads")
async def upload(name: str, request: Request):
    await asyncio.to_thread(Path(name).write_bytes, await request.body())
    return {"upload": name}


@app.post("/api/v1/jobs/start")
def train(job: dict):
    options = [f"--{name}={value}" for name, value in job["options"].items()]
    command = [Path(sys.executable).with_name("cellsense"), "train", job["pipeline"], *job["uploads"], *options]
    subprocess.Popen(["nice", "-n19", *command, "--out", job["name"]], stdout=subprocess.DEVNULL)


@app.websocket("/api/v1/stream")
async def subscribe(client: WebSocket, topics: str):
    await client.accept()
    for topic in topics.split(","):
        clients[topic].add(client)
    async for _ in client.iter_text():
        pass
    for each in clients.values():
        each.discard(client)


if __name__ == "__main__":
    uvicorn.run(app, port=settings.http.port, log_level="warning")
