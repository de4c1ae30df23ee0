"""The dashboard's pages. Each is a template, and a script that fills it from the API."""

import asyncio
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from fastapi import FastAPI
from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PrefixLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from cellsense.app.runners.base import Runners
from cellsense.app.settings import Settings, is_loopback
from cellsense.app.web.replies import error_reply, wants_page
from cellsense.app.workflows.base import Workflow
from cellsense.core.assets import STATIC, TEMPLATES
from cellsense.core.encoding import to_json
from cellsense.inference.model import NO_MODEL
from cellsense.kinds.kind import Kind
from cellsense.kinds.registry import installed_kinds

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
    "/recordings/watch": "watch",
    "/plant": "plant",
    "/changes": "changes",
    "/docs": "docs",
}


class Revalidated(StaticFiles):
    """After an upgrade, no browser mixes old scripts with new ones."""

    def file_response(self, *args: Any, **options: Any) -> Response:
        response = super().file_response(*args, **options)
        response.headers.update({"cache-control": "no-cache", "x-content-type-options": "nosniff"})
        return response


class Pages:
    def __init__(
        self,
        settings: Settings,
        runners: Runners,
        workflows: Mapping[str, Workflow[Any]],
        status: Callable[[], dict[str, Any]],
    ) -> None:
        self._settings, self._runners, self._workflows, self._status = settings, runners, workflows, status
        self._kinds = installed_kinds()  # a recording may hold any of them
        self._for_scripts = {name: _for_scripts(kind) for name, kind in self._kinds.items()}
        own = {name: FileSystemLoader(kind.templates) for name, kind in self._kinds.items() if kind.templates}
        loader = ChoiceLoader([PrefixLoader(own), FileSystemLoader(TEMPLATES)])
        self._templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        self._templates.policies["json.dumps_function"] = lambda value, **_: to_json(value).decode()

    def add_routes(self, app: FastAPI) -> None:
        for path in PAGES:
            app.add_route(path, self.plain)
        app.add_route("/signin", self.signin)
        app.add_route("/pipelines/{name}", self.pipeline)
        app.add_route("/favicon.ico", lambda request: FileResponse(STATIC / "icon.svg"))
        app.add_exception_handler(404, self.missing)
        for name, kind in self._kinds.items():
            if kind.scripts:
                app.mount(f"/static/js/{name}", Revalidated(directory=kind.scripts))
        app.mount("/static", Revalidated(directory=STATIC))

    async def plain(self, request: Request) -> Response:
        return await self._render(request, PAGES[request.scope["path"]])

    async def signin(self, request: Request) -> Response:
        """Only a visitor at the cell's own PC is told where the state folder is."""
        local = is_loopback(request.scope["client"][0].removeprefix("::ffff:"))
        command = shlex.join(["cellsense", "token", "--state", str(self._settings.state.resolve())])
        return await self._render(request, "signin", token_command=command if local else None)

    async def pipeline(self, request: Request) -> Response:
        if not (runner := self._runners.get(request.path_params["name"])):
            return await self._render(request, "missing", 404, what="pipeline")
        stores_data = type(self._workflows[runner.name]).training_data is not Workflow.training_data
        context = {
            "name": runner.name,
            "kind": runner.cls.kind,
            "settings": runner.settings,
            "stores_data": stores_data,
            "trainable": bool(self._kinds[runner.cls.kind].train),
            "has_models": runner.cls.default_model != NO_MODEL,
        }
        return await self._render(request, "pipeline", 200, **context)

    async def missing(self, request: Request, error: Exception) -> Response:
        if wants_page(request.scope) and request.scope["caller"]:
            return await self._render(request, "missing", 404, what="page")
        return error_reply(request.scope, error)

    async def _render(self, request: Request, page: str, code: int = 200, **context: Any) -> Response:
        caller = request.scope["caller"]
        context.update(
            page=page,
            path=request.scope["path"],
            cell=self._settings,
            caller=caller,
            pipelines=self._runners,
            kinds=self._for_scripts,
            status=caller and self._status(),
        )
        # The first use of a template compiles it, which would hold up every stream.
        html = await asyncio.to_thread(lambda: self._templates.get_template(f"{page}.html").render(context))
        return HTMLResponse(html, code, HEADERS)


def _for_scripts(kind: Kind) -> dict[str, object]:
    own = {name: bool(kind.scripts and (kind.scripts / f"{name}.js").exists()) for name in ("panel", "page")}
    return {"title": kind.title, **own}
