"""A pipeline turns samples into results. Live streams, `infer`, replay and evaluation all run the same one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, cast

from pydantic import BaseModel, ConfigDict

from cellsense.drivers.samples import Frame, FrameNotice, Sample
from cellsense.inference.model import NO_MODEL, Model
from cellsense.inference.sample_files import read_sample_table

Fields = dict[str, Any]


class PipelineSettings(BaseModel):
    """A `[pipelines.NAME]` table of cell.toml. Every key that a subclass adds has a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
    before_recorded: ClassVar[Fields] = {}  # for keys that older recordings lack: the values that replay those alike

    kind: str = ""
    """Which pipeline this is; by default the table's name."""
    device: str = ""
    """The device whose samples it takes."""
    model: str | None = None
    """A shipped model's name or a model folder, used until another is activated."""


SampleT = TypeVar("SampleT", bound=Sample)
SettingsT = TypeVar("SettingsT", bound=PipelineSettings)


class Pipeline(ABC, Generic[SampleT, SettingsT]):
    """Gets its time from its samples and does no I/O, so equal state, samples and commands give equal results.

    A subclass's constructor opens, checks and warms its networks, and raises `InputError` for a model that does
    not fit. A model is swapped by building a new pipeline and restoring the old one's snapshot into it.
    """

    kind: ClassVar[str]
    default_model: ClassVar[str] = NO_MODEL  # a shipped model's name, or the path of a model folder
    sample_type: ClassVar[type[Sample]]
    Settings: ClassVar[type[PipelineSettings]] = PipelineSettings
    Result: ClassVar[type[BaseModel]]  # the fields of an `ok` result: the schema, and what is null otherwise
    heavy: ClassVar[bool] = False  # runs in a worker process, on the newest sample only
    block_samples: ClassVar[int] = 1  # how many of a file's samples `process_block` is given at once
    persistent: ClassVar[tuple[str, ...]] = ()  # the snapshot's keys that outlive a restart of the daemon
    companions: ClassVar[Mapping[str, type["Pipeline[Any, Any]"]]] = {}  # share the model; fed by the workflow

    repeating = False  # set while the newest result only repeats the one before, which is then not published

    def __init__(self, model: Model, settings: SettingsT) -> None:
        self.model = model
        self.settings = settings

    @abstractmethod
    def process(self, sample: SampleT) -> Fields:
        """Give `status` "ok" and every field of `Result`, or another `status` and a `detail` that explains it."""

    def process_block(self, samples: Sequence[SampleT]) -> list[Fields]:
        """What `process` gives for each of some samples in a row. Override it if they are faster to handle together."""
        return list(map(self.process, samples))

    def snapshot(self) -> Fields:
        """Everything that past samples and commands have left behind, as plain JSON values."""
        return {}

    def restore(self, snapshot: Fields) -> None:
        """Carry on from a snapshot. It may come from another model: keep what still applies."""

    @classmethod
    def read(cls, path: Path) -> Iterator[SampleT]:
        """The samples of an input file or folder, one for each row or image."""
        return cast(Iterator[SampleT], read_sample_table(path, cls.sample_type))

    @classmethod
    def takes(cls, sample_type: type[Sample]) -> bool:
        """Whether a device with such samples can feed it."""
        return issubclass(Frame if sample_type is FrameNotice else sample_type, cls.sample_type)

    @classmethod
    def listens_to(cls, settings: SettingsT) -> list[str]:
        """The topics of other pipelines whose results `observe` wants."""
        return []

    def discard_since(self, t_s: float) -> None:
        """Undo what the samples after `t_s` have done: their signal has turned out to be frozen or saturated.

        No more samples come until it is sound again.
        """

    def observe(self, result: Fields) -> None:
        """Take note of another pipeline's result."""

    @classmethod
    def min_interval_s(cls, settings: SettingsT) -> float:
        """How long a heavy pipeline leaves between the live samples that it takes."""
        return 0.0
