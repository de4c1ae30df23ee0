"""The models that a cell can run, which one each pipeline does run, and the way back."""

import asyncio
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cellsense.app.files import move_durably
from cellsense.app.names import fits_a_folder
from cellsense.core.commands import Message, NotFound, Refused
from cellsense.core.errors import InputError
from cellsense.inference.assets import MODELS
from cellsense.inference.checks import check_model
from cellsense.inference.model import CARD_FILE, Card, Model
from cellsense.inference.pipeline import PipelineSettings
from cellsense.inference.registry import pipeline_class

if TYPE_CHECKING:
    from cellsense.app.cell import Cell

CHECK_TIMEOUT_S = 60.0
KEPT_HISTORY = 20


class ListedModel(Message):
    name: str
    origin: Literal["shipped", "added"]
    card: Card | None
    """Null if it cannot be read."""


class ModelList(Message):
    status: Literal["ok"] = "ok"
    active: str
    previous: str | None
    """What `rollback` goes back to."""
    models: list[ListedModel]


class Models:
    def __init__(self, cell: "Cell") -> None:
        self._cell = cell
        self._library = cell.state.folder / "models"
        self._changing = asyncio.Lock()
        self._configured_models: dict[tuple[str, str], Model] = {}

    async def starting_model(self, pipeline: str, settings: PipelineSettings) -> Model:
        configured = self._configured(settings)
        if not (history := await self._cell.state.get(f"models/{pipeline}")):
            return configured
        name = history[-1]
        try:
            return self._load(settings, name)
        except (InputError, NotFound):  # the pipeline reports the fault, and the operator can roll back
            return Model(self._library / settings.kind / name, name, Card(pipeline=settings.kind))

    def require_new(self, kind: str, name: str) -> None:
        runners = (runner for runner in self._cell.runners.values() if runner.cls.kind == kind)
        if any(name in self._folders(runner.settings) for runner in runners):
            raise Refused(f"there is already a {kind} model named {name!r}; choose another name")

    async def add(self, kind: str, name: str, folder: Path) -> None:
        """Copy a model folder into the library, whole or not at all."""
        self.require_new(kind, fits_a_folder(name))
        Model.load(folder, kind)
        draft = self._cell.state.scratch()
        try:
            await asyncio.to_thread(shutil.copytree, folder, draft, dirs_exist_ok=True)
            async with self._changing:
                self.require_new(kind, name)
                (self._library / kind).mkdir(parents=True, exist_ok=True)
                await asyncio.to_thread(move_durably, draft, self._library / kind / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    async def activate(self, pipeline: str, name: str) -> None:
        async with self._changing:
            history = await self._history(pipeline)
            await self._go_live(pipeline, history if history[-1] == name else [*history, name])

    async def rollback(self, pipeline: str) -> None:
        async with self._changing:
            if len(history := await self._history(pipeline)) < 2:
                raise Refused(f"{pipeline} has no earlier model to go back to")
            await self._go_live(pipeline, history[:-1])

    async def remove(self, kind: str, name: str) -> None:
        async with self._changing:
            if not (folder := self._library / kind / name).exists():
                raise NotFound(f"no {kind} model named {name!r} was added; shipped ones cannot be removed")
            for runner in self._cell.runners.values():
                if runner.model.folder == folder:
                    raise Refused(f"{name} is live on {runner.name}; activate another model first")
            gone = folder.replace(self._cell.state.scratch())
            await asyncio.to_thread(shutil.rmtree, gone)

    async def listing(self, pipeline: str) -> ModelList:
        settings, history = self._cell.runner(pipeline).settings, await self._history(pipeline)
        models = []
        for name, folder in self._folders(settings).items():
            try:
                card = Model.load(folder, settings.kind).card
            except InputError:
                card = None
            origin: Literal["shipped", "added"] = "added" if folder.is_relative_to(self._library) else "shipped"
            models.append(ListedModel(name=name, origin=origin, card=card))
        return ModelList(active=history[-1], previous=history[-2] if history[1:] else None, models=models)

    def find(self, pipeline: str, name: str) -> Model:
        return self._load(self._cell.runner(pipeline).settings, name)

    async def check(self, pipeline: str, model: Model) -> None:
        """Try it in another process, where a model that crashes or hangs harms nothing."""
        try:
            async with asyncio.timeout(CHECK_TIMEOUT_S):
                await self._cell.offload(check_model, model, self._cell.runner(pipeline).settings)
        except TimeoutError:
            raise InputError(f"{model.name} gave no answer within {CHECK_TIMEOUT_S:g} s") from None

    async def _go_live(self, pipeline: str, history: list[str]) -> None:
        runner, model = self._cell.runner(pipeline), self.find(pipeline, history[-1])
        await self.check(pipeline, model)
        old, swapped = runner.model, []
        try:
            for each in (runner, *runner.companions.values()):
                await each.swap(model)
                swapped.append(each)
            await self._cell.state.put(f"models/{pipeline}", history[-KEPT_HISTORY:])
        except Exception:
            for each in swapped:
                await each.swap(old)
            raise

    async def _history(self, pipeline: str) -> list[str]:
        """The live model last. Those that have been removed since are left out."""
        runner = self._cell.runner(pipeline)
        known, history = self._folders(runner.settings), list[str]()
        for name in await self._cell.state.get(f"models/{pipeline}", []):
            if name in known and history[-1:] != [name]:
                history.append(name)
        return history if history[-1:] == [runner.model.name] else [*history, runner.model.name]

    def _configured(self, settings: PipelineSettings) -> Model:
        """A user's folder is copied, so that training into it again changes neither a worker nor a recording."""
        key = settings.model or pipeline_class(settings.kind).default_model, settings.kind
        if key not in self._configured_models:
            model = Model.find(*key, self._cell.settings.onnx)
            if not model.folder.is_relative_to(MODELS):
                model = replace(model, folder=shutil.copytree(model.folder, self._cell.state.scratch() / model.name))
            self._configured_models[key] = model
        return self._configured_models[key]

    def _folders(self, settings: PipelineSettings) -> dict[str, Path]:
        shipped = sorted(card.parent for card in (MODELS / settings.kind).glob(f"*/{CARD_FILE}"))
        added = sorted((self._library / settings.kind).glob("*"), key=lambda folder: folder.stat().st_mtime)
        return {folder.name: folder for folder in [*shipped, self._configured(settings).folder, *added]}

    def _load(self, settings: PipelineSettings, name: str) -> Model:
        folders = self._folders(settings)
        if name not in folders:
            raise NotFound(f"there is no {settings.kind} model {name!r}; expected one of {', '.join(folders)}")
        return Model.load(folders[name], settings.kind, self._cell.settings.onnx)
