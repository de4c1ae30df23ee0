"""The long axis under a pixel, on drawn trays whose angles are known."""

import numpy as np
import pytest

from cellsense.inference.pick.angle import long_axes_deg
from cellsense.simulator.pick.flat_parts import LOOKS, Placed, Tray, bar, oval


def errors_deg(tray, part_px=120, spot=(0.2, 0.05)):
    """For each free part, from a spot beside its middle; NaN for null."""
    parts = [part for part, visible in zip(tray.parts, tray.visible(), strict=True) if visible > 0.95]
    found = long_axes_deg(tray.picture(), np.array([part.pixels(spot) for part in parts]), part_px)
    assert all(angle is None or 0 <= angle < 180 for angle in found)
    return abs((np.array(found, float) - [part.angle_deg for part in parts] + 90) % 180 - 90)


@pytest.mark.parametrize("look", LOOKS)
def test_bars_get_their_axis_whatever_they_look_like(look):
    tray = Tray(1, look)
    tray.scatter([bar(0.55), bar(0.3), oval(0.45, 5)] * 4, overlap=look != "backlit")
    errors = errors_deg(tray)
    assert np.isnan(errors).sum() <= 1 < len(errors) - 2
    assert np.nanmedian(errors) < 1
    assert np.nanmax(errors) < 5


def test_parts_side_by_side_are_not_taken_for_one_that_lies_across():
    tray = Tray(2)
    tray.stack(bar(0.55))
    assert (errors_deg(tray) < 2).all()


@pytest.mark.parametrize("length_px", [40, 120, 400])
def test_the_angle_runs_from_x_toward_y_at_any_size(length_px):
    tray = Tray(3)
    tray.lay(Placed(bar(0.4), np.array([320.0, 240.0]), 30, length_px))
    below_right = np.array([[320 + 0.26 * length_px, 240 + 0.15 * length_px]])
    assert long_axes_deg(tray.picture(), below_right, 1.1 * length_px) == [pytest.approx(30, abs=1)]


@pytest.mark.parametrize(("shape", "look"), [(oval(1), "plain"), (oval(1), "glossy"), (bar(1), "backlit")])
def test_round_and_square_parts_have_no_axis(shape, look):
    tray = Tray(4, look)
    tray.scatter([shape] * 6)
    assert np.isnan(errors_deg(tray)).all()


def test_floor_walls_noise_and_tiny_pictures_have_no_axis():
    floor = Tray(5).picture()
    wall = floor.copy()
    wall[:220] //= 3
    noise = np.random.default_rng(0).integers(0, 256, floor.shape, np.uint8)
    for picture in (floor, wall, noise, np.zeros_like(floor), floor[:1, :1]):
        assert long_axes_deg(picture, np.array([(0, 0), (320, 240), (639, 479)], float), 120) == [None] * 3
    assert long_axes_deg(floor, np.zeros((0, 2)), 120) == []
