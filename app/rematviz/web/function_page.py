"""The frame of every page about one function."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response

from rematviz.store.function import StoredFunction
from rematviz.views.navigation import function_bar
from rematviz.web.rendering import render
from rematviz.web.services import services_of
from rematviz_engine.record.schema import Finding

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
