"""`GET /api/v1/results/{topic}`. Controllers poll it hard, so it is answered ahead of the router."""

import time

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from cellsense.app.cell import Cell
from cellsense.app.dispatch import Unauthorised
from cellsense.app.links.flat import flat_result
from cellsense.app.web.guard import RESULTS
from cellsense.app.web.replies import FRESH, error_reply, wants_text
from cellsense.core.commands import Refused
from cellsense.core.errors import InputError

HEADERS = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]


class Results:
    def __init__(self, app: ASGIApp, cell: Cell) -> None:
        self._app = app
        self._cell = cell

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (scope["path"].startswith(RESULTS) and scope.get("method") == "GET"):
            return await self._app(scope, receive, send)
        try:
            topic = self._cell.hub.find(scope["path"][len(RESULTS) :])
            if scope["caller"].role == "controller" and topic.name.partition(".")[0] not in self._cell.runners:
                raise Unauthorised(f"{topic.name} is not a result; other topics need a token")
            topic.polled_s = time.monotonic()
            if topic.latest is None:
                raise Refused(f"{topic.name} has carried nothing yet")
            if wants_text(scope):
                return await PlainTextResponse(flat_result(self._cell, topic), headers=FRESH)(scope, receive, send)
        except (Refused, InputError, Unauthorised) as error:
            return await error_reply(scope, error)(scope, receive, send)
        body = b'%b,"age_ms":%.1f}' % (topic.json()[:-1], topic.age_ms())
        headers = [*HEADERS, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})
