"""The help page, the manual and the API's page."""

import re
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from rematviz.problems import not_found
from rematviz.render.templates import DOCS
from rematviz.web.frame import render
from rematviz.web.services import services_of
from rematviz_engine.explain.catalog import FINDING_CODES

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


# The pages of docs/, as the site serves them.

_INDEX = "README"
_PAGE_LINK = re.compile(r"([\w-]+)\.md(#.*)?")
_IMAGE = re.compile(r'<img src="([^"]+)"[^>]*>')


class ManualPage(NamedTuple):
    title: str
    html: Markup


class Section(NamedTuple):
    job: str
    pages: list[tuple[str, str]]  # each one's name and title


def anchor_of(heading: str) -> str:
    """As GitHub makes it, so that one link works in both places."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable("table")


def _tokens(name: str) -> list[Token]:
    return _parser().parse((DOCS / f"{name}.md").read_text(encoding="utf-8"))


@cache
def _page(name: str, root: str) -> ManualPage:
    tokens = _tokens(name)
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            token.attrSet("id", anchor_of(following.content))
        for child in token.children or ():
            _point_at_the_site(child, f"{root}/manual")
    html = _parser().renderer.render(tokens, _parser().options, {})
    html = html.replace("<table>", '<div class="scroll" tabindex="0"><table>').replace(
        "</table>", "</table></div>"
    )
    html = _IMAGE.sub(
        r'<a href="\1" hx-boost="false">\g<0></a>', html
    )  # to see it at its full size
    return ManualPage(tokens[1].content, Markup(html.replace("<pre>", '<pre tabindex="0">')))


def _point_at_the_site(token: Token, base: str) -> None:
    if token.type == "image":
        token.attrSet("src", f"{base}/{token.attrGet('src')}")
    elif link := _PAGE_LINK.fullmatch(str(token.attrGet("href"))):
        token.attrSet("href", f"{base}/{link[1]}{link[2] or ''}")


@cache
def _contents() -> list[Section]:
    """Each heading of the index, with the pages that it lists."""
    text = (DOCS / f"{_INDEX}.md").read_text(encoding="utf-8")
    sections = (section.partition("\n") for section in text.split("\n## ")[1:])
    entry = re.compile(r"^- \[(?P<title>.+?)\]\((?P<name>[\w-]+)\.md\)", re.M)
    return [
        Section(job, [(each["name"], each["title"]) for each in entry.finditer(body)])
        for job, _, body in sections
    ]


@router.get("/manual")
def index_page(request: Request) -> Response:
    return docs_page(request, _INDEX)


@router.get("/manual/{name}")
def docs_page(request: Request, name: str) -> Response:
    if name not in {path.stem for path in DOCS.glob("*.md")}:
        raise not_found("The manual has no such page.")
    page = _page(name, services_of(request).settings.path_prefix)
    return render(request, "docs.html", page=page, name=name, contents=_contents())


@router.get("/manual/images/{name}")
def docs_image(name: str) -> Response:
    if name not in {path.name for path in DOCS.glob("images/*.png")}:
        raise not_found("The manual has no such image.")
    return FileResponse(DOCS / "images" / name)
