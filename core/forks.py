"""Helper processes that begin as copies of the daemon, as it was before it had threads, sockets or files.

A copy shares the imported libraries with the daemon. That saves about 30 MB and a third of a second for each.
"""

import asyncio
import gc
import os
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from cellsense.core.memory import release_free_memory

NUMBER = struct.Struct("i")
FORK_WITHIN_S = 3.0

Main = Callable[[int, int, int], None]  # takes its parent's process id, its niceness and its socket's descriptor


class Fork:
    """As much of `asyncio.subprocess.Process` as is needed. The process holds a socket open for as long as it lives.

    Not a pipe: uvloop closes a pipe's descriptor twice, and another thread may have been given it in between.
    """

    def __init__(self, pid: int, life: asyncio.StreamReader, our_end: asyncio.StreamWriter) -> None:
        self._pid, self._ended = pid, asyncio.create_task(life.read())
        self._ended.add_done_callback(lambda _: our_end.close())

    def kill(self) -> None:
        if not self._ended.done():
            os.kill(self._pid, signal.SIGKILL)

    async def wait(self) -> None:
        await asyncio.shield(self._ended)


class ForkServer:
    """A process that does nothing but fork. Make it while the daemon has only one thread."""

    def __init__(self, prepare: Callable[[int], None], main: Main) -> None:
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.works = True
        release_free_memory()
        gc.freeze()  # a collection writes to each object that it visits, and the page is then no longer shared
        parent, self._pid = os.getpid(), os.fork()
        if not self._pid:
            _exit_after(lambda: _serve(theirs, lambda: prepare(parent), main))
        theirs.close()

    async def fork(self, connection: socket.socket, niceness: int) -> Fork | None:
        """None if the server has been killed or stopped. It is not asked again then."""
        ours, theirs = socket.socketpair()
        with theirs:
            life, our_end = await asyncio.open_unix_connection(sock=ours)
            with suppress(ConnectionError):
                socket.send_fds(self._requests, [NUMBER.pack(niceness)], [connection.fileno(), theirs.fileno()])
        try:
            (pid,) = NUMBER.unpack(await asyncio.wait_for(life.readexactly(NUMBER.size), FORK_WITHIN_S))
        except (EOFError, TimeoutError):
            self.works = False
            our_end.close()
            return None
        return Fork(pid, life, our_end)

    def close(self) -> None:
        self._requests.close()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _serve(requests: socket.socket, prepare: Callable[[], None], main: Main) -> None:
    prepare()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.closerange(3, requests.fileno())
    os.closerange(requests.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then clears ended processes away
    while (request := socket.recv_fds(requests, NUMBER.size, 2, socket.MSG_CMSG_CLOEXEC))[0]:
        _fork(requests, main, *NUMBER.unpack(request[0]), *request[1])


def _fork(requests: socket.socket, main: Main, niceness: int, connection: int, life: int) -> None:
    server = os.getpid()

    def child() -> None:
        requests.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.write(life, NUMBER.pack(os.getpid()))
        main(server, niceness, connection)

    with suppress(OSError):  # the daemon sees the socket close
        if not os.fork():
            _exit_after(child)
    os.close(connection)
    os.close(life)


def _exit_after(work: Callable[[], object]) -> NoReturn:
    """A copy must never return into the daemon's own code."""
    try:
        work()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
