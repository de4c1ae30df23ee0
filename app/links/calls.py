"""How the links without a sign-in send a command."""

from cellsense.app.cell import Cell
from cellsense.app.dispatch import describe
from cellsense.app.links.codes import Status, error_status
from cellsense.app.links.flat import reply_status
from cellsense.core.commands import Caller
from cellsense.inference.pipeline import Fields

Answer = tuple[Status, Fields]


async def call_command(cell: Cell, caller: Caller, pipeline: str, command: str, arguments: Fields) -> Answer:
    """The status and the reply; or, if the command was refused, the status and the cause as `detail`."""
    try:
        reply = await cell.commands.execute(f"pipelines/{pipeline}/{command}", arguments, caller)
    except Exception as error:
        code, message = describe(error, cell.settings.state)
        return error_status(code), {"detail": message}
    fields = reply.model_dump()
    return reply_status(fields), fields
