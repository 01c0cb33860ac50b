"""A page's address and frame: the whole page, or for htmx only the pane."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from rematviz.render.templates import environment
from rematviz.store.reader import StoredFunction
from rematviz.views.listing import MOST_OPENED
from rematviz.views.navigation import function_bar
from rematviz.web.services import services_of
from rematviz_engine.record.schema import Finding


class Address:
    """The page's own address, and others that keep its query."""

    def __init__(self, request: Request) -> None:
        services = services_of(request)
        self.root = services.settings.path_prefix
        self.path = request.url.path
        self._query = request.query_params.multi_items()
        self.origin = services.base_url(request)
        self.permalink = self.origin + self.path + self._encoded(self._query)
        self.shared = None if services.settings.is_local else self.permalink

    @staticmethod
    def _encoded(query: list[tuple[str, Any]]) -> str:
        return f"?{urlencode(query)}" if query else ""

    def query(self, *kept: str, **changes: Any) -> str:
        """Only the parameters in `kept`, with `changes`. A false value is a default, and is left out."""
        query = [
            (name, value) for name, value in self._query if name in kept and name not in changes
        ]
        for name, value in changes.items():
            values = value if isinstance(value, list | tuple) else [value]
            query += ((name, each) for each in values if each)
        return self._encoded(query)

    def whole_query(self, **changes: Any) -> str:
        return self.query(*(name for name, _ in self._query), **changes)

    def changed(self, **changes: Any) -> str:
        return self.root + self.path + self.whole_query(**changes)

    def values(self, name: str) -> list[str]:
        return [value for each, value in self._query if each == name]

    def opening(self, first_row: int) -> str | None:
        """With one more fold open. None once the page is as long as it may get."""
        opened = self.values("open")
        return self.changed(open=[*opened, str(first_row)]) if len(opened) < MOST_OPENED else None

    def unpinning(self, register: str) -> str:
        return self.changed(pin=[pin for pin in self.values("pin") if pin != register])


def is_partial(request: Request) -> bool:
    return request.headers.get("hx-request-type") == "partial"


def render(
    request: Request, template: str, status: int = 200, *, twin: str | None = None, **context: Any
) -> HTMLResponse:
    """`twin` is the path of the same view in the API."""
    services = services_of(request)
    address = Address(request)
    twin = twin and f"{address.root}/api/v1{twin}"
    html = environment.get_template(template).render(
        context,
        address=address,
        root=address.root,
        services=services,
        partial=is_partial(request),
        twin=twin,
    )
    headers = {"Vary": "HX-Request-Type", "Cache-Control": "private, no-cache"}
    if twin:
        headers["Link"] = f'<{twin}>; rel="alternate"; type="application/json"'
    return HTMLResponse(html.encode(errors="replace"), status, headers)


# The frame of every page about one function.

FUNCTION = "/a/{id}/f/{key}"


def render_function(
    request: Request,
    function: StoredFunction,
    template: str,
    twin: str,
    status: int = 200,
    own_findings: Sequence[Finding] = (),
    **context: Any,
) -> Response:
    """The frame shows an error that is not among the page's `own_findings`."""
    root = services_of(request).settings.path_prefix
    status_of_function = function.summary.status
    if status_of_function == "built" and template != "phase.html":
        template = "built.html"
        twin = ""
        context["fields"] = asdict(function.analysis.header.options)
    elif status_of_function not in ("analysed", "built"):
        template = "unanalysed.html"
        twin = ""
    if twin and request.url.query:
        twin += quote(f"{'&' if '?' in twin else '?'}{request.url.query}", safe="?&=%+")
    return render(
        request,
        template,
        status,
        twin=f"/analyses/{function.analysis.id}/functions/{function.summary.key}{twin}",
        function=function,
        analysis=function.analysis,
        summary=function.summary,
        bar=function_bar(function),
        own_file=next(iter(function.summary.source_files), None),
        own_findings=own_findings,
        base=root + function.path,
        **context,
    )
