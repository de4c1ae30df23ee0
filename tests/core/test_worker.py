import asyncio
import operator

import pytest

from cellsense.app.worker import Worker, WorkerLost


async def test_the_answer_to_a_question_that_was_given_up_goes_to_no_other():
    worker = await Worker.start(20)
    assert await worker.ask(operator.add, 1) == 21
    worker.child.send((operator.add, (2,)))
    await asyncio.sleep(0.5)  # its answer has arrived, and is unread
    await worker.child.kill()  # as `ask` does when it is cancelled
    with pytest.raises(WorkerLost):
        await worker.ask(operator.add, 3)
