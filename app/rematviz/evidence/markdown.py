"""A function, a step or a register as Markdown: the sentences, the instructions, and the command that repeats it."""

from collections.abc import Iterator

from rematviz.evidence.reproducing import ON_A_SERVER, Invocation, reproduction
from rematviz.reports import fenced, markdown_report, markdown_text
from rematviz.store.function import StoredFunction
from rematviz.views import review
from rematviz.views.listing import Window, build_listing, rows_around
from rematviz.views.register import RegisterView
from rematviz.views.step import StepView, build_step, changed_rows
from rematviz_engine.record.schema import BANK_KEYS
from rematviz_engine.remat import events

_MOST_CITED_STEPS = 3
_MOST_ROWS = 60
_AROUND_PEAK = 3


def _command(function: StoredFunction, invocation: Invocation, *asking: str) -> str:
    lines = reproduction(function, invocation, *asking)
    return fenced(lines, "sh") if lines else ""


def function_markdown(
    function: StoredFunction, url: str | None, invocation: Invocation = ON_A_SERVER, *, lists_versions: bool = False
) -> str:
    parts = [markdown_report(function.summary, lists_versions=lists_versions).rstrip()]
    if function.summary.status == "analysed":
        cited = _cited_steps(function)
        parts += (paragraph for index in cited for paragraph in _step(function, index))
        if not cited or not set(function.timeline.changing_steps) <= set(cited):
            parts += _instructions(function)
        parts.append(_command(function, invocation))
    return "\n\n".join(filter(None, parts)) + "\n" + review.link(url)


def _cited_steps(function: StoredFunction) -> list[int]:
    """A reader cannot open a step that the report names, so it is shown."""
    summary = function.summary
    named = (int(each.target) for each in summary.verdict_references if each.kind == "step")
    found = (finding.step for finding in summary.findings if finding.step)
    return list(dict.fromkeys([*named, *found]))[:_MOST_CITED_STEPS]


def _step(function: StoredFunction, index: int) -> Iterator[str]:
    step = build_step(function, index)
    yield f"**Step {index:,}.** {markdown_text(step.message)}"
    if lines := review.diff_lines(step.listing, changed_rows(function, index)):
        yield fenced(lines, "diff")


def _instructions(function: StoredFunction) -> Iterator[str]:
    """All the moves as one diff, kept or not. Without any, the instructions around the peak."""
    summary = function.summary
    is_rolled_back = summary.outcome == "rolled-back" and not summary.moved
    state = max(function.timeline.final - is_rolled_back, 0)
    window = Window(0, state, function.limiting_bank)
    edits = function.record.edits[:state]
    touched = sorted({at for edit in edits for at in (*edit.removed, *(position for position, _ in edit.added))})
    changed = [at for at in touched if _is_changed(function, at, state)]
    if changed:
        first = function.step(edits[0].step)
        window.bank = BANK_KEYS[first.effect.bank] if isinstance(first, events.Change) else window.bank
        yield "The moves, before they were rolled back:" if is_rolled_back else "The moves:"
        listing = build_listing(function, window, changed[:_MOST_ROWS])
        yield fenced(review.diff_lines(listing, len(changed), _MOST_ROWS), "diff")
    elif limiter := summary.limiter:
        window.peaks = [limiter.row]
        shown = rows_around(function, window, [limiter.row], ())
        place = shown.index(limiter.row) if limiter.row in shown else 0
        window.evidence = shown[max(place - _AROUND_PEAK, 0) : place + _AROUND_PEAK + 1]
        if lines := review.diff_lines(build_listing(function, window, list(window.evidence)), 0):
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
    return review.listing_markdown(function.summary, sentences, step.listing, url, changed, command)


def register_markdown(
    function: StoredFunction, view: RegisterView, url: str | None, invocation: Invocation = ON_A_SERVER
) -> str:
    findings = [finding.message for finding in view.findings]
    sentences = [view.message, view.explanation, view.source_message, *findings]
    command = _command(function, invocation, "--why", view.register)
    return review.listing_markdown(function.summary, sentences, view.listing, url, command=command)
