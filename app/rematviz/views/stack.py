"""Pressure along the whole function, stacked by source line: its figures, and its chart."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from operator import add

from msgspec import Struct

from rematviz.store.reader import StoredFunction
from rematviz.views.charts import Bar, Chart, Label, add_scale, goal_of
from rematviz_engine.record.schema import BANK_KEYS, BankKey, FileLine
from rematviz_engine.record.source_map import line_json

_LABEL_HEIGHT = 13
_LABEL_WIDTH = 48
_LOOP_LABEL_WIDTH = 110
_MOST_LOOPS = 30
_MOST_STOPS = 60


class Band(Struct, frozen=True):
    """`source` is null for all other lines together."""

    source: FileLine | None
    counts: list[int]


class Stack(Struct, frozen=True):
    """After the stage. `rows` has the fullest instruction of each stretch, and a band a count for each of those."""

    rows: list[float]
    bands: list[Band]


@dataclass(frozen=True, slots=True)
class Layer:
    source: FileLine | None
    name: str
    style: str
    path: str
    label: Label | None  # inside it, where it has the room
    most: int


@dataclass(frozen=True, slots=True)
class Stop:
    row: float
    area: Bar


@dataclass(frozen=True, slots=True)
class StackChart:
    chart: Chart
    layers: list[Layer]  # from the bottom
    stops: list[Stop]
    cursor: str
    goal: str  # what the dashed line means


def stack_of(function: StoredFunction, bank: BankKey) -> Stack | None:
    stored = next(
        (each for each in function.source_map.stacks if BANK_KEYS[each.bank] == bank), None
    )
    if stored is None or not stored.rows:
        return None
    bands: list[Band] = [
        Band(source=line_json(band.source) if band.source else None, counts=list(band.counts))
        for band in stored.bands
    ]
    return Stack(rows=list(stored.rows), bands=bands)


def stack_chart(function: StoredFunction, stack: Stack, bank: BankKey, row: float) -> StackChart:
    chart = Chart(640, 230, top=10)
    rows = stack.rows
    totals = map(sum, zip(*(band.counts for band in stack.bands), strict=True))
    most = add_scale(chart, function.summary, bank, max(totals)).most
    _add_loops(chart, function, rows)
    x = chart.x((min(bisect_left(rows, row), len(rows) - 1) + 0.5) / len(rows))
    return StackChart(
        chart,
        layers=list(_layers(chart, stack, most, function.source_map.files[0])),
        stops=list(_stops(chart, rows)),
        cursor=f"M{x} {chart.top}V{chart.bottom}",
        goal=goal.label if (goal := goal_of(function.summary, bank)) else "",
    )


def _layers(chart: Chart, stack: Stack, most: float, own_file: str) -> Iterator[Layer]:
    floor = [0] * len(stack.rows)
    for place, band in enumerate(stack.bands):
        roof = list(map(add, floor, band.counts))
        source = band.source
        name = "other lines"
        if source:
            name = (
                f"line {source.line}" if source.file == own_file else f"{source.file}:{source.line}"
            )
        yield Layer(
            source=source,
            name=name,
            style=f"band{place}" if source else "band-rest",
            path=_between(chart, floor, roof, most),
            label=_label_within(chart, name, floor, roof, most),
            most=max(band.counts),
        )
        floor = roof


def _between(chart: Chart, floor: Sequence[int], roof: Sequence[int], most: float) -> str:
    edges = [chart.x(at / len(roof)) for at in range(len(roof) + 1)]
    along = (
        f"V{chart.y(value / most)}H{right}" for value, right in zip(roof, edges[1:], strict=True)
    )
    back = [
        f"V{chart.y(value / most)}H{left}" for value, left in zip(floor, edges[:-1], strict=True)
    ]
    return f"M{chart.left} {chart.y(floor[0] / most)}{''.join(along)}{''.join(reversed(back))}Z"


def _label_within(
    chart: Chart, name: str, floor: Sequence[int], roof: Sequence[int], most: float
) -> Label | None:
    width = _LABEL_WIDTH * max(len(name) / len("line 100"), 1)
    span = ceil(width * len(roof) / (chart.right - chart.left))
    gaps = [
        (max(floor[at : at + span]), min(roof[at : at + span]), at)
        for at in range(len(roof) - span + 1)
    ]
    low, high, at = max(gaps, key=lambda gap: gap[1] - gap[0], default=(0, 0, 0))
    if chart.y(low / most) - chart.y(high / most) < _LABEL_HEIGHT:
        return None
    return Label(chart.x((at + span / 2) / len(roof)), chart.y((low + high) / 2 / most) + 4, name)


def _add_loops(chart: Chart, function: StoredFunction, rows: Sequence[float]) -> None:
    """The outermost ones, as brackets under the axis."""
    outermost = [loop for loop in function.source_map.loops if loop.depth == 1]
    spans = [(loop, span) for loop in outermost for span in loop.spans]
    for loop, (first, end) in spans[:_MOST_LOOPS]:
        left = chart.x(bisect_left(rows, first) / len(rows))
        right = chart.x(bisect_left(rows, end) / len(rows))
        chart.add_path("loop", f"M{left} {chart.bottom + 2}v10H{right}v-10")
        if right - left >= _LABEL_WIDTH:
            has_room = right - left >= _LOOP_LABEL_WIDTH
            text = f"loop at line {loop.start.line}" if loop.start and has_room else "loop"
            chart.labels.append(Label(round((left + right) / 2, 1), chart.baseline, text))


def _stops(chart: Chart, rows: Sequence[float]) -> Iterator[Stop]:
    step = ceil(len(rows) / _MOST_STOPS)
    for at in range(0, len(rows), step):
        left = chart.x(at / len(rows))
        width = round(chart.x(min(at + step, len(rows)) / len(rows)) - left, 1)
        yield Stop(rows[at], Bar(left, chart.bottom, width, chart.height - chart.bottom))
