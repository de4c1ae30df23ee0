"""What every command gets from the dispatcher, whichever link it comes over."""

from pathlib import Path
from unittest.mock import AsyncMock

import pytest

from cellsense.app.dispatch import Dispatcher, describe, error_body
from cellsense.app.hub import Hub
from cellsense.core.commands import Caller, Conflict, Done, HeldControl, command, current_caller
from cellsense.core.errors import InputError

REST, PAGE, TABLET = (Caller("a", "operator", "rest", "10.0.0.7", each) for each in (None, "page", "tablet"))


class Pedal:
    @command()
    async def press(self, request: HeldControl) -> Done:
        self.held, self.caller = request.held, current_caller()
        return Done()


@pytest.mark.parametrize(
    ("holders", "leavers", "held"),
    [
        ([PAGE], [PAGE], False),
        ([PAGE], [TABLET], True),
        ([PAGE, TABLET], [TABLET], True),
        ([PAGE, TABLET], [TABLET, PAGE], False),
        ([REST, PAGE], [PAGE], True),
    ],
)
async def test_a_held_control_ends_with_its_last_holder(holders, leavers, held):
    dispatcher, pedal = Dispatcher(AsyncMock(), Hub(), Path()), Pedal()
    dispatcher.serve("pedal", pedal)
    for caller in holders:
        await dispatcher.execute("pedal/press", {"held": True}, caller)
        assert pedal.caller is caller
    for caller in leavers:
        await dispatcher.release_controls(caller)
    assert pedal.held == held


def test_a_conflict_shows_the_newer_state():
    assert error_body(Conflict("changed", Done()), "changed") == {"error": "changed", "current": {"status": "ok"}}


def test_a_message_names_a_file_without_the_servers_folders():
    state = Path("/srv/my cell")
    error = InputError(f"{state}/.scratch/tmp3x/a b.csv does not fit {state}/models/force/m")
    assert describe(error, state) == (422, "a b.csv does not fit models/force/m")
    assert "/srv" not in describe(FileNotFoundError(2, "No such file", f"{state}/x"), state)[1]
