"""Templates and static files: a whole page, or for htmx only the pane."""

import hashlib
import shlex
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rematviz.views import charts
from rematviz.views.listing import MOST_OPENED
from rematviz.web import markup
from rematviz.web.services import services_of
from rematviz_engine.facade import sentences
from rematviz_engine.facade.catalog import (
    AUTO_POLICY,
    DEFAULT_POLICY,
    FATE_LABELS,
    POLICIES,
    PROCESSORS,
    SWITCH_MEANINGS,
    UNCONFIRMED_SWITCHES,
    reasons,
    switches_needing,
)
from rematviz_engine.facade.optimizing import percent
from rematviz_engine.facade.running import MODEL_VERSION, SCHEDULER_FLAGS
from rematviz_engine.facade.sentences import BANK_NAMES, plural

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds these inside the package; a checkout has them at its top.
_ROOT = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parents[1]
STATIC = _ROOT / "static"
DOCS = _ROOT / "docs"


@cache
def _asset(name: str) -> str:
    return f"/static/{name}?v={hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:10]}"


environment = Environment(
    loader=FileSystemLoader(_ROOT / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
environment.filters.update(
    number=lambda value: f"{value:,}",
    short=lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.3g}",
    position=lambda value: f"{value:.17g}",
    plural=plural,
    percent=percent,
    shell_words=shlex.join,
    linked=markup.link_references,
    register_link=markup.link_register,
    operands_linked=markup.link_operands,
)
environment.globals.update(
    asset=_asset,
    charts=charts,
    markup=markup,
    sentences=sentences,
    switches_needing=switches_needing,
    UNCONFIRMED_SWITCHES=UNCONFIRMED_SWITCHES,
    AUTO_POLICY=AUTO_POLICY,
    BANK_NAMES=BANK_NAMES,
    DEFAULT_POLICY=DEFAULT_POLICY,
    FATES=FATE_LABELS,
    MODEL_VERSION=MODEL_VERSION,
    POLICIES=POLICIES,
    PROCESSORS=PROCESSORS,
    REASONS=reasons(),
    SCHEDULER_FLAGS=SCHEDULER_FLAGS,
    SWITCHES=SWITCH_MEANINGS,
)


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
        query = [(name, value) for name, value in self._query if name in kept and name not in changes]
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
    request: Request,
    template: str,
    status: int = 200,
    *,
    twin: str | None = None,
    **context: Any,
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
