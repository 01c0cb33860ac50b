"""Fixes and plans in one list, and the chart of their waves or scratch against added work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Literal

from rematviz.store.format import StoredPlans
from rematviz.views.charts import Chart, Label
from rematviz.views.optimize import BuildLinks, FixLinks, OptimizeView
from rematviz.views.overview import Figure
from rematviz_engine.explain.text import plural, waves_phrase
from rematviz_engine.fixes.fix import Fix
from rematviz_engine.optimize.plans import PlanFigures
from rematviz_engine.optimize.sentences import percent, plan_phrase
from rematviz_engine.record.schema import Built


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    kind: Literal["fix", "plan"]
    number: int  # in its address. It counts from 1, and does not depend on the cap.
    title: str
    built: Built
    added_work_percent: float
    spills_in_loops: int | None
    analysis: str | None
    links: FixLinks | BuildLinks
    is_chosen: bool
    fix: Fix | None = None
    plan: PlanFigures | None = None

    @property
    def query(self) -> dict[str, int | None]:
        return {"fix": None, "plan": None, self.kind: self.number}


def answers_of(view: OptimizeView, stored: StoredPlans) -> list[Answer]:
    """The fixes, and then the plans. A chosen plan beats every fix, and comes first."""
    answers = []
    for place, fix in enumerate(view.fixes):
        found_at = stored.trade.fixes.index(fix)
        answer = Answer(
            kind="fix",
            number=found_at + 1,
            title=fix.title,
            built=fix.built,
            added_work_percent=fix.added_work_percent,
            spills_in_loops=fix.spills_in_loops,
            analysis=stored.fix_analyses[found_at],
            links=view.links_of_fixes[place],
            is_chosen=place == view.chosen_fix,
            fix=fix,
        )
        answers.append(answer)
    for place, plan in enumerate(view.options):
        answer = Answer(
            kind="plan",
            number=place + 1,
            title=f"A plan: {plan_phrase(plan)}.",
            built=plan,
            added_work_percent=plan.added_work_percent,
            spills_in_loops=plan.spills_in_loops,
            analysis=stored.plans[place].analysis,
            links=view.builds_of_options[place],
            is_chosen=place == view.chosen,
            plan=plan,
        )
        answers.insert(0 if answer.is_chosen and view.fixes else len(answers), answer)
    return answers


def pick(answers: Sequence[Answer], **numbers: int) -> Answer | None:
    """The one that the address names, else the chosen one, else the best fix."""
    named = [each for each in answers if numbers[each.kind] == each.number]
    chosen = [each for each in answers if each.is_chosen]
    return next(iter([*named, *chosen, *(each for each in answers if each.fix)]), None)


_WIDTH = 520
_HEIGHT = 230
_HEADROOM = 1.15  # for the labels beside the outermost points
_MOST_TICKS = 6
_ROUND_STEPS = (1, 2, 5)
_CAP_IN_SIGHT = 4  # times the costliest plan. A cap further out would squeeze the points together.
_LABEL_HEIGHT = 15
_LABEL_WIDTH = 115
_INSET = 0.03  # of the width, so that a point at no added work clears the axis


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: float
    title: str
    answer: Answer | None  # None for the compiler's own
    is_picked: bool = False


@dataclass(frozen=True, slots=True)
class AnswerChart:
    heading: str
    chart: Chart
    points: list[Point]


def answer_charts(
    view: OptimizeView, answers: Sequence[Answer], picked: Answer | None
) -> list[AnswerChart]:
    """One for each figure that some answer changes."""
    figures: dict[str, Callable[[Built], int]] = {
        "Waves/EU": lambda built: built.occupancy or 0,
        "Bytes of scratch": lambda built: built.scratch_bytes,
    }
    return [
        _chart(view, f"{name} against added work", figure, answers, picked)
        for name, figure in figures.items()
        if any(figure(each.built) != figure(view.baseline) for each in answers)
    ]


def _round_ticks(most: float) -> range:
    steps = (step * 10**power for power in range(20) for step in _ROUND_STEPS)
    return range(0, ceil(most), next(step for step in steps if most / step <= _MOST_TICKS))


def _chart(
    view: OptimizeView,
    heading: str,
    figure: Callable[[Built], int],
    answers: Sequence[Answer],
    picked: Answer | None,
) -> AnswerChart:
    chart = Chart(_WIDTH, _HEIGHT, left=48)
    cap = view.max_added_work
    costliest = max(option.added_work_percent for option in answers)
    shows_cap = cap <= _CAP_IN_SIGHT * costliest
    widest = max(costliest, cap if shows_cap else 0, 1) * _HEADROOM
    highest = max(map(figure, (view.baseline, *(each.built for each in answers)))) * _HEADROOM

    def x(work: float) -> float:
        return chart.x(_INSET + (1 - _INSET) * work / widest)

    chart.add_axes(highest, _round_ticks(highest))
    chart.labels += (Label(x(tick), chart.baseline, percent(tick)) for tick in _round_ticks(widest))
    if shows_cap:
        chart.add_path("goal", f"M{x(cap)} {chart.top}V{chart.bottom}")
        chart.labels.append(Label(x(cap), chart.top - 6, f"cap {percent(cap)}"))

    own = figure(view.baseline)
    points = [Point(x(0), chart.y(own / highest), "the compiler's own", None)]
    texts = [f"{own:,}, own"]
    for answer in answers:
        built, price = answer.built, percent(answer.added_work_percent)
        state = f"{waves_phrase(built.occupancy)}, {plural(built.scratch_bytes, 'byte')} of scratch"
        place = x(answer.added_work_percent), chart.y(figure(built) / highest)
        points.append(Point(*place, f"{answer.title} {state}, +{price}", answer, answer is picked))
        texts.append(f"{figure(built):,} at +{price}")
    chart.labels += _labels_that_fit(points, texts, chart)
    points.sort(key=lambda point: point.is_picked)  # It is drawn over the others.
    return AnswerChart(heading, chart, points)


def _labels_that_fit(points: Sequence[Point], texts: Sequence[str], chart: Chart) -> list[Label]:
    """Each stands on the side that the line leaves free. The table has them all."""
    is_rising = min(point.y for point in points) < points[0].y
    labels: list[Label] = []
    for point, text in sorted(
        zip(points, texts, strict=True), key=lambda pair: not pair[0].is_picked
    ):
        last_start = chart.width - _LABEL_WIDTH
        is_below = is_rising and point.x < last_start
        label = Label(
            min(point.x + 8, last_start), point.y + (14 if is_below else -10), text, "start"
        )
        if all(
            abs(label.y - each.y) >= _LABEL_HEIGHT or abs(label.x - each.x) >= _LABEL_WIDTH
            for each in labels
        ):
            labels.append(label)
    return labels


def changed_figures(view: OptimizeView, answer: Answer) -> list[Figure]:
    """Its waves and its price, and whatever else it changes."""
    own, built = view.baseline, answer.built
    counts = {
        "waves/EU": (own.occupancy, built.occupancy),
        "VGPRs": (own.vgprs, built.vgprs),
        "AGPRs": (own.agprs, built.agprs),
        "bytes of scratch": (own.scratch_bytes, built.scratch_bytes),
        "bytes of LDS": (own.lds_bytes, built.lds_bytes),
        "spills in loops": (view.spills_in_loops, answer.spills_in_loops),
    }
    figures = []
    for label, (before, after) in counts.items():
        growth = (after or 0) - (before or 0)
        is_bad = growth < 0 if label == "waves/EU" else growth > 0 and "PRs" not in label
        if growth or label == "waves/EU":
            figures.append(
                Figure(
                    f"{after or 0:,}", label, f"{before or 0:,}" if growth else "", is_bad=is_bad
                )
            )
    return [*figures, Figure(f"+{percent(answer.added_work_percent)}", "work")]
