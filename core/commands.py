"""A command is a method with a pydantic request and reply. Every protocol is an adapter over these."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict

Access = Literal["viewer", "controller", "operator", "internal"]
MethodT = TypeVar("MethodT", bound=Callable[..., Any])


class Message(BaseModel):
    """A request or a reply. Unknown fields and non-finite numbers are refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Empty(Message):
    pass


class Done(Message):
    status: Literal["ok"] = "ok"


class Refused(Exception):
    """A valid command that cannot be carried out now. The message says why."""


class NotFound(Refused):
    """A command names something that does not exist."""


class Conflict(Refused):
    """A command names a revision, model or recording that is no longer the current one."""

    def __init__(self, message: str, current: BaseModel | None = None) -> None:
        super().__init__(message)
        self.current = current  # the newer state, which the error reply carries


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    access: Access
    logged: bool
    request: type[BaseModel]
    reply: type[Any]
    doc: str


def command(access: Access = "operator", *, logged: bool = True) -> Callable[[MethodT], MethodT]:
    """Mark `method(self, request: SomeMessage) -> Reply` as a command.

    `viewer` commands only read. `controller` commands are open to the Modbus and cobot links as well as to
    operators. `internal` ones are how a workflow steers its pipeline: recorded and replayed, but not served.
    Commands that come many times a second are not `logged`, or they would bury the log of who changed what.
    """

    def mark(method: MethodT) -> MethodT:
        vars(method).update(access=access, logged=logged and access != "viewer")
        return method

    return mark


def commands_of(owner: type) -> dict[str, Command]:
    commands = {}
    for name, method in inspect.getmembers(owner, inspect.isfunction):
        if access := vars(method).get("access"):
            hints, doc = get_type_hints(method), inspect.getdoc(method) or ""
            commands[name] = Command(name, access, vars(method)["logged"], hints["request"], hints["return"], doc)
    return commands
