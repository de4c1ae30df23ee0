"""The commands that manage a cell's models."""

import asyncio
import shutil

from cellsense.app.models import ModelList, Models
from cellsense.app.names import FolderName
from cellsense.app.runners.base import Runners
from cellsense.app.state import State
from cellsense.app.transfers import Download, Uploads
from cellsense.app.worker import Offload
from cellsense.core.commands import Conflict, Done, Message, Refused, command
from cellsense.inference.archives import pack
from cellsense.inference.checks import model_from_upload


class OfPipeline(Message):
    pipeline: str


class NamedModel(OfPipeline):
    name: FolderName


class SeenModel(NamedModel):
    revision: str | None = None
    """As `list` gave it. The command is refused if another model has taken the name since."""


class SeenLive(OfPipeline):
    active: str | None = None
    """The model that the caller saw live. The command is refused if another is."""
    part: str | None = None
    """The part that the caller means. The command is refused if another is in the bin."""


class Activation(SeenModel, SeenLive):
    pass


class Rollback(SeenLive):
    name: str | None = None
    """The model to go back to, as `list` gave it in `previous`. With this, a repeat changes nothing."""


class UploadedModel(NamedModel):
    upload: str
    """A zipped model folder, or one ONNX file to stand in for the live model's."""


class ModelCommands:
    def __init__(self, models: Models, runners: Runners, state: State, uploads: Uploads, offload: Offload) -> None:
        self._models, self._runners = models, runners
        self._state, self._uploads, self._offload = state, uploads, offload

    @command("viewer")
    async def list(self, request: OfPipeline) -> ModelList:
        """The models that a pipeline can run, with their cards."""
        return await self._models.listing(request.pipeline)

    @command()
    async def add(self, request: UploadedModel) -> ModelList:
        """Check an uploaded model and keep it. It does not go live until `activate`."""
        runner = self._runners[request.pipeline]
        self._models.require_new(runner.cls.kind, request.name)
        upload, scratch = self._uploads.path(request.upload), self._state.scratch()
        try:
            model = await self._offload(model_from_upload, upload, runner.model, scratch, request.name)
            await self._models.check(request.pipeline, model)
            await self._models.add(runner.cls.kind, request.name, model.folder)
        finally:
            await asyncio.to_thread(shutil.rmtree, scratch)
        return await self._models.listing(request.pipeline)

    @command()
    async def activate(self, request: Activation) -> ModelList:
        """Check and warm a model, then put it live between two samples. If it fails, the old one keeps running."""
        models, pipeline, name = self._models, request.pipeline, request.name
        async with models.lock:
            listing, history = await models.listing(pipeline), await models.history(pipeline)
            _require_same_model(request, listing)
            _require_same_live(request, name, listing)
            trained_for = models.user(pipeline).trained_for(name)
            if trained_for not in (None, listing.part) and request.part is None and name not in history:
                raise Conflict(
                    f"{name} was trained for {trained_for}, and {listing.part} is in the bin; "
                    f"switch to {trained_for} first, or name {listing.part} as `part`",
                    listing,
                )
            await models.put_live(pipeline, [*history, name])
        return await models.listing(pipeline)

    @command()
    async def rollback(self, request: Rollback) -> ModelList:
        """Go back to the model that was live before this one. Each part has a history of its own."""
        models, pipeline = self._models, request.pipeline
        async with models.lock:
            listing = await models.listing(pipeline)
            _require_same_live(request, request.name, listing)
            if request.name == listing.active:
                return listing
            if listing.previous is None:
                raise Refused(f"{listing.part or pipeline} has no earlier model to go back to")
            if request.name not in (None, listing.previous):
                raise Conflict(f"the model before {listing.active} is now {listing.previous}", listing)
            await models.put_live(pipeline, (await models.history(pipeline))[:-1])
        request.active, request.name = listing.active, listing.previous  # so that the log of changes names both
        return await models.listing(pipeline)

    @command()
    async def remove(self, request: SeenModel) -> Done:
        """Delete an added model that is not live and that nothing needs, with its `belongings`."""
        _require_same_model(request, await self._models.listing(request.pipeline))
        await self._models.remove(self._runners[request.pipeline].cls.kind, request.name)
        return Done()

    @command("viewer")
    async def download(self, request: NamedModel) -> Download:
        """The model's folder as a zip file, which another cell's `add` takes."""
        folder = self._models.find(request.pipeline, request.name).folder
        return Download(await asyncio.to_thread(pack, folder), "application/zip", f"{request.name}.zip")


def _require_same_model(seen: SeenModel, listing: ModelList) -> None:
    if any(model.name == seen.name and seen.revision not in (None, model.revision) for model in listing.models):
        raise Conflict(f"{seen.name} has been replaced by another model of that name", listing)


def _require_same_live(seen: SeenLive, wanted: str | None, listing: ModelList) -> None:
    """A repeat passes, since the model that it wants is live."""
    if seen.part not in (None, listing.part):
        raise Conflict(f"this is meant for {seen.part}, which is not the part in the bin; switch to it first", listing)
    if seen.active is not None and listing.active not in (seen.active, wanted):
        raise Conflict(f"{listing.active} has gone live in place of {seen.active} meanwhile", listing)
