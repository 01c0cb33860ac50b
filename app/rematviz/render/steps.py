"""What the pages of a step and of a register show, for a terminal."""

from collections.abc import Iterator, Sequence

from rematviz.render.document import Block, Group, Items, Paragraph, Section, Table, to_text
from rematviz.render.report import finding_line, heading
from rematviz.store.reader import StoredFunction
from rematviz.views.listing import Fold, Listing, ListingRow, Liveness, Side
from rematviz.views.register import RegisterView
from rematviz.views.step import RuleResult, StepView, step_card
from rematviz_engine.explain.moves import relative_frequency
from rematviz_engine.explain.notes import unconfirmed_note
from rematviz_engine.explain.text import BANK_NAMES, listed, plural, shortened
from rematviz_engine.record.schema import StepDetail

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
    message = f"Step {step.index:,} of {step.of:,}. {step.message}"
    return _page(
        function,
        Paragraph([message, *map(finding_line, step.findings)]),
        Items([f"{label}: {text}" for label, text in labelled.items() if text]),
        _scores(detail),
        _rules(step.rules),
        _listing(step.listing),
        Items([f"The {word} change is --step {index}." for word, index in neighbours if index]),
    )


def register_text(function: StoredFunction, view: RegisterView) -> str:
    findings = map(finding_line, view.findings)
    lift = f"--enable {view.switch} lifts this rule. Later rules may still apply."
    hints = [
        f"Copies: {listed(view.copies, most=12)}." if view.copies else "",
        lift if view.switch else "",
        f"This was decided at --step {view.step}." if view.step else "",
    ]
    return _page(
        function,
        Paragraph([view.message, view.explanation, view.source_message, *findings]),
        Paragraph([f"Live in: {_passages(view)}"] if view.passages else []),
        _rules(view.rules),
        _listing(view.listing) if view.listing else Group([]),
        Items(hints),
    )


def _page(function: StoredFunction, *blocks: Block) -> str:
    summary = function.summary
    notes = Paragraph([summary.order_note, unconfirmed_note(summary)])
    return to_text(Section(heading(summary), [*blocks, notes]))


def _passages(view: RegisterView) -> str:
    regions = []
    for passage in view.passages:
        over = f"{passage.over_goal} over the goal" if passage.at_peak and passage.over_goal else ""
        facts = ", ".join(filter(None, ("def" * passage.defined, "use" * passage.used, over)))
        regions.append(f"R{passage.region} ({facts})" if facts else f"R{passage.region}")
    return listed(regions, view.passage_count, most=len(regions))


def _scores(detail: StepDetail) -> Table:
    rows = [["Register", "Hottest region helped", "Frequency saved", "Impact"]]
    for score in detail.ranking or filter(None, (detail.score, detail.runner_up)):
        hottest = relative_frequency(score.max_frequency, score)
        saved = relative_frequency(score.frequency_difference, score)
        rows.append([score.register, hottest, saved, f"{score.impact:,}"])
    return Table(rows)


def _rules(results: Sequence[RuleResult]) -> Table:
    rows = [[_RESULTS[each.result], each.rule, each.code] for each in results]
    return Table([["Result", "Rule, in the order tested", "Code"], *rows])


def _listing(listing: Listing) -> Group:
    """Each side has a column for its tracks and one for its pressure."""
    bank = f"{BANK_NAMES[listing.bank]}s"
    head = ["Line", "Region", "Live", bank]
    if listing.two_sided:
        head += ["Live after", f"{bank} after"]
    rows = [[*head, ""]]
    for row in listing.rows:
        rows += [*_fold(row.fold, len(head)), *_rows(listing, row)]
    rows += _fold(listing.last_fold, len(head))
    tracks = [
        f"%{each.register}{' with its copies' * bool(each.copies)}" for each in listing.tracks
    ]
    legend = f"Live: {', '.join(tracks)}; d is a def, u a use, | live. " if tracks else ""
    return Group([Paragraph([f"{legend}^ marks a peak."]), Table(rows)])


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
