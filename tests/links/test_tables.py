"""The settings, the tables of numbers, and what is written from them."""

import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cellsense.app.dispatch import CONTROLLER_COMMANDS
from cellsense.app.links.flat import digits
from cellsense.app.links.modbus import handshake
from cellsense.app.links.modbus.bank import place_blocks
from cellsense.app.links.modbus.registers import MAX_ITEMS, Record, plan_of
from cellsense.app.links.mqtt import topic_level
from cellsense.app.links.reference import reference
from cellsense.app.settings import load_settings
from cellsense.app.workflows.pick.messages import PickResult, PickStatus
from cellsense.core.commands import Caller
from cellsense.core.errors import InputError
from cellsense.inference.calibration.poses import NOTATIONS
from cellsense.inference.cursor.fixes import Verdict
from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.inference.points.coco import MAX_POINTS
from cellsense.kinds import codes
from cellsense.kinds.builtin import cursor, emg, force, pick
from cellsense.kinds.layout import real

ROOT = Path(__file__).parents[2]


def test_the_documented_map_is_the_one_in_the_code():
    assert (ROOT / "docs/registers.md").read_text() == reference(), (
        "python -m cellsense.app.links.reference > docs/registers.md"
    )


def test_every_word_has_a_code_and_none_is_zero():
    assert set(PickStatus.__args__) < codes.Status.__members__.keys()
    assert list(codes.MEANINGS) == list(codes.Status) and all(codes.Status)
    for table, words in [
        (pick.PICK_RESULTS, PickResult.__args__),
        (pick.ROTATION.words, NOTATIONS),
        (emg.INTENTS, USUAL_INTENTS),
        (cursor.VERDICTS, Verdict.__args__),
    ]:
        assert tuple(table) == words and all(table.values())
    assert MAX_ITEMS == MAX_POINTS


@pytest.mark.parametrize(("order", "words"), [("low_first", (0x077A, 0x429B)), ("high_first", (0x429B, 0x077A))])
def test_a_float_has_fixed_bytes_in_each_word_order(order, words):
    record = Record((real("x", "", 4),))
    assert record.unpack(words, order)["x"] == pytest.approx(77.5146, abs=0.00005)
    assert record.pack([77.514603], order) == words


def test_a_wrong_method_or_any_other_bad_request_is_not_blamed_on_the_cell():
    assert [codes.error_status(http_code) for http_code in (400, 405, 413, 422, 500)] == [20, 20, 20, 20, 5]


def test_a_controller_can_do_over_rest_what_it_can_over_the_socket():
    assert set(CONTROLLER_COMMANDS) == set(pick.KIND.calls)


def test_numbers_have_no_exponent_and_no_negative_zero():
    values = (real("x_mm", "", 2),) * 3
    assert digits(values, [1e-7, -1e-7, 123456789.0]) == "0.00,0.00,123456789.00"
    assert digits(values, [0.01, -420.5, 1], metres=True) == "0.00001,-0.42050,0.00100"


@pytest.mark.parametrize("number", [math.nan, math.inf, 1e39])
def test_a_result_that_is_no_number_reads_as_a_fault(number):
    result = {"status": "ok", "seq": 2**31 + 5, "contact": True, "direction": [0, number, 1], "pressure_kpa": 2}
    assert force.KIND.layout.numbers(result, 1e6) == ([codes.Status.fault, 32767, 5, 0, 0, 0, 0, 0], [])


def test_a_modbus_reply_is_busy_then_stands_ten_seconds_then_is_stale():
    asking, now_s = handshake.Handshake(plan_of("pick").mailboxes[1], "high_first", lambda: now_s), 100

    def seen():
        reply = asking.mailbox.reply.unpack(asking.reply(), "high_first")
        return reply["ack"], reply["status"], reply["x_mm"]

    asking.inputs[0] = 7
    asking.check_trigger(Caller("plc", "controller"))
    assert seen() == (0, 9, 0)
    asking.set_reply(codes.Status.ok, {"x_mm": 420.5})
    now_s = 109.9
    assert seen() == (7, 1, 420.5)
    now_s = 110.1
    assert seen() == (7, 3, 0)


def test_every_link_carries_a_pose_and_tells_a_null_from_a_zero():
    pose = {"angle_deg": 0.0, "z_mm": 41.5, "normal": [0.0, 0.6, 0.8], "offset_mm": [3.0, -2.0]}
    seen = {"pixel": [9, 8], "score": 0.5, "x_mm": 400, "y_mm": -50, "pixel_angle_deg": 0.0, "depth_mm": 560.0}
    call, ok = pick.KIND.calls["next"].long(), codes.Status.ok
    assert digits(call.reply, call.numbers(ok, pose)[1:], metres=True).endswith(
        ",1,1,1,0.0,0.04150,0.0000,0.6000,0.8000,0.00300,-0.00200,0"
    )
    assert call.numbers(ok, dict.fromkeys(pose))[8:] == [0] * 11

    unknown = seen | dict.fromkeys([*pose, "pixel_angle_deg", "depth_mm"])
    result = {"status": "ok", "seq": 1, "candidates": [seen | pose, unknown]}
    assert pick.KIND.layout.long().numbers(result, 0)[0][-4:] == [1, 1, 0, 560]
    assert pick.KIND.layout.long().numbers(result | {"candidates": []}, 0)[0][-4:] == [0] * 4
    rows = [0.4, -0.05, 0.5, 1, 1, 1, 0, 0.0415, 0, 0.6, 0.8, 0.003, -0.002, 0.4, -0.05, 0.5, *[0] * 10]
    assert pick.KIND.ros["poses"].message(result)["data"] == pytest.approx(rows)
    assert pick.KIND.ros["pixel_poses"].message(result)["data"] == [9, 8, 0.5, 1, 1, 0, 0.56, 9, 8, 0.5, 0, 0, 0, 0]


def test_the_pose_the_part_and_the_condition_lie_in_free_registers_and_move_none():
    plan = plan_of("pick")
    outcome, asking, choosing = plan.mailboxes
    assert (choosing.inputs_offset, choosing.reply_offset, plan.standing[0].offset) == (60, 92, 96)
    assert (plan.size, outcome.inputs_offset, asking.inputs_offset, asking.reply_offset) == (100, 50, 58, 76)
    assert plan.result.size <= asking.extra_offset == 30 and asking.extra_offset + asking.extra.size <= 50


@pytest.mark.parametrize(
    ("kinds", "given", "problem"),
    [
        ({"a": "force", "b": "force"}, {}, "say where the force pipelines go, as in { a = 2000, b = 2100 }"),
        ({"a": "force", "b": "points"}, {"a": 1000}, "b takes 500 to 1099, and a starts at 1000"),
        ({"a": "force"}, {"c": 100}, "found 'c'; expected one of a"),
    ],
)
def test_blocks_are_never_guessed_and_never_overlap(kinds, given, problem):
    with pytest.raises(InputError, match=re.escape(problem)):
        place_blocks(kinds, given)


@pytest.mark.parametrize(
    ("toml", "problem"),
    [
        ('[links.modbus]\nhost = "0.0.0.0"', r"links.modbus: .*no sign-in, so on 0.0.0.0 it needs allow"),
        ('[links.socket]\nhost = "::"\nallow = []', r"links.socket: .*needs allow"),
        ('[links.socket]\nallow = ["robot"]', r"links.socket.allow.0"),
        ('[links.modbus]\nword_order = "ABCD"', r"word_order: .*'high_first' or 'low_first'"),
        ("[links.modbus]\nprot = 502", r"links.modbus.prot: unknown key; expected one of host, port"),
        ("[links.mqtt]", r"links.mqtt.host"),
        ('[links.mqtt]\nhost = "b"\nprefix = "a/#"', r"links.mqtt.prefix"),
        ('[links.mqtt]\nhost = "b"\npassword = "hunter2"', r"password needs a username$"),
        ('[links.mqtt]\nhost = "b"\ndashboard_url = "javascript:1"', r"links.mqtt.dashboard_url"),
    ],
)
def test_a_mistake_in_a_link_is_named(tmp_path, monkeypatch, toml, problem):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cell.toml").write_text(toml)
    with pytest.raises(InputError, match=problem):
        load_settings(tmp_path / "cell.toml")


def test_a_name_stays_one_level_of_a_topic():
    assert topic_level("Zelle Süd (2)") == "Zelle Süd (2)"
    assert topic_level("a/b+#%2F\0") == "a%2Fb%2B%23%252F%00"


def test_a_cell_without_links_loads_none_of_their_libraries():
    script = "import sys, cellsense.app.daemon; sys.exit(bool({'pymodbus', 'aiomqtt', 'paho'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
