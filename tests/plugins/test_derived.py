import math
from typing import Literal

from pydantic import BaseModel

from cellsense.app.links.flat import digits
from cellsense.kinds.derived import derive_layout, derive_ros


class Blob(BaseModel):
    centre_mm: tuple[float, float]
    round: bool


class Result(BaseModel):
    note: str
    grade: Literal["good", "bad"]
    gap_mm: float | None
    largest: Blob | None
    blobs: list[Blob]


BLOB = {"centre_mm": [100, 250], "round": True}
RESULT = {"status": "ok", "seq": 1, "note": "hi", "grade": "bad", "gap_mm": None, "largest": None, "blobs": [BLOB]}


def test_a_null_has_a_flag_a_list_has_a_count_and_a_length_keeps_its_unit():
    layout = derive_layout(Result)
    numbers, items = layout.numbers(RESULT | {"gap_mm": 0.0}, 0)
    values = dict(zip([value.name for value in layout.values], numbers[3:], strict=True))
    assert {name: number for name, number in values.items() if number} == {"grade": 2, "has_gap": 1, "count": 1}
    assert values["has_largest_centre_1"] == 0
    assert digits(layout.item, items[0], metres=True) == "0.1000000,0.2500000,1"


def test_ros_gets_metres_words_and_nan_for_null():
    messages = {name: topic.message(RESULT)["data"] for name, topic in derive_ros(Result).items()}
    assert (messages["note"], messages["grade"], messages["blobs"]) == ("hi", "bad", [0.1, 0.25, 1.0])
    assert math.isnan(messages["gap_m"]) and math.isnan(messages["largest_centre_0_m"])
