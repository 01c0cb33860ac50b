"""The checks on every request, and the headers on every response."""

import socket
from ipaddress import ip_address
from urllib.parse import quote, urlencode, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rematviz.inputs.text import size_phrase
from rematviz.owner import LINK_PARAMETER, Token
from rematviz.problems import Problem, ProblemError, problem
from rematviz.settings import Settings, is_loopback
from rematviz.web.responses import problem_json

_FORM_OVERHEAD = 65_536
_COOKIE_SECONDS = 365 * 24 * 3600
_FOREIGN = problem(403, "foreign-origin", "Another site may not send requests to this server.")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex, nofollow",
}


def too_large(settings: Settings) -> Problem:
    limit = size_phrase(settings.max_upload_bytes)
    detail = (
        f"The upload is larger than {limit}, which is the limit. Compress it as .xz, .zst or .gz."
    )
    return problem(413, "limit", detail)


def _host_name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, token: Token) -> None:
        self._app = app
        self._token = token
        self._settings = settings
        self._public = urlsplit(settings.public_url or "")
        names = [settings.host, self._public.hostname or "", *settings.allowed_hosts.split(",")]
        if not is_loopback(settings.host):
            names.append(socket.gethostname())
        self._hosts = {name.strip().lower() for name in names if name.strip()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        prefix = self._settings.path_prefix
        # The proxy may or may not have removed it.
        if prefix and f"{scope['path']}/".startswith(f"{prefix}/"):
            scope = {**scope, "path": scope["path"].removeprefix(prefix) or "/"}
        # Chat programs and people add one to a link.
        scope = {**scope, "path": scope["path"].rstrip("/") or "/"}
        # Load balancers and link checkers use it. The server drops the body.
        if scope["method"] == "HEAD":
            scope = {**scope, "method": "GET"}
        received = 0
        most = self._settings.max_upload_bytes + _FORM_OVERHEAD

        async def limited_receive() -> Message:
            nonlocal received
            announced = Headers(scope=scope).get("content-length", "")
            if announced.isdecimal() and (len(announced) > 18 or int(announced) > most):
                raise ProblemError(too_large(self._settings))
            message = await receive()
            received += len(message.get("body", b""))
            if received > most:
                raise ProblemError(too_large(self._settings))
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await self._answer(Request(scope))(scope, limited_receive, send_with_headers)

    def _answer(self, request: Request) -> ASGIApp:
        if refusal := self._refusal(request):
            return problem_json(refusal)
        if request.method == "GET" and LINK_PARAMETER in request.query_params:
            return self._let_owner_in(request)
        return self._app

    def _let_owner_in(self, request: Request) -> Response:
        """The token becomes a cookie and leaves the address, which people copy as a permalink."""
        prefix = self._settings.path_prefix
        path = quote(request.scope["path"].lstrip("/"))
        query = urlencode(
            [
                (name, value)
                for name, value in request.query_params.multi_items()
                if name != LINK_PARAMETER
            ]
        )
        response = RedirectResponse(f"{prefix}/{path}?{query}".removesuffix("?"), 303)
        if self._token.is_in_link(request.query_params[LINK_PARAMETER]):
            response.set_cookie(
                self._token.cookie_name,
                self._token.cookie,
                max_age=_COOKIE_SECONDS,
                path=prefix or "/",
                secure=self._public.scheme == "https",
                httponly=True,
            )
        return response

    def _refusal(self, request: Request) -> Problem | None:
        host = request.headers.get("host", "")
        if not self._knows(_host_name(host)):
            detail = "This server does not answer to that host name. Set --public-url, or REMATVIZ_ALLOWED_HOSTS."
            return problem(400, "unknown-host", detail)
        if request.method == "GET":
            return None
        origin = request.headers.get("origin")
        own = (
            f"http://{host}",
            f"https://{host}",
            f"{self._public.scheme}://{self._public.netloc}",
        )
        if origin:
            is_foreign = origin.lower() not in map(str.lower, own)
        else:
            is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        return _FOREIGN if is_foreign else None

    def _knows(self, name: str) -> bool:
        """Rebinding needs a name, so a server on the network answers to any bare address."""
        if name in self._hosts or is_loopback(name):
            return True
        try:
            ip_address(name)
        except ValueError:
            return False
        return not is_loopback(self._settings.host)
