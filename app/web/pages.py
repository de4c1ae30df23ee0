"""The dashboard's pages. Each is a template, and a script that fills it from the API."""

import shlex
from typing import Any

from fastapi import FastAPI
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from cellsense.app.cell import Cell
from cellsense.app.settings import is_loopback
from cellsense.app.web.replies import error_reply, wants_page
from cellsense.app.workflows.base import Workflow
from cellsense.core.encoding import to_json
from cellsense.inference.assets import STATIC, TEMPLATES

POLICY = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "font-src 'self'",
    "img-src 'self' data: blob:",
    "connect-src 'self'",
    "form-action 'none'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
]
HEADERS = {
    "content-security-policy": "; ".join(POLICY),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
PAGES = {
    "/": "overview",
    "/recordings": "recordings",
    "/plant": "plant",
    "/changes": "changes",
    "/docs": "docs",
}


def add_pages(app: FastAPI, cell: Cell) -> None:
    pages = Pages(cell)
    for path in PAGES:
        app.add_route(path, pages.plain)
    app.add_route("/signin", pages.signin)
    app.add_route("/pipelines/{name}", pages.pipeline)
    app.add_route("/favicon.ico", lambda request: FileResponse(STATIC / "icon.svg"))
    app.add_exception_handler(404, pages.missing)
    app.mount("/static", Revalidated(directory=STATIC))


class Revalidated(StaticFiles):
    """After an upgrade, no browser mixes old scripts with new ones."""

    def file_response(self, *args: Any, **options: Any) -> Response:
        response = super().file_response(*args, **options)
        response.headers.update({"cache-control": "no-cache", "x-content-type-options": "nosniff"})
        return response


class Pages:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._templates = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined)
        self._templates.policies["json.dumps_function"] = lambda value, **_: to_json(value).decode()

    async def plain(self, request: Request) -> Response:
        return self._render(request, PAGES[request.scope["path"]])

    async def signin(self, request: Request) -> Response:
        """Only a visitor at the cell's own PC is told where the state folder is."""
        local = is_loopback(request.scope["client"][0].removeprefix("::ffff:"))
        command = shlex.join(["cellsense", "token", "--state", str(self._cell.state.folder.resolve())])
        return self._render(request, "signin", token_command=command if local else None)

    async def pipeline(self, request: Request) -> Response:
        if not (runner := self._cell.runners.get(request.path_params["name"])):
            return self._render(request, "missing", 404, what="pipeline")
        stores_data = type(self._cell.workflows[runner.name]).training_data is not Workflow.training_data
        context = {
            "name": runner.name,
            "kind": runner.cls.kind,
            "settings": runner.settings,
            "stores_data": stores_data,
        }
        return self._render(request, "pipeline", 200, **context)

    async def missing(self, request: Request, error: Exception) -> Response:
        if wants_page(request.scope) and request.scope["caller"]:
            return self._render(request, "missing", 404, what="page")
        return error_reply(request.scope, error)

    def _render(self, request: Request, page: str, code: int = 200, **context: Any) -> Response:
        cell, caller = self._cell, request.scope["caller"]
        html = self._templates.get_template(f"{page}.html").render(
            context,
            page=page,
            path=request.scope["path"],
            cell=cell.settings,
            caller=caller,
            pipelines={name: runner.cls.kind for name, runner in cell.runners.items()},
            status=caller and cell.status(),
        )
        return HTMLResponse(html, code, HEADERS)
