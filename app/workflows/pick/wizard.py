"""The calibration wizard's commands. Nothing goes live before the last step."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np

from cellsense.app.devices import Devices
from cellsense.app.state import State
from cellsense.app.transfers import Uploads
from cellsense.app.worker import Offload
from cellsense.app.workflows.pick.draft import (
    MAX_VIEWS,
    Draft,
    Optics,
    Placement,
    Touches,
    draw_bin,
    fit_optics,
    hover_over,
    place_camera,
    require_empty,
)
from cellsense.app.workflows.pick.station import Station
from cellsense.app.workflows.pick.survey import SurveyStore, fit_survey
from cellsense.app.workflows.pick.teacher import Teacher
from cellsense.app.workflows.pick.wizard_messages import (
    BoardView,
    Calibration,
    DescentStep,
    LensFile,
    OutlineStep,
    Spot,
    Step,
    TouchesStep,
    ViewNumber,
)
from cellsense.core.commands import Conflict, Empty, NotFound, Refused, command
from cellsense.core.errors import InputError
from cellsense.drivers.samples import Frame, Image
from cellsense.inference.calibration.files import read_lens, require_size
from cellsense.inference.calibration.lens import Lens
from cellsense.inference.calibration.targets import find_board, parse_board
from cellsense.inference.pick.bin import Bin, Descent, Outline, Pixel
from cellsense.inference.pick.depth_floor import with_empty_depth
from cellsense.inference.pick.watch import keep_picture
from cellsense.inference.pictures import read_image, size_of

SAME_VIEW_PX = 8
CHANGED_BY_DRIFT = {"correction_mm"}  # a live calibration may differ from its draft in this
SHOWN_AS_THEY_ARE = ("revision", "optics", "placement", "touched", "descent_set", "hover")


class Wizard:
    def __init__(
        self,
        station: Station,
        teacher: Teacher,
        surveys: SurveyStore,
        state: State,
        devices: Devices,
        uploads: Uploads,
        offload: Offload,
    ) -> None:
        self._station, self._teacher, self._surveys = station, teacher, surveys
        self._state, self._devices, self._uploads, self._offload = state, devices, uploads, offload
        self._key = f"pick/{station.runner.name}/draft"
        self._editing = asyncio.Lock()
        self.draft = Draft(camera=station.camera)

    async def load(self) -> None:
        if (stored := await self._state.get(self._key)) and stored["camera"] == self._station.camera:
            self.draft = Draft.model_validate(stored)

    async def same_camera(self, old_source: str) -> None:
        """What was drafted under the camera's former address holds for the present one."""
        await self._surveys.same_camera(old_source)
        stored = await self._state.get(self._key)
        if stored and stored["camera"] == old_source:
            async with self._editing:
                draft = Draft.model_validate(stored | {"camera": self._station.camera})
                await self._state.put(self._key, draft.model_dump(mode="json"))
                self.draft = draft

    @command("viewer")
    async def calibration(self, request: Empty) -> Calibration:
        """How far the calibration has come."""
        return self.describe()

    @command()
    async def capture_board(self, request: BoardView) -> Calibration:
        """Add a view of a chessboard. From the fifth on, the lens is fitted."""
        board = "{}x{}".format(*parse_board(request.board))
        async with self.edit(request) as draft:
            photo = self._uploads.path(request.upload) if request.upload else None
            live = await self._frame()
            draft.optics = await self._offload(_add_view, draft.optics, board, live.image, photo)
            _drop_steps_after_lens(draft)
        return self.describe()

    @command()
    async def drop_board(self, request: ViewNumber) -> Calibration:
        """Take a poor view out of the lens's fit."""
        async with self.edit(request) as draft:
            optics = draft.optics
            if request.index >= len(optics.views):
                raise NotFound(f"there is no view {request.index}")
            views = optics.views[: request.index] + optics.views[request.index + 1 :]
            draft.optics = await self._offload(fit_optics, optics.board, optics.size_px, views)
            _drop_steps_after_lens(draft)
        return self.describe()

    @command()
    async def import_lens(self, request: LensFile) -> Calibration:
        """Take the lens from a file, in place of chessboard views. The fit of a robot's poses keeps it too."""
        async with self.edit(request) as draft, self._surveys.changing() as survey:
            survey.given_lens = await self._read_lens(request.upload) if request.upload else None
            if survey.visits:
                survey.hand_eye, survey.findings = await self._offload(fit_survey, survey)
            if lens := survey.given_lens:
                draft.optics = Optics(lens=lens, size_px=(lens.width, lens.height))
                _drop_steps_after_lens(draft)
            elif draft.optics.lens and not draft.optics.views:
                draft.optics = Optics()
                _drop_steps_after_lens(draft)
        return self.describe()

    @command()
    async def set_touches(self, request: TouchesStep) -> Calibration:
        """Fit the camera's place to points that the cup has touched on the floor and on the rim."""
        async with self.edit(request) as draft:
            if not draft.optics.lens:
                raise Refused("calibrate the lens first")
            touches = Touches(floor=request.floor, rim=request.rim)
            fitted = draft.placement.mapping and not draft.placement.levels
            if not (fitted and touches == draft.placement.touches):
                draft.placement = await asyncio.to_thread(place_camera, touches, draft.optics.lens)
                draft.drop_bin()
        return self.describe()

    @command()
    async def set_bin(self, request: OutlineStep) -> Calibration:
        """Outline the bin. It must be empty and in full view: this picture is what later ones are compared with."""
        async with self.edit(request) as draft:
            outline = Outline(**request.model_dump(include=set(Outline.model_fields)))
            bin = await self.outline_bin(draft, outline, request.patterned_floor)
            kept = {"descent": draft.bin.descent} if draft.bin else {}
            draft.bin, draft.hover = bin.model_copy(update=kept), None
        return self.describe()

    @command()
    async def set_descent(self, request: DescentStep) -> Calibration:
        """The heights between which the cup descends with the vacuum on."""
        async with self.edit(request) as draft:
            if not draft.bin:
                raise Refused("outline the bin first")
            descent = Descent(z_start_mm=request.z_start_mm, z_limit_mm=request.z_limit_mm)
            draft.bin, draft.descent_set, draft.hover = draft.bin.model_copy(update={"descent": descent}), True, None
            draft.bin.check_descent()
        return self.describe()

    @command()
    async def hover(self, request: Spot) -> Calibration:
        """Begin the hover check: `next` sends the robot over this spot, and does not let it descend."""
        async with self.edit(request) as draft:
            if not (bin := draft.bin) or not draft.descent_set:
                raise Refused("set the heights of the descent first")
            self.begin_hover(draft, bin, request.pixel)
        return self.describe()

    def begin_hover(self, draft: Draft, bin: Bin, pixel: Pixel) -> None:
        live = self._station.calibration
        if live and live.mapping == bin.mapping:  # only the bin is new, so the drift correction still applies
            bin = bin.model_copy(update={"correction_mm": live.correction_mm})
        draft.bin, draft.descent_set, draft.hover = bin, True, hover_over(bin, pixel)

    @command()
    async def cancel_hover(self, request: Step) -> Calibration:
        """End the hover check without a change. If an earlier calibration is live, picking resumes with it."""
        async with self.edit(request) as draft:
            draft.hover = None
        return self.describe()

    @command()
    async def confirm_calibration(self, request: Step) -> Calibration:
        """Say that the cup hovered over the spot. The draft goes live; `next` picks once the part has a length."""
        async with self.edit(request) as draft:
            if not draft.hover:
                raise Refused("do the hover check first")
            live = self._station.calibration
            async with self._station.changing() as stored:
                stored.camera, stored.bin = draft.camera, draft.bin
                await self._teacher.aim_anew(stored)
            if not draft.placement.levels and draft.placement.mapping != (live and live.mapping):
                async with self._surveys.changing() as survey:
                    survey.by_hand = draft.placement.mapping
            draft.hover = None
        return self.describe()

    @command()
    async def restart_calibration(self, request: Step) -> Calibration:
        """Throw the draft away, chessboard views included. The live calibration and the camera's poses stay."""
        async with self.edit(request) as draft:
            draft.optics, draft.placement, draft.touched = Optics(), Placement(), {}
            _drop_steps_after_lens(draft)
        return self.describe()

    async def outline_bin(self, draft: Draft, outline: Outline, patterned_floor: bool) -> Bin:
        """The bin that the live picture shows empty."""
        if not (mapping := (placement := draft.placement).mapping):
            raise Refused("touch the floor and the rim first")
        frame = await self._frame()
        _require_size(frame.image, mapping.size_px)
        empty = await asyncio.to_thread(keep_picture, frame.image)
        heights = placement.levels or placement.touches
        bin = await self._offload(draw_bin, mapping, heights, mapping.size_px, outline, empty)
        (await self._surveys.read()).require_certain_in(bin)
        if frame.depth is not None:
            bin = await asyncio.to_thread(with_empty_depth, bin, frame.depth)
        if not patterned_floor:
            await asyncio.to_thread(require_empty, bin, frame.image)
        return bin

    @asynccontextmanager
    async def edit(self, step: Step) -> AsyncIterator[Draft]:
        async with self._editing:
            if step.revision not in (None, self.draft.revision):
                raise Conflict("the calibration has been changed meanwhile; look at it again", self.describe())
            draft = self.draft.model_copy(update={"revision": self.draft.revision + 1})
            yield draft
            await self._state.put(self._key, draft.model_dump(mode="json"))
            self.draft = draft

    async def _read_lens(self, upload: str) -> Lens:
        lens = await asyncio.to_thread(read_lens, self._uploads.path(upload))
        height, width = (await self._frame()).image.shape[:2]
        require_size(lens, (width, height))
        return lens

    async def _frame(self) -> Frame:
        return await self._devices.frame(self._station.runner.settings.device)

    def describe(self) -> Calibration:
        draft, bin, live = self.draft, self.draft.bin, self._station.calibration
        same = live and bin and live.model_dump(exclude=CHANGED_BY_DRIFT) == bin.model_dump(exclude=CHANGED_BY_DRIFT)
        return Calibration(
            live=live is not None,
            confirmed=bool(same and not draft.hover),
            needs_length=None if self._station.has_size(self._station.part) else self._station.part.name,
            outline=bin.outline if bin else None,
            margin_px=bin.margin_px().round(1).tolist() if bin else None,
            descent=bin.descent if bin else None,
            **{step: getattr(draft, step) for step in SHOWN_AS_THEY_ARE},
        )


def _drop_steps_after_lens(draft: Draft) -> None:
    """The touched points stay, since the robot's work on them is still good, but they must be fitted again."""
    draft.placement = Placement(touches=draft.placement.touches)
    draft.drop_bin()


def _require_size(picture: Image, size_px: tuple[int, int]) -> None:
    if picture.shape[1::-1] != size_px:
        found, expected = size_of(picture), "{} x {}".format(*size_px)
        raise Refused(f"the picture is {found}, and the lens was fitted at {expected}; start the calibration again")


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
