"""The commands that pause and resume a pipeline."""

from cellsense.app.runners.base import Runner
from cellsense.app.state import State
from cellsense.core.commands import Done, Empty, command


class PauseSwitch:
    def __init__(self, runner: Runner, state: State) -> None:
        self._runner, self._state, self._key = runner, state, f"running/{runner.name}"

    async def load(self) -> None:
        self._runner.set_running(await self._state.get(self._key, True))

    @command()
    async def start(self, request: Empty) -> Done:
        """Resume the pipeline."""
        await self._state.put(self._key, True)
        self._runner.set_running(True)
        return Done()

    @command()
    async def stop(self, request: Empty) -> Done:
        """Pause the pipeline until `start`, across restarts too. This does not stop the robot."""
        self._runner.set_running(False)  # first, since a slow or full disk must not keep anyone from pausing
        await self._state.put(self._key, False)
        self._runner.set_running(False)  # again, in case an earlier `start` was still waiting for the disk
        return Done()
