"""The long axis of the part under a pixel, from the picture's edges alone, so that it works with any model.

Around each pixel we look for the box of about a part's length whose four sides best follow edges. Gloss, print and
neighbours add edges, but seldom a better box. If a squarish box or one in another direction does nearly as well, the
axis is unclear. All pixels and directions go through each step together, which is what makes this fast.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import Image
from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.tiles import shrink

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

PART = 26  # a part's length in a patch; all lengths below are in a patch's pixels
REACH = 28  # of a patch from its middle: the pixel may lie at one end of a long part
SIDE_REACH = 20  # how far from the pixel a long side may be
DIRECTION_BINS = 36
DIRECTIONS = 3  # tried for each pixel
LINES = 3  # tried for each long side
SIDE_TOLERANCE, END_TOLERANCE = np.radians(16), np.radians(30)  # ends are often rounded
END_SHARE = 0.35  # of a box's score
CROSSING_COST = 0.07  # of an edge right across a box, which may be print
PAIR_COST = 0.2  # of an edge through a box so wide that it is more likely two parts side by side
WIDE = 0.68 * PART
LENGTH_COST = 1.3  # times the squared logarithm of a box's length over a part's
MIN_ASPECT = 1.25
MIN_SCORE = 0.45
# Radii in part lengths, and the share of each circle that must vote for it. Half a small one may be a bar's end.
CIRCLES = {0.25: 0.55, 0.44: 0.36, 0.52: 0.36}
MAX_EDGE_SHARE = 0.32  # of a patch: among more edges than that, chance makes good boxes
FAINT = 150  # the strength of a step of about fifteen grey levels; weaker edges count for less even on a bare floor
MIN_LEAD = 0.08  # over the best box that disagrees
SAME_AXIS = np.radians(15)


@dataclass(frozen=True, slots=True)
class Edges:
    """Edge pixels, each measured from the middle of its patch."""

    patch: Indices
    x: Floats
    y: Floats
    direction: Floats  # along the edge, in radians
    weight: Floats  # near 1 for the patch's stronger edges

    def seen_along(self, directions: Floats) -> tuple[Floats, Floats, Floats]:
        """For directions (k, patches): how far along and across them each edge lies, and how far it is turned."""
        cos, sin = np.cos(directions).take(self.patch, 1), np.sin(directions).take(self.patch, 1)
        turn = _wrapped(self.direction - directions.take(self.patch, 1))
        return self.x * cos + self.y * sin, self.y * cos - self.x * sin, turn


def long_axes_deg(image: Image, pixels: Points, part_px: float) -> list[float | None]:
    """For each pixel, 0 to 180 degrees from +x toward +y, or None where the part is round or unclear."""
    if not len(pixels):
        return []
    in_view = _in_view(image, pixels, part_px)
    edges = _edges(_patches(image, pixels, part_px), in_view)
    directions = _likely_directions(edges, len(pixels))
    scores, squarish, boxes = _best_boxes(edges, directions)
    best = scores.argmax(0), np.arange(len(pixels))
    disagrees = abs(_wrapped(directions - directions[best])) > SAME_AXIS
    rivals = np.maximum(np.where(disagrees, scores, 0), squarish).max(0)
    clear = (scores[best] >= MIN_SCORE) & (scores[best] - rivals >= MIN_LEAD) & ~_round(edges, len(pixels))
    clear &= np.bincount(edges.patch, edges.weight, len(pixels)) < MAX_EDGE_SHARE * in_view.sum((1, 2))
    angles = np.degrees(_refined(edges, directions[best], boxes[best])).tolist()
    return [round(angle % 180, 1) % 180 if sure else None for angle, sure in zip(angles, clear, strict=True)]


def _wrapped(turn: Floats) -> Floats:
    """Within a quarter turn of zero, since an axis has no sign."""
    return np.asarray(turn - np.pi * np.rint(turn / np.pi))


def _patches(image: Image, pixels: Points, part_px: float) -> Image:
    """The surroundings of each pixel, one below the other."""
    step, size = part_px / PART, np.array(image.shape[1::-1])
    first = (pixels.min(0) - REACH * step).clip(0, size - 1).astype(int)
    last = (pixels.max(0) + REACH * step).clip(first + 1, size).astype(int)
    (x, y), (right, bottom) = first, last
    # With sides that are multiples of eight, halving takes OpenCV's fast path.
    right, bottom = (end - (end - start) % 8 if end - start > 8 else end for start, end in ((x, right), (y, bottom)))
    small = shrink(image[y:bottom, x:right], step)
    padded = cv2.copyMakeBorder(small, REACH, REACH, REACH, REACH, cv2.BORDER_REPLICATE)
    corners = ((pixels - first + 0.5) / step).astype(int).clip(0, small.shape[1::-1])
    return np.vstack([padded[y : y + 2 * REACH, x : x + 2 * REACH] for x, y in corners.tolist()], dtype=np.uint8)


def _in_view(image: Image, pixels: Points, part_px: float) -> NDArray[np.bool_]:
    """For each patch, the disc that stays clear of the next patch, less what lies beyond the picture's border."""
    offsets = np.arange(-REACH, REACH)
    x, y = pixels.T[..., None] + offsets * part_px / PART
    disc = offsets**2 + offsets[:, None] ** 2 < (REACH - 1) ** 2
    return np.asarray(disc & ((x >= 0) & (x < image.shape[1]))[:, None] & ((y >= 0) & (y < image.shape[0]))[..., None])


def _edges(patches: Image, in_view: NDArray[np.bool_]) -> Edges:
    smooth = cv2.GaussianBlur(patches, (3, 3), 0.6)
    dx, dy = cv2.Scharr(smooth, cv2.CV_16S, 1, 0), cv2.Scharr(smooth, cv2.CV_16S, 0, 1)
    found = cv2.Canny(dx, dy, 40, 70, L2gradient=True)  # a step of about five grey levels
    at = np.flatnonzero((found.reshape(in_view.shape) > 0) & in_view)
    gx, gy = (np.ascontiguousarray(d.reshape(-1, 3).take(at, 0).T, np.float32) for d in (dx, dy))
    xx, yy, xy = (gx * gx).sum(0), (gy * gy).sum(0), (gx * gy).sum(0)
    patch, y, x = np.unravel_index(at, in_view.shape)
    strength = np.sqrt(xx + yy)
    usual = (np.bincount(patch, strength) / np.bincount(patch).clip(1)).astype(np.float32)
    weight = strength / np.hypot(strength, np.maximum(0.35 * usual, FAINT)[patch])
    direction = np.arctan2(-2 * xy, yy - xx) / 2
    return Edges(patch, x.astype(np.float32) - REACH, y.astype(np.float32) - REACH, direction, weight)


def _round(edges: Edges, count: int) -> NDArray[np.bool_]:
    """Whether a disc, or a cylinder on end, lies around the middle. Glints and neighbours can make a box of it."""
    radii = PART * np.outer((1, -1), list(CIRCLES)).astype(np.float32).reshape(-1, 1)
    x, y = edges.x - radii * np.sin(edges.direction), edges.y + radii * np.cos(edges.direction)
    near = np.flatnonzero(x * x + y * y < radii**2)
    size, at = np.divmod(near, len(edges.x))
    sizes, side = len(CIRCLES), PART  # in cells of a pixel and a half
    column, row = ((values.take(near) / 1.5 + side / 2).astype(np.intp) for values in (x, y))
    cells = ((edges.patch.take(at) * sizes + size % sizes) * side + row) * side + column
    votes = np.bincount(cells, edges.weight.take(at), count * sizes * side**2).astype(np.float32).reshape(-1, side)
    most = cv2.boxFilter(votes, -1, (2, 2), normalize=False).reshape(count, sizes, -1).max(2)
    return np.asarray((most / (2 * np.pi * radii[:sizes, 0]) > list(CIRCLES.values())).any(1))


def _likely_directions(edges: Edges, count: int) -> Floats:
    """The directions (DIRECTIONS, patches) in which straight edges pass on both sides of the middle."""
    cos, sin = np.cos(edges.direction), np.sin(edges.direction)
    along, across = edges.x * cos + edges.y * sin, edges.y * cos - edges.x * sin
    weight = edges.weight * np.exp(-((along / (0.6 * PART)) ** 2) - (across / (0.6 * PART)) ** 2)
    # Over a whole turn, the edges on one side fill the first half and those on the other side the second.
    bins = np.rint((edges.direction / np.pi + (across > 0)) * DIRECTION_BINS).astype(np.intp) % (2 * DIRECTION_BINS)
    votes = np.bincount(edges.patch * 2 * DIRECTION_BINS + bins, weight, count * 2 * DIRECTION_BINS).reshape(count, -1)
    votes = np.sqrt(np.roll(votes, 1, 1) + 1.5 * votes + np.roll(votes, -1, 1)).reshape(count, 2, -1).sum(1)
    before, after = np.roll(votes, 1, 1), np.roll(votes, -1, 1)
    peaks = np.argsort(-votes * ((votes >= before) & (votes > after)))[:, :DIRECTIONS]
    between = (after - before) / (2 * np.maximum(2 * votes - before - after, 1e-6))
    places = peaks + np.take_along_axis(between, peaks, 1).clip(-0.5, 0.5)
    return np.ascontiguousarray(places.T * np.pi / DIRECTION_BINS, np.float32)


def _support(edges: Edges, directions: Floats) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Maps (direction and patch, across, along) of the edges that run along each direction, and across it."""
    along, across, turn = edges.seen_along(directions)
    height, width = 2 * SIDE_REACH + 1, 2 * REACH
    inside = abs(across) < SIDE_REACH - 1
    layer = np.arange(directions.size, dtype=np.float32).reshape(directions.shape).take(edges.patch, 1)
    at = (layer * height + SIDE_REACH + np.rint(across)) * width + REACH + np.rint(along)
    weight = np.tile((255 * edges.weight).astype(np.uint8), DIRECTIONS)
    sides, ends = np.zeros((2, directions.size, height, width), np.uint8)
    for drawn, aligned in ((sides, abs(turn) < SIDE_TOLERANCE), (ends, abs(turn) > np.pi / 2 - END_TOLERANCE)):
        chosen = np.flatnonzero(inside & aligned)
        drawn.put(at.take(chosen).astype(np.intp), weight.take(chosen))
    return sides, ends


def _widened(maps: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """With a pixel's tolerance, which lets us keep only every second column."""
    wide = cv2.dilate(maps.reshape(-1, maps.shape[2]), np.ones((3, 3), np.uint8))
    return np.asarray(wide.reshape(maps.shape)[..., 1::2], np.uint8)


def _line_lengths(sides: NDArray[np.uint8]) -> Floats:
    """For each row that holds a line, how much of it there is near the middle: about 1 for a part's whole side."""
    near = (np.exp(-(((np.arange(2 * REACH) - REACH) / (0.6 * PART)) ** 2))).astype(np.float32)
    lengths = cv2.GaussianBlur(sides.astype(np.float32) @ near, (3, 1), 0)
    peaks = lengths >= cv2.dilate(lengths, np.ones((1, 3), np.uint8))
    return np.asarray(lengths * peaks / (255 * 0.33 * PART), np.float32)


def _side_rows(lengths: Floats) -> tuple[Indices, Indices]:
    """Every pair of one of the longest lines above the middle with one of those below it."""
    above = np.argsort(-lengths[:, :SIDE_REACH])[:, :LINES]
    below = np.argsort(-lengths[:, SIDE_REACH + 1 :])[:, :LINES] + SIDE_REACH + 1
    return above.repeat(LINES, 1), np.tile(below, LINES)


def _best_boxes(edges: Edges, directions: Floats) -> tuple[Floats, Floats, Floats]:
    """For each direction and patch: the best long box's score, the best squarish one's, and the long box itself.

    A box is how far it reaches back, ahead, up and down from the middle.
    """
    sides, ends = _support(edges, directions)
    lines = _line_lengths(sides)
    top, bottom = _side_rows(lines)
    layer, width = np.arange(len(sides))[:, None], (bottom - top).astype(np.float32)[..., None]
    sides, ends = _widened(sides), _widened(ends).cumsum(1, dtype=np.uint16)
    upper, lower = sides[layer, top] / np.float32(255), sides[layer, bottom] / np.float32(255)
    followed = (upper + lower) / 4 + np.minimum(upper, lower) / 2  # one long edge alone may be a wall
    closed = (ends[layer, bottom - 1] - ends[layer, top]) / (255 * (width - 1))

    rows, wide = np.arange(sides.shape[1]), width > WIDE
    between = (rows > top[..., None] + 2) & (rows < bottom[..., None] - 2)
    split = (between * lines[:, None]).max(2, keepdims=True).clip(0, 1)
    halves = []
    for outward in (np.s_[..., REACH // 2 - 1 :: -1], np.s_[..., REACH // 2 :]):
        crossed = np.zeros_like(closed[outward])
        crossed[..., 2:] = np.maximum.accumulate(closed[outward], 2)[..., :-2]
        end = (END_SHARE * closed[outward] - PAIR_COST * wide * split**2) / 2
        end -= np.where(wide, np.float32(PAIR_COST), np.float32(CROSSING_COST)) * crossed**2
        halves.append(((1 - END_SHARE) * followed[outward].cumsum(2), end))
    (back_sides, back_end), (ahead_sides, ahead_end) = halves
    back, ahead = np.nonzero(abs(np.add.outer(*[np.arange(REACH // 2)] * 2) + 1 - 0.5 * PART) <= 0.25 * PART)
    length = (2 * (back + ahead + 1)).astype(np.float32)
    scores = (back_sides[..., back] + ahead_sides[..., ahead]) / (length / 2 + 1)
    scores += back_end[..., back] + ahead_end[..., ahead] - LENGTH_COST * np.log(length / PART) ** 2

    long = length >= MIN_ASPECT * width
    squarish = (scores * (~long & (length * MIN_ASPECT > width))).max((1, 2))
    scores = (scores * long).reshape(len(scores), -1)
    pair, span = np.divmod(scores.argmax(1), len(length))
    up, down = SIDE_REACH - top[layer[:, 0], pair], bottom[layer[:, 0], pair] - SIDE_REACH
    boxes = np.c_[2 * back[span] + 1, 2 * ahead[span] + 1, up, down]
    shape = directions.shape
    return scores.max(1).reshape(shape), squarish.reshape(shape), boxes.reshape(*shape, 4).astype(np.float32)


def _refined(edges: Edges, directions: Floats, boxes: Floats) -> Floats:
    """The mean direction of the edges on each box's long sides, with ever less regard for those that stray."""
    along, across, turn = (values[0] for values in edges.seen_along(directions[None]))
    back, ahead, up, down = boxes.T.take(edges.patch, 1)
    on_side = (along > 1 - back) & (along < ahead - 1) & (np.minimum(abs(across + up), abs(across - down)) < 2)
    patch, turn, weight = edges.patch[on_side], turn[on_side], edges.weight[on_side] ** 2
    shift = np.zeros(len(directions))
    for spread in np.radians([15, 10, 8]):
        trust = weight * np.exp(-(((turn - shift[patch]) / spread) ** 2))
        shift = np.bincount(patch, trust * turn, len(shift)) / (np.bincount(patch, trust, len(shift)) + 1e-6)
    return np.asarray(directions + shift, np.float32)
