"""JSON, problem details and downloads."""

import re
from typing import Any

import orjson
from starlette.responses import Response

from rematviz.problems import Problem

PROBLEM_TYPE = "application/problem+json"

_RETRY_SECONDS = {429: "5", 503: "10"}


def json_response(
    body: object,
    status: int = 200,
    headers: dict[str, str] | None = None,
) -> Response:
    """View models are already plain data of their declared types, so they skip FastAPI's validation."""
    return Response(orjson.dumps(body), status, headers, "application/json")


def answers_with(media_type: str) -> dict[int | str, dict[str, Any]]:
    """What OpenAPI is to say of a route that answers with text."""
    return {200: {"content": {media_type: {"schema": {"type": "string"}}}}}


def retry_header(found: Problem) -> dict[str, str]:
    seconds = _RETRY_SECONDS.get(found["status"])
    return {"Retry-After": seconds} if seconds else {}


def problem_json(found: Problem) -> Response:
    found = {**found, "detail": found["detail"].encode(errors="replace").decode()}
    return Response(orjson.dumps(found), found["status"], retry_header(found), PROBLEM_TYPE)


def download(text: str | bytes, name: str, media_type: str = "text/plain") -> Response:
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[-100:].lstrip(".-") or "upload"
    return Response(
        text,
        headers={"Content-Disposition": f'attachment; filename="{safe}"'},
        media_type=media_type,
    )
