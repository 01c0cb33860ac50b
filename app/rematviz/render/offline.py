"""One HTML file that steps through an analysis's moves. It holds its style and script, so it needs no network."""

import base64
import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from rematviz.render.report import notes_of, region_table
from rematviz.render.review import ON_A_SERVER, Invocation, reproduction
from rematviz.render.templates import STATIC, environment
from rematviz.store.reader import StoredAnalysis, StoredFunction
from rematviz.views.overview import functions_message
from rematviz.views.step import build_step, step_card, step_table

MOST_STEPS = 500

# Templates escape all of a user's text, so every anchor in their output is one of ours.
_ANCHOR = re.compile(r'<a\b([^>]*?)\s*href="([^"]*)"([^>]*)>(.*?)</a>', re.S)
_CLASS = re.compile(r' class="[^"]*"')
_STEP_PATH = re.compile(r"/f(\d+)/steps/(\d+)")


class _NoAddress:
    """Stands in for a page's address. A file has no others to offer."""

    def values(self, name: str) -> list[str]:
        return []

    def opening(self, first_row: int) -> None:
        return None


class _Chapter(NamedTuple):
    function: StoredFunction
    steps: list[int]
    left_out: int


def offline_html(
    analysis: StoredAnalysis, keys: Sequence[str], invocation: Invocation = ON_A_SERVER
) -> str:
    chapters = _chapters([StoredFunction(analysis, key) for key in keys])
    anchors = {
        f"f{chapter.function.number}-s{index}" for chapter in chapters for index in chapter.steps
    }
    script = (STATIC / "offline.js").read_text(encoding="utf-8")
    briefs = [analysis.header.functions[chapter.function.number] for chapter in chapters]
    page = environment.get_template("offline.html").render(
        chapters=chapters,
        filename=analysis.header.filename,
        message=functions_message(briefs) if briefs[1:] else "",
        style=Markup((STATIC / "style.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        root="",
        address=_NoAddress(),
        is_offline=True,
        build_step=build_step,
        step_card=step_card,
        step_table=step_table,
        region_table=region_table,
        notes_of=notes_of,
        reproduction=lambda function: reproduction(function, invocation),
    )
    return _ANCHOR.sub(lambda anchor: _within_the_file(anchor, anchors), page)


def _chapters(functions: Sequence[StoredFunction]) -> list[_Chapter]:
    """Broken functions first, then those with moves. Past the limit, the steps with findings are the last to go."""
    chapters = []
    room = MOST_STEPS
    for function in sorted(
        functions, key=lambda each: (not _cited(each, "error"), not each.timeline.final)
    ):
        moves = function.timeline.changing_steps
        wanted = list(
            dict.fromkeys(
                [*_cited(function, "error"), *moves[-1:], *_cited(function, "warning"), *moves]
            )
        )
        chapters.append(_Chapter(function, sorted(wanted[:room]), len(wanted[room:])))
        room -= len(chapters[-1].steps)
    return chapters


def _cited(function: StoredFunction, severity: str) -> list[int]:
    return [
        each.step for each in function.summary.findings if each.severity == severity and each.step
    ]


def _within_the_file(anchor: re.Match[str], anchors: set[str]) -> str:
    """A link to a page that only a server has becomes plain text."""
    before, address, after, words = anchor.groups()
    if address.startswith("#"):
        return anchor[0]
    style = "".join(_CLASS.findall(before + after))
    step = _STEP_PATH.fullmatch(address)
    if step and (target := f"f{step[1]}-s{step[2]}") in anchors:
        return f'<a{style} href="#{target}">{words}</a>'
    return f"<span{style}>{words}</span>"
