"""JSON, problem details and downloads."""

import re

from msgspec import structs
from starlette.responses import Response

from rematviz.problems import Problem
from rematviz_engine.record.codec import to_json

PROBLEM_TYPE = "application/problem+json"

_RETRY_SECONDS = {429: "5", 503: "10"}


def json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(body), status, headers, "application/json")


def retry_header(found: Problem) -> dict[str, str]:
    seconds = _RETRY_SECONDS.get(found.status)
    return {"Retry-After": seconds} if seconds else {}


def problem_json(found: Problem) -> Response:
    found = structs.replace(found, detail=found.detail.encode(errors="replace").decode())
    return Response(to_json(found), found.status, retry_header(found), PROBLEM_TYPE)


def download(text: str | bytes, name: str, media_type: str = "text/plain") -> Response:
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[-100:].lstrip(".-") or "upload"
    return Response(
        text,
        headers={"Content-Disposition": f'attachment; filename="{safe}"'},
        media_type=media_type,
    )
