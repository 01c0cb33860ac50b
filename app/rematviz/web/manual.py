"""The help page, and the API's page, which is rendered here from the OpenAPI document so that it needs no script."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from markupsafe import Markup, escape

from rematviz.web.rendering import render
from rematviz_engine.explain.finding_codes import FINDING_CODES

router = APIRouter(include_in_schema=False)


def type_of(schema: dict[str, Any]) -> Markup:
    if "$ref" in schema:
        return Markup('<a href="#schema-{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return Markup(" | ").join(map(type_of, schema["anyOf"]))
    if "enum" in schema:
        return escape(" | ".join(f'"{value}"' for value in schema["enum"]))
    if schema.get("type") == "array":
        return Markup("[{}]").format(type_of(schema.get("items", {})))
    if isinstance(schema.get("additionalProperties"), dict):
        return Markup("{{name: {}}}").format(type_of(schema["additionalProperties"]))
    return escape("file" if schema.get("format") == "binary" else schema.get("type", "any"))


@router.get("/docs")
def api_page(request: Request) -> Response:
    return render(request, "api.html", spec=request.app.openapi(), type_of=type_of)


@router.get("/help")
def help_page(request: Request) -> Response:
    return render(request, "help.html", finding_codes=FINDING_CODES)


@router.get("/robots.txt")
def robots() -> Response:
    return PlainTextResponse("User-agent: *\nDisallow: /\n")
