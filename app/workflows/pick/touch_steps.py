"""The commands that place a bin before a calibrated camera: from a robot's touches, with nothing clicked."""

from typing import Literal

import numpy as np
from pydantic import Field

from cellsense.app.workflows.pick.draft import MAX_CORNERS, Draft, corners_px, levels_of, share_camera
from cellsense.app.workflows.pick.pose_steps import Angle
from cellsense.app.workflows.pick.survey import SurveyStore
from cellsense.app.workflows.pick.wizard import Wizard
from cellsense.app.workflows.pick.wizard_messages import Calibration, Step
from cellsense.core.commands import Done, Message, Refused, command
from cellsense.core.errors import InputError
from cellsense.inference.calibration.lens import Points
from cellsense.inference.calibration.poses import Notation, matrices
from cellsense.inference.pick.bin import Millimetres, Outline


class TouchReport(Message):
    """Where the cup's tip is in the robot's base frame."""

    point: int = Field(ge=0, le=MAX_CORNERS)
    """0 is anywhere on the floor. From 1 on, they are the rim's inner corners, on top and in order round the bin."""
    x_mm: Millimetres
    y_mm: Millimetres
    z_mm: Millimetres


class TouchReceipt(Message):
    status: Literal["ok"] = "ok"
    corners: int


class HeightsStep(Step):
    """What is not given comes from the robot's touches."""

    floor_z_mm: Millimetres | None = None
    rim_z_mm: Millimetres | None = None


class Finish(Message):
    """With the pose at which the robot asks `next`, if it carries the camera."""

    tool_radius_mm: float = Field(gt=0, le=500)
    """Of the widest part of the tool that enters the bin."""
    x_mm: Millimetres | None = None
    y_mm: Millimetres | None = None
    z_mm: Millimetres | None = None
    rx: Angle | None = None
    ry: Angle | None = None
    rz: Angle | None = None
    rotation: Notation | None = None
    """By default, as in `report_pose`."""
    clearance_mm: float = Field(5, ge=0, le=500)
    patterned_floor: bool = False
    """The bin is empty, though holes, ribs or print on its floor look like parts."""

    def tool(self, usual: Notation) -> Points | None:
        pose = [each for each in (self.x_mm, self.y_mm, self.z_mm, self.rx, self.ry, self.rz) if each is not None]
        if 0 < len(pose) < 6:
            raise InputError("give all of x_mm, y_mm, z_mm, rx, ry and rz, or none")
        return matrices(pose, self.rotation or usual) if pose else None


class TouchSteps:
    def __init__(self, wizard: Wizard, surveys: SurveyStore) -> None:
        self._wizard, self._surveys = wizard, surveys

    @command("controller")
    async def report_touch(self, request: TouchReport) -> TouchReceipt:
        """The cup touches the bin's floor, or a corner of its rim. A point that is reported again is replaced."""
        async with self._wizard.edit(Step()) as draft:
            draft.touched = draft.touched | {request.point: (request.x_mm, request.y_mm, request.z_mm)}
        return TouchReceipt(corners=len(draft.touched.keys() - {0}))

    @command()
    async def use_camera(self, request: HeightsStep) -> Calibration:
        """Take lens and camera pose from the robot's poses, or from another bin. `set_bin` comes next."""
        async with self._wizard.edit(request) as draft:
            levels = levels_of(draft.touched, request.floor_z_mm, request.rim_z_mm)
            share_camera(draft, (await self._surveys.read()).mapping(tool=None), levels)
        return self._wizard.describe()

    @command("controller")
    async def finish_calibration(self, request: Finish) -> Done:
        """The bin is empty and in full view. Outline it by the touches, and begin the hover check over its middle."""
        try:
            async with self._wizard.edit(Step()) as draft:
                await self._finish(draft, request)
        except (Refused, InputError) as error:
            self._surveys.note_refusal(str(error))  # a robot gets only a number
            raise
        self._surveys.note_refusal(None)
        return Done()

    async def _finish(self, draft: Draft, request: Finish) -> None:
        survey = await self._surveys.read()
        mapping = survey.mapping(request.tool(survey.notation))
        share_camera(draft, mapping, levels_of(draft.touched))
        margins = request.model_dump(include={"tool_radius_mm", "clearance_mm"})
        outline = Outline(rim_px=corners_px(draft.touched, mapping), **margins)
        bin = await self._wizard.outline_bin(draft, outline, request.patterned_floor)
        middle_px = np.round(mapping.to_pixels(bin.centre_mm, bin.floor_z_mm)[0], 1).tolist()
        self._wizard.begin_hover(draft, bin, middle_px)
