"""Cutouts dropped one on another, lit and photographed, with the truth for every pixel."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cellsense.drivers.samples import Image
from cellsense.simulator.pick.backdrop import draw_arm
from cellsense.simulator.pick.collage.cutouts import Cutout
from cellsense.simulator.pick.collage.paint import Canvas, any_colour, blend, lit, noise
from cellsense.simulator.pick.collage.surroundings import SIDE_PX, Corners, cable, rail, surroundings
from cellsense.simulator.pick.heap import MAX_COVERED

PART_PX = 60
CUP = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))
MARGIN_PX = 150  # round the picture while parts are pasted, so that none needs clipping
INSIDE = np.s_[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
SPHERE_PX = 48
NEARLY_FREE = 80  # of `height_near`: about a tenth of the place is taken


def collage(rng: Generator) -> tuple[Image, Image]:
    """A picture, and its truth: where a cup seals, the height, and the nearness to the middle of a part."""
    backlit, floor_colour = rng.random() < 0.1, any_colour(rng)
    if backlit:
        floor_colour *= rng.uniform(230, 330) / floor_colour.max()
    elif rng.random() < 0.08:
        floor_colour *= 0.1
    backdrop, floor = surroundings(rng, floor_colour)
    pile = Pile(rng, backdrop, backlit)
    cutouts = _cutouts(rng, floor_colour)
    spread, tries = rng.choice([1, 1, 0.6]), rng.choice([1, 4, 12])
    # Some parts are packed in rows, others poured.
    turn, disorder = rng.uniform(0, np.pi), rng.choice([0.06, 9], p=[0.15, 0.85])
    for cutout in cutouts:
        places = [_place_on(floor, rng, spread) for _ in range(tries)]
        pile.drop(cutout, min(places, key=pile.height_near), turn + rng.normal(0, disorder))
    picture: Canvas = pile.picture[INSIDE].copy()
    truth = pile.truth()
    bare = picture.copy()
    if rng.random() < 0.08:
        cable(picture, rng)
    if rng.random() < 0.08:
        draw_arm(picture, rng.uniform(0, SIDE_PX, 2), rng)
    truth[cv2.dilate((picture[..., 1] != bare[..., 1]).astype(np.uint8), CUP) > 0] = 0
    return _photograph(picture, rng), truth


def sparse_collage(rng: Generator) -> tuple[Image, Image]:
    """Parts apart on a tray that is black, backlit or nearly their colour, where a gap or a hole looks like a part."""
    tray = rng.choice(["black", "backlit", "alike"], p=[0.45, 0.2, 0.35])
    floor_colour, colour = any_colour(rng), any_colour(rng)
    if tray == "black":
        floor_colour, colour = floor_colour * rng.uniform(0, 0.12), colour + 35
    elif tray == "backlit":
        floor_colour *= rng.uniform(240, 400) / floor_colour.max()
    else:
        colour = floor_colour * rng.uniform(0.7, 1.05) * rng.permutation([1, 1, rng.uniform(0.4, 1)])
    backdrop, floor = surroundings(rng, floor_colour)
    if rng.random() < 0.3:
        rail(backdrop, rng, rng.uniform(0, SIDE_PX, 2), rng.uniform(0, 90), any_colour(rng) * rng.uniform(0.2, 1))
    pile, spread = Pile(rng, backdrop, tray == "backlit"), rng.uniform(0.6, 1.05)
    lengths_px = PART_PX * rng.uniform(0.75, 1.35, rng.integers(1, 5))
    kinds = [Cutout.random(rng, length_px, colour, 0.05, hollow=n == 2) for n, length_px in enumerate(lengths_px)]
    for n in rng.integers(len(kinds), size=rng.integers(2, 20)):
        at = min((_place_on(floor, rng, spread) for _ in range(5)), key=pile.height_near)
        if pile.height_near(at) < NEARLY_FREE:
            pile.drop(kinds[n], at, rng.uniform(0, 2 * np.pi))
    return _photograph(pile.picture[INSIDE], rng), pile.truth()


class Pile:
    def __init__(self, rng: Generator, backdrop: Canvas, backlit: bool) -> None:
        self.rng, margin = rng, MARGIN_PX
        self.picture: Canvas = cv2.copyMakeBorder(backdrop, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
        self.heights = np.zeros(self.picture.shape[:2], np.float32)
        self.owner = np.zeros(self.heights.shape, np.uint8)  # 0 is the floor, n the nth part
        self.sealing = np.zeros_like(self.owner)
        self.nearness = np.zeros_like(self.owner)
        self.areas = [0.0]
        self.sphere = _lit_sphere(rng) * (rng.uniform(0.15, 0.6) if backlit else 1)
        self.shadow = rng.uniform(0, 0.15) if backlit else rng.uniform(0.08, 0.65)
        self.sun, self.softness = rng.normal(0, 0.5, 2), rng.uniform(0.3, 1)
        self.camera_px = rng.normal(MARGIN_PX + SIDE_PX / 2, 100, 2)
        self.variety = rng.uniform(0.02, 0.16)

    def height_near(self, at: NDArray[np.intp]) -> float:
        x, y = at
        return float(self.heights[y - 24 : y + 25 : 4, x - 24 : x + 25 : 4].sum())

    def drop(self, cutout: Cutout, at: NDArray[np.intp], turn: float) -> None:
        rng, side = self.rng, len(cutout.form)
        x, y = at - side // 2
        window = np.s_[y : y + side, x : x + side]
        lean = rng.normal(0, 0.2 if self.owner[at[1], at[0]] else 0.04, 2)
        axes = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        warp = axes * rng.normal(1, 0.03) / np.hypot(1, lean)
        warp = np.c_[warp, side / 2 - warp.sum(1) * side / 2]
        cover, along, across, seals = cv2.split(cv2.warpAffine(cutout.form, warp, (side, side)))
        colours = cv2.warpAffine(cutout.colours, warp, (side, side), borderMode=cv2.BORDER_REPLICATE)
        slope_x, slope_y = (a * along + b * across + c for a, b, c in np.c_[axes, lean].tolist())
        scale = (SPHERE_PX / 2 - 1) / np.sqrt(1 + slope_x**2 + slope_y**2)
        normal_x, normal_y = (SPHERE_PX / 2 - slope * scale for slope in (slope_x, slope_y))
        matte, glint = cv2.split(cv2.remap(self.sphere, normal_x, normal_y, cv2.INTER_LINEAR))
        top = lit(colours, matte * np.exp(rng.normal(0, self.variety)))
        top += cv2.cvtColor(glint * cutout.gloss, cv2.COLOR_GRAY2BGR)

        thickness_px = min(cutout.thickness_px + 2, 9)
        shadow = cv2.GaussianBlur(
            _shifted(cover, self.sun * thickness_px), (0, 0), 0.6 + self.softness * thickness_px / 2
        )
        below = lit(self.picture[window], 1 - self.shadow * shadow)
        body = cover
        if cutout.edge_shade:  # the sides that face the camera
            sideways = ((self.camera_px - at) / 500 + lean) * cutout.thickness_px
            body = np.maximum.reduce([cover, _shifted(cover, sideways / 2), _shifted(cover, sideways)])
            below = blend(below, colours * float(cutout.edge_shade * self.sphere[..., 0].mean()), body)
        self.picture[window] = blend(below, top, cover)

        covered = body > 0.5
        self.areas.append(covered.sum())
        self.heights[window][covered] = (
            self.heights[window][covered].sum() / max(1, covered.sum()) + 3 + thickness_px / 2
        )
        self.owner[window][covered] = len(self.areas) - 1
        self.sealing[window][covered] = ((seals > 0.5) & (cv2.erode(cover, CUP) > 0.5))[covered]
        offsets = np.linspace(-1, 1, side, dtype=np.float32)
        self.nearness[window][covered] = 255 * np.clip(1 - 1.5 * np.hypot(offsets, offsets[:, None])[covered], 0, 1)

    def truth(self) -> Image:
        free = np.bincount(self.owner.ravel(), minlength=len(self.areas)) > (1 - MAX_COVERED) * np.array(self.areas)
        owner = self.owner[INSIDE]
        on_one_part = cv2.erode(owner, CUP) == cv2.dilate(owner, CUP)
        seals = on_one_part & free[owner] & (self.sealing[INSIDE] > 0)
        return np.dstack([seals * np.uint8(255), cv2.convertScaleAbs(self.heights[INSIDE]), self.nearness[INSIDE]])


def _cutouts(rng: Generator, floor_colour: Canvas) -> list[Cutout]:
    """Nothing, an assortment such as groceries, or many of a few kinds."""
    contents = rng.random()
    if contents < 0.07:
        return []
    if contents < 0.32:
        lengths_px = np.exp(rng.uniform(np.log(35), np.log(170), rng.integers(3, 17)))
        return [Cutout.random(rng, length_px, any_colour(rng), 0.6) for length_px in np.sort(lengths_px)[::-1]]
    colour = floor_colour * rng.uniform(0.55, 1.3) if rng.random() < 0.25 else any_colour(rng)
    colour = np.clip(colour, 0, 250) + (45 if max(colour.max(), floor_colour.max()) < 45 else 0)
    lengths_px = PART_PX * np.exp(rng.normal(0, 0.2, rng.choice([1, 1, 1, 3])).clip(-0.5, 0.5))
    kinds = [Cutout.random(rng, length_px, colour, 0.15) for length_px in lengths_px]
    return [kinds[n] for n in rng.integers(len(kinds), size=int(rng.choice([6, 18, 35, 60]) * rng.uniform(0.4, 1)))]


def _place_on(floor: Corners, rng: Generator, spread: float) -> NDArray[np.intp]:
    sides = floor[[1, 3]] - floor[0]
    room = 1 - 0.7 * PART_PX / np.linalg.norm(sides, axis=1)
    place = floor.mean(0) + (spread * room * rng.uniform(-0.5, 0.5, 2)) @ sides
    return np.asarray(place.clip(-20, SIDE_PX + 20) + MARGIN_PX, np.intp)


def _shifted(cover: Canvas, by_px: NDArray[np.float64]) -> Canvas:
    return np.asarray(cv2.warpAffine(cover, np.c_[np.eye(2), by_px], cover.shape), np.float32)


def _lit_sphere(rng: Generator) -> Canvas:
    """The matte light and the glint, for every direction that a surface can face."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, SPHERE_PX)] * 2)
    facing, ambient, sun = np.sqrt(np.clip(1 - x**2 - y**2, 0, 1)), rng.uniform(0.1, 0.7), rng.normal(0, 0.25, 2)
    matte = np.clip(ambient + (1 - ambient) * facing + sun[0] * x + sun[1] * y, 0.1, None)
    glint = rng.uniform(0, 25) * noise(rng, SPHERE_PX, 8).astype(float)
    for _ in range(rng.integers(1, 6)):
        off = (x + 1j * y - complex(*rng.normal(0, 0.4, 2))) * np.exp(1j * rng.uniform(0, np.pi))
        glint += 110 * np.exp(-((off.real / rng.uniform(0.15, 0.6)) ** 2) - (off.imag / rng.uniform(0.05, 0.18)) ** 2)
    return np.dstack([matte, glint]).astype(np.float32)


def _photograph(picture: Canvas, rng: Generator) -> Image:
    """Uneven light, blur, sharpening and noise."""
    picture = lit(picture, np.exp(rng.uniform(0, 0.22) * noise(rng, SIDE_PX, rng.uniform(120, 400))))
    photo = cv2.GaussianBlur(picture.clip(0, 300), (0, 0), rng.uniform(0.4, 1.3))
    if rng.random() < 0.3:
        photo = cv2.addWeighted(photo, 1.7, cv2.blur(photo, (5, 5)), -0.7, 0)
    grain = rng.uniform(0, 10) * (rng.random((SIDE_PX, SIDE_PX), np.float32) - 0.5)
    return np.asarray((photo + cv2.cvtColor(grain, cv2.COLOR_GRAY2BGR)).clip(0, 255), np.uint8)
