"""A page's address and frame: the whole page, or for htmx only the pane."""

from dataclasses import asdict
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse

from rematviz.problems import Problem
from rematviz.render.templates import environment
from rematviz.views.listing import MOST_OPENED
from rematviz.views.navigation import function_bar
from rematviz.web.services import Server, services_of

FUNCTION = "/a/{id}/f/{key}"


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
        """Only the parameters in `kept`, with `changes`. A false value is left out."""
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
    address = context.pop("address", None) or Address(request)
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


class Refusal(NamedTuple):
    """A setting that could not be taken. The page that it was made on comes back with this."""

    problem: Problem
    fields: dict[str, Any]  # as they were typed
    back: str  # the user's place, under the analysis


class FunctionPage:
    """A request about one function. FastAPI makes it from the path."""

    def __init__(self, request: Request, services: Server, id: str, key: str) -> None:
        self.request = request
        self.services = services
        self.function = services.function(id, key)
        self.address = Address(request)
        self.base = self.address.root + self.function.path

    def redirect(self, below: str = "") -> Response:
        return self.services.redirect(self.function.path + below)

    def render(self, template: str, twin: str = "", status: int = 200, **context: Any) -> Response:
        """In the function's frame, which shows an error that is not among `own_findings`."""
        function = self.function
        summary = function.summary
        if summary.status == "built" and template not in ("phase.html", "allocation.html"):
            template, twin = "built.html", ""
        elif summary.status not in ("analysed", "built"):
            template, twin = "unanalysed.html", ""
        if twin and (query := self.request.url.query):
            twin += quote(f"{'&' if '?' in twin else '?'}{query}", safe="?&=%+")
        context.setdefault("own_findings", ())
        refusal = context.setdefault("refusal", None)
        return render(
            self.request,
            template,
            status,
            twin=f"/analyses/{function.analysis.id}/functions/{summary.key}{twin}",
            function=function,
            analysis=function.analysis,
            summary=summary,
            fields=refusal.fields if refusal else asdict(function.analysis.header.options),
            bar=function_bar(function),
            own_file=next(iter(summary.source_files), None),
            base=self.base,
            address=self.address,
            **context,
        )


Page = Annotated[FunctionPage, Depends()]
