"""The commands that teach a part from one picture, so that only matching parts are picked, each with its full angle."""

import asyncio
import secrets
from typing import Annotated

from pydantic import Field

from cellsense.app.devices import Devices
from cellsense.app.transfers import Download
from cellsense.app.worker import Offload
from cellsense.app.workflows.pick.parts import Named, PartCommands, Parts, SeenPart, revise
from cellsense.app.workflows.pick.station import Station, Taught
from cellsense.core.commands import Empty, Message, NotFound, Refused, command
from cellsense.drivers.jpeg import to_jpeg
from cellsense.drivers.samples import Image
from cellsense.inference.pick.bin import Pixel
from cellsense.inference.pick.matching import Doubt, Matcher
from cellsense.inference.pick.teaching import teach
from cellsense.inference.pick.template import MAX_POINTS, MAX_SYMMETRY, Template

KEPT_STILLS = 4
STILL_QUALITY = 95
StillId = Annotated[str, Field(max_length=32)]


class Still(Message):
    still: StillId


class Teaching(SeenPart):
    still: StillId | None = None
    """The picture that was outlined, as `take_still` named it. By default, the live one."""
    outline_px: list[Pixel] = Field(min_length=3, max_length=MAX_POINTS)
    """Corners in order around one part that lies free and right side up."""
    grip_px: Pixel
    symmetry: int = Field(1, ge=0, le=MAX_SYMMETRY)
    """How often in a full turn the part counts as lying the same way: 1 for never again, 0 for a round part."""


class TaughtPart(Message):
    revision: int
    taught: Taught | None


class Trial(Named):
    still: StillId | None = None
    """By default, the live picture."""


class Found(Message):
    grip_px: tuple[float, float]
    centre_px: tuple[float, float]
    angle_deg: float | None
    score: float
    outline_px: list[tuple[float, float]]
    doubt: Doubt | None
    """Why it would not be picked."""


class Matches(Message):
    matches: list[Found]


class TemplateCommands:
    def __init__(self, station: Station, parts: PartCommands, devices: Devices, offload: Offload) -> None:
        self._station, self._parts, self._devices, self._offload = station, parts, devices, offload
        self._stills: dict[str, Image] = {}

    @command()
    async def take_still(self, request: Empty) -> Still:
        """Keep the camera's next picture for a while, to outline a part in it."""
        name, picture = secrets.token_hex(8), await self._picture(None)
        self._stills = dict([*self._stills.items(), (name, picture)][-KEPT_STILLS:])
        return Still(still=name)

    @command("viewer")
    async def still(self, request: Still) -> Download:
        """A picture that `take_still` kept, at the camera's full size."""
        picture = await self._picture(request.still)
        return Download(await asyncio.to_thread(to_jpeg, picture, STILL_QUALITY), "image/jpeg")

    @command()
    async def teach_part(self, request: Teaching) -> Parts:
        """From now on, pick only what looks like the outlined part and lies right side up, and grip it there."""
        self._parts.find(request.name)
        picture = await self._picture(request.still)
        template = await self._offload(teach, picture, request.outline_px, request.grip_px, request.symmetry)
        size_px, bin = (picture.shape[1], picture.shape[0]), self._station.calibration
        px_per_mm = bin.px_per_mm if bin and bin.size_px == size_px else None
        taught = Taught(template=template, camera=self._station.camera, size_px=size_px, px_per_mm=px_per_mm)
        return await self._store(request, taught)

    @command()
    async def forget_template(self, request: SeenPart) -> Parts:
        """Undo `teach_part`: the model chooses the spots again, on whatever lies in the bin."""
        return await self._store(request, None)

    @command("viewer")
    async def template(self, request: Named) -> TaughtPart:
        """What `teach_part` has kept of a part."""
        part = self._parts.find(request.name)
        return TaughtPart(revision=part.revision, taught=part.taught)

    @command("viewer")
    async def matches(self, request: Trial) -> Matches:
        """Try a taught part on a picture: all that resembles it, and why some of that would not be picked."""
        if not (taught := self._parts.find(request.name).taught):
            raise Refused(f"{request.name} has not been taught; outline it first")
        picture, scale = await self._picture(request.still), self._station.scale_of(taught)
        if scale is None:
            raise Refused(f"{request.name} was taught with another camera or picture size; teach it again")
        return await self._offload(_matches, taught.template, scale, picture)

    async def _store(self, seen: SeenPart, taught: Taught | None) -> Parts:
        async with self._station.changing() as stored:
            part = self._parts.find(seen.name)
            if part.taught != taught:
                self._parts.require_unchanged(seen)
                revise(stored, part.model_copy(update={"taught": taught}))
        return self._parts.listing()

    async def _picture(self, still: str | None) -> Image:
        if still is None:
            return (await self._devices.frame(self._station.runner.settings.device)).image
        if still not in self._stills:
            raise NotFound("that picture is no longer kept; take another")
        return self._stills[still]


def _matches(template: Template, scale: float, picture: Image) -> Matches:
    found = [
        Found(
            grip_px=match.grip_px.round(1).tolist(),
            centre_px=match.centre_px.round(1).tolist(),
            angle_deg=None if match.angle_deg is None else round(match.angle_deg, 1) % 360,
            score=round(match.score, 3),
            outline_px=match.outline_px.round(1).tolist(),
            doubt=match.doubt,
        )
        for match in Matcher(template, scale).examine(picture)
    ]
    return Matches(matches=found)
