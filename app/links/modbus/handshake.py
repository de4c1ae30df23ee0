"""Commands through registers. They fire when a trigger changes, since controllers write their outputs every cycle."""

import asyncio
import logging
import sqlite3
from collections.abc import Sequence

from cellsense.app.database import DamagedState
from cellsense.app.dispatch import Dispatcher
from cellsense.app.hub import Topic
from cellsense.app.links.calls import Answer, call_command
from cellsense.app.links.modbus.registers import Mailbox, Plan, Standing, given_flag
from cellsense.app.links.settings import WordOrder
from cellsense.app.state import State
from cellsense.core.clock import Clock
from cellsense.core.commands import Caller
from cellsense.inference.pipeline import Fields
from cellsense.kinds.codes import Status
from cellsense.kinds.layout import REQUEST_ID

log = logging.getLogger(__name__)

REPLY_VALID_S = 10.0  # after that, the parts in the bin may have moved
STANDING_EVERY_S = 0.1
PORT = Caller("modbus", "controller", "modbus")


class Handshake:
    """One command's trigger and reply. They belong to the cell, and so outlast any connection."""

    def __init__(self, mailbox: Mailbox, order: WordOrder, clock: Clock) -> None:
        self.mailbox = mailbox
        self.inputs = [0] * mailbox.inputs.size
        self.trigger = 0
        self.waiting: tuple[Caller, Fields] | None = None  # the caller and the arguments, until the command starts
        self.changes = 0
        self.fields: Fields = {}
        self._call = mailbox.call
        self._order, self._clock = order, clock
        self._status: Status | None = None
        self._expires_s = 0.0

    def resume(self, trigger: int) -> None:
        """After a restart of the daemon, a trigger that is still being written has not changed."""
        self.trigger = self.inputs[self.mailbox.inputs.offsets[-1]] = trigger
        self.set_reply(Status.stale, {})

    def check_trigger(self, caller: Caller) -> None:
        """Queue the command if the inputs that were just written have changed its trigger."""
        found = self.mailbox.inputs.unpack(self.inputs, self._order)
        if found["trigger"] != self.trigger:
            self.trigger, self._status, self.fields = int(found["trigger"]), None, {}
            self.waiting = caller, self._arguments(found | {REQUEST_ID.name: self.trigger})
            self.changes += 1

    def set_reply(self, status: Status, fields: Fields) -> None:
        self._status, self.fields, self._expires_s = status, fields, self._clock() + REPLY_VALID_S

    def expire(self) -> None:
        self._expires_s = 0.0

    def echo(self) -> Sequence[int]:
        """Not a copy, so that a held snapshot still shows what has just been written."""
        return self.inputs

    def reply(self) -> Sequence[int]:
        if not self.trigger:
            return [0] * self.mailbox.reply.size
        ack, status = self._progress()
        return self.mailbox.reply.pack([ack, *self._call.numbers(status, self.fields)], self._order)

    def extra(self) -> Sequence[int]:
        ack, status = self._progress()
        numbers = [value.of(self.fields) if status is Status.ok else 0 for value in self._call.extra]
        return self.mailbox.extra.pack([ack, *numbers], self._order)

    def _progress(self) -> tuple[int, Status]:
        if self._status is None:
            return 0, Status.busy
        return self.trigger, self._status if self._clock() < self._expires_s else Status.stale

    def _arguments(self, found: dict[str, float]) -> Fields:
        arguments: Fields = {}
        for value in (*self._call.arguments, *(each for each in self._call.optional if found[given_flag(each).name])):
            number = found[value.name]
            arguments[value.name] = next((word for word, code in (value.words or {}).items() if code == number), number)
        return arguments


class Handshakes:
    """A pipeline's commands, carried out one at a time."""

    def __init__(
        self,
        results: Topic,
        plan: Plan,
        order: WordOrder,
        state: State,
        commands: Dispatcher,
        clock: Clock,
    ) -> None:
        self.all = [Handshake(mailbox, order, clock) for mailbox in plan.mailboxes]
        # A PLC that triggers several in one write must not be sent to the spot that just failed, or to the old part.
        self.all.sort(key=lambda handshake: handshake.mailbox.command == "next")
        self._standing: dict[str, Fields] = {each.command: {} for each in plan.standing}
        self._order = order
        self.written = asyncio.Event()
        self.last_error: str | None = None
        self._results, self._state, self._commands = results, state, commands
        self.pipeline = results.name

    async def start(self) -> None:
        for handshake in self.all:
            handshake.resume(await self._state.get(self._key(handshake), 0))
        await self._ask_standing()

    async def run(self) -> None:
        self._results.listen(self._on_result)
        await asyncio.gather(self._execute_all(), self._keep_standing())

    def standing_reply(self, standing: Standing) -> Sequence[int]:
        fields = self._standing[standing.command]
        return standing.reply.pack([value.of(fields) for value in standing.reply.values], self._order)

    async def _keep_standing(self) -> None:
        while self._standing:
            await asyncio.sleep(STANDING_EVERY_S)
            await self._ask_standing()

    async def _ask_standing(self) -> None:
        for command in self._standing:
            _, self._standing[command] = await call_command(self._commands, PORT, self.pipeline, command, {})

    async def _execute_all(self) -> None:
        while True:
            await self.written.wait()
            self.written.clear()
            while handshake := next((each for each in self.all if each.waiting), None):
                await self._execute(handshake)

    async def _execute(self, handshake: Handshake) -> None:
        assert handshake.waiting
        (caller, arguments), trigger, changes = handshake.waiting, handshake.trigger, handshake.changes
        handshake.waiting, command = None, handshake.mailbox.command
        if not trigger:
            await self._store_trigger(handshake, trigger)
            return
        status, fields = await self._call_and_store(handshake, trigger, caller, arguments)
        await self._ask_standing()  # so that whoever sees the ack also sees what the command has changed
        if status >= Status.bad_request:
            self.last_error = f"{command}: {fields['detail']}"
        if status is Status.ok and command == "outcome":
            self._withdraw(fields["pick_id"])
        if handshake.changes == changes:
            handshake.set_reply(status, arguments | fields)

    async def _call_and_store(self, handshake: Handshake, trigger: int, caller: Caller, arguments: Fields) -> Answer:
        """A trigger is stored after its command, so that one which a crash cuts short fires again.

        That of `next` is stored while it waits for a picture, or a slow disk would hold up a pick that is ready.
        """
        command = handshake.mailbox.command
        calling = call_command(self._commands, caller, self.pipeline, command, arguments)
        if command == "next":
            _, answer = await asyncio.gather(self._store_trigger(handshake, trigger), calling)
        else:
            answer = await calling
            await self._store_trigger(handshake, trigger)
        return answer

    def _on_result(self, result: Fields) -> None:
        """A PLC that reads a pick late must not find it `ok` after the camera has failed or an operator has paused."""
        if result["status"] != "ok":
            for handshake in self.all:
                if handshake.mailbox.command == "next" and handshake.fields.get("status") == "ok":
                    handshake.expire()

    def _withdraw(self, pick_id: int) -> None:
        """A controller that restarts must not find, and repeat, a pick that it has already made."""
        for other in self.all:
            if other.mailbox.command == "next" and other.fields.get("pick_id") == pick_id:
                other.expire()

    async def _store_trigger(self, handshake: Handshake, trigger: int) -> None:
        try:
            await self._state.put(self._key(handshake), trigger)
        except (sqlite3.OperationalError, DamagedState) as error:  # the command's own answer must still be given
            log.error("the Modbus trigger of %s could not be stored: %s", handshake.mailbox.command, error)

    def _key(self, handshake: Handshake) -> str:
        return f"modbus/{self.pipeline}/{handshake.mailbox.command}"
