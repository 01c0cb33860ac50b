"""An analysis as plain text for a terminal, or as Markdown for a review. Text from an upload stays text in both."""

import re
from collections.abc import Iterable
from itertools import chain, compress

from rematviz_engine.explain.notes import (
    ASSUMED,
    IGNORED,
    compiler_sentence,
    policy_phrase,
    pressure_note,
    unconfirmed_note,
)
from rematviz_engine.explain.phases import PHASE_LABELS
from rematviz_engine.explain.text import BANK_NAMES, listed, plural
from rematviz_engine.explain.versions import NO_VERSIONS
from rematviz_engine.record.schema import BankKey, FunctionSummary, Versions, worst_first

_REGIONS_SHOWN = 8
_LINES_SHOWN = 6
_MOVES_NAMED = 3
_SOURCE_SHOWN = 60
_EXCERPT_MARGIN = 50
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out control characters, which could drive a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def with_caret(line: str, column: int) -> str:
    """The part of a line around a column, and below it a caret."""
    start = max(column - 1 - _EXCERPT_MARGIN, 0)
    return f"{line[start : start + 2 * _EXCERPT_MARGIN]}\n{' ' * (column - 1 - start)}^"


def markdown_text(text: str) -> str:
    # An underscore inside a word is no markup, and opcodes are full of them.
    escaped = re.sub(
        r"([\\`*\[\]<>|~&!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(text).replace("\n", " ")
    )
    return re.sub(r"(@|#|:(?=//)|\bwww)", "\\1\u200b", escaped)


def fenced(lines: Iterable[str], language: str = "") -> str:
    body = printable("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"


def _change(before: object, after: object) -> str:
    return str(before) if before == after else f"{before} -> {after}"


def region_table(summary: FunctionSummary) -> list[list[str]]:
    regions = worst_first(summary.regions)[:_REGIONS_SHOWN]
    has_agprs = any(region.before.agpr for region in regions)
    banks: list[BankKey] = ["arch_vgpr", "agpr", "sgpr"] if has_agprs else ["arch_vgpr", "sgpr"]
    rows = [
        [
            f"R{region.index}",
            f"bb.{region.block}",
            *(_change(region.before[bank], region.after[bank]) for bank in banks),
            _change(region.waves_before, region.waves_after),
        ]
        for region in regions
    ]
    head = ["Region", "Block", *(BANK_NAMES[bank] for bank in banks), "Waves"]
    return [head, *rows] if rows else []


def notes_of(summary: FunctionSummary) -> list[str]:
    rejected = [f"{count:,} {reason}" for reason, count in summary.rejections.items()]
    assumed = [
        f"{setting.name} {setting.value}"
        for setting in summary.settings
        if setting.source == ASSUMED
    ]
    overruled = [setting for setting in summary.settings if IGNORED in setting.source]
    hidden = len(summary.regions) - _REGIONS_SHOWN
    notes = [
        f"{plural(hidden, 'more region')} not shown." if hidden > 0 else "",
        f"Moved: {listed(summary.moved, most=12)}." if summary.moved else "",
        f"Rejected: {listed(rejected)}." if rejected else "",
        compiler_sentence(summary),
        *(
            f"{each.severity.capitalize()} ({each.code}): {each.message}"
            for each in summary.findings
            if summary.status != "failed"
        ),
        f"Assumed: {', '.join(assumed)}." if assumed else "",
        *(f"{each.name.capitalize()}: {each.value} ({each.source})." for each in overruled),
        summary.policy_note,
        unconfirmed_note(summary),
        summary.order_note,
        pressure_note(summary) if summary.regions else "",
    ]
    return list(filter(None, notes))


def heading(summary: FunctionSummary) -> str:
    name = summary.name.replace("\n", "\\n")
    policy = "" if summary.status == "built" else policy_phrase(summary)
    settings = filter(None, (summary.target, policy))
    return f"{name} ({', '.join(settings)})"


def _source_table(summary: FunctionSummary) -> list[list[str]]:
    """The largest lines at the peak. A last row has the rest, so that the counts add up."""
    peak = summary.peak
    if not peak or not summary.source_files:
        return []
    located = [source for source in peak.sources if source.line]
    rows = [
        [
            " < ".join(
                [
                    f"{source.file}:{source.line}",
                    *(f"{each.file}:{each.line}" for each in source.inlined_at),
                ]
            ),
            str(source.count),
            str(source.held_across_loop or ""),
            listed(source.variables, most=3),
            (source.text or "")[:_SOURCE_SHOWN],
        ]
        for source in located[:_LINES_SHOWN]
    ]
    if rest := [source for source in peak.sources if source not in located[:_LINES_SHOWN]]:
        held = sum(source.held_across_loop for source in rest)
        rows.append(["other", str(sum(source.count for source in rest)), str(held or ""), "", ""])
    head = [
        "Line",
        f"{BANK_NAMES[peak.bank]}s of {peak.count}",
        "Held across the loop",
        "Variables",
        "Source",
    ]
    is_used = [any(column) for column in zip(*rows, strict=True)]
    return [list(compress(row, is_used)) for row in (head, *rows)] if rows else []


def _phases(summary: FunctionSummary) -> list[str]:
    peak = summary.peak
    phases = summary.phases
    if not peak or not phases:
        return []
    strip = " > ".join(f"{PHASE_LABELS[phase.name]} {phase.peak[peak.bank]}" for phase in phases)
    return [f"{BANK_NAMES[peak.bank]}s: {strip}", *(phase.note for phase in phases if phase.note)]


def version_table(versions: Versions) -> list[list[str]]:
    rows = [
        [
            row.policy,
            f"{row.moves}: {listed(row.moved, most=_MOVES_NAMED)}" if row.moved else row.moves,
            _change(row.occupancy.before, row.occupancy.after),
            ", ".join([*(f"error {code}" for code in row.errors), *row.warnings]),
            "; ".join(row.changed_by),
        ]
        for row in versions.rows
    ]
    return [["Version", "Moves", "Waves", "Findings", "Changed by"], *rows]


def _across_versions(summary: FunctionSummary, is_asked: bool) -> tuple[str, list[list[str]]]:
    """Unasked, there is a sentence where the versions differ, and a table only where one breaks the function."""
    versions = summary.versions
    if not versions:
        return (
            f"Across LLVM versions: {NO_VERSIONS}"
            if is_asked and summary.status == "analysed"
            else ""
        ), []
    shows_table = is_asked or any(row.errors for row in versions.rows)
    sentence = (
        f"Across LLVM versions: {versions.sentence}" if shows_table or versions.first_change else ""
    )
    return sentence, version_table(versions) if shows_table else []


def _against_policies(summary: FunctionSummary) -> tuple[str, list[list[str]]]:
    """Of replayed CHECK lines. The table has the policies that differ."""
    checks = summary.checks
    if not checks:
        return "", []
    rows = [[row.policy, row.difference] for row in checks.rows if not row.agrees]
    sentence = f"Against the {checks.prefix} lines: {checks.sentence} {checks.target_note}".strip()
    return (
        (f"{sentence} {checks.order_note}", [["Policy", "Difference"], *rows])
        if rows
        else (sentence, [])
    )


def _comparisons(
    summary: FunctionSummary, lists_versions: bool
) -> list[tuple[str, list[list[str]]]]:
    """Each is a sentence, and a table that may be empty."""
    both = (_across_versions(summary, lists_versions), _against_policies(summary))
    return [(sentence, table) for sentence, table in both if sentence]


def aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def text_report(summary: FunctionSummary, *, lists_versions: bool = False) -> str:
    causes = [
        (cause.sentence, cause.advice and f"  Try: {cause.advice}") for cause in summary.causes
    ]
    parts = [
        [summary.verdict, summary.explanation],
        list(chain(*causes)),
        aligned(_source_table(summary)),
        _phases(summary),
        aligned(region_table(summary)),
        *([sentence, *aligned(table)] for sentence, table in _comparisons(summary, lists_versions)),
        notes_of(summary),
    ]
    body = "\n\n".join("\n".join(f"  {line}" for line in part if line) for part in parts if part)
    return printable(f"{heading(summary)}\n{body}\n")


def markdown_table(rows: list[list[str]]) -> str:
    if not rows:
        return ""
    cells = [[markdown_text(cell.replace(" -> ", " → ")) for cell in row] for row in rows]
    cells.insert(1, ["---"] * len(cells[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _markdown_list(items: Iterable[str]) -> str:
    return "\n".join(f"- {markdown_text(item)}" for item in items)


def markdown_report(summary: FunctionSummary, *, lists_versions: bool = False) -> str:
    comparisons = _comparisons(summary, lists_versions)
    parts = [
        f"### {markdown_text(heading(summary))}",
        f"**{markdown_text(summary.verdict)}** {markdown_text(summary.explanation)}",
        _markdown_list(f"{cause.sentence} {cause.advice}".strip() for cause in summary.causes),
        markdown_table(_source_table(summary)),
        markdown_table(region_table(summary)),
        *chain(
            *((markdown_text(sentence), markdown_table(table)) for sentence, table in comparisons)
        ),
        _markdown_list([*_phases(summary), *notes_of(summary)]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
