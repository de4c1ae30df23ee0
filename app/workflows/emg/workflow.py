"""Live completions, and a new wearer from cues to a saved profile."""

import asyncio
import secrets
import shutil
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

from cellsense.app.devices import Devices
from cellsense.app.hub import Hub
from cellsense.app.models import Models
from cellsense.app.runners.base import Runner
from cellsense.app.runners.companion import CompanionRunner
from cellsense.app.state import State
from cellsense.app.transfers import Download, Uploads
from cellsense.app.worker import Offload
from cellsense.app.workflows import base
from cellsense.app.workflows.emg.coach import Coach
from cellsense.app.workflows.emg.messages import (
    Cues,
    CueWearer,
    Fitted,
    Generate,
    Generated,
    NamedProfile,
    NewDataSet,
    NewWearer,
    PromptRows,
    StoredFiles,
    UploadedCues,
    UploadedPrompt,
)
from cellsense.app.workflows.emg.wearer_files import WearerFiles
from cellsense.core.commands import Done, Empty, NotFound, Refused, command
from cellsense.inference.emg.adaptation import adapt, measure_grip
from cellsense.inference.emg.bands import ONLY_RINGS
from cellsense.inference.emg.cues import load_holds
from cellsense.inference.emg.files import Hold, read_prompt
from cellsense.inference.emg.generated import Prompt
from cellsense.inference.emg.intents import USUAL_INTENTS, codes_of
from cellsense.inference.emg.scoring import score_model
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.emg.signal import CHANNELS, PROMPT_ROWS
from cellsense.inference.pipeline import Fields

CHECK_HOLD_S, GRIP_S = 2.0, 5.0
WANTED_EVERY_S = 0.1


class Workflow(base.Workflow[EmgSettings]):
    def __init__(
        self,
        runner: Runner,
        hub: Hub,
        state: State,
        devices: Devices,
        models: Models,
        uploads: Uploads,
        offload: Offload,
    ) -> None:
        super().__init__(runner)
        self._hub, self._state, self._models, self._uploads, self._offload = hub, state, models, uploads, offload
        self._band = devices[self.settings.device]
        self._generator = cast(CompanionRunner, runner.companions["generated"])
        self._coach = Coach(hub.topic(self._band.name), runner, hub.topic(f"{self.name}.cues"), state.folder)
        announce = partial(hub.announce, f"pipelines/{self.name}")
        self._files = models.users[self.name] = WearerFiles(state.pipeline_folder(self.name), state, offload, announce)
        self._recent: deque[list[int]] = deque(maxlen=PROMPT_ROWS)
        # A profile fits one placement on one arm, and nobody knows where the band went while the daemon was down.
        self._checked_connection = 0 if self._wearer() else 1
        runner.topic.listen(self._remember)

    def health(self) -> dict[str, Any]:
        return {
            "wearer": self._wearer(),
            "intents": {name: code for name, code in codes_of(self._intents()).items() if name in self._intents()},
            "check_offered": self._band.connections > self._checked_connection,
            "cues": self._coach.now.phase,
        }

    def calibrates_on_purpose(self) -> bool:
        return self._coach.now.phase in ("change", "hold", "fitting")

    def recorded_topics(self) -> list[str]:
        return [f"{self.name}.cues"]

    async def start(self) -> None:
        await self._files.remove_drafts()

    async def run(self) -> None:
        try:
            while True:
                started_s, pause_s = time.monotonic(), WANTED_EVERY_S
                if self._generator.topic.wanted and len(self._recent) == PROMPT_ROWS:
                    with suppress(Refused):  # paused, or its worker is starting again: the topic says so
                        await self.generate(Generate())
                    pause_s = max(pause_s, started_s + self.settings.generate_every_s - time.monotonic())
                await asyncio.sleep(pause_s)
        except asyncio.CancelledError:
            await self._coach.cancel()
            await self._files.cancel_data_set()
            raise

    async def training_data(self, folder: Path) -> list[Path]:
        """The cues of each saved profile."""
        for path in map(self._files.cues, await self._model_names()):
            if path.exists():
                (folder / path.name).hardlink_to(path)
        return sorted(folder.iterdir())

    @command("controller", logged=False)
    async def generate(self, request: Generate) -> Generated:
        """Complete the newest 1.5 s, or a given prompt, to 2.56 s. The result is also published on NAME.generated."""
        live = self.runner.topic.latest
        rows, intent = request.prompt or list(self._recent), request.intent or live["intent"]
        if len(rows) < PROMPT_ROWS or not intent:
            raise Refused(f"there is no live signal to complete: {live.get('detail') or 'it is under 1.5 s long'}")
        if not request.prompt and (self._profile().get("band") or {}).get("channels", CHANNELS) != CHANNELS:
            raise Refused(f"the generator {ONLY_RINGS}")
        seed = secrets.randbits(32) if request.seed is None else request.seed
        prompt = Prompt(live["t_s"], rows, intent, seed, request.count, request.temperature, request.top_k)
        return Generated.model_validate(await self._generator.process(prompt))

    @command(logged=False)
    async def read_prompt(self, request: UploadedPrompt) -> PromptRows:
        """The rows of an uploaded prompt file, to pass to `generate`."""
        rows = await self._offload(read_prompt, self._uploads.path(request.upload))
        return PromptRows(prompt=rows.tolist())

    @command("viewer")
    async def files(self, request: Empty) -> StoredFiles:
        """The profiles that have recorded cues, their data sets, and the progress of the one being generated."""
        return StoredFiles(cues=self._files.listing(), generating=self._files.progress)

    @command("viewer")
    async def download_cues(self, request: NamedProfile) -> Download:
        """The cues that a profile was fitted on, as CSV."""
        return _download(self._files.cues(request.profile), request.profile, "cues")

    @command()
    async def generate_data_set(self, request: NewDataSet) -> StoredFiles:
        """Start completing prompts cut from a profile's cues. Once it is whole, the set replaces the earlier one."""
        self._files.begin_data_set(request, self.runner.model)
        return await self.files(Empty())

    @command()
    async def cancel_data_set(self, request: Empty) -> StoredFiles:
        """Stop generating a data set, or put away its error."""
        await self._files.cancel_data_set()
        return await self.files(Empty())

    @command("viewer")
    async def download_data_set(self, request: NamedProfile) -> Download:
        """A profile's generated data set, as CSV."""
        return _download(self._files.data_set(request.profile), request.profile, "data set")

    @command("viewer")
    async def cues(self, request: Empty) -> Cues:
        """Where the cues stand, or how the last ones ended."""
        return self._coach.now

    @command()
    async def cue(self, request: CueWearer) -> Cues:
        """Start cueing a new wearer. The profile is then fitted, checked and saved, but does not go live by itself."""
        self._require_signal()
        self._coach.begin(request.wearer, partial(self._cue_and_fit, request))
        return self._coach.now

    @command()
    async def check(self, request: Empty) -> Cues:
        """Start one quick round of cues, to see whether the live model fits whoever wears the band."""
        self._require_signal()
        self._coach.begin(None, self._cue_and_check)
        return self._coach.now

    @command()
    async def refit(self, request: Empty) -> Cues:
        """Cue one 5 s grip, which shows the live profile where the band sits after it was put back on."""
        self._require_signal()
        if not self._wearer():
            raise Refused("the model for any wearer needs no grip; it is for a wearer's profile")
        self._coach.begin(None, self._cue_and_refit)
        return self._coach.now

    @command()
    async def cancel(self, request: Empty) -> Cues:
        """Stop the cues, or put away their outcome."""
        await self._coach.cancel()
        return self._coach.now

    @command()
    async def skip_check(self, request: Empty) -> Done:
        """Stop offering a check until the band next reconnects."""
        self._checked_connection = self._band.connections
        return Done()

    @command()
    async def adapt(self, request: UploadedCues) -> Fitted:
        """Fit and save a profile from an uploaded CSV file or recording."""
        return await self._fit(request, await self._offload(load_holds, self._uploads.path(request.upload)))

    @command()
    async def forget(self, request: NamedProfile) -> Done:
        """Delete a profile that is not live, the cues that it was fitted on, and its data set."""
        if self._files.cues(request.profile).exists() and request.profile not in await self._model_names():
            await self._files.forget(request.profile)  # cues that have outlived their profile
        else:
            await self._models.remove(self.runner.cls.kind, request.profile)
        return Done()

    def _remember(self, result: Fields) -> None:
        if result["status"] == "ok":
            self._recent.append(result["envelope"])
        else:
            self._recent.clear()

    def _profile(self) -> dict[str, Any]:
        """As the card has it, since a faulty model needs a status too."""
        profile = self.runner.model.card.parameters.get("profile")
        return profile if isinstance(profile, dict) else {}

    def _wearer(self) -> str | None:
        return self._profile().get("wearer")

    def _intents(self) -> Sequence[str]:
        return USUAL_INTENTS if self.runner.fault else self._profile().get("intents", USUAL_INTENTS)

    def _require_signal(self) -> None:
        if (live := self.runner.topic.latest)["status"] not in ("ok", "calibrating"):
            raise Refused(f"the band gives no signal: {live['detail']}")

    async def _cue_and_fit(self, request: CueWearer) -> dict[str, Any]:
        connection = self._band.connections
        holds = await self._coach.lead(request.intents * request.rounds, request.hold_s)
        fitted = await self._fit(request, holds)
        self._checked_connection = connection
        return {"fitted": fitted}

    async def _cue_and_check(self) -> dict[str, Any]:
        connection, model, intents = self._band.connections, self.runner.model, self._intents()
        grip = await self.runner.run(attrgetter("grip"))
        holds = await self._coach.lead(intents, CHECK_HOLD_S)
        confusion = await self._offload(score_model, model, self.settings, grip, holds)
        if confusion.passed:
            self._checked_connection = connection
        return {"checked": confusion}

    async def _cue_and_refit(self) -> dict[str, Any]:
        connection, model, intents = self._band.connections, self.runner.model, self._intents()
        holds = await self._coach.lead(["close" if "close" in intents else intents[1]], GRIP_S)
        grip = await self._offload(measure_grip, holds, model)
        if self.runner.model is not model:
            raise Refused("another model went live during the grip; make it again")
        await self.runner.call("use_grip", grip)
        self._checked_connection = connection
        return {"refitted": True}

    async def _model_names(self) -> set[str]:
        return {model.name for model in (await self._models.listing(self.name)).models}

    async def _fit(self, request: NewWearer, holds: list[Hold]) -> Fitted:
        taken = await self._model_names() | {cues.profile for cues in self._files.listing()}
        names = (f"{request.wearer} {number}" if number > 1 else request.wearer for number in count(1))
        name, scratch = next(name for name in names if name not in taken), self._state.scratch()
        try:
            arguments = holds, self.runner.model, scratch, request.wearer, request.extend, "the wearer's page"
            adapted = await self._offload(adapt, *arguments)
            await self._models.add(self.runner.cls.kind, name, scratch)
        finally:
            await asyncio.to_thread(shutil.rmtree, scratch)
        await self._files.save_cues(name, [hold for hold in holds if hold.holds_a_prompt])
        self._hub.announce(f"pipelines/{self.name}")
        return Fitted(profile=name, **dict(adapted))


def _download(path: Path, profile: str, what: str) -> Download:
    if not path.exists():
        raise NotFound(f"there is no file of {profile}'s {what}")
    return Download(path, "text/csv", f"{profile} {what}.csv")
