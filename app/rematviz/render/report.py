"""A function's summary, for a terminal or as Markdown."""

from itertools import compress

from rematviz.render.document import (
    Block,
    Code,
    Group,
    Items,
    Lead,
    Paragraph,
    Section,
    Table,
    to_markdown,
    to_text,
)
from rematviz.render.document import fenced as fenced
from rematviz.render.document import markdown_table as markdown_table
from rematviz.render.document import markdown_text as markdown_text
from rematviz.render.document import printable as printable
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
from rematviz_engine.record.allocation import BuiltLoop, SpilledValue
from rematviz_engine.record.schema import BankKey, Finding, FunctionSummary, Versions, worst_first
from rematviz_engine.reduce.keep import Reduction

_REGIONS_SHOWN = 8
_LINES_SHOWN = 6
_MOVES_NAMED = 3
_SOURCE_SHOWN = 60
_EXCERPT_MARGIN = 50


def with_caret(line: str, column: int) -> str:
    """The part of a line around a column, and below it a caret."""
    start = max(column - 1 - _EXCERPT_MARGIN, 0)
    return f"{line[start : start + 2 * _EXCERPT_MARGIN]}\n{' ' * (column - 1 - start)}^"


def text_report(summary: FunctionSummary, *, lists_versions: bool = False) -> str:
    causes = []
    for cause in summary.causes:
        causes += [cause.sentence, cause.advice and f"  {cause.advice}"]
    blocks = (
        _broken_elsewhere(summary),
        Lead(summary.verdict, summary.explanation),
        Items(causes),
        *_allocation_tables(summary),
        *_passes(summary),
        Table(_source_table(summary)),
        Items(_phases(summary)),
        Table(region_table(summary)),
        _across_versions(summary, lists_versions),
        _against_policies(summary),
        Items(notes_of(summary)),
    )
    return to_text(Section(heading(summary), blocks))


def review_section(summary: FunctionSummary, lists_versions: bool) -> Section:
    """Shorter than the terminal's: advice follows its cause, and the phases join the notes."""
    blocks = (
        _broken_elsewhere(summary),
        Lead(summary.verdict, summary.explanation),
        Items([f"{cause.sentence} {cause.advice}".strip() for cause in summary.causes]),
        *_allocation_tables(summary),
        *_passes(summary),
        Table(_source_table(summary)),
        Table(region_table(summary)),
        _across_versions(summary, lists_versions),
        _against_policies(summary),
        Items(_phases(summary) + notes_of(summary)),
    )
    return Section(heading(summary), blocks)


def _allocation_tables(summary: FunctionSummary) -> list[Block]:
    allocation = summary.allocation
    if not allocation:
        return []

    def place(each: BuiltLoop | SpilledValue) -> str:
        return f"{each.file}:{each.line}" if each.line else "unknown line"

    loops = [["Loop", "Depth", "Spills", "Reloads", "SGPR spills", "SGPR reloads", "Copies"]]
    for loop in allocation.loops:
        counts = loop.spills, loop.reloads, loop.sgpr_spills, loop.sgpr_reloads
        if any(counts) or loop.agpr_copies:
            loops.append([place(loop), *map(str, (loop.depth, *counts, loop.copies))])
    values = [["Spilled", "Made at", "It sets", "Runs in"]]
    for value in allocation.values[:_LINES_SHOWN]:
        within = (
            "no loop"
            if value.loop is None
            else f"the loop at {place(allocation.loops[value.loop])}"
        )
        registers = plural(value.count, value.bank.upper())
        values.append([registers, place(value), ", ".join(value.variables), within])
    scratch = [
        ["Scratch", "Holds"],
        *([f"{each.bytes:,} B", each.name] for each in allocation.scratch),
    ]
    return [Table(loops[: _REGIONS_SHOWN + 1]), Table(values), Table(scratch)]


def _passes(summary: FunctionSummary) -> list[Block]:
    """Those that change a peak."""
    rows = [["Pass", "VGPRs", "AGPRs", "SGPRs"]]
    for each in summary.passes:
        peaks = [str(count) for count in (each.vgprs, each.agprs, each.sgprs)]
        if peaks != rows[-1][1:]:
            rows.append([each.label, *peaks])
    return [Paragraph([summary.passes_message]), Table(rows)]


def _broken_elsewhere(summary: FunctionSummary) -> Block:
    """Another LLVM's broken rewrite is bigger news than this one's verdict."""
    versions = summary.versions
    if versions and any(row.errors for row in versions.rows) and not summary.errors:
        return Lead(versions.sentence)
    return Paragraph([])


def versions_markdown(versions: Versions) -> str:
    return to_markdown(Lead(versions.sentence), Table(version_table(versions)))


def reduction_markdown(reduction: Reduction) -> str:
    lead = Lead(reduction.sentence, reduction.confirmation)
    return to_markdown(lead, Code(reduction.mir.splitlines(), "yaml"))


def finding_line(finding: Finding) -> str:
    return f"{finding.severity.capitalize()} ({finding.code}): {finding.message}"


def _change(before: object, after: object) -> str:
    return str(before) if before == after else f"{before} -> {after}"


def region_table(summary: FunctionSummary) -> list[list[str]]:
    regions = worst_first(summary.regions)[:_REGIONS_SHOWN]
    has_agprs = any(region.before.agpr for region in regions)
    banks: list[BankKey] = ["arch_vgpr", "agpr", "sgpr"] if has_agprs else ["arch_vgpr", "sgpr"]
    rows = [["Region", "Block", *(BANK_NAMES[bank] for bank in banks), "Waves"]]
    for region in regions:
        figures = [_change(region.before[bank], region.after[bank]) for bank in banks]
        waves = _change(region.waves_before, region.waves_after)
        rows.append([f"R{region.index}", f"bb.{region.block}", *figures, waves])
    return rows


def notes_of(summary: FunctionSummary) -> list[str]:
    rejected = [f"{count:,} {reason}" for reason, count in summary.rejections.items()]
    assumed = [f"{each.name} {each.value}" for each in summary.settings if each.source == ASSUMED]
    overruled = [setting for setting in summary.settings if IGNORED in setting.source]
    hidden = len(summary.regions) - _REGIONS_SHOWN
    notes = [
        f"{plural(hidden, 'more region')} not shown." if hidden > 0 else "",
        f"Moved: {listed(summary.moved, most=12)}." if summary.moved else "",
        f"Rejected: {listed(rejected)}." if rejected else "",
        compiler_sentence(summary),
        *(finding_line(each) for each in summary.findings if summary.status != "failed"),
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
    shown = [source for source in peak.sources if source.line][:_LINES_SHOWN]
    rows = []
    for source in shown:
        calls = "".join(f", inlined at {call.file}:{call.line}" for call in source.inlined_at)
        figures = str(source.count), str(source.held_across_loop or "")
        variables = listed(source.variables, most=3)
        text = source.text or ""
        text = f"{text[: _SOURCE_SHOWN - 1]}…" if text[_SOURCE_SHOWN:] else text
        rows.append([f"{source.file}:{source.line}{calls}", *figures, variables, text])
    if rest := [source for source in peak.sources if source not in shown]:
        held = sum(source.held_across_loop for source in rest)
        rows.append(["other", str(sum(source.count for source in rest)), str(held or ""), "", ""])
    total = f"{BANK_NAMES[peak.bank]}s of {peak.count}"
    head = ["Line", total, "Held across the loop", "Variables", "Source"]
    is_used = [any(column) for column in zip(*rows, strict=True)]
    return [list(compress(row, is_used)) for row in (head, *rows)]


def _phases(summary: FunctionSummary) -> list[str]:
    peak = summary.peak
    phases = summary.phases
    if not peak or not phases:
        return []
    strip = " > ".join(f"{PHASE_LABELS[phase.name]} {phase.peak[peak.bank]}" for phase in phases)
    return [f"{BANK_NAMES[peak.bank]}s: {strip}", *(phase.note for phase in phases if phase.note)]


def version_table(versions: Versions) -> list[list[str]]:
    rows = [["Version", "Moves", "Waves", "Findings", "Changed by"]]
    for row in versions.rows:
        moves = f"{row.moves}: {listed(row.moved, most=_MOVES_NAMED)}" if row.moved else row.moves
        waves = _change(row.occupancy.before, row.occupancy.after)
        findings = ", ".join([*(f"error {code}" for code in row.errors), *row.warnings])
        rows.append([row.policy, moves, waves, findings, "; ".join(row.changed_by)])
    return rows


def _across_versions(summary: FunctionSummary, is_asked: bool) -> Group:
    """Unasked: a sentence if the versions differ, and a table only if one breaks the function."""
    versions = summary.versions
    if not versions:
        is_missed = is_asked and summary.status == "analysed"
        return Group([Paragraph([f"Across LLVM versions: {NO_VERSIONS}"])] if is_missed else [])
    sentence = Paragraph([f"Across LLVM versions: {versions.sentence}"])
    if is_asked or any(row.errors for row in versions.rows):
        return Group([sentence, Table(version_table(versions))])
    return Group([sentence] if versions.first_change else [])


def _against_policies(summary: FunctionSummary) -> Group:
    """Of replayed CHECK lines. The table has the policies that differ."""
    checks = summary.checks
    if not checks:
        return Group([])
    rows = [[row.policy, row.difference] for row in checks.rows if not row.agrees]
    sentence = f"Against the {checks.prefix} lines: {checks.sentence} {checks.target_note}".strip()
    if rows:
        sentence += f" {checks.order_note}"
    return Group([Paragraph([sentence]), Table([["Policy", "Difference"], *rows])])
