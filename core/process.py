"""Helper processes that run at a low priority, can be killed, and never outlive the daemon."""

import asyncio
import ctypes
import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any, ClassVar

from cellsense.core.forks import Fork, ForkServer
from cellsense.core.priority import run_in_background

PR_SET_PDEATHSIG = 1
LENGTH = struct.Struct("!i")  # how `Connection` frames a message
LONGEST_LINE_BYTES = 1 << 24
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
GIVEN_ENVIRONMENT = dict(os.environ)  # from before the daemon held itself to one thread

Process = asyncio.subprocess.Process | Fork


async def run_program(
    target: str, *args: str, niceness: int, take_line: Callable[[bytes], object]
) -> subprocess.CompletedProcess[bytes]:
    """Run the function `module:name` in a new interpreter that may use every core. Cancelling this kills it.

    `args` are its command line, and `take_line` gets its standard output as it comes.
    """

    async def follow(lines: asyncio.StreamReader) -> None:
        async for line in lines:
            take_line(line)

    command = _command(target, *args, niceness=niceness)
    async with _output() as (stdout, lines), _output() as (stderr, errors):
        with stdout, stderr:  # not through asyncio, whose `fork` of the whole daemon would stall the event loop
            process = subprocess.Popen(  # noqa: ASYNC220
                command, stdin=subprocess.DEVNULL, stdout=stdout.fileno(), stderr=stderr.fileno(), env=GIVEN_ENVIRONMENT
            )
        try:
            _, complaint = await asyncio.gather(follow(lines), errors.read())
            return subprocess.CompletedProcess(command, await asyncio.to_thread(process.wait), stderr=complaint)
        finally:
            process.kill()
            await asyncio.to_thread(process.wait)


@asynccontextmanager
async def _output() -> AsyncIterator[tuple[socket.socket, asyncio.StreamReader]]:
    """A socket for a program to write to, and what it writes."""
    ours, theirs = socket.socketpair()
    with theirs:
        reader, writer = await asyncio.open_unix_connection(sock=ours, limit=LONGEST_LINE_BYTES)
        with closing(writer):
            yield theirs, reader


def _command(target: str, *args: str, niceness: int) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, str(os.getpid()), str(niceness), target, *args]


def die_with_parent(die: bool = True) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL if die else 0)


class Child:
    """Runs `function(connection, *args)` in another process, and exchanges pickled objects with it."""

    fork_server: ClassVar[ForkServer | None] = None

    def __init__(self, process: Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.process = process
        self._reader = reader
        self._writer = writer

    @classmethod
    async def start(cls, function: Callable[..., None], *args: Any, niceness: int = 10) -> "Child":
        process, ours = await cls._fork(niceness) or await cls._spawn(niceness)
        child = cls(process, *await asyncio.open_unix_connection(sock=ours, limit=1 << 20))
        child.send((function, args))
        return child

    @classmethod
    async def _fork(cls, niceness: int) -> tuple[Process, socket.socket] | None:
        if not (cls.fork_server and cls.fork_server.works):
            return None
        ours, theirs = socket.socketpair()
        with theirs, ours:
            fork = await cls.fork_server.fork(theirs, niceness)
            return (fork, socket.socket(fileno=ours.detach())) if fork else None

    @staticmethod
    async def _spawn(niceness: int) -> tuple[Process, socket.socket]:
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *_command(f"{__name__}:_serve_spawned", str(theirs.fileno()), niceness=niceness),
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,
                pass_fds=[theirs.fileno()],
                env=os.environ | ONE_THREAD,
            )
        return process, ours

    def send(self, message: object) -> None:
        if not self._writer.is_closing():  # a dead child shows itself in `receive`
            data = pickle.dumps(message)
            self._writer.write(LENGTH.pack(len(data)) + data)

    @property
    def unsent_bytes(self) -> int:
        return self._writer.transport.get_write_buffer_size()

    async def receive(self) -> Any:
        """The child's next message. Raises `EOFError` once it has gone."""
        try:
            (length,) = LENGTH.unpack(await self._reader.readexactly(LENGTH.size))
            return pickle.loads(await self._reader.readexactly(length))
        except ConnectionError:
            raise EOFError from None

    async def kill(self) -> None:
        self._reader.set_exception(ConnectionAbortedError())  # what it has sent is of no use to a later reader
        self._writer.transport.abort()
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()


@contextmanager
def forking_children() -> Iterator[None]:
    """In here, each `Child` starts as a copy of this process as it is now. Without this it is a new interpreter."""
    with closing(ForkServer(_become_helper, _serve_forked)) as Child.fork_server:
        yield


def _become_helper(parent: int, niceness: int = 0) -> None:
    die_with_parent()
    if os.getppid() != parent:
        sys.exit()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent ends us in order
    if niceness:  # otherwise it is on the way to a result, and is scheduled like the daemon
        run_in_background(niceness)


def _serve_forked(parent: int, niceness: int, descriptor: int) -> None:
    _become_helper(parent, niceness)
    _serve(descriptor)


def _serve_spawned() -> None:
    _serve(int(sys.argv[1]))


def _serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    with suppress(EOFError, ConnectionError):
        function, args = connection.recv()
        function(connection, *args)


if __name__ == "__main__":
    parent, niceness, target = sys.argv[1:4]
    del sys.argv[1:4]
    _become_helper(int(parent), int(niceness))
    resolve_name(target)()
