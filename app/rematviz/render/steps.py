"""What the pages of a step and of a register show, for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rematviz.render.report import aligned, heading, printable
from rematviz.store.reader import StoredFunction
from rematviz.views.listing import Fold, Listing, ListingRow, Liveness, Side
from rematviz.views.register import Passage, RegisterView
from rematviz.views.step import RuleResult, StepView, step_card
from rematviz_engine.explain.moves import relative_frequency
from rematviz_engine.explain.notes import unconfirmed_note
from rematviz_engine.explain.text import BANK_NAMES, listed, plural, shortened
from rematviz_engine.record.schema import Finding, StepDetail

_SIGNS = {"added": "+", "removed": "-", "changed": "~", None: " "}
_RESULTS = {"pass": "pass", "fail": "FAIL", "not-run": "not run"}
_LONGEST_LINE = 200


def step_text(function: StoredFunction, step: StepView) -> str:
    card = step_card(function, step.index)
    detail = step.detail or StepDetail()
    labelled = {
        "Differs": card.disagreement,
        "Why this one" if step.kind == "rematerialize" else "The rule": step.why,
        "Source": step.source_message,
        "Cost": step.cost,
        "Live-ins": card.live_ins,
        "Steps undone": listed([f"{index:,}" for index in detail.undone or ()], most=14),
    }
    neighbours = (("previous", step.previous_change), ("next", step.next_change))
    return _page(
        function,
        [f"Step {step.index:,} of {step.of:,}. {step.message}", *_findings(step.findings)],
        [f"{label}: {text}" for label, text in labelled.items() if text],
        _scores(detail),
        _rules(step.rules),
        _listing(step.listing),
        [f"The {word} change is --step {index}." for word, index in neighbours if index],
    )


def register_text(function: StoredFunction, view: RegisterView) -> str:
    return _page(
        function,
        [view.message, view.explanation, view.source_message, *_findings(view.findings)],
        [f"Live in: {_passages(view)}"] if view.passages else [],
        _rules(view.rules),
        _listing(view.listing) if view.listing else [],
        [
            f"Copies: {listed(view.copies, most=12)}." if view.copies else "",
            f"--enable {view.switch} lifts this rule. Later rules may still apply."
            if view.switch
            else "",
            f"This was decided at --step {view.step}." if view.step else "",
        ],
    )


def _page(function: StoredFunction, *parts: Iterable[str]) -> str:
    summary = function.summary
    notes = [summary.order_note, unconfirmed_note(summary)]
    blocks = ("\n".join(f"  {line}" for line in part if line) for part in (*parts, notes))
    body = "\n\n".join(filter(None, blocks))
    return printable(f"{heading(summary)}\n{body}\n")


def _findings(findings: Sequence[Finding]) -> list[str]:
    return [f"{each.severity.capitalize()} ({each.code}): {each.message}" for each in findings]


def _passages(view: RegisterView) -> str:
    def described(passage: Passage) -> str:
        over = passage.at_peak and passage.over_goal
        facts = [
            "def" * passage.defined,
            "use" * passage.used,
            f"{over} over the goal" if over else "",
        ]
        return f"R{passage.region}" + (f" ({', '.join(filter(None, facts))})" if any(facts) else "")

    return listed(list(map(described, view.passages)), view.passage_count, most=len(view.passages))


def _scores(detail: StepDetail) -> list[str]:
    scores = detail.ranking or list(filter(None, (detail.score, detail.runner_up)))
    rows = [
        [
            score.register,
            relative_frequency(score.max_frequency, score),
            relative_frequency(score.frequency_difference, score),
            f"{score.impact:,}",
        ]
        for score in scores
    ]
    return (
        aligned([["Register", "Hottest region helped", "Frequency saved", "Impact"], *rows])
        if rows
        else []
    )


def _rules(results: Sequence[RuleResult]) -> list[str]:
    rows = [[_RESULTS[each.result], each.rule, each.code] for each in results]
    return aligned([["Result", "Rule, in the order tested", "Code"], *rows]) if rows else []


def _listing(listing: Listing) -> list[str]:
    """Each side has a column for its tracks and one for its pressure."""
    bank = f"{BANK_NAMES[listing.bank]}s"
    head = [
        "Line",
        "Region",
        "Live",
        bank,
        *(["Live after", f"{bank} after"] if listing.two_sided else []),
    ]
    table = [[*head, ""]]
    for row in listing.rows:
        table += [*_fold(row.fold, len(head)), *_rows(listing, row)]
    table += _fold(listing.last_fold, len(head))
    tracks = ", ".join(
        f"%{track.register}{' with its copies' * bool(track.copies)}" for track in listing.tracks
    )
    legend = f"Live: {tracks}; d is a def, u a use, | live. " if tracks else ""
    return [f"{legend}^ marks a peak.", *aligned(table)]


def _fold(fold: Fold | None, columns: int) -> list[list[str]]:
    return [[*[""] * columns, f"  ... {plural(fold.count, 'row')}"]] if fold else []


def _rows(listing: Listing, row: ListingRow) -> Iterator[list[str]]:
    def cells(side: Side) -> list[str]:
        figure = f"{side.pressure[listing.bank]}{'^' * side.is_peak}" if side.text else ""
        return ["".join(map(_mark, side.liveness)), figure]

    def code(sign: str, side: Side) -> str:
        text = (side.text or "").partition(" :: ")[0]
        first = text.partition("\n")[0] if text.startswith("bb.") else " ".join(text.split())
        return f"{sign} {shortened(first, _LONGEST_LINE)}"

    before, after = row.before, row.after
    place = [str(row.line or ""), "" if row.region is None else f"R{row.region}"]
    figures = [*cells(before), *(cells(after) if listing.two_sided else [])]
    if row.change == "changed":
        yield [*place, *cells(before), "", "", code("-", before)]
        yield ["", "", "", "", *cells(after), code("+", after)]
    else:
        yield [*place, *figures, code(_SIGNS[row.change], after if after.text else before)]


def _mark(track: Liveness) -> str:
    if track.defined or track.used:
        return "d" if track.defined else "u"
    return "|" if track.above or track.below else " "
