"""Training from the dashboard or API: `cellsense train` in a low-priority process, one at a time."""

import asyncio
import shlex
import shutil
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
from pydantic import Field, StrictBool, computed_field

from cellsense.app.dispatch import describe
from cellsense.app.hub import Hub
from cellsense.app.models import Models
from cellsense.app.names import FolderName
from cellsense.app.recording.library import Recordings
from cellsense.app.runners.base import Runners
from cellsense.app.state import State
from cellsense.app.transfers import Uploads
from cellsense.app.worker import Offload
from cellsense.app.workflows.base import Workflow
from cellsense.core.clock import utc
from cellsense.core.commands import Message, NotFound, Refused, command
from cellsense.core.errors import InputError
from cellsense.core.extras import missing_training_extra
from cellsense.core.process import run_program
from cellsense.core.validation import text_like
from cellsense.inference.archives import unpack
from cellsense.inference.model import Model

SCHEMA = "CREATE TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY, job TEXT)"
LISTED_JOBS = 20
KEPT_LOSSES = 400

Option = Annotated[str, text_like(r"^[a-z][a-z_-]{0,39}$", "an option's name, such as steps")]


class NewJob(Message):
    pipeline: str
    name: FolderName
    """What to call the new model."""
    recordings: list[FolderName] = Field([], max_length=100)
    uploads: list[str] = Field([], max_length=100)
    """Data files, or zipped folders."""
    stored: bool = False
    """Also train on what the pipeline has stored: pick attempts, or point labels."""
    options: dict[Option, StrictBool | int | float] = Field({}, max_length=20)
    """Numbers and switches of `cellsense train`, such as {"steps": 500}."""

    def switches(self) -> list[str]:
        return [_as_option(name.replace("_", "-"), value) for name, value in self.options.items()]


class Job(Message, extra="ignore"):
    id: int = 0
    pipeline: str
    name: str
    current: str
    """The model that was live when the job began."""
    part: str | None = None
    """The part that was in the bin then, if the pipeline has parts. The model is meant for it."""
    started_s: float
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    stage: str = "preparing"
    step: int = 0
    steps: int = 0
    losses: list[float] = []
    scores: dict[str, float | None] | None = None
    current_scores: dict[str, float | None] | None = None
    """The current model's, on the same held-out data."""
    error: str | None = None

    long_only = ("part", "started_utc")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def started_utc(self) -> str:
        return utc(self.started_s)


class JobId(Message):
    id: int = Field(ge=0, le=2**53)


class JobFilter(Message):
    pipeline: str | None = Field(None, max_length=40)


class JobList(Message):
    jobs: list[Job]
    unavailable: str | None
    """Why no job can be started, if so."""


class Jobs:
    def __init__(
        self,
        state: State,
        hub: Hub,
        runners: Runners,
        workflows: Mapping[str, Workflow[Any]],
        models: Models,
        recordings: Recordings,
        uploads: Uploads,
        offload: Offload,
    ) -> None:
        self._state, self._hub, self._runners, self._workflows = state, hub, runners, workflows
        self._models, self._recordings, self._uploads, self._offload = models, recordings, uploads, offload
        self._jobs: deque[Job] = deque(maxlen=LISTED_JOBS)
        self._task: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await self._state.create(SCHEMA)
        for row in await self._state.query("SELECT * FROM jobs ORDER BY id DESC LIMIT ?", [LISTED_JOBS]):
            job = Job.model_validate_json(row["job"])
            if job.state == "running":
                job.state, job.error = "failed", "the daemon stopped during training"
            self._jobs.appendleft(job)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def health(self) -> dict[str, Any] | None:
        return self._jobs[-1].model_dump(exclude={"losses"}) if self._jobs else None

    @command()
    async def start(self, request: NewJob) -> Job:
        """Train a new model. It ends with its scores beside the current model's, and does not go live by itself."""
        runner = self._runners[request.pipeline]
        if advice := missing_training_extra():
            raise Refused(advice)
        if self._task and not self._task.done():
            raise Refused(f"{self._jobs[-1].name} is being trained; wait for it, or cancel it")
        if not (request.recordings or request.uploads or request.stored) or request.options.keys() & {"out", "against"}:
            raise InputError("expected recordings, uploads or stored data to train on, and only training options")
        self._models.require_new(runner.cls.kind, request.name)
        data = [
            *map(self._recordings.finished, request.recordings),
            *map(self._uploads.path, request.uploads),
        ]
        number = self._jobs[-1].id + 1 if self._jobs else 1
        job = Job(id=number, pipeline=runner.name, name=request.name, current=runner.model.name, started_s=time.time())
        job.part = self._models.user(runner.name).part
        self._jobs.append(job)
        self._task = asyncio.create_task(self._run(job, request, data))
        await self._store(job)
        return job

    @command()
    async def cancel(self, request: JobId) -> Job:
        """Stop a running job. Nothing of it is kept."""
        job = next((job for job in self._jobs if job.id == request.id), None)
        if job is None:
            raise NotFound(f"there is no job {request.id}")
        if job.state == "running":
            await self.close()
        return job

    async def _run(self, job: Job, request: NewJob, data: list[Path]) -> None:
        scratch = None
        try:
            scratch = self._state.scratch()
            await self._train(job, request, await self._gather(request, data, scratch), scratch / "model")
            await self._keep(job, request, data, scratch / "model")
            job.state = "done"
        except asyncio.CancelledError:
            job.state = "cancelled"
        except Exception as error:
            job.state, job.error = "failed", describe(error, self._state.folder)[1]
        with suppress(Exception):  # on a full disk, the job is still shown until the next start
            await self._store(job)
        self._hub.announce("jobs")
        self._hub.announce("models")
        if scratch:
            await asyncio.to_thread(shutil.rmtree, scratch)

    async def _gather(self, request: NewJob, sources: list[Path], scratch: Path) -> list[Path]:
        data = [*sources]
        for index, path in enumerate(sources):
            if path.is_file() and path.suffix.lower() == ".zip":
                data[index] = await self._offload(unpack, path, scratch / str(index))
        if request.stored:
            (scratch / "stored").mkdir()
            data += await self._workflows[request.pipeline].training_data(scratch / "stored")
        if not data:
            raise InputError(f"{request.pipeline} has stored nothing to train on")
        return data

    async def _train(self, job: Job, request: NewJob, data: list[Path], out: Path) -> None:
        runner = self._runners[job.pipeline]
        against = [] if runner.fault else ["--against", str(runner.model.folder)]
        arguments = ["train", runner.cls.kind, *map(str, data), "--out", str(out), *against, *request.switches()]
        done = await run_program("cellsense.app.cli:main", *arguments, niceness=19, take_line=partial(_follow, job))
        if done.returncode:
            last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(last_words.removeprefix("Error: ") or "the training process was killed")

    async def _keep(self, job: Job, request: NewJob, data: list[Path], out: Path) -> None:
        """The card names the data as the user knows it, since the scratch folders are about to go."""
        kind = self._runners[job.pipeline].cls.kind
        sources = [*(path.name for path in data), *(["STORED"] if request.stored else [])]
        card = Model.load(out, kind).card
        card.command = shlex.join(["cellsense", "train", kind, *sources, "--out", job.name, *request.switches()])
        card.save(out)
        await self._models.add(kind, job.name, out)
        await self._models.user(job.pipeline).note_trained(job.name, job.part)

    async def _store(self, job: Job) -> None:
        await self._state.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?)", [job.id, job.model_dump_json()])

    @command("viewer")
    async def list(self, request: JobFilter) -> JobList:
        """The latest jobs, newest first, with their progress, losses and scores."""
        jobs = [job for job in reversed(self._jobs) if request.pipeline in (None, job.pipeline)]
        return JobList(jobs=jobs, unavailable=missing_training_extra())


def _as_option(name: str, value: bool | int | float) -> str:
    return f"--{'' if value else 'no-'}{name}" if isinstance(value, bool) else f"--{name}={value}"


def _follow(job: Job, line: bytes) -> None:
    """A plug-in's training, or a library that it uses, may print other things too."""
    report = orjson.loads(line) if line.startswith(b'{"') else {}
    if "stage" in report and "step" in report:
        job.stage, job.step, job.steps = report["stage"], report["step"], report["steps"]
        if report["loss"] is not None:
            if len(job.losses) >= KEPT_LOSSES:
                job.losses = job.losses[::2]
            job.losses.append(report["loss"])
    elif "current_scores" in report:
        job.scores, job.current_scores = report["scores"], report["current_scores"]
