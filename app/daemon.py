"""Serves a cell until a signal comes."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
from collections.abc import Awaitable
from contextlib import AbstractContextManager, nullcontext, suppress

import uvicorn
import uvloop

from cellsense.app.cell import Cell
from cellsense.app.links.serve import serving_links
from cellsense.app.settings import HttpSettings, Settings
from cellsense.app.web.api import MAX_REQUEST_BYTES, build_app
from cellsense.app.web.outbox import Outbox
from cellsense.core.errors import InputError
from cellsense.core.priority import run_promptly

log = logging.getLogger(__name__)

FINISH_REQUESTS_S = 0.3


class Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # `run_until_signal` ends the whole cell, in order


def run_until_signal(work: Awaitable[None]) -> None:
    async def main() -> None:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            await task

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("httpx").setLevel(logging.WARNING)
    logging.getLogger("uvicorn.error").addFilter(lambda record: "graceful shutdown" not in str(record.msg))
    run_promptly()
    uvloop.run(main())


async def serve(settings: Settings) -> None:
    cell, http = Cell(settings), settings.http
    if http.needs_token and not cell.tokens.all():
        cell.tokens.issue("operator", "operator")
    with listen(http) as listener:
        server = Server(configure(cell))
        async with cell.running(), serving_links(cell):
            gc.collect()
            gc.freeze()  # what start-up built stays, and walking it again would stall the streams
            sign_in = f"; sign in with `cellsense token --state {settings.state}`" if http.needs_token else ""
            log.info("%s is at %s%s", settings.name, http.url, sign_in)
            if settings.url_file:
                settings.url_file.write_text(http.url)
            serving = asyncio.create_task(server.serve([listener]))
            try:
                await asyncio.shield(serving)
            finally:
                server.should_exit = True
                await serving


def listen(http: HttpSettings) -> socket.socket:
    ipv6 = ":" in http.host
    try:
        family = socket.AF_INET6 if ipv6 else socket.AF_INET
        return socket.create_server((http.host, http.port), family=family, dualstack_ipv6=ipv6)
    except OSError as error:
        raise InputError(f"cannot listen on {http.host}, port {http.port}: {error.strerror}") from None


def configure(cell: Cell) -> uvicorn.Config:
    http = cell.settings.http
    config = uvicorn.Config(
        build_app(cell),
        http="httptools",
        ws=Outbox,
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
        ssl_certfile=http.tls_certificate,
        ssl_keyfile=http.tls_key,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise InputError(f"http.tls_certificate: expected a PEM certificate and its key; {error}") from None
    return config
