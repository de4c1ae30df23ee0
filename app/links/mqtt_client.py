"""aiomqtt connects in a pool's thread, which the daemon must wait for when it ends, however long a broker hangs."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from threading import Thread
from typing import Self

import aiomqtt


class Client(aiomqtt.Client):
    """Connects in a thread that can be left behind."""

    async def __aenter__(self) -> Self:
        self._dialled: Future[None] = Future()
        try:
            return await super().__aenter__()
        finally:
            self._dialled.cancel()

    def _client_connect(self) -> None:
        Thread(target=self._dial, daemon=True).start()
        self._dialled.result()

    def _dial(self) -> None:
        with suppress(InvalidStateError):  # nobody waits any more
            try:
                super()._client_connect()
            except Exception as error:
                self._dialled.set_exception(error)
            else:
                self._dialled.set_result(None)
