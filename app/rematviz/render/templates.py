"""The templates and static files, and what a template may call."""

import hashlib
import shlex
from dataclasses import asdict
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from rematviz.render import markup
from rematviz.render.document import printable
from rematviz.views import charts
from rematviz.views.live_map import BANK_IN_QUERY
from rematviz.views.map_drawing import Drawing, legend_of
from rematviz.views.map_page import map_address
from rematviz.views.overview import built_figures
from rematviz_engine.explain import notes
from rematviz_engine.explain.catalog import FATE_LABELS, SWITCH_MEANINGS
from rematviz_engine.explain.moves import relative_frequency
from rematviz_engine.explain.text import BANK_NAMES, plural, register_list
from rematviz_engine.explain.versions import NO_VERSIONS
from rematviz_engine.optimize.sentences import percent
from rematviz_engine.options.options import ABOUT, AUTO_POLICY, SCHEDULER_FLAGS
from rematviz_engine.pipeline.analyze import MODEL_VERSION
from rematviz_engine.record.schema import FileLine, StepDetail
from rematviz_engine.remat.policy_table import POLICIES
from rematviz_engine.remat.rules.registry import reasons
from rematviz_engine.remat.stage_input import UNCONFIRMED_SWITCHES, switches_needing
from rematviz_engine.target.processors import PROCESSORS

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
    printable=printable,
    percent=percent,
    shell_words=lambda words: words if isinstance(words, str) else shlex.join(words),
    linked=markup.link_references,
    register_link=markup.link_register,
    operands_linked=markup.link_operands,
)
environment.globals.update(
    asset=_asset,
    charts=charts,
    markup=markup,
    notes=notes,
    register_list=register_list,
    relative_frequency=relative_frequency,
    NO_VERSIONS=NO_VERSIONS,
    asdict=asdict,
    ABOUT=ABOUT,
    FileLine=FileLine,
    NO_DETAIL=StepDetail(),
    switches_needing=switches_needing,
    UNCONFIRMED_SWITCHES=UNCONFIRMED_SWITCHES,
    legend_of=legend_of,
    map_address=map_address,
    built_figures=built_figures,
    BANK_NAMES=BANK_NAMES,
    BANK_IN_QUERY=BANK_IN_QUERY,
    AUTO_POLICY=AUTO_POLICY,
    FATES=FATE_LABELS,
    MODEL_VERSION=MODEL_VERSION,
    POLICIES=POLICIES,
    PROCESSORS=PROCESSORS,
    REASONS=reasons(),
    SCHEDULER_FLAGS=SCHEDULER_FLAGS,
    SWITCHES=SWITCH_MEANINGS,
)


def read_static(name: str) -> Markup:
    return Markup((STATIC / name).read_text(encoding="utf-8"))


def map_svg(drawing: Drawing) -> str:
    template = environment.get_template("map.svg")
    return template.render(drawing=drawing, style=read_static("map.css"))
