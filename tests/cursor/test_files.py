from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense.core.errors import InputError
from cellsense.inference.cursor.pipeline import CursorPipeline
from tests.cursor.rig import HEADER, as_csv, cursor, moves, ramp, turns
from tests.harness import cellsense

REST = "0,0,0,0,0,0,1,0,0,0"


def test_infer_answers_each_row_and_takes_fixes_from_a_spreadsheets_file(tmp_path):
    header, first, *rows = as_csv(moves(50)[0]).splitlines()
    text = "\r\n".join([f"{header},fix_x_mm,fix_y_mm".upper(), f"{first},100.5,200", *(f"{row},," for row in rows)])
    (tmp_path / "imu.csv").write_text(text.replace(",", ";").replace(".", ","), encoding="utf-8-sig")
    results = cellsense("infer", "cursor", tmp_path / "imu.csv").lines
    assert len(results) == len(rows) + 1
    assert results[0]["position_mm"] == [100.5, 200]
    assert results[-1]["position_mm"] == pytest.approx([150.5, 200], abs=3)


def test_infer_follows_the_aim_in_the_point_mode(tmp_path):
    (tmp_path / "imu.csv").write_text(as_csv(turns(10 * ramp())))
    last = cellsense("infer", "cursor", tmp_path / "imu.csv", "--mode", "point").lines[-1]
    assert last["mode"] == "point"
    assert last["travel_px"] == pytest.approx([10 * 2560 / 40, 0], abs=10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\n5,{REST}\n1,{REST}", "row 3: t_s goes back from 5 to 1"),
        (f"{HEADER}\n0,0,0,0,0,0,0,16384,0,0,0", "row 2: qw is 16384; expected parts of a unit quaternion"),
        (f"{HEADER}\n0,0,0,0,250,0,0,1,0,0,0", "row 2: gx is 250; expected rad/s"),
        (f"{HEADER},fix_x_mm,fix_y_mm\n0,{REST},3,", "row 2: only one of fix_x_mm and fix_y_mm"),
        (f"{HEADER},fix_x_mm\n0,{REST},3", "'fix_y_mm' is missing"),
        ("\n".join([HEADER, *(f"{ms},{REST}" for ms in range(0, 200, 10))]), "rises by 10 a row; expected seconds"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "imu.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        CursorPipeline.read(tmp_path / "imu.csv")


@pytest.fixture(scope="module")
def pipeline():
    return cursor()


def cells(limit, count):
    return st.lists(st.floats(-limit, limit), min_size=count, max_size=count)


@given(
    st.lists(st.tuples(st.floats(-0.1, 0.6), cells(401, 3), cells(101, 3), cells(0.6, 4), cells(1e6, 2)), max_size=10)
)
def test_any_file_is_refused_or_gives_finite_positions(tmp_path_factory, pipeline, rows):
    file, times = tmp_path_factory.getbasetemp() / "wild.csv", np.cumsum([row[0] for row in rows])
    lines = (",".join(map(str, np.hstack([t_s, *row[1:]]))) for t_s, row in zip(times, rows, strict=True))
    file.write_text("\n".join([f"{HEADER},fix_x_mm,fix_y_mm", *lines]))
    with suppress(InputError):
        for result in map(pipeline.process, CursorPipeline.read(file)):
            assert result["status"] != "ok" or np.isfinite([*result["position_mm"], result["uncertainty_mm"]]).all()
