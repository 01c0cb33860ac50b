"""Fixes and plans, as a table with what to paste, for a terminal or as Markdown."""

import shlex
from collections.abc import Sequence
from itertools import compress

from rematviz.render.document import (
    Block,
    Code,
    Group,
    Items,
    Lead,
    Link,
    Paragraph,
    Section,
    Table,
    to_markdown,
    to_text,
)
from rematviz_engine.fixes.fix import Fix
from rematviz_engine.optimize import sentences
from rematviz_engine.optimize.plans import OptimizedFunction, Preference
from rematviz_engine.record.schema import Built

_OTHERS_NAMED = 5
_LONGEST_PATCH = 60  # lines
_LONGEST_LINE = 200


def to_paste(fix: Fix) -> str:
    """Its flags, or the arguments of its launch."""
    options = (fix.triton_options or {}).items()
    return shlex.join(fix.flags) or ", ".join(f"{name}={value!r}" for name, value in options)


def _table(function: OptimizedFunction, preference: Preference) -> Table:
    baseline = function.baseline
    answers = (*(fix.built for fix in function.fixes), *function.options)
    best = f"<- {sentences.choice_phrase(preference.max_added_work, preference.goal)}"

    def row(what: str, built: Built, in_loops: int | None, work: str, is_chosen: bool) -> list[str]:
        figures = built.occupancy, built.vgprs, built.agprs, built.sgprs, built.scratch_bytes
        spills = "" if in_loops is None else str(in_loops)
        return [*map(str, figures), spills, work, what, best if is_chosen and answers else ""]

    own = f"{sentences.own_phrase(function)} ({baseline.compiler})"
    is_own = function.result == baseline and function.chosen is None and function.is_baseline_safe
    rows = [
        ["waves", "VGPRs", "AGPRs", "SGPRs", "scratch", "spills in loops", "added work", "", ""],
        row(own, baseline, function.spills_in_loops, "-", is_own and function.chosen_fix is None),
    ]
    for at, fix in enumerate(function.fixes):
        name = f"fix {at + 1}{', with an assumption' if fix.assumes else ''}"
        work = sentences.added_work_phrase(fix)
        rows.append(row(name, fix.built, fix.spills_in_loops, work, at == function.chosen_fix))
    for at, option in enumerate(function.options):
        name = f"a plan: {sentences.plan_phrase(option)}"
        work = sentences.added_work_phrase(option)
        rows.append(row(name, option, option.spills_in_loops, work, at == function.chosen))
    has_agprs = any(each.agprs for each in (baseline, *answers))
    spills = bool(function.spills_in_loops)
    is_shown = [True, True, has_agprs, True, True, spills, True, True, True]
    return Table([list(compress(cells, is_shown)) for cells in rows])


def _fix(number: int, fix: Fix) -> Section:
    others = list(map(sentences.other_kernel_sentence, fix.other_kernels))
    if more := others[_OTHERS_NAMED:]:
        others[_OTHERS_NAMED:] = [f"It changes {len(more):,} more, which the JSON lists."]
    lines = fix.patch.splitlines() if fix.patch else []
    is_readable = len(lines) <= _LONGEST_PATCH and all(len(each) <= _LONGEST_LINE for each in lines)
    remarks = Items([sentences.assumption_sentence(fix.assumes), *others])
    patch = Code(
        lines if is_readable else ["The patch is too long to show. The JSON has it."], "diff"
    )
    return Section(f"Fix {number}: {fix.title}", [Group([remarks, patch])])


def _fixes(function: OptimizedFunction) -> list[Block]:
    return [_fix(number, fix) for number, fix in enumerate(function.fixes, 1)]


def _notes(function: OptimizedFunction) -> list[str]:
    plans = function.options
    shown = plans[-1:] if function.chosen is None else [plans[function.chosen]]
    return [*map(sentences.recomputed_sentence, shown), *function.notes]


def _footnote(functions: Sequence[OptimizedFunction]) -> list[str]:
    compilers = (option.compiler for function in functions for option in function.options)
    finishers = ", ".join(dict.fromkeys(compilers))
    if not (finishers or any(function.fixes for function in functions)):
        return []
    whose = sentences.WHOSE_FIGURES + (f" {finishers} finished the plans." if finishers else "")
    titles = (fix.title for function in functions for fix in function.fixes)
    fresh = sentences.FRESH if any(" fresh " in title for title in titles) else ""
    return [
        fresh,
        sentences.PLAN if finishers else "",
        whose,
        sentences.ADDED_WORK,
        sentences.NOT_A_SPEED_UP,
    ]


def optimize_text(
    functions: Sequence[OptimizedFunction], preference: Preference, notes: Sequence[str]
) -> str:
    sections = []
    for function in functions:
        is_kernel = function.baseline.occupancy is not None
        table = _table(function, preference) if is_kernel else Table([])
        hint = "That is --lds." if function.baseline.has_unknown_lds else ""
        body = Group([table, Paragraph([*_notes(function), hint])])
        sections.append(Section(function.verdict, [body, *_fixes(function)]))
    return to_text(*sections, Paragraph(_footnote(functions)), Paragraph(notes))


def optimize_markdown(
    function: OptimizedFunction, preference: Preference, notes: Sequence[str], link: str | None
) -> str:
    remarks = Paragraph([*_notes(function), *notes, *_footnote([function])])
    blocks = Lead(function.verdict), _table(function, preference), *_fixes(function), remarks
    return to_markdown(*blocks, Link(link, label=""))
