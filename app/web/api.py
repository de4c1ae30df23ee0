"""The HTTP routes, apart from the pages."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from functools import cache

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp

from cellsense.app.cell import Cell
from cellsense.app.dispatch import Forbidden, Unauthorised
from cellsense.app.links.flat import flat_result
from cellsense.app.names import fits_a_folder
from cellsense.app.web import pages
from cellsense.app.web.guard import Guard, cookie_name, sign_in_cookie
from cellsense.app.web.metrics import metrics_reply
from cellsense.app.web.openapi import describe_api
from cellsense.app.web.replies import JSON, NO_STORE, command_reply, error_reply, json_reply, wants_text
from cellsense.app.web.requests import check_deadline, limited_body, read_arguments
from cellsense.app.web.stream import Streams
from cellsense.core.commands import Refused

SIGNED_IN_FOR_S = 365 * 24 * 3600  # a screen at the cell should not lock itself in the middle of a shift
CORS_HEADERS = ["authorization", "content-type", "cellsense-deadline"]

Endpoint = Callable[[Request], Awaitable[Response]]


def build_app(cell: Cell) -> ASGIApp:
    streams, http = Streams(cell), cell.settings.http
    api = Api(cell, streams)
    cell.reports["clients"] = streams.health
    endpoints: list[tuple[str, list[str], Endpoint]] = [
        ("/api/v1/results/{topic:path}", ["GET"], api.result),
        ("/healthz", ["GET"], api.healthz),
        ("/metrics", ["GET"], api.metrics),
        ("/openapi.json", ["GET"], api.openapi),
        ("/api/v1/status", ["GET"], api.status),
        ("/api/v1/cameras/{name}/frame.jpg", ["GET"], api.frame),
        ("/api/v1/uploads", ["POST"], api.upload),
        ("/api/v1/session", ["GET", "POST", "DELETE"], api.session),
        ("/api/v1/{command:path}", ["GET", "POST"], api.command),
    ]
    routes = [Route(path, _with_errors(endpoint), methods=methods) for path, methods, endpoint in endpoints]
    router = FastAPI(routes=[WebSocketRoute("/api/v1/stream", streams.serve), *routes], openapi_url=None)
    router.add_exception_handler(HTTPException, _http_error)
    pages.add_pages(router, cell)
    app = Guard(router, cell.settings, cell.tokens)
    if http.allowed_origins:
        return CORSMiddleware(app, http.allowed_origins, ["GET", "POST"], CORS_HEADERS)
    return app


class Api:
    def __init__(self, cell: Cell, streams: Streams) -> None:
        self._cell = cell
        self._streams = streams
        self._description = cache(lambda: describe_api(cell))

    async def healthz(self, request: Request) -> Response:
        return json_reply({"status": "ok"})

    async def metrics(self, request: Request) -> Response:
        return metrics_reply(self._cell.status())

    async def openapi(self, request: Request) -> Response:
        return json_reply(await asyncio.to_thread(self._description))

    async def status(self, request: Request) -> Response:
        return json_reply(self._cell.status())

    async def result(self, request: Request) -> Response:
        topic = self._cell.hub.find(request.path_params["topic"])
        if request.scope["caller"].role == "controller" and topic.name.partition(".")[0] not in self._cell.runners:
            raise Unauthorised(f"{topic.name} is not a result; other topics need a token")
        topic.polled_s = time.monotonic()
        if topic.latest is None:
            raise Refused(f"{topic.name} has carried nothing yet")
        if wants_text(request.scope):
            return PlainTextResponse(flat_result(self._cell, topic), headers=NO_STORE)
        return Response(b'%b,"age_ms":%.1f}' % (topic.json()[:-1], topic.age_ms()), 200, NO_STORE, JSON)

    async def frame(self, request: Request) -> Response:
        from cellsense.drivers.jpeg import to_jpeg

        frame = await self._cell.frame(request.path_params["name"])
        return Response(await asyncio.to_thread(to_jpeg, frame.image), headers=NO_STORE, media_type="image/jpeg")

    async def upload(self, request: Request) -> Response:
        if not request.scope["caller"].may("operator"):
            raise Forbidden("an upload needs an operator's token")
        name = fits_a_folder(request.query_params.get("name", ""))
        chunks = limited_body(request, self._cell.settings.http.max_upload_mb << 20)
        return json_reply({"upload": await self._cell.uploads.receive(name, chunks)})

    async def session(self, request: Request) -> Response:
        """Who the caller is. POST signs a browser in with its bearer token, and DELETE signs it out."""
        caller, http = request.scope["caller"], self._cell.settings.http
        if request.method == "DELETE":
            self._streams.end_sign_in(sign_in_cookie(request.scope, http))
            reply = json_reply({"status": "ok"})
            reply.delete_cookie(cookie_name(http))
            return reply
        if caller is None:
            raise Unauthorised("that is not one of this cell's tokens")
        reply = json_reply({"name": caller.name, "role": caller.role, "needs_token": http.needs_token})
        if request.method == "POST" and (token := self._cell.tokens.all().get(caller.name)):
            self._streams.end_sign_in(sign_in_cookie(request.scope, http))
            cookie = f"{token.secret}.{secrets.token_hex(8)}"  # the suffix tells apart browsers that share a token
            secure = request.url.scheme == "https"
            reply.set_cookie(
                cookie_name(http), cookie, SIGNED_IN_FOR_S, secure=secure, httponly=True, samesite="strict"
            )
        return reply

    async def command(self, request: Request) -> Response:
        path, caller = request.path_params["command"], request.scope["caller"]
        command = self._cell.commands.find(path).command
        if request.method != "POST" and command.access != "viewer":
            raise HTTPException(405, f"{path} changes something, so it takes POST", {"allow": "POST"})
        arguments = await read_arguments(request, command.request)
        if command.access != "viewer":
            check_deadline(request)
        return command_reply(request.scope, await self._cell.commands.execute(path, arguments, caller))


def _with_errors(endpoint: Endpoint) -> Endpoint:
    async def guarded(request: Request) -> Response:
        try:
            return await endpoint(request)
        except ClientDisconnect:
            return Response(status_code=400)
        except asyncio.CancelledError:
            return error_reply(request.scope, Refused("the daemon is shutting down"))
        except Exception as error:
            return error_reply(request.scope, error)

    return guarded


async def _http_error(request: Request, error: Exception) -> Response:
    return error_reply(request.scope, error)
