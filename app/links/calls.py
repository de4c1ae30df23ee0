"""How the links without a sign-in send a command."""

from cellsense.app.dispatch import Dispatcher
from cellsense.app.links.flat import reply_status
from cellsense.core.commands import Caller
from cellsense.inference.pipeline import Fields
from cellsense.kinds.codes import Status, error_status

Answer = tuple[Status, Fields]


async def call_command(commands: Dispatcher, caller: Caller, pipeline: str, command: str, arguments: Fields) -> Answer:
    """The status and the reply; or, if the command was refused, the status and the cause as `detail`."""
    try:
        reply = await commands.execute(f"pipelines/{pipeline}/{command}", arguments, caller)
    except Exception as error:
        code, message = commands.describe(error)
        return error_status(code), {"detail": message}
    fields = reply.model_dump()
    return reply_status(fields), fields
