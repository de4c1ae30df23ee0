"""The real runner and worker, fed by a camera that the test plays."""

import asyncio
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from cellsense.app.devices import Devices
from cellsense.app.hub import Hub
from cellsense.app.journal import Journal
from cellsense.app.runners.frames import FrameRunner
from cellsense.app.state import State
from cellsense.core.commands import Refused
from cellsense.drivers.camera.demand import Demand, is_wanted
from cellsense.drivers.camera.memory import FrameRing
from cellsense.drivers.camera.picture import Jpeg
from cellsense.drivers.samples import FrameNotice
from cellsense.inference.model import Model
from cellsense.inference.pick.choice import choose
from cellsense.inference.pick.pipeline import PickPipeline, PickSettings
from cellsense.inference.stage import Stage
from tests.devices.rig import until


@pytest.fixture
async def runner(tmp_path, monkeypatch):
    """Its live rate is so low that, after the first results, only a robot wants a picture."""

    async def play():
        while True:
            await asyncio.sleep(0.1)
            now_s, picture = time.monotonic(), np.full((96, 128, 3), 128, np.uint8)
            notice = ring.put(picture, now_s) if is_wanted(camera.demand.path) else ring.skip((128, 96), now_s)
            runner.feed(notice)
            hub.topic("camera").publish(notice)

    monkeypatch.setattr("cellsense.app.devices.FRAME_WAIT_S", 30)
    hub, ring, state = Hub(), FrameRing(), State(tmp_path)
    devices = Devices(hub)
    devices["camera"] = camera = SimpleNamespace(sample_type=FrameNotice, demand=Demand())
    stage = Stage("pick", PickPipeline, PickSettings(device="camera", rate_hz=0.001))
    runner = FrameRunner(stage, Model.find("simulated", "pick"), hub, devices, Journal(), state, time.monotonic)
    runner.camera = hub.topic("camera")
    tasks = asyncio.gather(runner.supervise(), play())
    yield runner
    tasks.cancel()
    with suppress(asyncio.CancelledError):
        await tasks
    ring.close()
    state.close()


async def test_a_robot_gets_a_frame_of_its_own_and_its_answer_before_that_frames_result(runner):
    await until(lambda: runner.topic.latest and not runner.camera.latest.memory, timeout_s=100)
    await runner.run(bool)  # the worker is free
    asked_s, results = time.monotonic(), []
    runner.topic.listen(results.append)
    choice = await runner.fresh(choose, [], "best", 0)
    assert (choice.found, results) == ("uncalibrated", [])
    await runner.fresh_result()
    assert [result["t_s"] for result in results] == [choice.comparison.t_s] > [asked_s]
    await until(lambda: not runner.camera.latest.memory)
    runner.running = False
    with pytest.raises(Refused, match="paused"):
        await runner.fresh(choose, [], "best", 0)


async def test_a_robot_is_told_when_no_picture_can_be_read(runner, monkeypatch):
    monkeypatch.setattr(FrameRing, "put", lambda ring, picture, t_s: ring.put_jpeg(Jpeg(b"damaged", (128, 96)), t_s))
    with pytest.raises(TimeoutError, match="10 pictures in a row that cannot be read"):
        await runner.fresh(choose, [], "best", 0)
