"""Geometry for the map, so that its template does no arithmetic.

The bands are in columns and registers, and stretch with the page. Text does not stretch: its x is
a percentage, and its y in pixels. Each shape is filled down to the axis and painted over by the one
beneath it, which halves the size of its path.
"""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count, groupby, pairwise
from operator import add, gt, ne, sub
from typing import NamedTuple
from urllib.parse import quote

from markupsafe import Markup

from rematviz.views.live_map import Level, LiveMap, Stretch, zoom_text
from rematviz.views.map_colours import Group
from rematviz_engine.explain.text import BANK_NAMES, plural
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.bands import Band, Run, raise_by
from rematviz_engine.record.source_map import loop_at

_TOP = 18  # above the plot, for the peak's mark
_STRIP = 22  # below it, for the regions
_LINE_HEIGHT = 14
_CHARACTER_WIDTH = 6.6
_LABEL_PLACES = 12
_MOST_MARKS = 48
_MOST_STOPS = 60
_NARROWEST_BOX = 12  # pixels
_BYTES_PER_BOX = 100
_BYTES_PER_PIXEL = 150  # of the bands' markup
_NEXT_LEVEL_WITHIN = 1.12  # times the peak. One further up would flatten the bands.


class Size(NamedTuple):
    width: int  # in a window of 1,440 pixels. It decides which labels have room.
    height: int
    most_bands: int


class Text(NamedTuple):
    x: str
    y: float
    words: str
    anchor: str = "middle"


class Line(NamedTuple):
    y: float
    words: str
    is_spill_limit: bool


class Box(NamedTuple):
    """A part of the strip under the plot."""

    x: str
    width: str
    words: str
    target: str  # the zoom of a region, or the row of a stop
    stretch: Stretch | None = None


class Mark(NamedTuple):
    x: str
    y: float
    kind: str  # def or use


@dataclass(frozen=True, slots=True, kw_only=True)
class Drawing:
    shown: LiveMap
    height: int
    plot_top: int
    plot_height: int
    view_box: str
    is_fine: bool  # Its bands are too thin for full lines between them.
    layers: Markup
    ghost: str  # the outline before a step
    lifted: Text | None  # names what the step has taken off the stack
    chosen: list[str]
    marks: list[Mark]
    labels: list[Text]
    peak: Text
    cursor: str | None
    lines: list[Line]
    regions: list[Box]
    stops: list[Box]


class _Layers(NamedTuple):
    markup: Markup
    roofs: dict[Band, list[list[int]]]  # of each band that is drawn apart, for each segment


def draw(
    shown: LiveMap,
    size: Size,
    band_link: str | None = None,
    *,
    chosen: Sequence[Reg] = (),
    ghost_state: int | None = None,
    cursor: Position | None = None,
) -> Drawing:
    """A band's name completes `band_link`. With a `cursor`, the strip chooses an instruction."""
    return _Artist(shown, size).draw(band_link, chosen, ghost_state, cursor)


def legend_of(drawings: Sequence[Drawing]) -> list[tuple[Group, list[int]]]:
    """The groups in view, from the top of the stack, with their counts at each map's peak."""
    maps = [drawing.shown for drawing in drawings]
    return [
        (group, [shown.frame.groups[place][shown.peak_column] for shown in maps])
        for place, group in reversed(list(enumerate(maps[0].groups)))
        if any(any(shown.frame.groups[place]) for shown in maps)
    ]


def outline(heights: Sequence[int], start: int = 0) -> str:
    """From the axis, over the columns from `start` on, and down again."""
    edges = [0, *compress(count(1), map(ne, heights, heights[1:])), len(heights)]
    steps = [f"V{heights[left]}h{right - left}" for left, right in pairwise(edges)]
    return f"M{start} 0{''.join(steps)}V0"


class _Artist:
    def __init__(self, shown: LiveMap, size: Size) -> None:
        self._shown = shown
        self._size = size
        self._columns = len(shown.pressure)
        self._width = self._columns / shown.width_share
        self._plot_height = size.height - _TOP - _STRIP
        highest = max(shown.highest, 2)
        above = (each.registers for each in shown.levels if each.registers >= highest)
        next_level = next(above, highest)
        self._most = next_level if next_level <= _NEXT_LEVEL_WITHIN * highest else highest

        # The group that the legend has picked out lies on the axis, where its shape can be read.
        drawn = [place for place, counts in enumerate(shown.frame.groups) if any(counts)]
        self._order = sorted(drawn, key=lambda place: shown.groups[place].key != shown.query.only)
        self._floors: dict[int, list[int]] = {}
        self._roofs: dict[int, list[int]] = {}
        floor = [0] * self._columns
        for place in self._order:
            self._floors[place] = floor
            floor = self._roofs[place] = list(map(add, floor, shown.frame.groups[place]))

    def _x(self, column: float) -> str:
        return f"{100 * column / self._width:.2f}%"

    def _y(self, registers: float) -> float:
        return round(_TOP + (1 - registers / self._most) * self._plot_height, 1)

    def _columns_for(self, words: str) -> float:
        return (len(words) + 1) * _CHARACTER_WIDTH * self._width / self._size.width

    def draw(
        self,
        band_link: str | None,
        chosen: Sequence[Reg],
        ghost_state: int | None,
        cursor: Position | None,
    ) -> Drawing:
        shown = self._shown
        key = ("layers", *shown.key, shown.state, shown.query.only, self._size, band_link)
        layers = shown.function.kept(key, lambda: self._layers_that_fit(band_link))
        picked = [band for reg in chosen for band in shown.film.bands.get(reg, ())]
        roofs = {band: layers.roofs.get(band) or self._on_top_of_group(band) for band in picked}
        at_cursor = None if cursor is None else shown.column_of(cursor)
        ghost = None if ghost_state is None else shown.pressure_in(ghost_state)
        return Drawing(
            shown=shown,
            height=self._size.height,
            plot_top=_TOP,
            plot_height=self._plot_height,
            view_box=f"0 {-self._most} {self._width:.1f} {self._most}",
            is_fine=self._plot_height / self._most < 3,
            layers=layers.markup,
            ghost=outline(ghost) if ghost else "",
            lifted=self._lifted(ghost, chosen[0]) if ghost and chosen else None,
            chosen=[self._shape(band, roof) for band, roof in roofs.items() if roof],
            marks=[mark for each in roofs.items() for mark in self._marks(*each)][:_MOST_MARKS],
            labels=list(filter(None, map(self._label, self._order))),
            peak=self._peak_mark(),
            cursor=None if at_cursor is None else self._x(at_cursor + 0.5),
            lines=self._lines(),
            regions=shown.function.kept(("strip", *shown.key, self._size), self._strip),
            stops=[] if cursor is None else list(self._stops()),
        )

    def _layers_that_fit(self, band_link: str | None) -> tuple[_Layers, int]:
        most = self._size.most_bands
        most_bytes = _BYTES_PER_PIXEL * self._size.width
        while len((layers := self._layers(most, band_link)).markup) > most_bytes and most:
            most = min(most, len(self._shown.ranked)) * 2 // 3
        return layers, 3 * len(layers.markup)

    def _layers(self, most_bands: int, band_link: str | None) -> _Layers:
        shown = self._shown
        stacked = {place: list(floor) for place, floor in self._floors.items()}
        shapes: dict[int, list[str]] = {place: [] for place in self._order}
        roofs: dict[Band, list[list[int]]] = {}
        for band, segments in shown.bands(most_bands):
            heights = stacked[band.group]
            for segment in segments:
                raise_by(heights, *segment)
            roofs[band] = [heights[start:end] for start, end, _ in segments]
            path = "".join(outline(heights[start:end], start) for start, end in _joined(segments))
            shapes[band.group].append(self._band(band, segments, path, band_link))

        painted = []
        is_filtered = any(shown.groups[place].key == shown.query.only for place in self._order)
        for place in reversed(self._order):
            group = shown.groups[place]
            style = "faded" if is_filtered and group.key != shown.query.only else group.style
            title = _title(group.label)
            whole = f'<path class="whole" d="{outline(self._roofs[place])}">{title}</path>'
            painted.append(f'<g class="fill-{style}">{whole}{"".join(reversed(shapes[place]))}</g>')
        return _Layers(Markup("".join(painted)), roofs)

    def _band(self, band: Band, segments: list[Run], path: str, link: str | None) -> str:
        shown = self._shown
        record = shown.function.timeline.register(band.reg)
        size = plural(max(count for _, _, count in segments), BANK_NAMES[shown.bank])
        facts = [size, record.opcode, *shown.function.source_map.charge(band.reg).variables[:1]]
        if line := shown.function.source_map.line_of(band.reg):
            facts.append(f"{line.file.rpartition('/')[2]}:{line.line}")
        title = _title(f"%{record.name}: {', '.join(filter(None, facts))}")
        shape = f'<path d="{path}">{title}</path>'
        if link is None:
            return shape
        return f'<a href="{html.escape(link)}{quote(record.name)}" tabindex="-1">{shape}</a>'

    def _on_top_of_group(self, band: Band) -> list[list[int]]:
        segments = self._shown.film.segments(band, self._shown.state)
        return [self._roofs[band.group][start:end] for start, end, _ in segments]

    def _shape(self, band: Band, roofs: list[list[int]]) -> str:
        """Its true shape: along its roof, and back along its floor."""
        path = ""
        segments = self._shown.film.segments(band, self._shown.state)
        for (start, _, thickness), roof in zip(segments, roofs, strict=True):
            along = outline(roof).removeprefix("M0 0").removesuffix("V0")
            floor = [height - thickness for height in reversed(roof)]
            back = outline(floor).removeprefix("M0 0").removesuffix("V0").replace("h", "h-")
            path += f"M{start} {roof[0]}{along}{back}Z"
        return path

    def _marks(self, band: Band, roofs: list[list[int]]) -> Iterator[Mark]:
        shown = self._shown
        segments = shown.film.segments(band, shown.state)
        defs, uses = shown.function.timeline.mentions(band.reg, shown.state)
        for kind, positions in (("use", uses), ("def", defs)):
            columns = {shown.column_of(at) for at in positions[:_MOST_MARKS]}
            for column in sorted(each for each in columns if each is not None):
                height = shown.pressure[column] - 0.5  # if it lives between two columns
                for (start, end, thickness), roof in zip(segments, roofs, strict=True):
                    if start - 1 <= column <= end:
                        height = roof[min(max(column, start), end - 1) - start] - thickness / 2
                yield Mark(self._x(column + 0.5), self._y(height), kind)

    def _label(self, place: int) -> Text | None:
        """Inside the group, where it is thickest, if it has the room."""
        words = self._shown.groups[place].label
        span = max(round(self._columns_for(words)), 1)
        floor, roof = self._floors[place], self._roofs[place]
        if span > self._columns:
            return None
        last = self._columns - span
        starts = {last * step // _LABEL_PLACES for step in range(_LABEL_PLACES + 1)}
        starts.add(min(max(self._shown.peak_column - span // 2, 0), last))

        def room(start: int) -> tuple[int, int]:
            return min(roof[start : start + span]), max(floor[start : start + span])

        nearest_first = sorted(
            starts, key=lambda each: abs(each + span / 2 - self._shown.peak_column)
        )
        start = max(nearest_first, key=lambda each: sub(*room(each)))
        high, low = room(start)
        if self._y(low) - self._y(high) < _LINE_HEIGHT:
            return None
        return Text(self._x(start + span / 2), self._y((low + high) / 2) + 4, words)

    def _lifted(self, ghost: list[int], reg: Reg) -> Text | None:
        """Over a stretch that the step has lowered, away from the peak's mark."""
        shown = self._shown
        lowered = list(compress(count(), map(gt, ghost, shown.pressure)))
        if not lowered:
            return None
        words = f"%{shown.function.timeline.register(reg).name} was here ↓"
        half = round(self._columns_for(words) / 2)
        column = max(
            (lowered[len(lowered) * share // 4] for share in (1, 2, 3)),
            key=lambda each: abs(each - shown.peak_column),
        )
        column = (
            min(max(column, half), self._columns - half - 1) if self._columns > 4 * half else column
        )
        highest = max(ghost[max(column - half, 0) : column + half + 1])
        return Text(self._x(column + 0.5), self._y(highest) - 5, words)

    def _peak_mark(self) -> Text:
        """Its triangle points at the peak, and its words go to the side that has the room."""
        column = self._shown.peak_column
        most = self._shown.pressure[column]
        anchor = "start" if column < 0.85 * self._width else "end"
        return Text(self._x(column + 0.5), self._y(most) - 4, f"peak {most}", anchor)

    def _lines(self) -> list[Line]:
        """Where they crowd, the one to get under is drawn, and then those nearest to it."""
        shown = self._shown
        levels = [level for level in shown.levels if level.registers <= self._most]
        goal = max((each.registers for each in levels if each.registers < shown.highest), default=0)
        lines: list[Line] = []
        for level in sorted(levels, key=lambda each: abs(each.registers - goal)):
            y = self._y(level.registers)
            if all(abs(y - line.y) >= _LINE_HEIGHT - 1 for line in lines):
                lines.append(Line(y, _level_words(level), level.waves is None))
        return lines

    def _strip(self) -> tuple[list[Box], int]:
        """Regions that are too narrow to tell apart make one box."""
        narrowest = _NARROWEST_BOX * self._width / self._size.width
        boxes = []
        for (is_narrow, _), found in groupby(
            self._shown.stretches,
            key=lambda each: (each.end - each.start < narrowest, bool(each.loop_depth)),
        ):
            stretches = list(found)
            if is_narrow and stretches[1:]:
                first, last = stretches[0], stretches[-1]
                columns = self._shown.film.columns
                zoom = zoom_text(range(columns[first.start], columns[last.end]))
                boxes.append(
                    Box(self._x(first.start), self._x(last.end - first.start), "", zoom, first)
                )
            else:
                boxes += map(self._region, stretches)
        return boxes, _BYTES_PER_BOX * len(boxes)

    def _region(self, stretch: Stretch) -> Box:
        shown = self._shown
        info = shown.function.region(stretch.region)
        name = f"R{stretch.region}"
        choices = [name]
        if stretch.loop_depth:
            loop = loop_at(shown.function.source_map.loops, info.rows[0] + 1)
            where = [f"{name} ↻ loop at line {loop.start.line}"] if loop and loop.start else []
            choices = [*where, f"{name} ↻ loop", f"{name} ↻", name]
        width = stretch.end - stretch.start
        words = next((each for each in choices if self._columns_for(each) <= width), "")
        zoom = zoom_text(shown.slots_between(*info.rows))
        return Box(self._x(stretch.start), self._x(width), words, zoom, stretch)

    def _stops(self) -> Iterator[Box]:
        step = -(-self._columns // _MOST_STOPS)
        for column in range(0, self._columns, step):
            width = min(step, self._columns - column)
            yield Box(self._x(column), self._x(width), "", f"{self._shown.row_of(column):.17g}")


def _title(words: str) -> str:
    """XML can hold no control character."""
    return f"<title>{html.escape(''.join(filter(str.isprintable, words)))}</title>"


def _joined(segments: Sequence[Run]) -> list[tuple[int, int]]:
    stretches: list[tuple[int, int]] = []
    for start, end, _ in segments:
        if stretches and stretches[-1][1] == start:
            start, _ = stretches.pop()
        stretches.append((start, end))
    return stretches


def _level_words(level: Level) -> str:
    return f"{level.registers}: {plural(level.waves, 'wave') if level.waves else 'spill limit'}"
