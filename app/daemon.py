"""Serves a cell until a signal comes."""

import asyncio
import gc
import logging
import mimetypes
import shlex
import signal
import socket
import ssl
import sys
import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

import uvicorn
import uvloop
from starlette.concurrency import run_in_threadpool
from websockets.exceptions import InvalidState

from cellsense.app.cell import Cell
from cellsense.app.serve_links import serving_links
from cellsense.app.settings import HttpSettings, Settings
from cellsense.app.systemd import report_to_systemd
from cellsense.app.tasks import keep_running
from cellsense.app.web.connections import Connections
from cellsense.app.web.requests import MAX_REQUEST_BYTES
from cellsense.app.web.routes import build_app
from cellsense.app.web.stream import PING_EVERY_S
from cellsense.core.errors import InputError
from cellsense.core.memory import release_free_memory

log = logging.getLogger(__name__)

FINISH_REQUESTS_S = 0.3
CHECK_UPLOADS_EVERY_S = 10.0
# While a thread runs Python, the event loop waits this long after each of its system calls. Python's own is 5 ms.
SWITCH_INTERVAL_S = 0.0002
COLLECT_AFTER_OBJECTS = 5000  # more than the pipelines' snapshots hold, which are soon gone again anyway


def run_until_signal(work: Awaitable[None]) -> None:
    async def main() -> None:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            await task

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("uvicorn.error").addFilter(lambda record: "graceful shutdown" not in str(record.msg))
    uvloop.run(main())


async def serve(settings: Settings) -> None:
    cell, http = Cell(settings), settings.http
    if http.needs_token and not cell.tokens.all():
        cell.tokens.issue("operator", "operator")
    with listen(http) as listener:
        server = uvicorn.Server(configure(cell))
        await run_in_threadpool(mimetypes.init)  # or the first file to be sent would load these on the event loop
        async with cell.running(), serving_links(cell):
            settle()
            token_command = shlex.join(["cellsense", "token", "--state", str(settings.state)])
            sign_in = f"; sign in with `{token_command}`" if http.needs_token else ""
            log.info("%s is at %s%s", settings.name, http.url, sign_in)
            if settings.url_file:
                settings.url_file.write_text(http.url)
            serving = asyncio.create_task(server.serve([listener]))
            chores = partial(remove_unused_uploads, cell), report_to_systemd
            tasks = [asyncio.create_task(keep_running(chore)) for chore in chores]
            try:
                await asyncio.shield(serving)
            finally:
                for task in tasks:
                    task.cancel()
                server.should_exit = True
                with suppress(InvalidState):  # uvicorn raises this if a WebSocket is in the middle of closing
                    await serving


def settle() -> None:
    """Once all has been built: keep Python's own work from stalling the streams, and give back what building took."""
    gc.collect()
    gc.freeze()  # later collections leave these objects out
    gc.set_threshold(COLLECT_AFTER_OBJECTS)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    release_free_memory()


async def remove_unused_uploads(cell: Cell) -> None:
    while True:
        await asyncio.sleep(CHECK_UPLOADS_EVERY_S)
        job = cell.jobs.health()
        if not (job and job["state"] == "running"):  # a job may read its uploads at any time
            await cell.uploads.remove_unused(time.monotonic())


def listen(http: HttpSettings) -> socket.socket:
    ipv6 = ":" in http.host
    try:
        family = socket.AF_INET6 if ipv6 else socket.AF_INET
        return socket.create_server((http.host, http.port), family=family, dualstack_ipv6=ipv6)
    except OSError as error:
        raise InputError(f"cannot listen on {http.host}, port {http.port}: {error.strerror}") from None


def configure(cell: Cell) -> uvicorn.Config:
    connections = Connections(tls_context(cell.settings.http))
    return uvicorn.Config(
        connections.around(build_app(cell)),
        http=connections.protocol,  # type: ignore[arg-type]
        ws="websockets-sansio",
        ws_ping_interval=PING_EVERY_S,
        ws_ping_timeout=None,  # `Connections` has the deadline
        ws_max_size=MAX_REQUEST_BYTES,
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # a controller that polls slowly should not find its connection closed
        timeout_graceful_shutdown=FINISH_REQUESTS_S,  # type: ignore[arg-type]
    )


def tls_context(http: HttpSettings) -> ssl.SSLContext | None:
    if not http.tls_certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(http.tls_certificate, http.tls_key)
    except ssl.SSLError as error:
        raise InputError(f"http.tls_certificate: expected a PEM certificate and its key; {error}") from None
    return context
