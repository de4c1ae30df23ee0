"""A pipeline's Modbus commands, with a disk that is slow or damaged."""

import asyncio
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

from cellsense.app.database import DamagedState
from cellsense.app.hub import Topic
from cellsense.app.links.modbus.handshake import Handshakes
from cellsense.app.links.modbus.registers import plan_of
from cellsense.core.commands import Caller, Done
from cellsense.kinds.codes import Status
from tests.devices.rig import until


@asynccontextmanager
async def serving(kind, store, steps):
    """Gives a function that sends the kind's last command, and returns its status. `steps` gains each command."""

    async def execute(path, arguments, caller):
        steps.append(path.rpartition("/")[2])
        return Done()

    async def send(trigger):
        handshake.inputs[handshake.mailbox.inputs.offsets[-1]] = trigger
        handshake.check_trigger(Caller("plc", "controller"))
        handshakes.written.set()
        await until(lambda: handshake.reply()[0] == trigger, timeout_s=5)
        return handshake.reply()[1]

    state, commands = SimpleNamespace(put=store), SimpleNamespace(execute=execute)
    handshakes = Handshakes(Topic(kind), plan_of(kind), "high_first", state, commands, time.monotonic)
    handshake, running = handshakes.all[-1], asyncio.create_task(handshakes.run())
    try:
        yield send
    finally:
        running.cancel()


async def test_commands_are_still_answered_when_the_database_is_damaged():
    async def store(key, trigger):
        raise DamagedState("database disk image is malformed")

    async with serving("force", store, steps := []) as send:
        assert [await send(1), await send(2)] == [Status.ok, Status.ok]
    assert steps == ["tare", "tare"]


async def test_no_write_to_the_disk_begins_between_a_pick_and_its_reply():
    async def store(key, trigger):
        steps.append("store")

    async with serving("pick", store, steps := []) as send:
        assert await send(1) == Status.ok
    assert [step for step in steps if step != "condition"] == ["store", "next"]
