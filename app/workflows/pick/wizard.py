"""The calibration wizard's commands. Nothing goes live before the last step."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from cellsense.app.devices import Devices
from cellsense.app.state import State
from cellsense.app.transfers import Uploads
from cellsense.app.worker import Offload
from cellsense.app.workflows.pick.draft import (
    MAX_VIEWS,
    Draft,
    Hover,
    Optics,
    Placement,
    Touches,
    draw_bin,
    fit_optics,
    place_camera,
    require_empty,
)
from cellsense.app.workflows.pick.station import Station
from cellsense.app.workflows.pick.teacher import Teacher
from cellsense.core.commands import Conflict, Empty, Message, NotFound, Refused, command
from cellsense.core.errors import InputError
from cellsense.drivers.samples import Frame, Image
from cellsense.inference.calibration.lens import find_board, parse_board
from cellsense.inference.pick.bin import Descent, Outline, Pixel
from cellsense.inference.pick.depth_floor import with_empty_depth
from cellsense.inference.pick.watch import keep_picture
from cellsense.inference.pictures import read_image, size_of

SAME_VIEW_PX = 8
CHANGED_BY_DRIFT = {"correction_mm"}  # a live calibration may differ from its draft in this


class Step(Message):
    revision: int | None = Field(None, ge=0)
    """As `calibration` gave it. The step is refused if the draft has changed since."""


class TouchesStep(Step, Touches):
    pass


class OutlineStep(Step, Outline):
    patterned_floor: bool = False
    """The bin is empty, though holes, ribs or print on its floor look like parts."""


class DescentStep(Step, Descent):
    pass


class BoardView(Step):
    board: str = Field("8x6", max_length=20)
    """Inner corners, across and down."""
    upload: str | None = Field(None, max_length=100)
    """A photo taken with this camera, in place of the live picture."""


class ViewNumber(Step):
    index: int = Field(ge=0, lt=MAX_VIEWS)


class Spot(Step):
    pixel: Pixel
    """A mark on the bin's floor."""


class Calibration(Message):
    status: Literal["ok"] = "ok"
    revision: int
    live: bool
    """Whether a confirmed calibration of this camera is in use. The rest is the draft."""
    confirmed: bool
    """Whether the draft is that calibration, with no hover check under way."""
    needs_length: str | None
    """The part in the bin, if it cannot be picked until `save_part` gives its length."""
    optics: Optics
    placement: Placement
    outline: Outline | None
    margin_px: list[tuple[float, float]] | None
    descent: Descent | None
    descent_set: bool
    hover: Hover | None
    """While this is set, `next` sends the robot there and does not let it descend."""


class Wizard:
    def __init__(
        self, station: Station, teacher: Teacher, state: State, devices: Devices, uploads: Uploads, offload: Offload
    ) -> None:
        self._station, self._teacher = station, teacher
        self._state, self._devices, self._uploads, self._offload = state, devices, uploads, offload
        self._key = f"pick/{station.runner.name}/draft"
        self._editing = asyncio.Lock()
        self.draft = Draft(camera=station.camera)

    async def load(self) -> None:
        if (stored := await self._state.get(self._key)) and stored["camera"] == self._station.camera:
            self.draft = Draft.model_validate(stored)

    @command("viewer")
    async def calibration(self, request: Empty) -> Calibration:
        """How far the calibration has come."""
        return self._describe()

    @command()
    async def capture_board(self, request: BoardView) -> Calibration:
        """Add a view of a chessboard. From the fifth on, the lens is fitted."""
        board = "{}x{}".format(*parse_board(request.board))
        async with self._edit(request) as draft:
            photo = self._uploads.path(request.upload) if request.upload else None
            live = await self._frame()
            draft.optics = await self._offload(_add_view, draft.optics, board, live.image, photo)
            _drop_steps_after_lens(draft)
        return self._describe()

    @command()
    async def drop_board(self, request: ViewNumber) -> Calibration:
        """Take a poor view out of the lens's fit."""
        async with self._edit(request) as draft:
            optics = draft.optics
            if request.index >= len(optics.views):
                raise NotFound(f"there is no view {request.index}")
            views = optics.views[: request.index] + optics.views[request.index + 1 :]
            draft.optics = await self._offload(fit_optics, optics.board, optics.size_px, views)
            _drop_steps_after_lens(draft)
        return self._describe()

    @command()
    async def set_touches(self, request: TouchesStep) -> Calibration:
        """Fit the camera's place to points that the cup has touched on the floor and on the rim."""
        async with self._edit(request) as draft:
            if not draft.optics.lens:
                raise Refused("calibrate the lens first")
            touches = Touches(floor=request.floor, rim=request.rim)
            if not (draft.placement.mapping and touches == draft.placement.touches):
                draft.placement = await asyncio.to_thread(place_camera, touches, draft.optics.lens)
                draft.bin, draft.descent_set, draft.hover = None, False, None
        return self._describe()

    @command()
    async def set_bin(self, request: OutlineStep) -> Calibration:
        """Outline the bin. It must be empty and in full view: this picture is what later ones are compared with."""
        async with self._edit(request) as draft:
            if not (mapping := draft.placement.mapping):
                raise Refused("touch the floor and the rim first")
            frame = await self._frame()
            size_px, picture = draft.optics.size_px, frame.image
            _require_size(picture, size_px)
            outline = Outline(**request.model_dump(include=set(Outline.model_fields)))
            empty = await asyncio.to_thread(keep_picture, picture)
            bin = await self._offload(draw_bin, mapping, draft.placement.touches, size_px, outline, empty)
            if frame.depth is not None:
                bin = await asyncio.to_thread(with_empty_depth, bin, frame.depth)
            if not request.patterned_floor:
                await asyncio.to_thread(require_empty, bin, picture)
            kept = {"descent": draft.bin.descent} if draft.bin else {}
            draft.bin, draft.hover = bin.model_copy(update=kept), None
        return self._describe()

    @command()
    async def set_descent(self, request: DescentStep) -> Calibration:
        """The heights between which the cup descends with the vacuum on."""
        async with self._edit(request) as draft:
            if not draft.bin:
                raise Refused("outline the bin first")
            descent = Descent(z_start_mm=request.z_start_mm, z_limit_mm=request.z_limit_mm)
            draft.bin, draft.descent_set, draft.hover = draft.bin.model_copy(update={"descent": descent}), True, None
            draft.bin.check_descent()
        return self._describe()

    @command()
    async def hover(self, request: Spot) -> Calibration:
        """Begin the hover check: `next` sends the robot over this spot, and does not let it descend."""
        async with self._edit(request) as draft:
            if not (bin := draft.bin) or not draft.descent_set:
                raise Refused("set the heights of the descent first")
            place_mm = bin.mapping.to_mm(request.pixel, bin.floor_z_mm)[0]
            if not bin.wall_distances_mm(place_mm).min() >= bin.margin_mm:
                raise InputError("the spot lies outside the bin's margin")
            live = self._station.calibration
            if live and live.mapping == bin.mapping:  # only the bin is new, so the drift correction still applies
                draft.bin = bin = bin.model_copy(update={"correction_mm": live.correction_mm})
            x_mm, y_mm = bin.within_margin(place_mm + bin.correction_mm).round(2).tolist()
            draft.hover = Hover(pixel=request.pixel, x_mm=x_mm, y_mm=y_mm, z_mm=bin.descent.z_start_mm)
        return self._describe()

    @command()
    async def cancel_hover(self, request: Step) -> Calibration:
        """End the hover check without a change. If an earlier calibration is live, picking resumes with it."""
        async with self._edit(request) as draft:
            draft.hover = None
        return self._describe()

    @command()
    async def confirm_calibration(self, request: Step) -> Calibration:
        """Say that the cup hovered over the spot. The draft goes live; `next` picks once the part has a length."""
        async with self._edit(request) as draft:
            if not draft.hover:
                raise Refused("do the hover check first")
            async with self._station.changing() as stored:
                stored.camera, stored.bin = draft.camera, draft.bin
                await self._teacher.aim_anew(stored)
            draft.hover = None
        return self._describe()

    @command()
    async def restart_calibration(self, request: Step) -> Calibration:
        """Throw the draft away, chessboard views included. The live calibration stays."""
        async with self._edit(request) as draft:
            draft.optics, draft.placement = Optics(), Placement()
            _drop_steps_after_lens(draft)
        return self._describe()

    @asynccontextmanager
    async def _edit(self, step: Step) -> AsyncIterator[Draft]:
        async with self._editing:
            if step.revision not in (None, self.draft.revision):
                raise Conflict("the calibration has been changed meanwhile; look at it again", self._describe())
            draft = self.draft.model_copy(update={"revision": self.draft.revision + 1})
            yield draft
            await self._state.put(self._key, draft.model_dump(mode="json"))
            self.draft = draft

    async def _frame(self) -> Frame:
        return await self._devices.frame(self._station.runner.settings.device)

    def _describe(self) -> Calibration:
        draft, bin, live = self.draft, self.draft.bin, self._station.calibration
        same = live and bin and live.model_dump(exclude=CHANGED_BY_DRIFT) == bin.model_dump(exclude=CHANGED_BY_DRIFT)
        return Calibration(
            live=live is not None,
            confirmed=bool(same and not draft.hover),
            needs_length=None if self._station.has_size(self._station.part) else self._station.part.name,
            outline=bin.outline if bin else None,
            margin_px=bin.margin_px().round(1).tolist() if bin else None,
            descent=bin.descent if bin else None,
            **{step: getattr(draft, step) for step in ("revision", "optics", "placement", "descent_set", "hover")},
        )


def _drop_steps_after_lens(draft: Draft) -> None:
    """The touched points stay, since the robot's work on them is still good, but they must be fitted again."""
    draft.placement = Placement(touches=draft.placement.touches)
    draft.bin, draft.descent_set, draft.hover = None, False, None


def _require_size(picture: Image, size_px: tuple[int, int]) -> None:
    if picture.shape[1::-1] != size_px:
        found, expected = size_of(picture), "{} x {}".format(*size_px)
        raise Refused(f"the picture is {found}, and the chessboard views are {expected}; start the calibration again")


def _add_view(optics: Optics, board: str, live: Image, photo: Path | None) -> Optics:
    picture = read_image(photo, upright=False) if photo else live
    if picture.shape != live.shape:
        raise InputError(f"the photo is {size_of(picture)}; expected one from this camera, of {size_of(live)}")
    if optics.views:
        _require_size(picture, optics.size_px)
        if board != optics.board:
            raise Refused(f"the earlier views are of a board of {optics.board}; start again to use another")
    if len(optics.views) >= MAX_VIEWS:
        raise Refused(f"there are {MAX_VIEWS} views, which is the limit; drop one first")
    if (corners := find_board(picture, parse_board(board))) is None:
        raise Refused(f"no board with {board} inner corners is in full view")
    if any(
        min(abs(view - corners).max(), abs(view[::-1] - corners).max()) < SAME_VIEW_PX
        for view in np.array(optics.views)
    ):
        raise Refused("this view is already there; move or tilt the board")
    return fit_optics(board, (picture.shape[1], picture.shape[0]), [*optics.views, corners.round(3).tolist()])
