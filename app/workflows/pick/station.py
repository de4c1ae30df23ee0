"""What is set up at the cell: the live calibration and the parts. It is stored whole, and the pipeline is told."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field

from cellsense.app.names import FolderName
from cellsense.app.workflows.pick.attempts import AttemptLog
from cellsense.core.commands import Message
from cellsense.inference.pick.bin import Bin
from cellsense.inference.pick.pipeline import Setup
from cellsense.inference.pick.scorer import Head

if TYPE_CHECKING:
    from cellsense.app.runners.frames import FrameRunner

FIRST_PART = "default"


class PartFacts(Message):
    name: FolderName
    length_mm: Annotated[float, Field(ge=3, le=2000)] | None = None
    """The part's longest side. It sets the scale at which the model looks; by default that of the model's pictures."""
    height_mm: float = Field(0, ge=0, le=1000)
    """How high a part lies above the floor. It corrects aims until the robot reports contact heights."""
    new: bool = True
    """Whether the model has yet to learn this part, so that it starts with random picks."""


class Part(PartFacts):
    model: str
    head: Head | None = None


class Stored(BaseModel):
    camera: str = ""  # the source that the bin was calibrated with
    bin: Bin | None = None
    aimed_after_id: int = 0  # attempts up to here were aimed by an earlier calibration
    part: str = FIRST_PART
    coming_part: str | None = None  # while its model is being put live
    parts: dict[str, Part]


class Station:
    def __init__(self, runner: "FrameRunner") -> None:
        self.runner = runner
        self.cell = runner.cell
        self.log = AttemptLog(self.cell.state, runner.name, runner.settings.kept_attempts)
        self.stored = Stored(parts={FIRST_PART: Part(name=FIRST_PART, new=False, model=runner.model.name)})
        self.turn = asyncio.Lock()  # no pick is chosen while the set-up changes
        self._key = f"pick/{runner.name}/station"
        self._told: dict[str, object] = Setup().model_dump()

    async def load(self) -> None:
        if stored := await self.cell.state.get(self._key):
            self.stored = Stored.model_validate(stored)
        if coming := self.stored.coming_part:  # the daemon was killed in the middle of a switch
            went_live = self.stored.parts[coming].model == self.runner.model.name
            await self._update(part=coming if went_live else self.stored.part, coming_part=None)

    @property
    def camera(self) -> str:
        return str(self.cell.devices[self.runner.settings.device].details.get("source", ""))

    @property
    def bin(self) -> Bin | None:
        """A calibration holds only for the camera that it was made with."""
        return self.stored.bin if self.stored.camera == self.camera else None

    @property
    def part(self) -> Part:
        return self.stored.parts[self.stored.part]

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[Stored]:
        """Edit a copy, which counts once it is on the disk. Replace its parts and bin; do not edit those."""
        async with self.turn:
            await self._adopt_live_model()
            draft = self.stored.model_copy(update={"parts": dict(self.stored.parts)})
            yield draft
            await self._store(draft)

    async def activate_model_of(self, part: Part) -> None:
        """Call this while `changing`. Without the note, a kill would hand the new part's model to the old part."""
        await self._update(coming_part=part.name)
        try:
            await self.cell.models.activate(self.runner.name, part.model)
        except Exception:
            await self._update(coming_part=None)
            raise

    async def tell_pipeline(self) -> None:
        """Call this holding `turn`."""
        await self._adopt_live_model()
        part = self.part
        setup = Setup(bin=self.bin, part_length_mm=part.length_mm, part_height_mm=part.height_mm, head=part.head)
        if setup.model_dump() != self._told:
            await self.runner.call("configure", setup)
            self._told = setup.model_dump()

    async def _adopt_live_model(self) -> None:
        """A model that an operator has activated becomes the current part's."""
        if (model := self.runner.model.name) != self.part.model:
            part = self.part.model_copy(update={"model": model, "head": None})
            await self._update(parts=self.stored.parts | {part.name: part})

    async def _update(self, **changes: object) -> None:
        await self._store(self.stored.model_copy(update=changes))

    async def _store(self, stored: Stored) -> None:
        await self.cell.state.put(self._key, stored.model_dump(mode="json"))
        self.stored = stored
