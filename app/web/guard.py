"""Decides who a request is from, before anything else sees it."""

import re
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

from starlette.requests import cookie_parser
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from cellsense.app.dispatch import CONTROLLER_COMMANDS, Forbidden, Overloaded, Unauthorised
from cellsense.app.settings import HttpSettings, Settings, is_loopback
from cellsense.app.tokens import Tokens
from cellsense.app.transfers import TooLarge
from cellsense.app.web.replies import error_reply, wants_page
from cellsense.core.commands import Caller, Link
from cellsense.core.errors import InputError

PUBLIC = ("/healthz", "/signin", "/api/v1/session", "/favicon.ico")
FOR_CONTROLLERS = re.compile(f"/api/v1/(results/.+|pipelines/[^/]+/({'|'.join(CONTROLLER_COMMANDS)}))")
MAX_QUERY_PARAMETERS = 500


def cookie_name(settings: HttpSettings) -> str:
    return f"cellsense{settings.port}"  # browsers share cookies between the ports of one machine


def sign_in_cookie(scope: Scope, settings: HttpSettings) -> str:
    """`TOKEN.SUFFIX` from a browser that has signed in, and otherwise empty."""
    cookies = dict(scope["headers"]).get(b"cookie", b"").decode("latin-1")
    return cookie_parser(cookies).get(cookie_name(settings), "")


class Guard:
    """Puts a `Caller` in the scope as `caller` (None on public pages), or refuses the request."""

    def __init__(self, app: ASGIApp, settings: Settings, tokens: Tokens) -> None:
        self._app = app
        self._settings = settings.http
        self._state_folder = settings.state
        self._tokens = tokens
        self._needs_token = settings.http.needs_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["guard"], scope["state_folder"] = self, self._state_folder
        try:
            if scope["query_string"].count(b"&") >= MAX_QUERY_PARAMETERS:
                raise TooLarge(f"the request is past the limit of {MAX_QUERY_PARAMETERS} query parameters")
            scope["caller"] = self.identify(scope)
            if scope["caller"]:
                scope["connection"].admit(scope["type"])
        except (Forbidden, Unauthorised, TooLarge, Overloaded, InputError) as error:
            return await self._refusal(scope, error)(scope, receive, send)
        return await self._app(scope, receive, send)

    def identify(self, scope: Scope) -> Caller | None:
        headers, path, address = dict(scope["headers"]), scope["path"], scope["client"][0].removeprefix("::ffff:")
        link: Link = "websocket" if scope["type"] == "websocket" else "rest"
        host, origin = headers.get(b"host", b"").decode("latin-1"), headers.get(b"origin", b"").decode("latin-1")
        # Where there is no token, only this keeps out a web page whose name has been pointed at 127.0.0.1.
        if not self._needs_token and not _names_loopback(host):
            raise Forbidden(f"the host {host[:80]!r} is not this machine; set http.require_token to allow other names")
        if origin and origin.partition("://")[2] != host and origin not in self._settings.allowed_origins:
            raise Forbidden(f"requests from {origin[:80]!r} are refused; see http.allowed_origins")
        if (secret := self._secret(scope, headers)) and (caller := self._tokens.caller(secret)):
            return Caller(caller.name, caller.role, link, address)
        if not self._needs_token:
            return Caller(address, "operator", link, address)
        if path in PUBLIC or path.startswith("/static/"):
            return None
        if not origin and FOR_CONTROLLERS.fullmatch(path) and self._is_controller(address):
            return Caller(address, "controller", link, address)
        raise Unauthorised("expected `Authorization: Bearer TOKEN`, with a token that `cellsense token` shows")

    def _secret(self, scope: Scope, headers: dict[bytes, bytes]) -> bytes:
        if b"authorization" in headers:
            return headers[b"authorization"].partition(b" ")[2].strip()
        return sign_in_cookie(scope, self._settings).partition(".")[0].encode()

    def _is_controller(self, address: str) -> bool:
        found = ip_address(address)
        return any(found in network for network in self._settings.controllers)

    def _refusal(self, scope: Scope, error: Exception) -> Response:
        if isinstance(error, Unauthorised) and wants_page(scope):
            wanted = f"{scope['path']}?{scope['query_string'].decode('latin-1')}".removesuffix("?")
            return RedirectResponse(f"/signin?next={quote(wanted)}", 303)
        return error_reply(scope, error)


@lru_cache(16)
def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "") and "@" not in host
    except ValueError:
        return False
