"""Teaching a part from one picture, and finding it again."""

import cv2
import numpy as np
import pytest
from pydantic import ValidationError

from cellsense.core.errors import InputError
from cellsense.inference.pick.matching import Matcher
from cellsense.inference.pick.teaching import teach
from cellsense.inference.pick.template import Template
from cellsense.simulator.pick.flat_parts import BOLT, LEVER, Flat, Placed, Tray, bar, oval

GRIP = (0.1, -0.05)
DRILLED = Flat(bar(0.5).corners, holes=((0.3, 0.12, 0.06),))  # only its hole tells how it lies
MIDDLE = np.array([320.0, 240.0])


def alone(shape, look="plain", length_px=120, angle_deg=10):
    tray = Tray(1, look)
    return tray.lay(Placed(shape, MIDDLE, angle_deg, length_px)), tray.picture()


def taught(shape, look="plain", symmetry=1, length_px=120):
    """From an outline as loose and shaky as a user's."""
    part, picture = alone(shape, look, length_px)
    outline = part.pixels(1.04 * shape.corners) + np.random.default_rng(0).normal(0, 1, shape.corners.shape)
    return teach(picture, outline, part.pixels(GRIP), symmetry)


def assert_finds(matches, parts, period_deg=360):
    assert len(matches) == len(parts)
    for part in parts:
        match = min(matches, key=lambda match: np.hypot(*(match.centre_px - part.centre_px)))
        angle_deg = part.angle_deg % period_deg
        assert abs((match.angle_deg - angle_deg + 180) % 360 - 180) < 2
        turned = Placed(part.shape, part.centre_px, angle_deg, part.length_px)
        assert match.grip_px == pytest.approx(turned.pixels(GRIP), abs=max(1, part.length_px / 200))


@pytest.mark.parametrize(
    ("shape", "look"),
    [(LEVER, "plain"), (LEVER, "backlit"), (LEVER, "printed"), (DRILLED, "plain"), (DRILLED, "glossy")],
)
def test_only_the_taught_kind_is_found_and_only_right_side_up(shape, look):
    tray, rng = Tray(1, look), np.random.default_rng(1)
    shapes = [shape, shape.mirrored(), shape, bar(0.5), BOLT, shape] * 2
    for each, place in zip(shapes, np.ndindex(4, 3), strict=True):
        tray.lay(Placed(each, np.multiply(place, 160.0) + 80, rng.uniform(0, 360), rng.uniform(112, 134)))
    matches = Matcher(taught(shape, look)).find(tray.picture())
    assert_finds(matches, [part for part in tray.parts if part.shape is shape])


@pytest.mark.parametrize(
    "cover", [Placed(bar(0.3), MIDDLE + 20, 80, 120), Placed(bar(0.9), MIDDLE + np.array([12, -3]), 20, 22)]
)
def test_a_part_with_something_across_it_or_on_it_is_left(cover):
    tray = Tray(1)
    tray.lay(Placed(LEVER, MIDDLE, 0, 120))
    free = tray.lay(Placed(LEVER, MIDDLE - 150, 200, 120))
    picture = tray.picture()
    cv2.fillPoly(picture, [cover.pixels(cover.shape.corners).astype(np.int32)], (250, 250, 250))
    assert_finds(Matcher(taught(LEVER)).find(picture), [free])


def test_another_size_is_another_kind_unless_the_camera_has_changed():
    template = Template.model_validate_json(taught(LEVER).model_dump_json())
    assert len(template.model_dump_json()) < 8000
    for length_px in (60, 96, 150, 330):
        part, picture = alone(LEVER, length_px=length_px, angle_deg=250)
        assert Matcher(template).find(picture) == []
        assert_finds(Matcher(template, length_px / 120).find(picture), [part])


def test_a_large_part_is_taught_and_found_within_a_box():
    matcher, (part, picture) = Matcher(taught(LEVER, length_px=320)), alone(LEVER, length_px=320, angle_deg=140)
    assert_finds(matcher.find(picture, (101, 33, 450, 420)), [part])
    assert matcher.find(picture, (0, 0, 330, 480)) == matcher.find(picture[:2, :2]) == []


def test_a_symmetric_part_gets_its_smallest_angle_and_a_round_one_none():
    part, picture = alone(bar(0.5), angle_deg=250)
    assert_finds(Matcher(taught(bar(0.5), symmetry=2)).find(picture), [part], period_deg=180)
    washer = Flat(oval(1).corners, holes=((0, 0, 0.04),))
    (match,) = Matcher(taught(washer, symmetry=0)).find(alone(washer, angle_deg=77)[1])
    assert match.angle_deg is None
    assert np.hypot(*(match.grip_px - MIDDLE)) == pytest.approx(120 * np.hypot(*GRIP), abs=1)


def test_a_round_part_with_one_hole_gets_its_full_angle():
    flange = Flat(oval(1).corners, holes=((0.3, 0, 0.08),))
    matcher = Matcher(taught(flange))
    for angle_deg in (55, 170, 300):
        part, picture = alone(flange, angle_deg=angle_deg)
        (match,) = matcher.find(picture)
        assert match.grip_px == pytest.approx(part.pixels(GRIP), abs=1)


@pytest.mark.parametrize(
    ("shape", "symmetry", "message"),
    [
        (bar(0.5), 1, "looks the same in more ways"),
        (oval(1), 1, "looks the same in more ways"),
        (LEVER, 2, "not the same after a turn of 180°"),
        (bar(0.5), 0, "as a round part would be"),
        (LEVER, 13, "expected 1 for none"),
    ],
)
def test_a_wrong_symmetry_is_refused(shape, symmetry, message):
    with pytest.raises(InputError, match=message):
        taught(shape, symmetry=symmetry)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda outline, grip: (outline[:2], grip), "2 corners"),
        (lambda outline, grip: (outline[[0, 2, 1, 3, 5, 4]], grip), "crosses itself"),
        (lambda outline, grip: (outline + 300, grip + 300), "leaves the picture"),
        (lambda outline, grip: (outline * np.nan, grip), "leaves the picture"),
        (lambda outline, grip: (outline / 10, grip / 10), "12 px long"),
        (lambda outline, grip: ([(10, 10), (100, 10), (200, 10)], grip), "too thin"),
        (lambda outline, grip: (outline - 150, grip - 150), "follows an edge"),
        (lambda outline, grip: (outline, grip + 100), "grip lies outside"),
    ],
)
def test_a_bad_outline_or_grip_is_refused(change, message):
    part, picture = alone(LEVER)
    with pytest.raises(InputError, match=message):
        teach(picture, *change(part.pixels(LEVER.corners), part.pixels(GRIP)))


def test_a_damaged_template_is_refused():
    stored = taught(LEVER).model_dump()
    for damage in ({"rim": []}, {"grip_px": (3000, 0)}, {"outline_px": [(0, 0)] * 3}, {"texture": float("nan")}):
        with pytest.raises(ValidationError):
            Template.model_validate(stored | damage)
