"""Collecting frames and labelling them, for a model of the user's own subject."""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from cellsense.app.transfers import Download
from cellsense.app.workflows import base
from cellsense.app.workflows.points import exchange
from cellsense.app.workflows.points.messages import (
    Added,
    Collection,
    FrameDetail,
    FrameId,
    FrameLabels,
    FrameState,
    FrameSummary,
    NewFrames,
    Offer,
    PointNames,
    Skipped,
)
from cellsense.app.workflows.points.store import SCHEMA, Store, StoredFrame, marks_named
from cellsense.core.commands import Done, Empty, Refused, command
from cellsense.core.errors import InputError
from cellsense.inference.points.sampling import worth_labelling

CHECK_EVERY_S = 0.5
LEFT_TO_THE_CAMERA_S = 0.05  # between stored frames, so that live tracking keeps most of the worker


class Workflow(base.Workflow):
    schema = SCHEMA

    @cached_property
    def _store(self) -> Store:
        return Store(self.cell.state, self.name, self.folder / "frames")

    async def start(self) -> None:
        self._changing = asyncio.Lock()  # a sweep must not see pictures whose rows are still to come
        self._suggested_by: str | None = None
        await self._store.sweep()

    async def run(self) -> None:
        """Show the waiting frames to each model that goes live."""
        while True:
            if self._suggested_by != (model := self.runner.model.name) and not self.runner.fault:
                self._suggested_by = model
                for frame in await self._store.unseen_by(model):
                    await self._suggest(frame)
                    await asyncio.sleep(LEFT_TO_THE_CAMERA_S)
            await asyncio.sleep(CHECK_EVERY_S)

    def health(self) -> dict[str, Any]:
        credits = self.runner.model.card.data
        return {"simulated_model": bool(credits) and all(credit.simulated for credit in credits)}

    async def training_data(self, folder: Path) -> list[Path]:
        async with self._changing:
            frames, names = await self._store.frames(), await self._names()
            if not any(frame.state(names) == "done" for frame in frames):
                return []
            await self.cell.offload(exchange.write_dataset, frames, names, self._store.pictures, folder / "labels")
        return [folder / "labels"]

    @command("viewer")
    async def frames(self, request: Empty) -> Collection:
        """The points' names and every stored frame."""
        names = await self._names()
        return Collection(names=names, frames=[self._summary(frame, names) for frame in await self._store.frames()])

    @command("viewer")
    async def frame(self, request: FrameId) -> FrameDetail:
        """A frame's labels so far, and what the live model suggests."""
        frame, names = await self._store.frame(request.id), await self._names()
        if frame.state(names) != "done" and frame.suggested_by != self.runner.model.name:
            await self._suggest(frame)
            frame = await self._store.frame(request.id)
        return FrameDetail(
            **self._summary(frame, names).model_dump(),
            width=frame.width,
            height=frame.height,
            points=marks_named(frame.points, names),
            suggested=marks_named(frame.suggested, names),
        )

    @command("viewer")
    async def picture(self, request: FrameId) -> Download:
        """A stored frame as a JPEG."""
        return Download(self._store.pictures / (await self._store.frame(request.id)).file, "image/jpeg")

    @command("viewer")
    async def offer(self, request: Skipped) -> Offer:
        """The frame to label next: the model doubts it, and it differs from those that are done."""
        frames, names, skipped = await self._store.frames(), await self._names(), set(request.skip)
        done = {frame.id: frame.thumbnail for frame in frames if frame.state(names) == "done"}
        if not (waiting := [frame for frame in frames if frame.id not in done and frame.id not in skipped]):
            return Offer(id=None)
        doubts = [1.0 if frame.doubt is None else frame.doubt for frame in waiting]
        worth = await asyncio.to_thread(worth_labelling, [f.thumbnail for f in waiting], doubts, list(done.values()))
        return Offer(id=waiting[worth.argmax()].id)

    @command("viewer")
    async def export(self, request: Empty) -> Download:
        """A zipped folder of the frames, with COCO keypoints for those that are done."""
        async with self._changing:
            frames, names, scratch = await self._store.frames(), await self._names(), self.cell.state.scratch()
            archive = scratch / f"{self.name}-labels.zip"
            await self.cell.offload(exchange.write_archive, frames, names, self._store.pictures, archive)
        return Download(archive, "application/zip", archive.name, scratch)

    @command()
    async def capture(self, request: Empty) -> Added:
        """Store the camera's next picture."""
        image, source = (await self.cell.frame(self.settings.device)).image, time.strftime("camera %Y-%m-%d %H:%M:%S")
        async with self._adding():
            frame = await asyncio.to_thread(exchange.keep_picture, self._store.pictures, image, source)
            return await self._add([frame], None)

    @command()
    async def add_frames(self, request: NewFrames) -> Added:
        """Store uploaded pictures, frames spread over uploaded videos, and COCO keypoints. All or none."""
        uploads, scratch = [self.cell.uploads.path(upload) for upload in request.uploads], self.cell.state.scratch()
        async with self._adding():
            try:
                job = uploads, request.per_video, scratch, self._store.pictures
                return await self._add(*await self.cell.offload(exchange.take_files, *job))
            finally:
                await asyncio.to_thread(shutil.rmtree, scratch)

    @command()
    async def remove_frame(self, request: FrameId) -> Done:
        """Forget a frame and its labels."""
        async with self._changing:
            await self._store.remove(await self._store.frame(request.id))
        return Done()

    @command()
    async def name_points(self, request: PointNames) -> Done:
        """Say which points are labelled. A point that is taken off the list has its labels again when it returns."""
        if len(set(request.renamed.values()) & set(request.names)) < len(request.renamed):
            raise InputError("renamed: expected a different one of the names for each renamed point")
        await self._store.rename(request.names, request.renamed)
        return Done()

    @command(logged=False)
    async def draft(self, request: FrameLabels) -> Done:
        """Keep a frame's labels so far. Nothing trains on them until they are confirmed."""
        return await self._label(request, "draft")

    @command()
    async def confirm(self, request: FrameLabels) -> Done:
        """Keep a frame's labels as true. Each point must be placed, or marked as hidden."""
        return await self._label(request, "done")

    async def _label(self, request: FrameLabels, stage: FrameState) -> Done:
        frame, names = await self._store.frame(request.id), await self._names()
        if not names:
            raise Refused("name the points first")
        for name, mark in request.points.items():
            if name not in names:
                raise InputError(f"there is no point {name!r}; expected one of {', '.join(names)}")
            if mark.visible and not (-1 <= (mark.x or 0) <= frame.width and -1 <= (mark.y or 0) <= frame.height):
                raise InputError(f"{name} is outside the {frame.width} x {frame.height} picture; mark it as hidden")
        if stage == "done" and (missing := [name for name in names if name not in request.points]):
            raise InputError(f"place or hide {', '.join(missing)} first")
        await self._store.label(frame, names, request.points, stage)
        return Done()

    @asynccontextmanager
    async def _adding(self) -> AsyncIterator[None]:
        """Frames that are refused leave no pictures behind."""
        async with self._changing:
            try:
                yield
            except Exception:
                await self._store.sweep()
                raise

    async def _add(self, frames: list[StoredFrame], names: list[str] | None) -> Added:
        own = await self._names()
        if names and set(names) != set(own) and any(marks_named(f.points, own) for f in await self._store.frames()):
            raise Refused(
                f"the file names the points {', '.join(names)}, but the stored labels are of {', '.join(own)}"
            )
        added = await self._store.add(frames, names)
        self._suggested_by = None
        return added

    async def _suggest(self, frame: StoredFrame) -> None:
        with suppress(Refused, InputError):  # labelling needs no model, and the frame may have been removed since
            answer = await self.runner.run(exchange.suggestion, self._store.pictures / frame.file)
            await self._store.suggest(frame.id, *answer)

    async def _names(self) -> list[str]:
        """Until the user has chosen or used any, the live model's."""
        return await self._store.names() or self.runner.model.card.parameters.get("names", [])

    def _summary(self, frame: StoredFrame, names: list[str]) -> FrameSummary:
        doubt = frame.doubt if frame.suggested_by == self.runner.model.name else None
        return FrameSummary(id=frame.id, source=frame.source, state=frame.state(names), doubt=doubt)
