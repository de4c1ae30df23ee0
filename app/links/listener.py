"""A TCP port for controllers. It has no sign-in, so it admits only listed addresses."""

import asyncio
import logging
import os
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any, ClassVar

from cellsense.app.crowding import RareWarnings, least_needed
from cellsense.app.links.settings import ListenerSettings
from cellsense.core.commands import Caller, Link
from cellsense.core.errors import InputError

warnings = RareWarnings(logging.getLogger(__name__))

MAX_CLIENTS = 32
MAX_REQUEST_BYTES = 256
LAST_REPLY_S = 1.0  # `close` alone would wait for ever on a client that reads nothing


class ClientRefused(Exception):
    """The client is not allowed, or does not speak this protocol. The message says which."""


@dataclass(eq=False, slots=True)
class Client:
    address: str
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    heard_s: float = field(default_factory=time.monotonic)
    in_use: bool = False  # whether it has ever sent a request


class Listener(ABC):
    name: ClassVar[Link]

    def __init__(self, settings: ListenerSettings) -> None:
        self.requests = 0
        self.refusals = 0
        self.last_error: str | None = None
        self._settings = settings
        self._clients: set[Client] = set()

    @abstractmethod
    async def handle(self, client: Client) -> None:
        """Read requests and `answer` them until the connection ends."""

    def caller(self, client: Client) -> Caller:
        return Caller(client.address, "controller", self.name, client.address)

    async def start(self) -> None:
        host, port = str(self._settings.host), self._settings.port
        try:
            self._server = await asyncio.start_server(self._admit, host, port, limit=MAX_REQUEST_BYTES)
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise InputError(f"links.{self.name}: cannot listen on {host}, port {port}: {cause}") from None

    async def probe(self) -> str:
        """Check that the port can be opened, without serving anyone."""
        await self.start()
        self._server.close()
        return f"can listen on {self.health()['address']}"

    async def run(self) -> None:
        try:
            await asyncio.Future()
        finally:
            self._server.close()
            for client in self._clients:
                client.writer.transport.abort()

    async def answer(self, client: Client, reply: bytes) -> None:
        client.writer.write(reply)
        client.heard_s, client.in_use = time.monotonic(), True
        self.requests += 1
        await client.writer.drain()
        await asyncio.sleep(0)  # a client that sends requests without waiting must not hold up the sensors

    def health(self) -> dict[str, Any]:
        return {
            "state": "listening",
            "address": f"{self._settings.host}:{self._settings.port}",
            "clients": sorted(client.address for client in self._clients),
            "requests": self.requests,
            "refusals": self.refusals,
            "last_error": self.last_error,
        }

    async def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not (peer := writer.get_extra_info("peername")):  # it has gone already
            return writer.close()
        client, allow = Client(peer[0], reader, writer), self._settings.allow
        try:
            if allow and not any(ip_address(client.address) in network for network in allow):
                raise ClientRefused(f"not in links.{self.name}.allow")
            self._make_room(client)
            self._clients.add(client)
            await self.handle(client)
        except ClientRefused as error:
            self.refusals += 1
            self.last_error = f"{client.address} was refused: {error}"
            warnings.warn(f"{self.name}: a client was refused", self.last_error)
        except (OSError, asyncio.IncompleteReadError):
            pass
        finally:
            self._clients.discard(client)
            writer.close()
            asyncio.get_running_loop().call_later(LAST_REPLY_S, writer.transport.abort)

    def _make_room(self, newcomer: Client) -> None:
        """A controller that loses power never closes its connection, and must get in when it comes back."""
        if len(self._clients) >= MAX_CLIENTS:
            warnings.warn(f"{self.name}: the limit of {MAX_CLIENTS} connections is reached", f"from {newcomer.address}")
            displaced = least_needed(self._clients)
            self._clients.remove(displaced)
            displaced.writer.transport.abort()
