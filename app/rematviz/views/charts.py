"""Geometry for the SVG charts, so that templates do no arithmetic."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil, inf
from typing import NamedTuple

from rematviz.store.reader import StoredFunction
from rematviz_engine.record.schema import (
    BankKey,
    Counts,
    FunctionSummary,
    RegionInfo,
    bucket_maxima,
    pressure_of,
)

MOST_BARS = 60
CEILING_NAMES = {"lds": "LDS", "work-group-size": "work-group size", "waves-per-eu": "waves-per-eu"}

_BUCKETS = 600
_MOST_REGION_LABELS = 16
_MOST_FIGURES = 10
_LABEL_SPACING = 26


class Goal(NamedTuple):
    registers: int
    label: str


class Scale(NamedTuple):
    most: float  # the value at the chart's top
    limit: int | None  # the goal, if its line is drawn


@dataclass(frozen=True, slots=True)
class Dot:
    kind: str
    x: float
    y: float
    radius: int
    registers: int


@dataclass(frozen=True, slots=True)
class Label:
    x: float
    y: float
    text: str
    anchor: str = "middle"


@dataclass(frozen=True, slots=True)
class Bar:
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True, slots=True)
class RegionBars:
    index: int
    title: str
    area: Bar
    before: Bar
    after: Bar
    excess: Bar | None


@dataclass(slots=True)
class Chart:
    width: int
    height: int
    left: int = 36
    top: int = 22
    labels: list[Label] = field(default_factory=list)
    paths: dict[str, str] = field(default_factory=dict)  # by CSS class
    dots: list[Dot] = field(default_factory=list)
    bars: list[RegionBars] = field(default_factory=list)

    @property
    def bottom(self) -> int:
        return self.height - 22

    @property
    def right(self) -> int:
        return self.width - 8

    @property
    def baseline(self) -> int:
        """Of the labels under the chart."""
        return self.height - 6

    def x(self, share: float) -> float:
        return round(self.left + share * (self.right - self.left), 1)

    def y(self, share: float) -> float:
        return round(self.bottom - share * (self.bottom - self.top), 1)

    def add_path(self, kind: str, path: str) -> None:
        self.paths[kind] = self.paths.get(kind, "") + path

    def add_level(self, kind: str, share: float) -> None:
        self.add_path(kind, f"M{self.left} {self.y(share)}H{self.right}")

    def add_axes(self, most: float, ticks: Sequence[int]) -> None:
        for tick in ticks:
            self.add_level("grid", tick / most)
            self.labels.append(Label(self.left - 5, self.y(tick / most) + 4, str(tick), "end"))

    def add_profile(self, kind: str, values: Sequence[int], most: float) -> None:
        steps = "".join(
            f"V{self.y(value / most)}H{self.x(count / len(values))}"
            for count, value in enumerate(values, 1)
        )
        self.add_path(kind, f"M{self.left} {self.bottom}{steps}V{self.bottom}")


def _ticks(most: float) -> list[int]:
    step = next(2**power for power in range(64) if most / 2**power <= 5)
    return list(range(0, int(most) + 1, step))


def goal_of(summary: FunctionSummary, bank: BankKey) -> Goal | None:
    """The line to draw for a bank."""
    budget = summary.budget
    if budget is None:
        return None
    waves = summary.occupancy.goal
    meaning = f"{waves} waves" if waves else "spill limit"
    return Goal(budget[bank], f"{budget[bank]} = {meaning}")


def add_scale(chart: Chart, summary: FunctionSummary, bank: BankKey, highest: int) -> Scale:
    """Draws the axes, and the goal line unless it is so far up that it would flatten the data."""
    goal = goal_of(summary, bank)
    limit = goal.registers if goal and goal.registers <= 2.5 * highest else None
    most = max(highest, limit or 0, 4) * 1.05
    chart.add_axes(most, _ticks(most))
    if limit is not None:
        chart.add_level("goal", limit / most)
    return Scale(most, limit)


def region_chart(function: StoredFunction, bank: BankKey) -> Chart:
    regions = function.indexes.regions
    chart = Chart(640, 230)
    before = [region.before[bank] for region in regions]
    after = [region.after[bank] for region in regions]
    scale = add_scale(chart, function.summary, bank, max(*before, *after))
    if len(regions) <= MOST_BARS:
        _add_bars(chart, scale, regions, bank)
        return chart
    chart.add_profile("profile-after", bucket_maxima(after, _BUCKETS), scale.most)
    chart.add_profile("profile-before", bucket_maxima(before, _BUCKETS), scale.most)
    chart.labels += [
        Label(chart.x(0), chart.baseline, f"R{regions[0].index}", "start"),
        Label(chart.x(0.5), chart.baseline, f"R{regions[len(regions) // 2].index}"),
        Label(chart.x(1), chart.baseline, f"R{regions[-1].index}", "end"),
    ]
    return chart


def _add_bars(chart: Chart, scale: Scale, regions: list[RegionInfo], bank: BankKey) -> None:
    slot = (chart.right - chart.left) / len(regions)
    width = round(min(slot * 0.38, 28), 1)
    label_every = ceil(len(regions) / _MOST_REGION_LABELS)
    fullest = max(regions, key=lambda region: region.before[bank])

    def bar(x: float, top: int, base: int = 0) -> Bar:
        y = chart.y(top / scale.most)
        return Bar(round(x, 1), y, width, round(chart.y(base / scale.most) - y, 1))

    for at, region in enumerate(regions):
        old = region.before[bank]
        new = region.after[bank]
        middle = chart.x((at + 0.5) / len(regions))
        figure = str(old) if old == new else f"{old}→{new}"
        limit = scale.limit
        bars = RegionBars(
            index=region.index,
            title=f"R{region.index}: {figure}",
            area=Bar(round(middle - slot / 2, 1), 4, round(slot, 1), chart.baseline),
            before=bar(middle - width, old),
            after=bar(middle, new),
            excess=bar(middle, new, limit) if limit is not None and new > limit else None,
        )
        chart.bars.append(bars)
        if at % label_every == 0:
            chart.labels.append(Label(middle, chart.baseline, f"R{region.index}"))
        if len(regions) <= _MOST_FIGURES or region is fullest:
            within_chart = min(max(middle, 64), chart.right - 28)
            above_bars = chart.y(max(old, new) / scale.most) - 5
            chart.labels.append(Label(within_chart, above_bars, figure))


def staircase(summary: FunctionSummary, bank: BankKey) -> Chart:
    """Waves against the limiting bank's registers, with the other limits as ceilings."""
    chart = Chart(400, 230, left=28)
    edges: dict[int, int] = {}  # the most registers -> the most waves
    for stair in summary.staircase:
        edge = stair.most_sgprs if bank == "sgpr" else stair.most_vgprs
        edges.setdefault(edge, stair.waves)
    before = _registers_used(summary, bank, (region.before for region in summary.regions))
    after = _registers_used(summary, bank, (region.after for region in summary.regions))
    beyond = [edge for edge in edges if edge > max(before, after)]
    widest = max([*beyond[:2], before, after, min(edges)]) * 1.08
    top = summary.staircase[0].waves
    chart.add_axes(top, range(0, top + 1, 2 if top <= 10 else 4))
    _add_stairs(chart, edges, widest, top)
    _add_ceilings(chart, summary, top)

    def dot(kind: str, registers: int, radius: int) -> Dot:
        fitting = (waves for edge, waves in edges.items() if registers <= edge)
        waves = next(fitting, min(edges.values()))
        return Dot(kind, chart.x(registers / widest), chart.y(waves / top), radius, registers)

    chart.dots = [dot("before", before, radius=7), dot("after", after, radius=4)]
    return chart


def _registers_used(summary: FunctionSummary, bank: BankKey, peaks: Iterable[Counts]) -> int:
    unified = bool(summary.budget and summary.budget.unified)
    pressures = map(pressure_of, peaks)
    return max(each.sgpr if bank == "sgpr" else each.vector_count(unified) for each in pressures)


def _add_stairs(chart: Chart, edges: dict[int, int], widest: float, top: int) -> None:
    heights = [*edges.values(), min(edges.values())]
    steps = "".join(
        f"H{chart.x(min(edge / widest, 1))}V{chart.y(waves / top)}"
        for edge, waves in zip(edges, heights[1:], strict=True)
        if edge < widest
    )
    chart.add_path("stairs", f"M{chart.left} {chart.y(heights[0] / top)}{steps}H{chart.right}")
    last_label = inf
    for edge in sorted((edge for edge in edges if edge < widest), reverse=True):
        x = chart.x(edge / widest)
        if last_label - x >= _LABEL_SPACING:
            chart.labels.append(Label(x, chart.baseline, str(edge)))
            last_label = x


def _add_ceilings(chart: Chart, summary: FunctionSummary, top: int) -> None:
    for ceiling in summary.ceilings[1:]:
        share = ceiling.waves / top
        chart.add_level("goal", share)
        text = f"{CEILING_NAMES[ceiling.name]}: {ceiling.waves}"
        chart.labels.append(Label(chart.left + 4, chart.y(share) + 13, text, "start"))


def profile_chart(
    summary: FunctionSummary, bank: BankKey, before: Sequence[int], after: Sequence[int]
) -> Chart:
    chart = Chart(1360, 130, top=10)
    scale = add_scale(chart, summary, bank, max(*before, *after))
    chart.add_profile("profile-after", after, scale.most)
    chart.add_profile("profile-before", before, scale.most)
    return chart


def sparkline(values: Sequence[int], most: int) -> str:
    """A path in a box of 96 by 16."""
    path = "M0 16"
    for count, value in enumerate(values, 1):
        top = 16 - 15 * value / max(most, 1)
        right = 96 * count / len(values)
        path += f"V{round(top, 1)}H{round(right, 1)}"
    return path + "V16Z"
