"""The library of models, each pipeline's live model, and its history for rolling back."""

import asyncio
import shutil
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, count, groupby
from pathlib import Path
from typing import Literal, TypeVar

from cellsense.app.files import move_durably
from cellsense.app.hub import Hub
from cellsense.app.model_users import ModelUser
from cellsense.app.names import fits_a_folder
from cellsense.app.runners.base import Runner, Runners
from cellsense.app.state import State
from cellsense.app.worker import Offload
from cellsense.core.assets import MODELS
from cellsense.core.commands import Message, NotFound, Refused
from cellsense.core.errors import InputError
from cellsense.inference.checks import check_model
from cellsense.inference.model import CARD_FILE, Card, Model, Runtime
from cellsense.inference.pipeline import PipelineSettings
from cellsense.inference.registry import pipeline_class

T = TypeVar("T")

CHECK_TIMEOUT_S = 60.0
KEPT_HISTORY = 20
NUMBERED_NAME_LETTERS = 48  # leaves room for the number, in any script


class ListedModel(Message):
    name: str
    origin: Literal["shipped", "added"]
    card: Card | None
    """Null if it cannot be read."""
    revision: str
    """Tells this model from an earlier one of the same name."""
    trained_for: str | None
    """The part that a job trained it for."""
    needed_by: list[str]
    """What cannot work without it, in words."""
    belongings: list[str]
    """What is removed with it, in words."""

    long_only = ("revision", "trained_for", "needed_by", "belongings")


class ModelList(Message):
    status: Literal["ok"] = "ok"
    active: str
    previous: str | None
    """What `rollback` goes back to."""
    part: str | None
    """The part that `active` and `previous` belong to, if the pipeline has parts."""
    models: list[ListedModel]

    long_only = ("part",)


class Models:
    def __init__(self, runtime: Runtime, state: State, hub: Hub, runners: Runners, offload: Offload) -> None:
        self._runtime, self._state, self._hub, self._runners, self._offload = runtime, state, hub, runners, offload
        self._library = state.models
        self.users: dict[str, ModelUser] = {}  # by pipeline
        self.lock = asyncio.Lock()  # held for every change to the library or to a history
        self._configured_models: dict[tuple[str, str], Model] = {}

    async def starting_model(self, pipeline: str, settings: PipelineSettings, kept: str | None = None) -> Model:
        """The first that there is of: the last activated, the settings', the workflow's `kept` one, the default."""
        configured = self._configured(settings)
        if not (history := await self._state.get(f"models/{pipeline}")):
            return self._load(settings, kept) if kept and not settings.model else configured
        name = history[-1]
        try:
            return self._load(settings, name)
        except (InputError, NotFound):  # the pipeline reports the fault, and the operator can roll back
            return Model(self._library / settings.kind / name, name, Card(pipeline=settings.kind))

    def user(self, pipeline: str) -> ModelUser:
        return self.users.get(pipeline) or ModelUser()

    def require_new(self, kind: str, name: str) -> None:
        if self._is_taken(kind, name):
            raise Refused(f"there is already a {kind} model named {name!r}; choose another name")

    def free_name(self, kind: str, wanted: str) -> str:
        names = chain([wanted], (f"{wanted[:NUMBERED_NAME_LETTERS]}-{number}" for number in count(2)))
        return next(name for name in names if not self._is_taken(kind, name))

    async def add(self, kind: str, name: str, folder: Path) -> None:
        """Copy a model folder into the library, whole or not at all."""
        self.require_new(kind, fits_a_folder(name))
        Model.load(folder, kind)
        draft = self._state.scratch()
        try:
            await asyncio.to_thread(shutil.copytree, folder, draft, dirs_exist_ok=True)
            async with self.lock:
                self.require_new(kind, name)
                await self._drop_from_histories(kind, name)
                (self._library / kind).mkdir(parents=True, exist_ok=True)
                await asyncio.to_thread(move_durably, draft, self._library / kind / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self._hub.announce("models")

    async def remove(self, kind: str, name: str) -> None:
        """Delete an added model, with what the workflows keep for it."""
        async with self.lock:
            if not (folder := self._library / kind / name).exists():
                raise NotFound(f"no {kind} model named {name!r} was added; shipped ones cannot be removed")
            for runner in self._of_kind(kind):
                if runner.model.folder == folder:
                    raise Refused(f"{name} is live on {runner.name}; activate another model first")
                if needs := await self.user(runner.name).needs(name):
                    raise Refused(f"{name} is needed by {', '.join(needs)}; choose another model there first")
            for runner in self._of_kind(kind):
                await self.user(runner.name).forget(name)
                self._hub.announce(f"pipelines/{runner.name}")
            gone = folder.replace(self._state.scratch())
            await asyncio.to_thread(shutil.rmtree, gone)
        self._hub.announce("models")

    async def listing(self, pipeline: str) -> ModelList:
        history, folders = await self.history(pipeline), self._folders(self._runners[pipeline].settings)
        return ModelList(
            active=history[-1],
            previous=history[-2] if len(history) > 1 else None,
            part=self.user(pipeline).part,
            models=[await self._describe(pipeline, name, folder) for name, folder in folders.items()],
        )

    async def history(self, pipeline: str) -> list[str]:
        """The models that were live, oldest first, ending with the live one."""
        stored = await self._state.get(f"models/{pipeline}", [])
        return self._tidy(pipeline, [*stored, self._runners[pipeline].model.name])

    def find(self, pipeline: str, name: str) -> Model:
        return self._load(self._runners[pipeline].settings, name)

    async def check(self, pipeline: str, model: Model) -> None:
        await self.trial(check_model, model, self._runners[pipeline].settings)

    async def trial(self, function: Callable[..., T], *args: object) -> T:
        """Try a model in another process, where one that crashes or hangs harms nothing."""
        try:
            async with asyncio.timeout(CHECK_TIMEOUT_S):
                return await self._offload(function, *args)
        except TimeoutError:
            raise InputError(f"the model gave no answer within {CHECK_TIMEOUT_S:g} s") from None

    async def equal_to(self, pipeline: str, model: Model) -> str | None:
        """The name of a model here that gives the same answers; its own name, if that is one."""
        folders = self._folders(self._runners[pipeline].settings)
        names = sorted(folders, key=lambda name: name != model.name)
        return await asyncio.to_thread(lambda: next((name for name in names if _is_copy(folders[name], model)), None))

    async def put_live(self, pipeline: str, history: list[str]) -> None:
        """Run the last model of this history, and keep the others to roll back to. Call this holding `lock`."""
        runner, model = self._runners[pipeline], self.find(pipeline, history[-1])
        old, swapped = runner.model, []
        try:
            if model.name != old.name or runner.fault:
                await self.check(pipeline, model)
                for each in (runner, *runner.companions.values()):
                    await each.swap(model)
                    swapped.append(each)
            await self._state.put(f"models/{pipeline}", self._tidy(pipeline, history)[-KEPT_HISTORY:])
        except Exception:
            for each in swapped:
                await each.swap(old)
            raise
        self._hub.announce("models")

    def _tidy(self, pipeline: str, history: list[str]) -> list[str]:
        """Without repeats in a row, and without earlier models that have been removed."""
        known = self._folders(self._runners[pipeline].settings)
        return [name for name, _ in groupby([*(name for name in history[:-1] if name in known), history[-1]])]

    async def _drop_from_histories(self, kind: str, name: str) -> None:
        """A new model must not take the place of a removed one that had its name."""
        for runner in self._of_kind(kind):
            key = f"models/{runner.name}"
            if name in (stored := await self._state.get(key, [])):
                await self._state.put(key, [other for other in stored if other != name])

    async def _describe(self, pipeline: str, name: str, folder: Path) -> ListedModel:
        kind = self._runners[pipeline].cls.kind
        users = [self.user(runner.name) for runner in self._of_kind(kind)]
        try:
            card = Model.load(folder, kind).card
        except InputError:
            card = None
        return ListedModel(
            name=name,
            origin="added" if folder.is_relative_to(self._library) else "shipped",
            card=card,
            revision=str(folder.stat().st_ctime_ns) if folder.exists() else "",
            trained_for=self.user(pipeline).trained_for(name),
            needed_by=[words for user in users for words in await user.needs(name)],
            belongings=[words for user in users for words in await user.belongings(name)],
        )

    def _is_taken(self, kind: str, name: str) -> bool:
        return any(name in self._folders(runner.settings) for runner in self._of_kind(kind))

    def _of_kind(self, kind: str) -> list[Runner]:
        """Pipelines of one kind share the library."""
        return [runner for runner in self._runners.values() if runner.cls.kind == kind]

    def _configured(self, settings: PipelineSettings) -> Model:
        """A user's folder is copied, so that training into it again changes neither a worker nor a recording."""
        key = settings.model or pipeline_class(settings.kind).default_model, settings.kind
        if key not in self._configured_models:
            model = Model.find(*key, self._runtime)
            if not model.folder.is_relative_to(MODELS):
                model = replace(model, folder=shutil.copytree(model.folder, self._state.scratch() / model.name))
            self._configured_models[key] = model
        return self._configured_models[key]

    def _folders(self, settings: PipelineSettings) -> dict[str, Path]:
        shipped = sorted(card.parent for card in (MODELS / settings.kind).glob(f"*/{CARD_FILE}"))
        added = sorted((self._library / settings.kind).glob("[!.]*"), key=lambda folder: folder.stat().st_mtime)
        return {folder.name: folder for folder in [*shipped, self._configured(settings).folder, *added]}

    def _load(self, settings: PipelineSettings, name: str) -> Model:
        folders = self._folders(settings)
        if name not in folders:
            raise NotFound(f"there is no {settings.kind} model {name!r}; expected one of {', '.join(folders)}")
        return Model.load(folders[name], settings.kind, self._runtime)


def _is_copy(folder: Path, model: Model) -> bool:
    try:
        return Model.load(folder, model.card.pipeline).card.parameters == model.card.parameters and all(
            (folder / network.name).read_bytes() == network.read_bytes() for network in model.folder.glob("*.onnx")
        )
    except (InputError, OSError):
        return False
