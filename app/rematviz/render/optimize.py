"""The trade of waves against added work, as a table and a chart for a terminal, or as Markdown."""

from collections.abc import Sequence

from rematviz.render.report import aligned, markdown_table, markdown_text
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


def _table(function: OptimizedFunction, preference: Preference, with_bars: bool) -> list[list[str]]:
    baseline = function.baseline
    options = function.options
    has_agprs = any(each.agprs for each in (baseline, *options))
    most_work = max((each.added_work_percent for each in options), default=0) or 1
    best = f"<- {choice_phrase(preference.max_added_work, preference.goal)}"

    def row(built: Built, work: str, bar: str, plan: str, is_chosen: bool) -> list[str]:
        registers = [built.vgprs, *([built.agprs] if has_agprs else []), built.sgprs]
        figures = [built.occupancy, *registers, built.scratch_bytes]
        return [
            *map(str, figures),
            work,
            *([bar] if with_bars else []),
            plan,
            best if is_chosen and options else "",
        ]

    head = ["waves", "VGPRs", *(["AGPRs"] if has_agprs else []), "SGPRs", "scratch", "added work"]
    rows = [[*head, *([""] if with_bars else []), "", ""]]
    is_own = function.result == baseline and function.chosen is None and function.is_baseline_safe
    rows.append(row(baseline, "-", "", f"{own_phrase(function)} ({baseline.compiler})", is_own))
    for at, option in enumerate(options):
        bar = "#" * round(_LONGEST_BAR * option.added_work_percent / most_work)
        rows.append(
            row(option, added_work_phrase(option), bar, plan_phrase(option), at == function.chosen)
        )
    return rows


def _footnote(functions: Sequence[OptimizedFunction]) -> list[str]:
    finishers = dict.fromkeys(
        option.compiler for function in functions for option in function.options
    )
    if not finishers:
        return []
    return [
        f"{WHOSE_FIGURES} {', '.join(finishers)} finished the plans.",
        ADDED_WORK,
        NOT_A_SPEED_UP,
    ]


def optimize_text(
    functions: Sequence[OptimizedFunction], preference: Preference, notes: Sequence[str]
) -> str:
    parts = []
    for function in functions:
        is_kernel = function.baseline.occupancy is not None
        table = aligned(_table(function, preference, with_bars=True)) if is_kernel else []
        hint = ["That is --lds."] if function.baseline.has_unknown_lds else []
        parts.append(
            [function.verdict, *(f"  {line}" for line in (*table, *function.notes, *hint))]
        )
    parts += filter(None, [_footnote(functions), list(notes)])
    return "\n\n".join("\n".join(part) for part in parts) + "\n"


def optimize_markdown(
    function: OptimizedFunction, preference: Preference, notes: Sequence[str], link: str | None
) -> str:
    parts = [
        f"**{markdown_text(function.verdict)}**",
        markdown_table(_table(function, preference, with_bars=False)),
        markdown_text(" ".join([*function.notes, *notes, *_footnote([function])])),
        f"<{link}>" if link else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
