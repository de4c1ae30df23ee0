"""How a part lies, as the robot is told."""

import numpy as np
import pytest

from cellsense.inference.pick.choice import Aim
from cellsense.inference.pick.pipeline import PickPipeline, PickSettings, Setup
from cellsense.inference.pick.spots import Avoided, Spot
from cellsense.inference.pick.teaching import teach
from cellsense.simulator.pick import lever
from cellsense.simulator.pick.heap import ORIGIN, Heap
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from cellsense.simulator.pick.shapes import Shape
from tests.pick.cells import calibrated_pipeline, look
from tests.pick.rig import calibrated_rig


def part_under(scene, aim):
    x, y = np.round([aim.x_mm, aim.y_mm] - BIN_IN_BASE_MM[:2]).astype(int) + ORIGIN
    assert scene.heap.owner[y, x]
    return scene.heap.parts[scene.heap.owner[y, x] - 1]


def apart_deg(one, other, period):
    return abs((one - other + period / 2) % period - period / 2)


async def test_next_gives_the_long_axis_about_the_bases_z(tmp_path):
    scene, errors_deg = BinScene(31, Shape.BLOCK), []
    async with calibrated_rig(tmp_path, scene, explore=0) as rig:
        scene.fill(10)
        for _ in range(6):
            reply = await rig.ask("next", request_id=0)
            assert 0 <= reply.angle_deg < 180 and reply.z_mm is reply.normal is reply.offset_mm is None
            errors_deg.append(apart_deg(reply.angle_deg, np.degrees(part_under(scene, reply).turn), 180))
            scene.pick(reply.x_mm, reply.y_mm)
            await rig.ask("outcome", pick_id=reply.pick_id, result="success")
    assert np.median(errors_deg) < 2 and max(errors_deg) < 6


def test_a_round_part_has_no_angle():
    scene = BinScene(32, Shape.DISC)
    scene.fill(5)
    assert look(calibrated_pipeline(scene), scene.picture(0)).found.pose.angle_deg is None


@pytest.fixture(scope="module")
def taught():
    scene = BinScene(33)
    scene.shader.material = np.array([150.0, 80, 40])  # these tests are of the frames, so the parts stand out
    first, part = calibrated_pipeline(scene), lever.lay_one_lever(scene)
    corners_px, [grip_px] = (scene.pixels(lever.on_part_mm(part, mm)) for mm in (lever.CORNERS_MM, lever.GRIP_MM))
    template = teach(scene.picture(0), corners_px, grip_px)
    first.configure(Setup(bin=first.setup.bin, part_length_mm=46, part_height_mm=4, template=template))
    pipeline = PickPipeline(first.model, PickSettings())
    pipeline.restore(first.snapshot())  # as in a replay
    return scene, pipeline


def test_a_taught_part_is_gripped_where_it_was_taught_and_its_frame_turns_with_it(taught):
    (scene, pipeline), turns_deg, origins_mm, misses_mm = taught, [], [], []
    for _ in range(6):
        lever.pour_levers(scene, 6)
        if isinstance(aim := look(pipeline, scene.picture(0)).found, Aim):
            part, angle = part_under(scene, aim), np.radians(aim.pose.angle_deg)
            assert part.solid is lever.RIGHT_SIDE_UP
            misses_mm.append(np.hypot(*([aim.x_mm, aim.y_mm] - lever.on_part_mm(part, lever.GRIP_MM)[0, :2])))
            axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            origin_mm = [aim.x_mm, aim.y_mm] - aim.pose.offset_mm @ axes
            origins_mm.append((origin_mm - lever.on_part_mm(part, (0, 0))[0, :2]) @ part.axes.T)
            turns_deg.append(np.degrees(angle - part.turn))
    assert len(turns_deg) >= 5 and apart_deg(np.array(turns_deg), turns_deg[0], 360).max() < 2
    outline = lever.CORNERS_MM
    crosses = outline[:, 0] * np.roll(outline[:, 1], -1) - outline[:, 1] * np.roll(outline[:, 0], -1)
    centroid_mm = crosses @ (outline + np.roll(outline, -1, axis=0)) / (3 * crosses.sum())
    assert np.median(misses_mm) < 1 and np.median(np.linalg.norm(origins_mm - centroid_mm, axis=1)) < 1


def test_a_bin_without_a_taught_part_to_pick_says_why(taught):
    scene, pipeline = taught
    scene.heap = Heap([lever.UPSIDE_DOWN], scene.rng)
    scene.fill(5)
    assert look(pipeline, scene.picture(0)).found == "unmatched"
    scene.fill(0)
    assert look(pipeline, scene.picture(0)).found == "empty"

    lever.lay_one_lever(scene)
    aim = look(pipeline, picture := scene.picture(0)).found
    spot = Spot(1, aim.pixel, aim.tile_jpeg, 0)
    assert look(pipeline, picture, [Avoided(spot, whole_part=True, until_s=0)]).found == "reserved"
    assert look(pipeline, picture, [Avoided(spot, whole_part=False, until_s=0)]).found == "unreachable"
