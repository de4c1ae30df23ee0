from dataclasses import replace
from math import dist

import pytest

from cellsense.inference.stage import Stage
from tests.cursor.rig import cursor, later, moves


@pytest.mark.parametrize("fix_mm", [None, (50, 50)])
@pytest.mark.parametrize(
    "fault",
    [
        lambda sample: replace(sample, linear_m_s2=(0.6, 0.4, 0.1), gyro_rad_s=(0, 0, 0)),
        lambda sample: replace(sample, linear_m_s2=(39.2, *sample.linear_m_s2[1:])),
    ],
    ids=["frozen", "saturated"],
)
def test_the_cursor_keeps_nothing_of_what_a_dead_signal_did_before_it_was_noticed(fault, fix_mm):
    pipeline, (rest, _) = cursor(), moves()
    stage = Stage("cursor", type(pipeline), pipeline.settings)
    stage.install(pipeline)
    before = [stage.process(replace(sample, fix_mm=fix_mm)) for sample in rest][-1]
    during = [stage.process(fault(sample)) for sample in later(rest, 2)][-1]
    after = [stage.process(sample) for sample in later(rest, 4)][-1]
    assert [result["status"] for result in (before, during, after)] == ["ok", "fault", "ok"]
    for field in ("position_mm", "unaided_mm", "screen_px"):
        assert dist(before[field], after[field]) < 1
