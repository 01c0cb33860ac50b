"""Geometry for the SVG charts, so that templates do no arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from rematviz.views.function import StoredFunction
from rematviz_engine.record.profile import bucket_maxima
from rematviz_engine.record.schema import Bank, FunctionSummary, pressure_of

MOST_BARS = 60
CEILING_NAMES = {"lds": "LDS", "work-group-size": "work-group size", "waves-per-eu": "waves-per-eu"}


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
    marks: list[tuple[str, Label]] = field(default_factory=list)
    bars: list[RegionBars] = field(default_factory=list)

    @property
    def bottom(self) -> int:
        return self.height - 22

    @property
    def right(self) -> int:
        return self.width - 8

    def x(self, share: float) -> float:
        return round(self.left + share * (self.right - self.left), 1)

    def y(self, share: float) -> float:
        return round(self.bottom - share * (self.bottom - self.top), 1)

    def add_path(self, kind: str, path: str) -> None:
        self.paths[kind] = self.paths.get(kind, "") + path

    def add_axes(self, most: float, ticks: Sequence[int]) -> None:
        for tick in ticks:
            self.add_path("grid", f"M{self.left} {self.y(tick / most)}H{self.right}")
            self.labels.append(Label(self.left - 5, self.y(tick / most) + 4, str(tick), "end"))

    def add_profile(self, kind: str, values: Sequence[int], most: float) -> None:
        steps = "".join(f"V{self.y(value / most)}H{self.x((at + 1) / len(values))}" for at, value in enumerate(values))
        self.add_path(kind, f"M{self.left} {self.bottom}{steps}V{self.bottom}")


def _ticks(most: float) -> list[int]:
    step = next(2**power for power in range(64) if most / 2**power <= 5)
    return list(range(0, int(most) + 1, step))


def goal_of(summary: FunctionSummary, bank: Bank) -> tuple[int, str] | None:
    """The line to draw for a bank, and its label."""
    budget, goal = summary["budget"], summary["occupancy"]["goal"]
    if budget is None:
        return None
    return budget[bank], f"{budget[bank]} = {goal} waves" if goal else f"{budget[bank]} = spill limit"


def _scale(chart: Chart, summary: FunctionSummary, bank: Bank, highest: int) -> tuple[float, int | None]:
    """Draws the axes, and the goal line unless it is so far up that it would flatten the data."""
    goal = goal_of(summary, bank)
    limit = goal[0] if goal and goal[0] <= 2.5 * highest else None
    most = max(highest, limit or 0, 4) * 1.05
    chart.add_axes(most, _ticks(most))
    if goal and limit is not None:
        chart.add_path("goal", f"M{chart.left} {chart.y(limit / most)}H{chart.right}")
    return most, limit


def region_chart(function: StoredFunction, bank: Bank) -> Chart:
    regions, chart = function.indexes.regions, Chart(640, 230)
    before, after = ([region["before"][bank] for region in regions], [region["after"][bank] for region in regions])
    most, limit = _scale(chart, function.summary, bank, max(*before, *after))
    if len(regions) > MOST_BARS:
        chart.add_profile("profile-after", bucket_maxima(after, 600), most)
        chart.add_profile("profile-before", bucket_maxima(before, 600), most)
        ends = ((0, regions[0], "start"), (0.5, regions[len(regions) // 2], "middle"), (1, regions[-1], "end"))
        chart.labels += (
            Label(chart.x(share), chart.height - 6, f"R{region['index']}", anchor) for share, region, anchor in ends
        )
        return chart
    slot = (chart.right - chart.left) / len(regions)
    width, every = round(min(slot * 0.38, 28), 1), -(-len(regions) // 16)

    def bar(x: float, top: int, base: int = 0) -> Bar:
        return Bar(round(x, 1), chart.y(top / most), width, round(chart.y(base / most) - chart.y(top / most), 1))

    for at, (region, old, new) in enumerate(zip(regions, before, after, strict=True)):
        middle, figure = chart.x((at + 0.5) / len(regions)), str(old) if old == new else f"{old}→{new}"
        area = Bar(round(middle - slot / 2, 1), 4, round(slot, 1), chart.height - 6)
        excess = bar(middle, new, limit) if limit is not None and new > limit else None
        title = f"R{region['index']}: {figure}"
        chart.bars.append(RegionBars(region["index"], title, area, bar(middle - width, old), bar(middle, new), excess))
        if at % every == 0:
            chart.labels.append(Label(middle, chart.height - 6, f"R{region['index']}"))
        if len(regions) <= 10 or at == before.index(max(before)):
            within_chart = min(max(middle, 64), chart.right - 28)
            chart.labels.append(Label(within_chart, chart.y(max(old, new) / most) - 5, figure))
    return chart


def staircase(summary: FunctionSummary, bank: Bank) -> Chart:
    """Waves against the limiting bank's registers, with the other limits as ceilings."""
    chart, stairs = Chart(400, 230, left=28), summary["staircase"]
    unified = bool(summary["budget"] and summary["budget"]["unified"])

    def used(side: Literal["before", "after"]) -> int:
        pressures = (pressure_of(region[side]) for region in summary["regions"])
        return max(each.sgpr if bank == "sgpr" else each.vector_count(unified) for each in pressures)

    edges: dict[int, int] = {}  # the most registers -> the most waves
    for stair in stairs:
        edges.setdefault(stair["most_sgprs"] if bank == "sgpr" else stair["most_vgprs"], stair["waves"])
    before, after = used("before"), used("after")
    beyond = [edge for edge in edges if edge > max(before, after)]
    widest = max([*beyond[:2], before, after, min(edges)]) * 1.08
    top = stairs[0]["waves"]
    chart.add_axes(top, range(0, top + 1, 2 if top <= 10 else 4))
    heights = [*edges.values(), min(edges.values())]
    steps = "".join(
        f"H{chart.x(min(edge / widest, 1))}V{chart.y(waves / top)}"
        for edge, waves in zip(edges, heights[1:], strict=True)
        if edge < widest
    )
    chart.add_path("stairs", f"M{chart.left} {chart.y(heights[0] / top)}{steps}H{chart.right}")
    last = chart.width + 99.0
    for edge in sorted((edge for edge in edges if edge < widest), reverse=True):
        if last - chart.x(edge / widest) >= 26:
            last = chart.x(edge / widest)
            chart.labels.append(Label(last, chart.height - 6, str(edge)))
    for ceiling in summary["ceilings"][1:]:
        chart.add_path("goal", f"M{chart.left} {chart.y(ceiling['waves'] / top)}H{chart.right}")
        text = f"{CEILING_NAMES[ceiling['name']]}: {ceiling['waves']}"
        chart.labels.append(Label(chart.left + 4, chart.y(ceiling["waves"] / top) + 13, text, "start"))
    for kind, count in (("before", before), ("after", after)):
        waves = next((waves for edge, waves in edges.items() if count <= edge), heights[-1])
        chart.marks.append((kind, Label(chart.x(count / widest), chart.y(waves / top), str(count))))
    return chart


def profile_chart(
    summary: FunctionSummary,
    bank: Bank,
    before: Sequence[int],
    after: Sequence[int],
    marks: Sequence[tuple[str, float, float]],
) -> Chart:
    """Each mark is a CSS class, a share of the way through the region, and its row."""
    chart = Chart(1360, 130, top=10)
    most, _ = _scale(chart, summary, bank, max(*before, *after))
    chart.add_profile("profile-after", after, most)
    chart.add_profile("profile-before", before, most)
    chart.marks += ((kind, Label(chart.x(share), chart.bottom, f"{row:.15g}")) for kind, share, row in marks)
    return chart


def sparkline(values: Sequence[int], most: int) -> str:
    """A path in a box of 96 by 16."""
    corners = ((16 - 15 * value / max(most, 1), 96 * at / len(values)) for at, value in enumerate(values, 1))
    return "M0 16" + "".join(f"V{round(top, 1)}H{round(right, 1)}" for top, right in corners) + "V16Z"
