"""From a rough outline in one picture to a template."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from cellsense.core.errors import InputError
from cellsense.drivers.samples import Image
from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.fitting import (
    LENGTH,
    MIN_CONTRAST,
    STEP,
    Contour,
    Poses,
    halved,
    moved,
    placed,
    upright,
)
from cellsense.inference.pick.matching import Matcher, bare_face, edges_on
from cellsense.inference.pick.template import MAX_LENGTH_PX, MAX_POINTS, MAX_SYMMETRY, MIN_LENGTH_PX, Edge, Template

RIM_POINTS, MARK_POINTS = 120, 100
MIN_WIDTH = 0.06  # of the length
SNAP_STEPS = 6  # an outline may be this many steps off the part's edge: about a fifteenth of its length
BEND_COST = 0.12  # of a step sideways from one point of the outline to the next, where a clear edge earns 1
MIN_ON_EDGES = 0.7  # of the outline
MIN_SYMMETRIC_OVERLAP = 0.88


def teach(image: Image, outline_px: ArrayLike, grip_px: ArrayLike, symmetry: int = 1) -> Template:
    """The part within the outline, which is drawn to the edges that lie near it."""
    outline, grip = np.array(outline_px, float).reshape(-1, 2), np.array(grip_px, float)
    if not 0 <= symmetry <= MAX_SYMMETRY:
        raise InputError(f"the symmetry is {symmetry}; expected 1 for none, 2 to {MAX_SYMMETRY}, or 0 for a round part")
    _check_outline(outline, image)
    small, enlarged = halved(image, _frame(outline)[1])
    outline = moved(outline, np.linalg.inv(enlarged))
    for steps in (SNAP_STEPS, 3):
        outline = _snapped(small, outline, steps)
    pose, length_px = _frame(outline)
    outline = moved(outline, np.linalg.inv(pose))

    rim = _around(outline)
    sighting = rim.look(small, pose[None])
    if (share := sighting.seen.mean()) < MIN_ON_EDGES:
        raise InputError(
            f"only {share:.0%} of the outline follows an edge; draw it closely around one part that stands out"
        )
    grip = moved(grip, np.linalg.inv(enlarged @ pose))
    if not np.isfinite(grip).all() or cv2.pointPolygonTest(outline.astype(np.float32), grip.tolist(), False) < 0:
        raise InputError("the grip lies outside the outline; click on the part")
    _check_symmetry(outline, symmetry)
    marks = _marks(small, pose, edges_on(bare_face(outline, rim.points), upright(small, pose), sighting.contrasts))
    texture = edges_on(bare_face(outline, marks.points), upright(small, pose), sighting.contrasts)

    unit_px = length_px * enlarged[0, 0] / LENGTH
    corners = cv2.approxPolyDP(outline.astype(np.float32), 0.3, closed=True).reshape(-1, 2).astype(float)
    template = Template(
        symmetry=symmetry,
        grip_px=(grip * unit_px).round(2).tolist(),
        outline_px=(corners * unit_px).round(2).tolist(),
        rim=_stored(_on_edges(small, pose, rim), unit_px),
        marks=_stored(marks, unit_px),
        texture=len(texture.points) / LENGTH,
    )
    _check_found(template, image, moved(outline, enlarged @ pose))
    return template


def _check_outline(outline: Points, image: Image) -> None:
    height, width = image.shape[:2]
    if not 3 <= len(outline) <= MAX_POINTS:
        raise InputError(f"the outline has {len(outline)} corners; expected 3 to {MAX_POINTS}")
    if not ((outline >= -0.5) & (outline <= (width, height))).all():
        raise InputError(f"the outline leaves the picture of {width} x {height}; choose a part that is wholly in view")
    sides = np.roll(outline, -1, 0) - outline
    apart = outline - outline[:, None]
    left = sides[:, None, 0] * apart[..., 1] - sides[:, None, 1] * apart[..., 0]  # of each side, for each corner
    straddles = left * np.roll(left, -1, 1) < 0
    drawn = np.zeros((height, width), np.uint8)
    cv2.fillPoly(drawn, [np.rint(outline).astype(np.int32)], 1)
    area = cv2.contourArea(outline.astype(np.float32))
    # A last click that overshoots the first makes a tiny loop, which changes no area and does no harm.
    if (straddles & straddles.T).any() and abs(area / max(int(drawn.sum()), 1) - 1) > 0.12:
        raise InputError("the outline crosses itself; click its corners in order around the part")
    length_px = max(cv2.minAreaRect(outline.astype(np.float32))[1])
    if not MIN_LENGTH_PX <= length_px <= MAX_LENGTH_PX / 2:
        raise InputError(f"the outline is {length_px:.0f} px long; expected {MIN_LENGTH_PX} to {MAX_LENGTH_PX // 2}")
    if area < MIN_WIDTH * length_px**2:
        raise InputError(f"the outline is too thin; a part must be at least {MIN_WIDTH:.0%} as wide as it is long")


def _frame(outline: Points) -> tuple[Poses, float]:
    """The part's own frame, along the smallest box around it, and its length."""
    corners = outline.astype(np.float32)
    moments = cv2.moments(corners)
    if moments["m00"] < MIN_WIDTH * MIN_LENGTH_PX**2 / 2:
        raise InputError("the outline holds a line and no part; draw it closely around one part")
    _, (width, height), degrees = cv2.minAreaRect(corners)
    turn = np.radians((degrees + 90 * (width >= height)) % 180 - 90)
    centroid = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    return placed(centroid, turn, max(width, height) / LENGTH), max(width, height)


def _around(outline: Points) -> Contour:
    """Evenly spaced points on an outline."""
    closed = np.vstack([outline, outline[:1]])
    way = np.r_[0, np.hypot(*np.diff(closed, axis=0).T).cumsum()]
    places = np.linspace(0, way[-1], RIM_POINTS, endpoint=False)
    points = np.column_stack([np.interp(places, way, values) for values in closed.T])
    dx, dy = (np.roll(points, -1, 0) - np.roll(points, 1, 0)).T
    return Contour.of(points, np.arctan2(dx, -dy))


def _snapped(image: Image, outline: Points, steps: int) -> Points:
    """The smooth path near the outline that follows edges best, by dynamic programming."""
    pose, _ = _frame(outline)
    rim = _around(moved(outline, np.linalg.inv(pose)))
    contrasts = rim.profiles(image, pose[None], steps, STEP)[:, 0].T
    offsets = np.arange(-steps, steps + 1)
    usual = max(MIN_CONTRAST, float(np.median(contrasts.max(1))))
    gains = np.sqrt(contrasts / usual) - 0.3 * (offsets / steps) ** 2
    bends = BEND_COST * abs(offsets - offsets[:, None]) ** 1.5
    totals, origins = np.zeros(len(offsets)), []
    for gain in np.tile(gains, (3, 1)):  # the middle one of three laps has neither start nor end
        origins.append((totals - bends).argmax(1))
        totals = (totals - bends).max(1) + gain
    path = [totals.argmax()]
    for origin in origins[:0:-1]:
        path.append(origin[path[-1]])
    chosen = offsets[path[::-1][RIM_POINTS : 2 * RIM_POINTS]]
    rim = Contour(rim.points + STEP * chosen[:, None] * rim.normals, rim.normals)
    sighting = rim.look(image, pose[None], steps=2)
    found = sighting.found[0]
    # At a corner a few points find no edge and stick out. A longer stretch without one stays as it was drawn.
    kept = found | ~(np.roll(found, 2) | np.roll(found, -2) | np.roll(found, 4) & np.roll(found, -4))
    return moved((rim.points + (sighting.offsets * found).T * rim.normals)[kept], pose)


def _on_edges(image: Image, pose: Poses, contour: Contour) -> Contour:
    """Those points that have an edge near them, moved onto it."""
    sighting = contour.look(image, pose[None])
    return Contour(contour.points + sighting.offsets.T * contour.normals, contour.normals).select(sighting.seen[0])


def _marks(image: Image, pose: Poses, edges: Contour) -> Contour:
    """Edge pixels, about as far apart as the rim's points."""
    if not len(edges.points):
        return edges
    _, first = np.unique(edges.points // 3, axis=0, return_index=True)
    return _on_edges(image, pose, edges.select(first)).thinned(MARK_POINTS)


def _stored(contour: Contour, unit_px: float) -> list[Edge]:
    rows = np.c_[(contour.points * unit_px).round(2), np.degrees(contour.normal_angles).round()]
    return [(x, y, normal_deg) for x, y, normal_deg in rows.tolist()]


def _overlap(outline: Points, turn_deg: float) -> float:
    """The share of the outline's area that it still covers after a turn."""
    masks = np.zeros((2, 4 * LENGTH, 4 * LENGTH), np.uint8)
    for mask, turn in zip(masks, (0, np.radians(turn_deg)), strict=True):
        cv2.fillPoly(mask, [moved(outline, placed(2 * LENGTH, turn, 2)).astype(np.int32)], 1)
    return float(masks.all(0).sum() / masks[0].sum())


def _check_symmetry(outline: Points, symmetry: int) -> None:
    """A symmetry that the part lacks would send the cup to the wrong side of it."""
    for turn_deg in [360 / symmetry] if symmetry else [45, 90, 180]:
        if _overlap(outline, turn_deg) < MIN_SYMMETRIC_OVERLAP:
            given = f"a symmetry of {symmetry}" if symmetry else "a round part"
            raise InputError(f"the outline is not the same after a turn of {turn_deg:.0f}°, as {given} would be")


def _check_found(template: Template, image: Image, outline_px: Points) -> None:
    margin = template.length_px / 4
    (x, y), (right, bottom) = np.maximum(outline_px.min(0) - margin, 0), outline_px.max(0) + margin
    centre_px = _frame(outline_px)[0][:2, 2]
    matches = Matcher(template).examine(image, (int(x), int(y), int(right - x), int(bottom - y)))
    doubts = [match.doubt for match in matches if np.hypot(*(match.centre_px - centre_px)) < margin / 3]
    if "ambiguous" in doubts:
        raise InputError(
            f"the part looks the same in more ways than a symmetry of {template.symmetry} allows; "
            "give how often in a full turn it does, or 0 if it is round"
        )
    if None not in doubts:
        raise InputError(
            "the part is not found again in its own picture; choose one that lies free, in light without glints"
        )
