"""Picks with a depth camera."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from cellsense import infer
from cellsense.core.errors import InputError
from cellsense.drivers.samples import Frame
from cellsense.inference.pick.choice import Aim
from cellsense.inference.pick.pipeline import Setup
from cellsense.simulator.pick import cobot
from cellsense.simulator.pick.disturbances import Lighting
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.pick.shapes import Shape
from tests.pick.cells import calibrated_pipeline, look, true_surface
from tests.pick.rig import calibrated_rig


@pytest.fixture(scope="module")
def cell():
    scene = BinScene(21, Shape.BLOCK)
    return scene, calibrated_pipeline(scene, depth=True, part_length_mm=42)


@pytest.fixture
def scene(cell):
    return cell[0]


@pytest.fixture
def pipeline(cell):
    return with_height(cell[1], 10)


def with_height(pipeline, height_mm):
    pipeline.configure(Setup(bin=pipeline.setup.bin, part_length_mm=42, part_height_mm=height_mm))
    return pipeline


def dappled(frame):
    """Light through a grating, which has as much fine detail as parts have."""
    y, x = np.indices(frame.depth.shape)
    shade = 1 - 0.35 * (np.sin(x / 2.5) * np.sin(y / 3.5) > 0.3) * (np.hypot(x - 320, y - 240) < 90)
    return replace(frame, image=(frame.image * shade[..., None]).astype(np.uint8))


async def test_next_gives_the_true_height_and_normal_of_a_spot_that_seals(tmp_path):
    scene, errors_mm, errors_deg, sealed = BinScene(22, Shape.BLOCK), [], [], []
    async with calibrated_rig(tmp_path, scene, depth=True, explore=0) as rig:
        scene.depth_camera.scale *= 1.008  # it has warmed up since, by 5 mm at the floor
        for _ in range(15):
            reply = await rig.ask("next", request_id=0)
            z_mm, normal = true_surface(scene, reply.x_mm, reply.y_mm)
            errors_mm.append(abs(reply.z_mm - z_mm))
            errors_deg.append(np.degrees(np.arccos(min(normal @ reply.normal, 1))))
            sealed.append(scene.pick(reply.x_mm, reply.y_mm)[0])
            await rig.ask("outcome", pick_id=reply.pick_id, result="success" if sealed[-1] else "fail")
    assert all(sealed) and not scene.wall_hits
    assert max(errors_mm) < 3 and np.median(errors_deg) < 5


def test_the_floor_is_empty_under_any_light(scene, pipeline):
    scene.fill(0)
    frame = scene.frame_with_depth(0)
    sunny = replace(frame, image=Lighting(shadow=0.3, sun=0.3).apply(frame.image, 0))
    for lit in (sunny, dappled(frame)):
        assert look(pipeline, lit).found == "empty"
        assert isinstance(look(pipeline, lit.image).found, Aim), "the picture alone would have been enough"
    assert not pipeline.process(dappled(frame))["candidates"]


def test_one_part_is_found_where_it_makes_a_hole_or_is_too_thin_for_depth(scene, pipeline):
    scene.fill(0)
    floor = scene.frame_with_depth(0).depth
    scene.fill(1)
    frame, on_part = scene.frame_with_depth(0), scene.truth()[1] > 0
    cases = {
        "measured": (10, frame.depth),
        "black": (10, np.where(on_part, 0, frame.depth)),
        "blinded": (10, np.zeros_like(floor)),
        "thin": (1, floor),
        "perhaps thin": (0, floor),
    }
    for name, (height_mm, depth) in cases.items():
        aim = look(with_height(pipeline, height_mm), replace(frame, depth=depth)).found
        assert isinstance(aim, Aim) and on_part[round(aim.pixel[1]), round(aim.pixel[0])], name
        assert (aim.pose.z_mm is None) == (aim.pose.normal is None) == (name in ("black", "blinded")), name


def test_depth_overrules_the_picture_where_a_spot_is_rough_or_above_the_descent(scene, pipeline):
    scene.fill(12)
    frame = scene.frame_with_depth(0)
    first = look(pipeline, frame).found
    y, x = np.indices(frame.depth.shape)
    near = (np.hypot(x - first.pixel[0], y - first.pixel[1]) < 25) & (frame.depth > 0)
    for nearer_mm in (10 * (x // 5 % 2), 150):
        depth = np.where(near, frame.depth - nearer_mm, frame.depth).astype(np.uint16)
        aim = look(pipeline, replace(frame, depth=depth)).found
        assert np.hypot(*np.subtract(aim.pixel, first.pixel)) > 25


def test_without_depth_a_pick_has_no_height(scene, pipeline):
    scene.fill(12)
    [best, *_] = pipeline.process(Frame(0, 0, scene.picture(0)))["candidates"]
    assert best["depth_mm"] is best["z_mm"] is best["normal"] is None


async def test_the_wizard_keeps_the_empty_bins_depth_and_refuses_one_that_disagrees(tmp_path):
    scene = BinScene(23)
    async with calibrated_rig(tmp_path, scene, depth=True) as rig:
        scene.fill(0)
        wizard, outline = rig.workflow._wizard, {"rim_px": cobot.rim_px(scene), "tool_radius_mm": 7}
        wizard.draft.optics = wizard.draft.optics.model_copy(
            update={"lens": rig.station.bin.mapping.lens, "size_px": (640, 480)}
        )
        await rig.ask("set_touches", **cobot.touches(scene))
        await rig.ask("set_bin", **outline)
        assert wizard.draft.bin.empty_depth_png
        scene.depth_camera.scale = 1.1
        with pytest.raises(InputError, match="measures the floor 10% further"):
            await rig.ask("set_bin", **outline)


def test_on_real_heaps_the_best_three_lie_on_objects_at_the_measured_depth(real_data):
    folder = real_data / "pick/depth"
    results = list(infer("pick", folder / "phoxi"))
    assert len(results) == 5
    for result in results:
        name = result["file"].removesuffix(".jpg")
        objects = cv2.imread(folder / f"phoxi-objects/{name}.png", cv2.IMREAD_GRAYSCALE)
        depth = cv2.imread(folder / f"phoxi/{name}.depth.png", cv2.IMREAD_UNCHANGED)
        assert len(result["candidates"]) >= 3
        for candidate in result["candidates"][:3]:
            x, y = map(int, candidate["pixel"])
            assert objects[y, x] and abs(candidate["depth_mm"] - depth[y, x]) <= 3
