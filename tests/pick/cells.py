"""A simulated bin before a real daemon, and the same bin before a bare pipeline."""

import asyncio
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from cellsense.app.workflows.pick.draft import Touches, draw_bin, place_camera
from cellsense.drivers.samples import Frame
from cellsense.inference.calibration.lens import Lens
from cellsense.inference.model import Model
from cellsense.inference.pick.bin import Outline
from cellsense.inference.pick.choice import choose
from cellsense.inference.pick.depth_floor import with_empty_depth
from cellsense.inference.pick.pipeline import PickPipeline, PickSettings, Setup
from cellsense.inference.pick.watch import keep_picture
from cellsense.simulator.emulators.camera import CameraEmulator
from cellsense.simulator.pick import cobot
from cellsense.simulator.pick.heap import ORIGIN
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from tests.harness import Daemon, in_background, wait_for

CELL = """
[devices.camera]
driver = "camera"
source = "{}"
timeout_s = 30
[pipelines.pick]
device = "camera"
model = "simulated"
part_px = 60
rate_hz = 2
blocked_wait_s = 0.3
"""


@dataclass
class Cell:
    scene: BinScene
    camera: CameraEmulator
    daemon: Daemon

    def call(self, command, /, **request):
        return self.daemon.call(f"pipelines/pick/{command}", **request)

    def refusal(self, command, /, **request):
        response = self.daemon.post(f"pipelines/pick/{command}", **request)
        assert 400 <= response.status_code < 500, response.text
        return response.json()["error"]

    def settle(self):
        wanted = self.scene.pictures + 3
        wait_for(lambda: self.scene.pictures >= wanted)

    def next(self, request_id=0):
        """On a loaded machine the camera can be late, which a robot answers by asking again."""
        return wait_for(lambda: (reply := self.call("next", request_id=request_id))["status"] != "stale" and reply)

    def pick(self):
        reply = self.next()
        sealed, z_mm = self.scene.pick(reply["x_mm"], reply["y_mm"])
        self.call("outcome", pick_id=reply["pick_id"], result="success" if sealed else "fail", contact_z_mm=z_mm)
        self.settle()
        return sealed

    def health(self):
        return self.daemon.status()["pipelines"]["pick"]["workflow"]

    def commission(self):
        asyncio.run(cobot.commission(self.scene, self.daemon.url, None))


@contextmanager
def running_cell(folder, scene, fps=10, prepare=lambda camera: None):
    with in_background(CameraEmulator(scene.picture, fps)) as camera:
        prepare(camera)
        with Daemon.run(folder, CELL.format(camera.url)) as daemon:
            daemon.wait_for_result("pick")
            yield Cell(scene, camera, daemon)


def true_lens(scene):
    (fx, _, cx), (_, fy, cy), _ = scene.optics.matrix
    return Lens(fx=fx, fy=fy, cx=cx, cy=cy, distortion=[*scene.optics.distortion, 0], width=640, height=480)


def true_surface(scene, x_mm, y_mm):
    """The height and the normal of the heap at a place of the base frame."""
    x, y = np.round([x_mm, y_mm] - BIN_IN_BASE_MM[:2]).astype(int) + ORIGIN
    height_mm = scene.heap.height_mm
    normal = np.array([height_mm[y, x - 2] - height_mm[y, x + 2], height_mm[y - 2, x] - height_mm[y + 2, x], 4])
    return height_mm[y, x] + BIN_IN_BASE_MM[2], normal / np.linalg.norm(normal)


def take_frame(scene, t_s, depth):
    return scene.frame_with_depth(t_s) if depth else Frame(t_s, 0, scene.picture(t_s))


def calibrated_bin(scene, depth=False):
    count = len(scene.heap.parts)
    scene.fill(0)
    touches = Touches(**cobot.touches(scene))
    outline = Outline(rim_px=cobot.rim_px(scene), tool_radius_mm=7, clearance_mm=3)
    mapping = place_camera(touches, true_lens(scene)).mapping
    bin = draw_bin(mapping, touches, (640, 480), outline, keep_picture(scene.picture(0)))
    if depth:
        bin = with_empty_depth(bin, scene.frame_with_depth(0).depth)
    scene.fill(count)
    return bin


def calibrated_pipeline(scene, depth=False, **setup):
    pipeline = PickPipeline(Model.find("simulated", "pick"), PickSettings())
    pipeline.configure(Setup(bin=calibrated_bin(scene, depth), **setup))
    return pipeline


def look(pipeline, picture, avoided=(), way="best", seed=0):
    frame = picture if isinstance(picture, Frame) else Frame(0.0, 0, np.ascontiguousarray(picture))
    pipeline.look_for_robot(frame)
    return choose(pipeline, frame, list(avoided), way, seed)
