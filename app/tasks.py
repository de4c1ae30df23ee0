"""Work that outlasts a caller who hangs up, and work that outlasts its own mistakes."""

import asyncio
import logging
import sqlite3
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from cellsense.core.commands import Refused

log = logging.getLogger(__name__)

T = TypeVar("T")

RETRY_S = 1.0

_unfinished: set[asyncio.Task[Any]] = set()  # the event loop holds its tasks only weakly


async def shield(work: Coroutine[Any, Any, T]) -> T:
    """If the caller is cancelled, the work still finishes, and its outcome is dropped."""
    task = asyncio.create_task(work)
    _unfinished.add(task)
    task.add_done_callback(_forget)
    await asyncio.wait([task])
    return task.result()


def _forget(task: asyncio.Task[Any]) -> None:
    _unfinished.remove(task)
    if not task.cancelled():
        task.exception()


async def keep_running(chore: Callable[[], Awaitable[None]]) -> None:
    """Start it again whenever it fails, so that one part's mistake stops nothing else."""
    last_failure = None
    while True:
        try:
            return await chore()
        except Exception as error:
            if repr(error) != last_failure:
                expected = isinstance(error, Refused | OSError | sqlite3.OperationalError)
                log.warning("a background task starts again: %s", error, exc_info=not expected)
            last_failure = repr(error)
        await asyncio.sleep(RETRY_S)
