"""Compares a picture with that of the empty bin. It needs no model, so it holds for any part and any arm.

An arm cannot reach over the bin without crossing its rim, and neither bin nor camera can move without the rim moving
in the picture. Brightness is compared in logarithms, so a change of light is only an offset.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Literal, cast

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cellsense.core.errors import InputError
from cellsense.drivers.jpeg import RECORDING_QUALITY, from_jpeg, to_jpeg
from cellsense.drivers.samples import Image
from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.bin import Bin
from cellsense.inference.pick.scorer import Floats
from cellsense.inference.pick.tiles import shrink

RimView = Literal["clear", "blocked", "moved"]

WATCH_WIDTH_PX = 640  # the lengths below are in pixels of a picture this wide
STRETCH_PX = 22  # the rim is compared stretch by stretch
LINES = 4  # across the rim, in each stretch
THIN_LINES = 3  # a thin arm hides the rim on so many in a row
NEARBY_LINES = 10  # to each side; most of them show the light, and not the arm
EDGE_LEFT = 0.4  # with less of its contrast, the rim is hidden
INSIDE_PX, OUTSIDE_PX = 3, 14
INNER_PX = 8  # so much of a line shows the rim's inner edge
SEARCH_PX = 10
MOVED_MM = 2.0
NOISE = 0.035  # of the log brightness
DIFFERENT = 0.3
PART_CONTRAST = 0.1
DETAIL_PX = 11  # patches of light and shade are wider than this; a part's outline, shading and glints are not
DETAIL_STEPS = 4000  # to a unit of log brightness. In whole numbers, detail is found twice as fast
SLACK = np.ones((5, 5), np.uint8)  # a scratch may shift by a pixel or two
LOG = np.log(np.arange(256, dtype=np.float32) + 12)  # the offset keeps the noise of dark pixels down


def keep_picture(image: Image) -> str:
    return b64encode(to_jpeg(small_picture(image), RECORDING_QUALITY)).decode()


def normalised_difference(ours: Floats, theirs: Floats) -> Floats:
    """Along the last axis of log brightness: 0 for the same pattern, about 1 for unrelated ones."""
    ours, theirs = ours - ours.mean(-1, keepdims=True), theirs - theirs.mean(-1, keepdims=True)
    return np.asarray(((ours - theirs) ** 2).mean(-1) / ((ours**2).mean(-1) + (theirs**2).mean(-1) + 2 * NOISE**2))


def log_brightness(image: Image) -> Floats:
    return cast(Floats, cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), LOG))


class Rim:
    """Lines that cross a bin's rim at right angles, `LINES` to a stretch, in the watch's picture."""

    def __init__(self, bin: Bin) -> None:
        self.bin, self.scale = bin, min(WATCH_WIDTH_PX / bin.size_px[0], 1)
        self.px_per_mm = bin.px_per_mm * self.scale
        self.moved_px = max(2, round(MOVED_MM * self.px_per_mm))
        ends_mm = np.roll(bin.corners_mm, -1, axis=0)
        lengths_px = np.linalg.norm(ends_mm - bin.corners_mm, axis=1) * self.px_per_mm
        counts = np.clip(lengths_px / STRETCH_PX, 1, 40).astype(int)
        self.walls = np.repeat(np.arange(len(counts)), counts)  # of each stretch
        walls = zip(bin.corners_mm, ends_mm, counts, strict=True)
        self.starts_mm = np.concatenate(
            [np.linspace(start, end, LINES * count + 2)[1:-1] for start, end, count in walls]
        )

    def pixels(self, beyond_px: int, moved: Callable[[Points], Points] = np.asarray) -> Floats:
        """Of each line, which reaches this far past the rim at both ends."""
        across_mm = np.arange(-INSIDE_PX - beyond_px, OUTSIDE_PX + beyond_px + 1)[:, None] / self.px_per_mm
        points_mm = self.starts_mm[:, None] + across_mm * self.bin.normals[self.walls.repeat(LINES), None]
        pixels = self.scaled(self.bin.mapping.to_pixels(moved(points_mm.reshape(-1, 2)), self.bin.rim_z_mm))
        return pixels.reshape(points_mm.shape).astype(np.float32)

    def in_picture(self, points_mm: Points) -> NDArray[np.bool_]:
        pixels = self.bin.mapping.to_pixels(points_mm, self.bin.rim_z_mm)
        return np.asarray(((pixels >= 0) & (pixels < self.bin.size_px)).all(1))

    def scaled(self, pixels: Points) -> Points:
        return np.asarray((pixels + 0.5) * self.scale - 0.5, float)

    @staticmethod
    def lines(small: Image, pixels: Floats) -> Floats:
        """The log brightness along them."""
        lines = cv2.remap(small, pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cast(Floats, cv2.blur(log_brightness(cast(Image, lines)), (3, 1)))


class Watch:
    def __init__(self, bin: Bin, shifted: bool = False) -> None:
        """Beside a bin that has `shifted` lies another piece of the table, which then tells nothing."""
        self._shifted = shifted
        self.empty = empty = from_jpeg(b64decode(bin.empty_jpeg))
        self.rim = rim = Rim(bin)
        self.scale, self._across_rim, self._normals = rim.scale, rim.pixels(SEARCH_PX), bin.normals[rim.walls]
        lines = rim.lines(empty, self._across_rim)[:, SEARCH_PX:-SEARCH_PX]
        self._rim, self._rim_lines = by_stretch(lines), lines
        self._seen_lines = rim.in_picture(rim.starts_mm)
        self._seen = self._seen_lines.reshape(-1, LINES).all(1)
        self._distinct = (self._rim.std(1) > NOISE) & self._seen
        floor_px = rim.scaled(bin.mapping.to_pixels(bin.along_walls_mm(8), bin.floor_z_mm))
        floor = np.zeros(empty.shape[:2], np.uint8)
        cv2.fillPoly(floor, [floor_px.round().astype(np.int32)], 1)
        self._floor = cv2.erode(floor, np.ones((7, 7), np.uint8)) > 0
        x, y, width, height = cv2.boundingRect(self._floor.view(np.uint8))
        self._box = np.s_[y : y + height, x : x + width]
        self._empty = self.floor_picture(empty)
        self._darkest = cv2.erode(self._empty, SLACK) - PART_CONTRAST  # that the bare floor may look
        self._brightest = cv2.dilate(self._empty, SLACK) + PART_CONTRAST
        self._empty_detail = cv2.dilate(_detail(self._empty), SLACK)

    def check(self) -> None:
        if self._distinct.mean() < 0.5:
            raise InputError(
                "the outline does not follow a visible rim, so a moved or hidden bin could not be noticed; "
                "draw it on the rim's inner edge, or make the rim stand out with tape"
            )

    def view(self, image: Image) -> RimView:
        lines = self.rim.lines(small_picture(image), self._across_rim)
        shifted_lines = sliding_window_view(lines, self._rim.shape[1], axis=1)
        shifted = by_stretch(shifted_lines)
        tolerated = slice(SEARCH_PX - self.rim.moved_px + 1, SEARCH_PX + self.rim.moved_px)
        difference = normalised_difference(shifted, self._rim[:, None])
        in_place = difference[:, tolerated].min(1)
        hidden = (in_place > DIFFERENT) & self._seen
        displaced = (difference.min(1) < DIFFERENT / 2) & (in_place > 2 * difference.min(1) + 0.02) & self._distinct
        # A shift takes away all of the rim that faces one way, on both sides. An arm covers only part of it.
        facing = (abs(self._normals @ self._normals.T) > 0.7) & self._distinct
        gone = (facing & (hidden | displaced)).sum(1) > np.maximum(0.85 * facing.sum(1), 3)
        if (gone.any() or displaced.mean() > 0.25) and image[::8, ::8].std() > 8:  # not merely dark or covered
            return "moved"
        if self._shifted:
            hidden &= ~self._inner_edge_shows(shifted[:, tolerated])
        crossed = (hidden & np.roll(hidden, 1)).any() or self._thinly_crossed(shifted_lines[:, tolerated])
        return "blocked" if crossed else "clear"

    def occupied(self, floor: Floats) -> NDArray[np.bool_]:
        """Where the floor differs from the empty bin's, in a picture of `scale`."""
        now = floor - cv2.blur(floor - self._empty, (61, 61))
        return self._on_floor(cv2.inRange(now, self._darkest, self._brightest) == 0)

    def difference(self, floor: Floats) -> Floats:
        """How far each place's colour is from the empty bin's, as a log ratio. A change of light counts too."""
        whole = np.zeros(self._floor.shape, np.float32)
        blue, green, red = cv2.split(cv2.absdiff(floor, self._empty))
        whole[self._box] = cv2.max(cv2.max(blue, green), red)
        return whole

    def detailed(self, floor: Floats) -> NDArray[np.bool_]:
        """Where it has fine detail that the empty bin lacks. A patch of sun, a shadow's edge or flicker adds none."""
        return self._on_floor(_detail(floor) - self._empty_detail > PART_CONTRAST * DETAIL_STEPS)

    def floor_picture(self, image: Image) -> Floats:
        """In the form that `occupied`, `difference` and `detailed` take."""
        return cast(Floats, cv2.LUT(cv2.blur(small_picture(image)[self._box], (3, 3)), LOG))

    def _on_floor(self, in_box: NDArray[np.bool_]) -> NDArray[np.bool_]:
        whole = np.zeros_like(self._floor)
        whole[self._box] = in_box
        return whole & self._floor

    def _inner_edge_shows(self, shifted: Floats) -> NDArray[np.bool_]:
        inner = self._rim[:, :INNER_PX]
        alike = normalised_difference(shifted[..., :INNER_PX], inner[:, None]).min(1) < DIFFERENT / 2
        return np.asarray(alike & (inner.std(1) > NOISE))

    def _thinly_crossed(self, shifted_lines: Floats) -> bool:
        """An arm takes the rim's edges away, whereas a shadow that crosses it only adds one of its own."""
        expected = edges(self._rim_lines)
        found = (edges(shifted_lines) * expected[:, None]).sum(2).max(1)
        strength = (expected**2).sum(1)
        lost = (found < EDGE_LEFT * strength) & (strength > (4 * NOISE) ** 2) & self._seen_lines
        # A part beside the rim can take its inner edge away, but covers none of the rim itself.
        top = slice(2 * INSIDE_PX, INNER_PX if self._shifted else None)
        change = (shifted_lines[:, shifted_lines.shape[1] // 2] - self._rim_lines)[:, top]
        nearby = np.arange(len(change))[:, None] + np.arange(-NEARBY_LINES, NEARBY_LINES + 1)
        light = np.median(change.mean(1).take(nearby, mode="wrap"), axis=1, keepdims=True)
        covered = lost & (abs(change - light).mean(1) > 2 * NOISE)
        return bool(np.all([np.roll(covered, shift) for shift in range(THIN_LINES)], axis=0).any())


def by_stretch(lines: Floats) -> Floats:
    return cast(Floats, lines.reshape(-1, LINES, *lines.shape[1:]).mean(1))


def edges(lines: Floats) -> Floats:
    return lines[..., 2:] - lines[..., :-2]


def _detail(log_colours: Floats) -> NDArray[np.int16]:
    """The contrast of whatever is too narrow for a disc of `DETAIL_PX`, bright or dark, in `DETAIL_STEPS`."""
    grey = (cv2.cvtColor(log_colours, cv2.COLOR_BGR2GRAY) * DETAIL_STEPS).astype(np.int16)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (DETAIL_PX, DETAIL_PX))
    closed, opened = (cv2.morphologyEx(grey, operation, disc) for operation in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN))
    return np.asarray(closed - opened, np.int16)


def small_picture(image: Image) -> Image:
    return shrink(image, image.shape[1] / WATCH_WIDTH_PX) if image.shape[1] > WATCH_WIDTH_PX else image
