"""The part of a pipeline that needs storage or a wall clock."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, cast

if TYPE_CHECKING:  # workers import workflows for their functions, and should not pay for the whole daemon
    from cellsense.app.cell import Cell
    from cellsense.app.runners.base import Runner


class Workflow:
    """One for each pipeline of a cell. Its async `@command`s are served beside the pipeline's own.

    Topics that it publishes should be made in its constructor, so that clients can subscribe at once.
    """

    schema: ClassVar[str] = ""  # `CREATE TABLE IF NOT EXISTS` statements, shared by all pipelines of the kind

    def __init__(self, cell: "Cell", runner: "Runner") -> None:
        self.cell = cell
        self.runner = runner
        self.name = runner.name
        self.settings: Any = runner.settings
        self.folder = cell.state.folder / "pipelines" / self.name

    async def start(self) -> None:
        """Load what was stored. The daemon waits for this, so leave calls to a heavy pipeline to `run`."""

    async def run(self) -> None:
        """Background work. If it raises, it is started again."""

    def health(self) -> dict[str, Any]:
        """Shown under `workflow` in the pipeline's status, once a second."""
        return {}

    def recorded_topics(self) -> list[str]:
        """Its own topics that belong in a recording of the pipeline, such as true values to train on."""
        return []

    async def training_data(self, folder: Path) -> list[Path]:
        """Write what it has stored into `folder` for a training job, and name the job's inputs."""
        return []


def workflow_class(kind: str) -> type[Workflow]:
    """A kind that stores nothing needs no workflow of its own."""
    if not (Path(__file__).parent / kind / "workflow.py").exists():
        return Workflow
    return cast(type[Workflow], resolve_name(f"cellsense.app.workflows.{kind}.workflow:Workflow"))
