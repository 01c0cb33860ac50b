"""One HTML file that steps through the moves. It holds its style and script, to need no network."""

import base64
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from rematviz.render.markup import InFile
from rematviz.render.report import notes_of, region_table
from rematviz.render.review import ON_A_SERVER, Invocation, reproduction
from rematviz.render.templates import environment, read_static
from rematviz.store.reader import StoredAnalysis, StoredFunction
from rematviz.views.live_map import MapQuery
from rematviz.views.map_page import FULL, before_and_after, step_map
from rematviz.views.overview import functions_message
from rematviz.views.step import build_step, step_card, step_table

MOST_STEPS = 500
_OVERVIEW = FULL._replace(most_bands=200)


class _Chapter(NamedTuple):
    function: StoredFunction
    steps: list[int]
    left_out: int
    base: InFile


def offline_html(
    analysis: StoredAnalysis, keys: Sequence[str], invocation: Invocation = ON_A_SERVER
) -> str:
    chapters = _chapters([StoredFunction(analysis, key) for key in keys])
    script = read_static("offline.js")
    briefs = [analysis.header.functions[chapter.function.number] for chapter in chapters]
    return environment.get_template("offline.html").render(
        chapters=chapters,
        filename=analysis.header.filename,
        message=functions_message(briefs) if briefs[1:] else "",
        style=read_static("style.css") + read_static("map.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        root=None,
        address=None,
        build_step=build_step,
        maps_of=lambda function: before_and_after(function, MapQuery(), None, _OVERVIEW),
        step_map=lambda function, step: step_map(
            function, step.index, MapQuery(step.listing.bank), [], None
        ),
        step_card=step_card,
        step_table=step_table,
        region_table=region_table,
        notes_of=notes_of,
        reproduction=lambda function: reproduction(function, invocation),
    )


def _chapters(functions: Sequence[StoredFunction]) -> list[_Chapter]:
    """Broken functions first, then those with moves. Steps with findings are the last to be cut."""
    chapters = []
    room = MOST_STEPS
    ranked = sorted(
        functions, key=lambda each: (not _cited(each, "error"), not each.timeline.final)
    )
    for function in ranked:
        moves = function.timeline.changing_steps
        first = [*_cited(function, "error"), *moves[-1:], *_cited(function, "warning")]
        wanted = list(dict.fromkeys([*first, *moves]))
        steps = sorted(wanted[:room])
        base = InFile({f"/steps/{index}": f"f{function.number}-s{index}" for index in steps})
        chapters.append(_Chapter(function, steps, len(wanted) - len(steps), base))
        room -= len(steps)
    return chapters


def _cited(function: StoredFunction, severity: str) -> list[int]:
    findings = function.summary.findings
    return [each.step for each in findings if each.severity == severity and each.step]
