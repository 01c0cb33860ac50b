"""JSON, problem details and downloads, and what /openapi.json says of them."""

import re
from typing import Any

import msgspec
from fastapi import APIRouter, FastAPI, Response
from msgspec import Struct, structs
from pydantic import BaseModel

from rematviz.problems import Problem
from rematviz_engine.record.codec import to_json

PROBLEM_TYPE = "application/problem+json"

_RETRY_SECONDS = {429: "5", 503: "10"}


def json_response(
    body: object, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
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


# What /openapi.json says of each route's answers. FastAPI cannot describe a msgspec struct, so
# msgspec does.

Responses = dict[int | str, dict[str, Any]]

API_FUNCTION = "/analyses/{id}/functions/{key}"

_REFERENCE = "#/components/schemas/{name}"
_answer_types: set[type] = set()


class Pending(Struct, frozen=True):
    """The work is not done. Ask again at the `Location` header."""

    id: str
    permalink: str
    phase: str


def _content(kind: type, media_type: str = "application/json") -> dict[str, Any]:
    _answer_types.add(kind)
    return {"content": {media_type: {"schema": {"$ref": _REFERENCE.format(name=kind.__name__)}}}}


def answers(kind: type) -> Responses:
    return {200: _content(kind)}


def creates(kind: type) -> Responses:
    return {201: _content(kind), 200: {"description": "It was there already", **_content(kind)}}


def answers_with(*media_types: str) -> Responses:
    """With text or a file."""
    return {200: {"content": {each: {"schema": {"type": "string"}} for each in media_types}}}


def takes(
    model: type[BaseModel] | None, form_fields: dict[str, Any] | None = None
) -> dict[str, Any]:
    """A body that the route reads itself: JSON or, with `form_fields`, a form with `file` too."""
    content = {}
    if model:
        schema = model.model_json_schema()
        if nested := schema.pop("$defs", {}).get("Choices"):
            schema["properties"] |= dict.fromkeys(("old", "new", "both"), nested)
        content["application/json"] = {"schema": schema}
    if form_fields:
        form = {"type": "object", "properties": form_fields, "required": ["file"]}
        content["multipart/form-data"] = {"schema": form}
    return {"requestBody": {"required": True, "content": content}}


def file_field(description: str) -> dict[str, str]:
    return {"type": "string", "format": "binary", "description": description}


def new_api_router() -> APIRouter:
    responses: Responses = {
        202: {"description": "Still being computed", **_content(Pending)},
        "default": {"description": "A problem (RFC 9457)", **_content(Problem, PROBLEM_TYPE)},
    }
    return APIRouter(prefix="/api/v1", responses=responses, default_response_class=Response)


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            _, schemas = msgspec.json.schema_components(_answer_types, ref_template=_REFERENCE)
            components = super().openapi().setdefault("components", {})
            components["schemas"] = dict(sorted((components.get("schemas", {}) | schemas).items()))
        return super().openapi()
