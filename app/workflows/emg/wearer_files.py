"""What is kept beside each profile: the cues that it was fitted on, and a data set generated from them."""

import asyncio
import shutil
from collections.abc import Callable
from pathlib import Path

from cellsense.app.dispatch import describe
from cellsense.app.files import move_durably, remove_drafts
from cellsense.app.model_users import ModelUser
from cellsense.app.state import State
from cellsense.app.worker import Offload
from cellsense.app.workflows.emg.messages import DataSetProgress, NewDataSet, StoredCues
from cellsense.core.commands import NotFound, Refused
from cellsense.inference.emg.cues import csv_header, csv_lines, window_lines
from cellsense.inference.emg.extension import PER_PROMPT, completions
from cellsense.inference.emg.files import Hold, read_holds
from cellsense.inference.emg.generator import Generator, Sampling
from cellsense.inference.emg.holds import as_a_ring
from cellsense.inference.emg.intents import in_order
from cellsense.inference.model import Model


class WearerFiles(ModelUser):
    def __init__(self, folder: Path, state: State, offload: Offload, announce: Callable[[], None]) -> None:
        self._folder, self._state, self._offload, self._announce = folder, state, offload, announce
        self._data_sets = folder / "generated"
        self._generating: asyncio.Task[None] | None = None
        self.progress: DataSetProgress | None = None

    def cues(self, profile: str) -> Path:
        return self._folder / f"{profile}.csv"

    def data_set(self, profile: str) -> Path:
        return self._data_sets / f"{profile}.csv"

    async def remove_drafts(self) -> None:
        await asyncio.to_thread(remove_drafts, self._folder, self._data_sets)

    def listing(self) -> list[StoredCues]:
        profiles = sorted(path.stem for path in self._folder.glob("*.csv"))
        return [StoredCues(profile=name, data_set_bytes=_size(self.data_set(name))) for name in profiles]

    async def save_cues(self, profile: str, holds: list[Hold]) -> None:
        await self._state.write(self.cues(profile), await self._offload(_as_csv, holds))

    async def belongings(self, model: str) -> list[str]:
        files = {"its recorded cues": self.cues(model), "its generated data set": self.data_set(model)}
        return [words for words, path in files.items() if path.exists()]

    async def forget(self, model: str) -> None:
        if self.progress and self.progress.profile == model:
            await self.cancel_data_set()
        self.data_set(model).unlink(missing_ok=True)
        self.cues(model).unlink(missing_ok=True)

    def begin_data_set(self, request: NewDataSet, model: Model) -> None:
        if self.progress and not self.progress.error:
            raise Refused(f"a data set for {self.progress.profile} is being generated; wait for it, or cancel it")
        if not self.cues(request.profile).exists():
            raise NotFound(f"there are no recorded cues of {request.profile}")
        self.progress = DataSetProgress(profile=request.profile)
        self._generating = asyncio.create_task(self._generate(request, model, self.progress))

    async def cancel_data_set(self) -> None:
        if self._generating:
            self._generating.cancel()
            await asyncio.wait([self._generating])
        self.progress = None

    async def _generate(self, request: NewDataSet, model: Model, progress: DataSetProgress) -> None:
        """A few completions at a time, to show progress. The earlier data set stays until the new one is whole."""
        sampling = Sampling(seed=request.seed, temperature=request.temperature, top_k=request.top_k)
        cues, target = self.cues(request.profile), self.data_set(request.profile)
        try:
            draft = self._state.scratch() / target.name
            try:
                draft.write_text(csv_header(), encoding="utf-8")
                intents = await self._offload(_intents_of, cues)
                progress.total = request.count * len(intents)
                for intent in intents:
                    for first in range(0, request.count, PER_PROMPT):
                        numbers = range(first, min(first + PER_PROMPT, request.count))
                        await self._offload(_append, draft, progress.done, model, cues, intent, numbers, sampling)
                        progress.done += len(numbers)
                        self._announce()
                target.parent.mkdir(exist_ok=True)
                await asyncio.to_thread(move_durably, draft, target)
            finally:
                shutil.rmtree(draft.parent)
            self.progress = None
        except Exception as error:
            progress.error = describe(error, self._state.folder)[1]
        self._announce()


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.exists() else None


def _intents_of(cues: Path) -> list[str]:
    return in_order(hold.intent for hold in read_holds(cues))


def _as_csv(holds: list[Hold]) -> bytes:
    return "".join(csv_lines(holds)).encode()


def _append(
    draft: Path, written: int, model: Model, cues: Path, intent: str, numbers: range, sampling: Sampling
) -> None:
    windows = completions(Generator(model), as_a_ring(read_holds(cues), cues.stem), intent, numbers, sampling)
    with draft.open("a", encoding="utf-8") as file:
        file.writelines(window_lines(((intent, rows) for rows in windows), written))
