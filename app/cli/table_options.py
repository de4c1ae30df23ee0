"""`--columns` and `--rate`, for every command that reads a table."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from cellsense.drivers.columns import Description
from cellsense.inference.tables import DESCRIPTION

COLUMNS = typer.Option(
    metavar="OURS=THEIRS:UNIT,...",
    help="A table's columns and units, as in 't_s=Time:ms,gx=GyroX:deg/s'. Without a header: our names, in order.",
)
RATE = typer.Option(metavar="HZ", help="A table's rows a second, in place of its time column.")
OPTIONS = {"columns": Annotated[str | None, COLUMNS], "rate": Annotated[float | None, RATE]}


def with_table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(command)
    if OPTIONS.keys() & signature.parameters.keys():  # a plug-in's command may use the names otherwise
        return command

    @wraps(command)
    def described(columns: str | None, rate: float | None, **arguments: Any) -> Any:
        DESCRIPTION.set(Description.parse(columns, rate))
        return command(**arguments)

    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in OPTIONS.items()
    ]
    vars(described)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), *added])
    described.__annotations__ = command.__annotations__ | OPTIONS
    return described
