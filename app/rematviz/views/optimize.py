"""More waves: a function's plans, and the best of them within a cap on added work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

from msgspec import Struct, structs

from rematviz.store.format import OWN_BUILD, StoredBuild, StoredPlans
from rematviz.store.reader import StoredFunction
from rematviz.views.charts import Chart, Label
from rematviz_engine.explain.text import plural, waves_phrase
from rematviz_engine.optimize.plans import OptimizedFunction, Preference
from rematviz_engine.optimize.sentences import added_work_phrase, optimize_verdict, percent
from rematviz_engine.record.schema import Built


class BuildLinks(Struct, frozen=True):
    """`steps` and `assembly` are pages. `files` has the downloads by suffix, and `withheld` why others lack."""

    steps: str | None
    assembly: str | None
    files: dict[str, str]
    withheld: dict[str, str]


class OptimizeView(OptimizedFunction, frozen=True, kw_only=True):
    """`result` is the best within `max_added_work`. `builds_of_options` is in the order of `options`."""

    max_added_work: float
    goal: int | None
    runnable: bool
    module_notes: list[str]
    own_build: BuildLinks
    builds_of_options: list[BuildLinks]


def build_optimize_view(
    function: StoredFunction, stored: StoredPlans, preference: Preference, base_url: str
) -> OptimizeView:
    trade = stored.trade
    chosen = preference.choose(trade)
    option = None if chosen is None else trade.options[chosen]
    added_work = option.added_work_percent if option else 0.0
    result = option or trade.baseline
    return OptimizeView(
        **structs.asdict(trade),
        result=result,
        added_work_percent=added_work,
        chosen=chosen,
        verdict=optimize_verdict(trade, result, added_work, preference),
        max_added_work=preference.max_added_work,
        goal=preference.goal,
        runnable=stored.is_runnable,
        module_notes=stored.notes,
        own_build=_own_links(function, stored, base_url),
        builds_of_options=[
            _plan_links(function, stored, place, base_url) for place in range(len(stored.plans))
        ],
    )


def _own_links(function: StoredFunction, stored: StoredPlans, base_url: str) -> BuildLinks:
    """The analysis shows that build only if it was made with the same compiler."""
    is_shown = function.summary.built == stored.trade.baseline
    return BuildLinks(
        steps=None,
        assembly=f"{base_url}{function.path}/phases/allocated" if is_shown else None,
        files=_downloads(function, OWN_BUILD, stored.own, base_url),
        withheld=stored.own.withheld,
    )


def _plan_links(
    function: StoredFunction, stored: StoredPlans, place: int, base_url: str
) -> BuildLinks:
    build = stored.plans[place]
    pages = f"{base_url}/a/{build.analysis}/f/{function.summary.key}"
    is_stored = function.analysis.library.find(build.analysis or "")  # It can be deleted alone.
    return BuildLinks(
        steps=f"{pages}/steps" if is_stored else None,
        assembly=f"{pages}/phases/allocated" if is_stored else None,
        files=_downloads(function, str(place), build, base_url),
        withheld=build.withheld,
    )


def _downloads(
    function: StoredFunction, name: str, build: StoredBuild, base_url: str
) -> dict[str, str]:
    folder = (
        f"{base_url}/api/v1/analyses/{function.analysis.id}/functions/{function.summary.key}/waves"
    )
    return {suffix: f"{folder}/{name}.{suffix}" for suffix in build.files}


# Geometry for the charts of waves, and of scratch, against added work.

_WIDTH = 520
_HEIGHT = 260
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
    kind: str  # own, plan or chosen
    title: str
    plan: int | None  # its place among the options


@dataclass(frozen=True, slots=True)
class PlanChart:
    heading: str
    chart: Chart
    points: list[Point]


def plan_charts(view: OptimizeView, picked: int | None) -> list[PlanChart]:
    """One for each figure that some plan changes."""
    figures: dict[str, Callable[[Built], int]] = {
        "Waves/EU": lambda built: built.occupancy or 0,
        "Bytes of scratch": lambda built: built.scratch_bytes,
    }
    return [
        _chart(view, f"{name} against added work", figure, picked)
        for name, figure in figures.items()
        if any(figure(option) != figure(view.baseline) for option in view.options)
    ]


def _round_ticks(most: float) -> range:
    steps = (step * 10**power for power in range(20) for step in _ROUND_STEPS)
    return range(0, ceil(most), next(step for step in steps if most / step <= _MOST_TICKS))


def _chart(
    view: OptimizeView, heading: str, figure: Callable[[Built], int], picked: int | None
) -> PlanChart:
    chart = Chart(_WIDTH, _HEIGHT, left=48)
    options = view.options
    cap = view.max_added_work
    costliest = max(option.added_work_percent for option in options)
    shows_cap = cap <= _CAP_IN_SIGHT * costliest
    widest = max(costliest, cap if shows_cap else 0, 1) * _HEADROOM
    highest = max(map(figure, (view.baseline, *options))) * _HEADROOM

    def x(work: float) -> float:
        return chart.x(_INSET + (1 - _INSET) * work / widest)

    chart.add_axes(highest, _round_ticks(highest))
    chart.labels += (Label(x(tick), chart.baseline, percent(tick)) for tick in _round_ticks(widest))
    if shows_cap:
        chart.add_path("goal", f"M{x(cap)} {chart.top}V{chart.bottom}")
        chart.labels.append(Label(x(cap), chart.top - 6, f"cap {percent(cap)}"))

    def point(built: Built, work: float, kind: str, price: str, plan: int | None) -> Point:
        title = f"{waves_phrase(built.occupancy)}, {plural(built.scratch_bytes, 'byte')} of scratch, {price}"
        return Point(x(work), chart.y(figure(built) / highest), kind, title, plan)

    points = [point(view.baseline, 0, "own", "the compiler's own", None)]
    for place, option in enumerate(options):
        kind = "chosen" if place == picked else "plan"
        points.append(
            point(option, option.added_work_percent, kind, added_work_phrase(option), place)
        )
    texts = [
        f"{figure(view.baseline):,}, own",
        *(f"{figure(each):,} at {added_work_phrase(each)}" for each in options),
    ]
    chart.labels += _labels_that_fit(points, texts, chart)
    chart.add_path(
        "frontier",
        f"M{points[0].x} {points[0].y}" + "".join(f"H{each.x}V{each.y}" for each in points[1:]),
    )
    return PlanChart(heading, chart, points)


def _labels_that_fit(points: Sequence[Point], texts: Sequence[str], chart: Chart) -> list[Label]:
    """Each stands on the side that the line leaves free. The table has them all."""
    is_rising = points[-1].y < points[0].y
    labels: list[Label] = []
    for point, text in sorted(
        zip(points, texts, strict=True), key=lambda pair: pair[0].kind != "chosen"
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
