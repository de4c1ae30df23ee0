"""Results and replies as one flat line."""

from pydantic import BaseModel

from app.cell import Cell
from app.hub import Topic


def flat_result(cell: Cell, topic: Topic) -> str:
    raise NotImplementedError


def flat_reply(reply: BaseModel) -> str:
    raise NotImplementedError


def flat_error(http_code: int, message: str) -> str:
    raise NotImplementedError
