"""A function, a step or a register as Markdown: the sentences, the instructions, and the command that repeats it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rematviz.commands import analyze_command, flags_for
from rematviz.compare.analyses import Comparison, FunctionPair
from rematviz.compare.functions import FunctionComparison, RegisterDifference
from rematviz.render.report import fenced, markdown_report, markdown_table, markdown_text
from rematviz.store.format import COMPILED_FORMS, Header
from rematviz.store.reader import StoredFunction
from rematviz.views.listing import Listing, ListingRow, Side, Window, build_listing, rows_around
from rematviz.views.register import RegisterView
from rematviz.views.step import StepView, build_step, changed_rows
from rematviz_engine.explain.notes import policy_phrase
from rematviz_engine.explain.text import BANK_NAMES, plural, shortened
from rematviz_engine.record.schema import BANK_KEYS, FunctionSummary
from rematviz_engine.remat import events

# Markdown to paste into a review. It stands without its link, which a local server cannot share.

_MOST_LINES = 14
_LONGEST_LINE = 160


def link(url: str | None) -> str:
    return f"\n[Open in rematviz]({url})\n" if url else ""


def listing_markdown(
    summary: FunctionSummary,
    sentences: list[str],
    listing: Listing | None,
    url: str | None,
    changed_rows: int = 0,
    command: str = "",
) -> str:
    """`changed_rows` is how many there are in all, as the listing may fold some away."""
    context = (
        f"{summary.name} on {summary.target}, policy {policy_phrase(summary)}. {summary.order_note}"
    )
    paragraphs = [
        f"**{markdown_text(sentences[0])}** {markdown_text(' '.join(filter(None, sentences[1:])))}".strip()
    ]
    errors = (finding for finding in summary.findings if finding.severity == "error")
    if (error := next(errors, None)) and error.message not in sentences:
        paragraphs.append(markdown_text(summary.verdict))
    if listing and (lines := diff_lines(listing, changed_rows)):
        paragraphs.append(fenced(lines, "diff"))
    return (
        "\n\n".join(filter(None, [*paragraphs, markdown_text(context), command])) + "\n" + link(url)
    )


def diff_lines(listing: Listing, changed_rows: int, most: int = _MOST_LINES) -> list[str]:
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
            region = -1 if row.region is None else row.region
            where = f"bb.{row.block}" if region < 0 else f"bb.{row.block}, R{region}"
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
    return lines


def _is_telling(row: ListingRow) -> bool:
    """The first track is the register that the listing is about."""
    is_mention = any(track.defined or track.used for track in row.before.liveness[:1])
    return bool(row.change) or row.is_evidence or row.is_peak or is_mention


def _register_row(pair: RegisterDifference) -> list[str]:
    sides = (pair.a, pair.b)
    register = next(side.register for side in sides if side)
    return [f"%{register}", *(side.text if side else "no match" for side in sides)]


def _edits(detail: FunctionComparison) -> list[str]:
    shown = detail.edits[:_MOST_LINES]
    sides = (side for edit in shown for side in zip("-+", (edit.a, edit.b), strict=True))
    lines = [f"{sign} {shortened(row.text, _LONGEST_LINE)}" for sign, row in sides if row]
    if left_out := detail.edit_count - len(shown):
        lines.append(f"  ... and {left_out:,} more")
    return [fenced(lines, "diff")] if lines else []


def _function_row(pair: FunctionPair) -> list[str]:
    sides = (pair.a, pair.b)
    return [pair.name, pair.difference, *(side.verdict if side else "absent" for side in sides)]


def comparison_markdown(comparison: Comparison, url: str | None) -> str:
    paragraphs = [
        f"**{markdown_text(comparison.message)}**",
        f"- A: {markdown_text(comparison.label_a)}\n- B: {markdown_text(comparison.label_b)}",
    ]
    if comparison.function:
        head = ["Register", "A", "B"]
        rows = [_register_row(pair) for pair in comparison.function.registers[:_MOST_LINES]]
        total = comparison.function.differing_registers
        paragraphs += _edits(comparison.function)
    else:
        head = ["Function", "Difference", "A", "B"]
        differing = [pair for pair in comparison.functions if pair.differs]
        rows = [_function_row(pair) for pair in differing[:_MOST_LINES]]
        total = len(differing)
    if rows:
        paragraphs.append(markdown_table([head, *rows]))
    if total > len(rows):
        paragraphs.append(f"{len(rows)} of {total:,} are shown.")
    return "\n\n".join(paragraphs) + "\n" + link(url)


# The command with which a reader of the evidence gets the same result.

_UNNAMED = ("pasted text", "standard input")
_SUFFIXES = {"hip": ".hip", "opencl": ".cl", "ir": ".ll", "bitcode": ".bc"}


class Invocation(NamedTuple):
    """What a command knows, and a stored analysis does not: where its files and compilers are."""

    path: str | None = None
    flags: Sequence[str] = ()


ON_A_SERVER = Invocation()


def reproduction(function: StoredFunction, invocation: Invocation, *asking: str) -> list[str]:
    """Lines for a shell. They name what `auto` stood for, which depends on the machine."""
    header = function.analysis.header
    summary = function.summary
    if header.plan_of:
        return []
    options = header.options
    named = summary.name if header.functions[1:] else options.function
    options = replace(options, policy=summary.policy, function=named)
    is_uncompiled = (
        summary.order == "as-is" and not summary.checks and header.form not in COMPILED_FORMS
    )
    order = "as-is" if is_uncompiled else options.order
    after = (
        ["--after", "after.mir"] if header.has_after and "--after" not in invocation.flags else []
    )
    flags = [*asking, *after, *invocation.flags, *flags_for(replace(options, order=order))]
    needs = [f"# The compiler was {summary.scheduler}."] if summary.scheduler else []
    return [*needs, analyze_command(invocation.path or _file_name(header), flags)]


def _file_name(header: Header) -> str:
    name = header.filename
    return f"kernel{_SUFFIXES.get(header.form, '.mir')}" if name in _UNNAMED else name


_MOST_CITED_STEPS = 3
_MOST_ROWS = 60
_AROUND_PEAK = 3


def _command(function: StoredFunction, invocation: Invocation, *asking: str) -> str:
    lines = reproduction(function, invocation, *asking)
    return fenced(lines, "sh") if lines else ""


def function_markdown(
    function: StoredFunction,
    url: str | None,
    invocation: Invocation = ON_A_SERVER,
    *,
    lists_versions: bool = False,
) -> str:
    parts = [markdown_report(function.summary, lists_versions=lists_versions).rstrip()]
    if function.summary.status == "analysed":
        cited = _cited_steps(function)
        parts += (paragraph for index in cited for paragraph in _step(function, index))
        if not cited or not set(function.timeline.changing_steps) <= set(cited):
            parts += _instructions(function)
        parts.append(_command(function, invocation))
    return "\n\n".join(filter(None, parts)) + "\n" + link(url)


def _cited_steps(function: StoredFunction) -> list[int]:
    """A reader cannot open a step that the report names, so it is shown."""
    summary = function.summary
    named = (int(each.target) for each in summary.verdict_references if each.kind == "step")
    found = (finding.step for finding in summary.findings if finding.step)
    return list(dict.fromkeys([*named, *found]))[:_MOST_CITED_STEPS]


def _step(function: StoredFunction, index: int) -> Iterator[str]:
    step = build_step(function, index)
    yield f"**Step {index:,}.** {markdown_text(step.message)}"
    if lines := diff_lines(step.listing, changed_rows(function, index)):
        yield fenced(lines, "diff")


def _instructions(function: StoredFunction) -> Iterator[str]:
    """All the moves as one diff, kept or not. Without any, the instructions around the peak."""
    summary = function.summary
    is_rolled_back = summary.outcome == "rolled-back" and not summary.moved
    state = max(function.timeline.final - is_rolled_back, 0)
    window = Window(0, state, function.limiting_bank)
    edits = function.record.edits[:state]
    touched = sorted(
        {at for edit in edits for at in (*edit.removed, *(position for position, _ in edit.added))}
    )
    changed = [at for at in touched if _is_changed(function, at, state)]
    if changed:
        first = function.step(edits[0].step)
        window.bank = (
            BANK_KEYS[first.effect.bank] if isinstance(first, events.Change) else window.bank
        )
        yield "The moves, before they were rolled back:" if is_rolled_back else "The moves:"
        listing = build_listing(function, window, changed[:_MOST_ROWS])
        yield fenced(diff_lines(listing, len(changed), _MOST_ROWS), "diff")
    elif limiter := summary.limiter:
        window.peaks = [limiter.row]
        shown = rows_around(function, window, [limiter.row], ())
        place = shown.index(limiter.row) if limiter.row in shown else 0
        window.evidence = shown[max(place - _AROUND_PEAK, 0) : place + _AROUND_PEAK + 1]
        if lines := diff_lines(build_listing(function, window, list(window.evidence)), 0):
            yield from ("The instructions at the peak:", fenced(lines, "diff"))


def _is_changed(function: StoredFunction, position: float, state: int) -> bool:
    before, after = (function.timeline.row(position, each) for each in (0, state))
    is_other = (before and before.text) != (after and after.text)
    return is_other and not function.is_debug(position, (0, state))


def step_markdown(
    function: StoredFunction, step: StepView, url: str | None, invocation: Invocation = ON_A_SERVER
) -> str:
    findings = [finding.message for finding in step.findings]
    sentences = [step.message, *findings, step.why, step.cost, step.source_message]
    command = _command(function, invocation, "--step", str(step.index))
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
    command = _command(function, invocation, "--why", view.register)
    return listing_markdown(function.summary, sentences, view.listing, url, command=command)
