"""What a controller needs to run the cell: parts by number, and the reason why picking has stopped."""

import pytest

from cellsense.core.commands import Conflict, NotFound
from cellsense.simulator.pick.scene import BinScene
from tests.pick.rig import calibrated_rig


@pytest.fixture
async def rig(tmp_path):
    async with calibrated_rig(tmp_path, BinScene(7), explore=0) as rig:
        yield rig


async def numbers(rig):
    return {part.name: part.number for part in (await rig.ask("parts")).parts}


async def test_a_part_that_is_renamed_keeps_its_open_pick(rig):
    first = await rig.ask("next", request_id=1)
    await rig.ask("rename_part", name="default", rename_to="bolt")
    assert (await rig.ask("next", request_id=1)).pick_id == first.pick_id


async def test_a_number_stays_with_its_part_and_never_goes_to_another_by_itself(rig):
    for name in ("pin", "nut"):
        await rig.ask("save_part", name=name)
    await rig.ask("remove_part", name="nut")
    await rig.ask("rename_part", name="default", rename_to="bolt")
    await rig.restart()
    await rig.ask("save_part", name="washer")
    await rig.ask("save_part", name="pin", length_mm=30)
    assert await numbers(rig) == {"bolt": 1, "pin": 2, "washer": 4}
    await rig.ask("save_part", name="pin", number=470_011)
    with pytest.raises(Conflict, match="the part pin already has the number 470011"):
        await rig.ask("save_part", name="washer", number=470_011)
    assert await numbers(rig) == {"bolt": 1, "pin": 470_011, "washer": 4}


async def test_parts_that_were_stored_without_numbers_get_them(rig):
    old = {name: {"name": name, "model": "simulated"} for name in ("pin", "nut")}
    await rig.state.put("pick/pick/station", {"part": "nut", "parts": old})
    await rig.restart()
    await rig.ask("remove_part", name="pin")
    await rig.restart()
    assert await numbers(rig) == {"nut": 2}


async def test_a_pick_names_its_part_and_so_does_the_event_of_its_end_after_a_change(rig):
    events = []
    rig.hub.topic("events").listen(events.append)
    await rig.ask("save_part", name="pin", number=4711, new=False)
    first = await rig.ask("next", request_id=1)
    assert (await rig.ask("choose_part", part_number=4711)).part == "pin"
    second = await rig.ask("next", request_id=1)
    assert [(pick.part, pick.part_number) for pick in (first, second)] == [("default", 1), ("pin", 4711)]
    for _ in range(2):
        await rig.ask("outcome", pick_id=first.pick_id, result="aborted")
    assert [(event["event"], event["result"], event["part_number"]) for event in events] == [
        ("pick_ended", "aborted", 1)
    ]
    with pytest.raises(NotFound, match="no part number 2; expected one of 1, 4711"):
        await rig.ask("choose_part", part_number=2)
    assert (await rig.ask("condition")).part_number == 4711


async def test_lost_air_is_the_reason_also_when_it_has_left_no_spot_to_try(rig):
    for _ in range(8):
        await rig.pick()
    rig.scene.air = rig.scene.refills = False
    rig.scene.fill(1)
    while (await rig.ask("condition")).alarm != "no_suction":
        await rig.pick()
    rig.cycle.obstacle = "unreachable"
    assert [problem.code for problem in rig.workflow.problems()] == ["no_suction"]
    rig.scene.fill(0)
    assert (await rig.ask("next", request_id=1)).status == "empty"
    assert [problem.code for problem in rig.workflow.problems()] == ["bin_empty", "no_suction"]
