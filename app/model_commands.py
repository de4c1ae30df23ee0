"""The commands that manage a cell's models."""

import asyncio
import shutil
from typing import TYPE_CHECKING

from cellsense.app.models import ModelList
from cellsense.app.names import FolderName
from cellsense.app.transfers import Download
from cellsense.core.commands import Done, Message, command
from cellsense.inference.archives import pack
from cellsense.inference.checks import model_from_upload

if TYPE_CHECKING:
    from cellsense.app.cell import Cell


class OfPipeline(Message):
    pipeline: str


class NamedModel(OfPipeline):
    name: FolderName


class UploadedModel(NamedModel):
    upload: str
    """A zipped model folder, or one ONNX file to stand in for the live model's."""


class ModelCommands:
    def __init__(self, cell: "Cell") -> None:
        self._cell = cell

    @command("viewer")
    async def list(self, request: OfPipeline) -> ModelList:
        """The models that a pipeline can run, with their cards."""
        return await self._cell.models.listing(request.pipeline)

    @command()
    async def add(self, request: UploadedModel) -> ModelList:
        """Check an uploaded model and keep it. It does not go live until `activate`."""
        cell, runner = self._cell, self._cell.runner(request.pipeline)
        cell.models.require_new(runner.cls.kind, request.name)
        upload, scratch = cell.uploads.path(request.upload), cell.state.scratch()
        try:
            model = await cell.offload(model_from_upload, upload, runner.model, scratch, request.name)
            await cell.models.check(request.pipeline, model)
            await cell.models.add(runner.cls.kind, request.name, model.folder)
        finally:
            await asyncio.to_thread(shutil.rmtree, scratch)
        return await cell.models.listing(request.pipeline)

    @command()
    async def activate(self, request: NamedModel) -> ModelList:
        """Check and warm a model, then put it live between two samples. If it fails, the old one keeps running."""
        await self._cell.models.activate(request.pipeline, request.name)
        return await self._cell.models.listing(request.pipeline)

    @command()
    async def rollback(self, request: OfPipeline) -> ModelList:
        """Go back to the model that was live before this one."""
        await self._cell.models.rollback(request.pipeline)
        return await self._cell.models.listing(request.pipeline)

    @command()
    async def remove(self, request: NamedModel) -> Done:
        """Delete an added model that is not live."""
        await self._cell.models.remove(self._cell.runner(request.pipeline).cls.kind, request.name)
        return Done()

    @command("viewer")
    async def download(self, request: NamedModel) -> Download:
        """The model's folder as a zip file, which another cell's `add` takes."""
        folder = self._cell.models.find(request.pipeline, request.name).folder
        return Download(await asyncio.to_thread(pack, folder), "application/zip", f"{request.name}.zip")
