"""Geometry for the SVG charts, so that templates do no arithmetic."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf

from rematviz_engine.record.schema import (
    BankKey,
    Counts,
    FunctionSummary,
    pressure_of,
)

CEILING_NAMES = {"lds": "LDS", "work-group-size": "work-group size", "waves-per-eu": "waves-per-eu"}

_LABEL_SPACING = 26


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


@dataclass(slots=True)
class Chart:
    width: int
    height: int
    left: int = 36
    top: int = 22
    labels: list[Label] = field(default_factory=list)
    paths: dict[str, str] = field(default_factory=dict)  # by CSS class
    dots: list[Dot] = field(default_factory=list)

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


def sparkline(values: Sequence[int], most: int) -> str:
    """A path in a box of 96 by 16."""
    path = "M0 16"
    for count, value in enumerate(values, 1):
        top = 16 - 15 * value / max(most, 1)
        right = 96 * count / len(values)
        path += f"V{round(top, 1)}H{round(right, 1)}"
    return path + "V16Z"
