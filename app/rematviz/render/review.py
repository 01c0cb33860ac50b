"""Markdown to paste into a review: the sentences, the instructions, and the command to repeat it.

It stands without its link, which a local server cannot share.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rematviz.commands import analyze_command, flags_for
from rematviz.compare.analyses import Comparison
from rematviz.compare.functions import FunctionComparison
from rematviz.render.document import Block, Code, Items, Lead, Link, Paragraph, Table, to_markdown
from rematviz.render.report import review_section
from rematviz.store.format import COMPILED_FORMS
from rematviz.store.reader import StoredFunction
from rematviz.views.listing import Listing, ListingRow, Side, Window, build_listing, rows_around
from rematviz.views.register import RegisterView
from rematviz.views.step import StepView, build_step, changed_rows, touched_by
from rematviz_engine.explain.notes import policy_phrase
from rematviz_engine.explain.text import BANK_NAMES, plural, shortened
from rematviz_engine.record.schema import BANK_KEYS, FunctionSummary
from rematviz_engine.remat import events

_MOST_LINES = 14
_MOST_ROWS = 60
_MOST_CITED_STEPS = 3
_LONGEST_LINE = 160
_AROUND_PEAK = 3
_UNNAMED = ("pasted text", "standard input")
_SUFFIXES = {"hip": ".hip", "opencl": ".cl", "ir": ".ll", "bitcode": ".bc"}


class Invocation(NamedTuple):
    """What a command knows, and a stored analysis does not: where its files and compilers are."""

    path: str | None = None
    flags: Sequence[str] = ()


ON_A_SERVER = Invocation()


def listing_markdown(
    summary: FunctionSummary,
    sentences: list[str],
    listing: Listing | None,
    url: str | None,
    changed_rows: int = 0,
    command: Sequence[str] = (),
) -> str:
    """`changed_rows` is how many there are in all, as the listing may fold some away."""
    message, *rest = sentences
    blocks: list[Block] = [Lead(message, " ".join(filter(None, rest)).rstrip() or None)]
    if summary.errors and summary.errors[0].message not in sentences:
        blocks.append(Paragraph([summary.verdict]))
    if listing:
        blocks.append(_diff(listing, changed_rows))
    context = f"{summary.name} on {summary.target}, policy {policy_phrase(summary)}."
    blocks.append(Paragraph([f"{context} {summary.order_note}"]))
    return to_markdown(*blocks, Code(command, "sh"), Link(url))


def _diff(listing: Listing, changed_rows: int, most: int = _MOST_LINES) -> Code:
    bank = listing.bank
    lines = []
    place = None

    def line(sign: str, side: Side, figure: str) -> str:
        text = shortened((side.text or "").partition(" :: ")[0].replace("\n", " "), _LONGEST_LINE)
        return f"{sign} {figure:>9} | {text}"

    rows = list(filter(_is_telling, listing.rows))
    for row in rows[:most]:
        if (row.block, row.region) != place:
            place = row.block, row.region
            where = f"bb.{row.block}" if row.region is None else f"bb.{row.block}, R{row.region}"
            lines.append(f"@@ {where}; {BANK_NAMES[bank]}s at each instruction @@")
        before = row.before.pressure[bank]
        after = row.after.pressure[bank]
        if row.change in ("removed", "changed"):
            lines.append(line("-", row.before, str(before)))
        if row.change in ("added", "changed"):
            lines.append(line("+", row.after, str(after)))
        if not row.change:
            figure = str(before) if before == after else f"{before}->{after}"
            lines.append(line(" ", row.after, figure))
    folded = max(changed_rows - sum(bool(row.change) for row in rows), 0)
    if left_out := max(len(rows) - most, 0) + folded:
        lines.append(f"  ... and {plural(left_out, 'more row')}")
    return Code(lines, "diff")


def _is_telling(row: ListingRow) -> bool:
    """The first track is the register that the listing is about."""
    is_mention = any(track.defined or track.used for track in row.before.liveness[:1])
    return bool(row.change) or row.is_evidence or row.is_peak or is_mention


def comparison_markdown(comparison: Comparison, url: str | None) -> str:
    labels = Items([f"A: {comparison.label_a}", f"B: {comparison.label_b}"])
    blocks: list[Block] = [Lead(comparison.message), labels]
    rows = []
    if detail := comparison.function:
        blocks.append(_edits(detail))
        head = ["Register", "A", "B"]
        total = detail.differing_registers
        for decided in detail.registers[:_MOST_LINES]:
            register = next(side.register for side in (decided.a, decided.b) if side)
            fates = (side.text if side else "no match" for side in (decided.a, decided.b))
            rows.append([f"%{register}", *fates])
    else:
        head = ["Function", "Difference", "A", "B"]
        differing = [pair for pair in comparison.functions if pair.differs]
        total = len(differing)
        for pair in differing[:_MOST_LINES]:
            verdicts = (side.verdict if side else "absent" for side in (pair.a, pair.b))
            rows.append([pair.name, pair.difference, *verdicts])
    blocks.append(Table([head, *rows]))
    if total > len(rows):
        blocks.append(Paragraph([f"{len(rows)} of {total:,} are shown."]))
    return to_markdown(*blocks, Link(url))


def _edits(detail: FunctionComparison) -> Code:
    shown = detail.edits[:_MOST_LINES]
    sides = (side for edit in shown for side in zip("-+", (edit.a, edit.b), strict=True))
    lines = [f"{sign} {shortened(row.text, _LONGEST_LINE)}" for sign, row in sides if row]
    if left_out := detail.edit_count - len(shown):
        lines.append(f"  ... and {left_out:,} more")
    return Code(lines, "diff")


def reproduction(function: StoredFunction, invocation: Invocation, *asking: str) -> list[str]:
    """Shell lines that repeat the result. They name what `auto` stood for on this machine."""
    header = function.analysis.header
    summary = function.summary
    if header.plan_of:
        return []
    options = header.options
    named = summary.name if header.functions[1:] else options.function
    options = replace(options, policy=summary.policy, function=named)
    if summary.order == "as-is" and not summary.checks and header.form not in COMPILED_FORMS:
        options = replace(options, order="as-is")
    flags = list(asking)
    if header.has_after and "--after" not in invocation.flags:
        flags += ["--after", "after.mir"]
    flags += [*invocation.flags, *flags_for(options)]
    name = header.filename
    if name in _UNNAMED:
        name = f"kernel{_SUFFIXES.get(header.form, '.mir')}"
    needs = [f"# The compiler was {summary.scheduler}."] if summary.scheduler else []
    return [*needs, analyze_command(invocation.path or name, flags)]


def function_markdown(
    function: StoredFunction,
    url: str | None,
    invocation: Invocation = ON_A_SERVER,
    *,
    lists_versions: bool = False,
) -> str:
    blocks: list[Block] = [review_section(function.summary, lists_versions)]
    if function.summary.status == "analysed":
        cited = _cited_steps(function)
        for index in cited:
            step = build_step(function, index)
            blocks.append(Lead(f"Step {index:,}.", step.message))
            blocks.append(_diff(step.listing, changed_rows(function, index)))
        if not cited or not set(function.timeline.changing_steps) <= set(cited):
            blocks += _instructions(function)
        blocks.append(Code(reproduction(function, invocation), "sh"))
    return to_markdown(*blocks, Link(url))


def _cited_steps(function: StoredFunction) -> list[int]:
    """A reader cannot open a step that the report names, so it is shown."""
    summary = function.summary
    named = (int(each.target) for each in summary.verdict_references if each.kind == "step")
    found = (finding.step for finding in summary.findings if finding.step)
    return list(dict.fromkeys([*named, *found]))[:_MOST_CITED_STEPS]


def _instructions(function: StoredFunction) -> Iterator[Block]:
    """All the moves as one diff, kept or not. Without any, the instructions around the peak."""
    summary = function.summary
    is_rolled_back = summary.outcome == "rolled-back" and not summary.moved
    state = max(function.timeline.final - is_rolled_back, 0)
    window = Window(0, state, function.limiting_bank)
    edits = function.record.edits[:state]
    if changed := [at for at in touched_by(edits) if _is_changed(function, at, state)]:
        if isinstance(first := function.step(edits[0].step), events.Change):
            window.bank = BANK_KEYS[first.effect.bank]
        caption = "The moves, before they were rolled back:" if is_rolled_back else "The moves:"
        yield Paragraph([caption])
        yield _diff(build_listing(function, window, changed[:_MOST_ROWS]), len(changed), _MOST_ROWS)
    elif limiter := summary.limiter:
        window.peaks = [limiter.row]
        shown = rows_around(function, window, [limiter.row], ())
        place = shown.index(limiter.row) if limiter.row in shown else 0
        window.evidence = shown[max(place - _AROUND_PEAK, 0) : place + _AROUND_PEAK + 1]
        code = _diff(build_listing(function, window, list(window.evidence)), 0)
        if code.lines:
            yield from (Paragraph(["The instructions at the peak:"]), code)


def _is_changed(function: StoredFunction, position: float, state: int) -> bool:
    before, after = (function.timeline.row(position, each) for each in (0, state))
    is_other = (before and before.text) != (after and after.text)
    return is_other and not function.is_debug(position, (0, state))


def step_markdown(
    function: StoredFunction, step: StepView, url: str | None, invocation: Invocation = ON_A_SERVER
) -> str:
    findings = [finding.message for finding in step.findings]
    sentences = [step.message, *findings, step.why, step.cost, step.source_message]
    command = reproduction(function, invocation, "--step", str(step.index))
    changed = changed_rows(function, step.index)
    return listing_markdown(function.summary, sentences, step.listing, url, changed, command)


def register_markdown(
    function: StoredFunction,
    view: RegisterView,
    url: str | None,
    invocation: Invocation = ON_A_SERVER,
) -> str:
    findings = [finding.message for finding in view.findings]
    sentences = [view.message, view.explanation, view.source_message, *findings]
    command = reproduction(function, invocation, "--why", view.register)
    return listing_markdown(function.summary, sentences, view.listing, url, command=command)
