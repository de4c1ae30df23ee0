"""The commands that teach a part, with the real workflow and pipeline."""

import numpy as np
import pytest

from cellsense.core.commands import Conflict, NotFound, Refused
from cellsense.core.errors import InputError
from cellsense.drivers.jpeg import from_jpeg
from cellsense.simulator.pick.lever import CORNERS_MM, GRIP_MM, RIGHT_SIDE_UP, lay_one_lever, on_part_mm, pour_levers
from cellsense.simulator.pick.scene import BinScene
from tests.pick.rig import calibrated_rig


@pytest.fixture
async def rig(tmp_path):
    async with calibrated_rig(tmp_path, BinScene(2)) as rig:
        yield rig


async def outlined(rig):
    """A request to teach a lever, which has been taken away since its picture was taken."""
    scene = rig.scene
    part = lay_one_lever(scene)
    outline_px, (grip_px,) = (scene.pixels(on_part_mm(part, own)).tolist() for own in (CORNERS_MM, GRIP_MM))
    still = (await rig.ask("take_still")).still
    pour_levers(scene, 12)
    return {"name": "default", "still": still, "outline_px": outline_px, "grip_px": grip_px}


async def test_a_taught_part_is_gripped_as_taught_also_after_a_restart(rig):
    request = await outlined(rig)
    assert from_jpeg((await rig.ask("still", still=request["still"])).content).shape == (480, 640, 3)
    await rig.ask("save_part", name="default", height_mm=4)
    assert (await rig.ask("teach_part", **request)).parts[0].has_template
    await rig.restart()
    await rig.wait(1)
    reply = await rig.ask("next", request_id=1)
    grips_mm = [on_part_mm(part, GRIP_MM)[0, :2] for part in rig.scene.heap.parts if part.solid is RIGHT_SIDE_UP]
    assert np.hypot(*(np.array(grips_mm) - (reply.x_mm, reply.y_mm)).T).min() < 1.5
    matches = (await rig.ask("matches", name="default")).matches
    assert len(grips_mm) / 2 <= sum(match.doubt is None for match in matches) <= len(grips_mm)


async def test_teaching_follows_the_part_s_revision_and_can_be_undone(rig):
    request, seen = await outlined(rig), (await rig.ask("template", name="default")).revision
    with pytest.raises(InputError, match="grip lies outside"):
        await rig.ask("teach_part", **request | {"grip_px": (1, 1)})
    with pytest.raises(NotFound, match="take another"):
        await rig.ask("teach_part", **request | {"still": "gone"})
    with pytest.raises(Refused, match="has not been taught"):
        await rig.ask("matches", name="default")
    listing = await rig.ask("teach_part", **request, revision=seen)
    assert await rig.ask("teach_part", **request, revision=seen) == listing
    with pytest.raises(Conflict):
        await rig.ask("forget_template", name="default", revision=seen)
    await rig.ask("rename_part", name="default", rename_to="lever")
    assert (await rig.ask("template", name="lever")).taught.px_per_mm == pytest.approx(1.5, abs=0.1)
    await rig.ask("forget_template", name="lever")
    await rig.ask("next", request_id=1)
    assert rig.pipeline.setup.template is None


async def test_a_template_follows_a_new_calibration_only_if_its_own_scale_is_known(rig):
    async def pretend(**changes):
        async with rig.station.changing() as stored:
            part = rig.station.part
            stored.parts[part.name] = part.model_copy(update={"taught": part.taught.model_copy(update=changes)})
        return await rig.ask("next", request_id=0)

    await rig.ask("teach_part", **await outlined(rig))
    await pretend(camera="another", px_per_mm=rig.station.bin.px_per_mm / 2)
    assert rig.pipeline.setup.template_scale == pytest.approx(2)
    reply = await pretend(px_per_mm=None)
    assert reply.status == "uncalibrated"
    assert "Teach the part default again" in reply.detail
