"""The API's routes for evidence that needs no server: Markdown, and one HTML file."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from rematviz.evidence.markdown import function_markdown, register_markdown, step_markdown
from rematviz.evidence.offline import offline_html
from rematviz.problems import ProblemError, problem
from rematviz.views.register import build_register
from rematviz.views.step import build_step
from rematviz.web.api import FUNCTION, RESPONSES
from rematviz.web.responses import answers_with, download
from rematviz.web.services import Server

router = APIRouter(prefix="/api/v1", responses=RESPONSES)


@router.get(f"{FUNCTION}/markdown", response_class=Response, responses=answers_with("text/markdown"))
def get_markdown(
    request: Request,
    services: Server,
    id: str,
    key: str,
    step: Annotated[int | None, Query(ge=1)] = None,
    why: Annotated[str | None, Query(description="A register's name, without `%`.")] = None,
) -> Response:
    """The function, one step or one register, with the instructions and a command that repeats it."""
    if step and why:
        raise ProblemError(problem(422, "invalid-parameter", "Choose one of step and why."))
    function = services.function(id, key)
    url = None if services.settings.is_local else services.base_url(request) + function.path
    if step:
        text = step_markdown(function, build_step(function, step), url and f"{url}/steps/{step}")
    elif why:
        text = register_markdown(function, build_register(function, why), url)
    else:
        text = function_markdown(function, url)
    return Response(text.encode(errors="replace"), media_type="text/markdown")


@router.get("/analyses/{id}/html", response_class=Response, responses=answers_with("text/html"))
def get_html(services: Server, id: str, function: str | None = None) -> Response:
    """One file that steps through the moves offline: of all functions, or of the one whose key is `function`."""
    analysis = services.analysis(id)
    keys = [function] if function else [brief["key"] for brief in analysis.header["functions"]]
    name = function or analysis.header["filename"].partition(".")[0]
    return download(offline_html(analysis, keys).encode(errors="replace"), f"{name}.html", "text/html")
