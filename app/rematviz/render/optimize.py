"""Waves against added work, as a table with bars for a terminal, or as Markdown."""

from collections.abc import Sequence
from itertools import compress

from rematviz.render.document import (
    Group,
    Lead,
    Link,
    Paragraph,
    Section,
    Table,
    to_markdown,
    to_text,
)
from rematviz_engine.optimize.plans import OptimizedFunction, Preference
from rematviz_engine.optimize.sentences import (
    ADDED_WORK,
    NOT_A_SPEED_UP,
    WHOSE_FIGURES,
    added_work_phrase,
    choice_phrase,
    own_phrase,
    plan_phrase,
)
from rematviz_engine.record.schema import Built

_LONGEST_BAR = 20  # characters


def _table(function: OptimizedFunction, preference: Preference, with_bars: bool) -> Table:
    baseline = function.baseline
    options = function.options
    has_agprs = any(each.agprs for each in (baseline, *options))
    most_work = max((each.added_work_percent for each in options), default=0) or 1
    best = f"<- {choice_phrase(preference.max_added_work, preference.goal)}"

    def row(built: Built, work: str, bar: str, plan: str, is_chosen: bool) -> list[str]:
        figures = built.occupancy, built.vgprs, built.agprs, built.sgprs, built.scratch_bytes
        return [*map(str, figures), work, bar, plan, best if is_chosen and options else ""]

    head = ["waves", "VGPRs", "AGPRs", "SGPRs", "scratch", "added work", "", "", ""]
    is_shown = [True, True, has_agprs, True, True, True, with_bars, True, True]
    is_own = function.result == baseline and function.chosen is None and function.is_baseline_safe
    rows = [head, row(baseline, "-", "", f"{own_phrase(function)} ({baseline.compiler})", is_own)]
    for at, option in enumerate(options):
        work = added_work_phrase(option)
        bar = "#" * round(_LONGEST_BAR * option.added_work_percent / most_work)
        rows.append(row(option, work, bar, plan_phrase(option), at == function.chosen))
    return Table([list(compress(cells, is_shown)) for cells in rows])


def _footnote(functions: Sequence[OptimizedFunction]) -> list[str]:
    compilers = (option.compiler for function in functions for option in function.options)
    if finishers := ", ".join(dict.fromkeys(compilers)):
        return [f"{WHOSE_FIGURES} {finishers} finished the plans.", ADDED_WORK, NOT_A_SPEED_UP]
    return []


def optimize_text(
    functions: Sequence[OptimizedFunction], preference: Preference, notes: Sequence[str]
) -> str:
    sections = []
    for function in functions:
        is_kernel = function.baseline.occupancy is not None
        table = _table(function, preference, with_bars=True) if is_kernel else Table([])
        hint = "That is --lds." if function.baseline.has_unknown_lds else ""
        body = Group([table, Paragraph([*function.notes, hint])])
        sections.append(Section(function.verdict, [body]))
    return to_text(*sections, Paragraph(_footnote(functions)), Paragraph(notes))


def optimize_markdown(
    function: OptimizedFunction, preference: Preference, notes: Sequence[str], link: str | None
) -> str:
    table = _table(function, preference, with_bars=False)
    remarks = Paragraph([*function.notes, *notes, *_footnote([function])])
    return to_markdown(Lead(function.verdict), table, remarks, Link(link, label=""))
