"""The live-range map of one function: what is asked of it, what it shows, and its JSON."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from msgspec import Struct

from rematviz.problems import invalid, not_found
from rematviz.store.reader import StoredFunction
from rematviz.views.map_colours import Colour, Group, colouring, colours_of
from rematviz_engine.explain.text import BANK_NAMES, plural, region, say
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.bands import Band, Film, Ranges, Run, find_slots, raise_by
from rematviz_engine.record.schema import BANK_OF_KEY, BankKey, buckets_of
from rematviz_engine.remat import events
from rematviz_engine.target.pressure import AGPR_ALIGNMENT, round_down, round_up

MapBank = Literal["vgpr", "agpr", "sgpr"]
BANK_IN_QUERY: dict[BankKey, MapBank] = {"arch_vgpr": "vgpr", "agpr": "agpr", "sgpr": "sgpr"}

_EACH_INSTRUCTION_UP_TO = 1400
_COLUMNS = 480
_MOST_BANDS = 1200
_MOST_SAMPLED_BANDS = 400
_BYTES_PER_REGISTER = 100  # These two weigh what is cached, as JSON of that size would.
_BYTES_PER_COLUMN = 12


@dataclass(frozen=True, slots=True)
class MapQuery:
    bank: BankKey | None = None
    at: str = "before"  # or "after", or the number of a step
    colour: Colour | None = None
    zoom: str | None = None  # FIRST-LAST, in instructions from 1
    only: str | None = None  # the key of a group, which the others then fade behind
    band: str | None = None  # the chosen register


class Level(Struct, frozen=True):
    """At most `registers` allow `waves`. Where `waves` is null, more than these are spilled."""

    registers: int
    waves: int | None


class Stretch(Struct, frozen=True):
    """The positions of one region."""

    region: int
    start: int
    end: int
    loop_depth: int


class _Reel(NamedTuple):
    """What all states of one view share."""

    film: Film
    groups: list[Group]
    ranked: list[Band]  # those that are worth drawing apart, the most telling first
    extents: dict[Reg, int]
    stretches: list[Stretch]


class LiveMap:
    def __init__(
        self, function: StoredFunction, query: MapQuery, beside: StoredFunction | None = None
    ) -> None:
        """With `beside`, it has the axes of that function's map too."""
        if not function.summary.regions:
            raise not_found("The function has no region, so it has no pressure to draw.")
        self.function = function
        self.query = query
        self.bank = query.bank or function.limiting_bank
        self.colours = function.kept(
            ("colours", self.bank), lambda: (colours_of(function, self.bank), 1)
        )
        is_shared = not beside or query.colour in colours_of(beside, self.bank)
        self.colour: Colour = query.colour if query.colour in self.colours and is_shared else "fate"
        self.state = self._state()
        self._beside = beside
        self._sharers = [function, *([beside] if beside and _has_rows_of(function, beside) else [])]
        self.key = (*(each.path for each in self._sharers), self.bank)
        self.slots = function.kept(("slots", *self.key[:-1]), self._find_slots)
        self.window = self._window()
        self.key += (self.colour, str(self.window), beside.path if beside else "")
        self.film, self.groups, self.ranked, self.extents, self.stretches = function.kept(
            ("film", *self.key), self._shoot
        )
        self.frame = self.film.frames[self.state]
        self.pressure = self.pressure_in(self.state)

    def _state(self) -> int:
        at = self.query.at
        if at == "before":
            return 0
        if at == "after":
            return self.function.timeline.final
        if not re.fullmatch("[0-9]{1,9}", at):
            raise invalid("at: give before, after or a step's number.", "invalid-parameter")
        return self.function.state_after(int(at))

    def _find_slots(self) -> tuple[list[Position], int]:
        slots = sorted({slot for each in self._sharers for slot in find_slots(each.timeline)})
        return slots, _BYTES_PER_COLUMN * len(slots)

    def _window(self) -> range:
        whole = range(len(self.slots))
        if not self.query.zoom:
            return whole
        found = re.fullmatch("([0-9]{1,9})-([0-9]{1,9})", self.query.zoom)
        if not found or int(found[1]) > int(found[2]):
            raise invalid("zoom: give the first and the last, as in 100-180.", "invalid-parameter")
        return whole[max(int(found[1]) - 1, 0) : int(found[2])] or whole

    def _shoot(self) -> tuple[_Reel, int]:
        function = self.function

        def find_ranges() -> tuple[Ranges, int]:
            found = Ranges(function.timeline, self.slots, BANK_OF_KEY[self.bank])
            return found, _BYTES_PER_REGISTER * len(found.versions)

        ranges = function.kept(("ranges", *self.key[:-2]), find_ranges)
        groups, bands_of = colouring(function, self.bank, self.colour, self._beside)
        window = self.window
        count = _COLUMNS if self.is_sampled else len(window)
        columns = [*(window[each.start] for each in buckets_of(len(window), count)), window.stop]
        film = Film(ranges, bands_of, len(groups), columns, self._stated_peak)

        extents = {reg: film.extent(reg) for reg in film.bands}
        shortest = 2 * (columns[1] - columns[0]) * 2 if self.is_sampled else 0
        bands = [band for reg in extents if extents[reg] > shortest for band in film.bands[reg]]
        bands.sort(key=lambda band: (groups[band.group].key != "moved", -extents[band.reg]))
        ranked = bands[: _MOST_SAMPLED_BANDS if self.is_sampled else _MOST_BANDS]
        size = (
            _BYTES_PER_COLUMN * count * len(film.frames) + _BYTES_PER_REGISTER * len(extents) // 2
        )
        return _Reel(film, groups, ranked, extents, list(self._find_stretches(columns))), size

    def _find_stretches(self, columns: Sequence[int]) -> Iterator[Stretch]:
        """A column counts for the region of its first instruction."""
        start = 0
        for info, members in groupby(
            self.function.region_at(self.slots[at]) for at in columns[:-1]
        ):
            end = start + len(list(members))
            if info:
                yield Stretch(info.index, start, end, info.loop_depth)
            start = end

    @property
    def _stated_peak(self) -> Position | None:
        """Of several peaks, the map must mark the one that the sentences speak of."""
        peak = self.function.summary.peak
        return peak.row if peak and (peak.bank == "sgpr") == (self.bank == "sgpr") else None

    @property
    def is_sampled(self) -> bool:
        return len(self.window) > _EACH_INSTRUCTION_UP_TO

    @property
    def is_zoomed(self) -> bool:
        return len(self.window) < len(self.slots)

    def pressure_in(self, state: int) -> list[int]:
        return list(map(sum, zip(*self.film.frames[state].groups, strict=True)))

    def row_of(self, column: int) -> Position:
        return self.slots[self.frame.points[column] // 2]

    def column_of(self, position: Position) -> int | None:
        """A row outside the regions goes with the instruction above it."""
        slot = max(bisect_right(self.slots, position) - 1, 0)
        return bisect_right(self.film.columns, slot) - 1 if slot in self.window else None

    def slots_between(self, above: Position, below: Position) -> range:
        return range(bisect_right(self.slots, above), bisect_left(self.slots, below))

    @cached_property
    def peak_column(self) -> int:
        most = max(self.pressure)
        stated = None if self._stated_peak is None else self.column_of(self._stated_peak)
        tied = [column for column, count in enumerate(self.pressure) if count == most]
        if stated in tied:
            tied.insert(0, stated or 0)
        timeline = self.function.timeline
        return next((each for each in tied if timeline.row(self.row_of(each), self.state)), tied[0])

    @cached_property
    def highest(self) -> int:
        """In any state, so that the axis holds still."""
        if self.is_zoomed and not self._beside:
            states = {0, self.state, self.function.timeline.final, self.function.moved_state}
            return max(max(self.pressure_in(state)) for state in states)
        return max(_highest(each, self.bank) for each in (self.function, self._beside) if each)

    @property
    def width_share(self) -> float:
        """Beside a longer function, it ends early."""
        if not self._beside or self._beside in self._sharers:
            return 1
        return min(self.function.summary.instructions / self._beside.summary.instructions, 1)

    @cached_property
    def levels(self) -> list[Level]:
        """Those that the function's LDS and work-group size leave within reach, the lowest first."""
        summary = self.function.summary
        assert summary.spill_budget
        limit = summary.spill_budget[self.bank]
        if summary.spill_budget.unified and self.bank != "sgpr":
            limit = min(limit, self._left_for_bank(summary.spill_budget.unified))
        together = (summary.built.waves_per_work_group if summary.built else None) or 1
        waves_within: dict[int, int] = {}
        for stair in summary.staircase:
            if stair.waves <= summary.ceilings[-1].waves and stair.waves % together == 0:
                is_scalar = self.bank == "sgpr"
                most = stair.most_sgprs if is_scalar else self._left_for_bank(stair.most_vgprs)
                waves_within.setdefault(most, stair.waves)
        below = [Level(most, waves) for most, waves in waves_within.items() if 0 < most < limit]
        return [*below, Level(limit, None)]

    def _left_for_bank(self, vector_registers: int) -> int:
        """VGPRs and AGPRs may share a file. The other bank then takes what it has at its peak."""
        if not (other := self.shared_registers):
            return vector_registers
        if self.bank == "agpr":
            return vector_registers - round_up(other, AGPR_ALIGNMENT)
        return round_down(vector_registers - other, AGPR_ALIGNMENT)

    @property
    def shared_registers(self) -> int:
        """Those of the other vector bank at the stage's entry, if the two share a file."""
        budget = self.function.summary.spill_budget
        if self.bank == "sgpr" or not (budget and budget.unified):
            return 0
        return self.function.indexes.peak_pressure["arch_vgpr" if self.bank == "agpr" else "agpr"]

    def bands(self, most: int = _MOST_BANDS) -> list[tuple[Band, list[Run]]]:
        """Those that are drawn apart, from the bottom of the stack."""
        found = ((band, self.film.segments(band, self.state)) for band in self.ranked[:most])
        live = [(band, segments) for band, segments in found if segments]
        return sorted(live, key=lambda each: (each[0].group, -self.extents[each[0].reg]))

    @property
    def moment(self) -> str:
        if self.query.at in ("before", "after"):
            return f"{self.query.at.capitalize()} the stage"
        return f"After step {int(self.query.at):,}"

    @property
    def message(self) -> str:
        info = self.function.region_at(self.row_of(self.peak_column))
        assert info
        stretch = f" of instructions {self.window.start + 1:,} to {self.window.stop:,}"
        return say(
            "{}, the pressure{} peaks at {} in {}.",
            self.moment,
            stretch if self.is_zoomed else "",
            plural(max(self.pressure), BANK_NAMES[self.bank]),
            region(info.index, self.bank),
        )


def _has_rows_of(function: StoredFunction, other: StoredFunction) -> bool:
    ours, theirs = ([each.rows for each in side.summary.regions] for side in (function, other))
    return ours == theirs


def _highest(function: StoredFunction, bank: BankKey) -> int:
    def find() -> tuple[int, int]:
        changes = map(function.step, function.timeline.changing_steps)
        peaks = (each.effect.peak_after for each in changes if isinstance(each, events.Change))
        at_entry = function.indexes.peak_pressure[bank]
        return max([at_entry, *(peak[BANK_OF_KEY[bank]] for peak in peaks)]), 1

    return function.kept(("highest", bank), find)


def zoom_text(slots: range) -> str:
    return f"{slots.start + 1}-{slots.stop}"


class MapSegment(Struct, frozen=True):
    """`count` registers are live at the positions from `start` up to, but not at, `end`."""

    start: int
    end: int
    count: int


class MapBand(Struct, frozen=True):
    """A group's short live ranges are merged into one band, with no `register` and no `fate`."""

    register: str | None
    fate: str | None
    group: str
    segments: list[MapSegment]


class MapGroup(Struct, frozen=True):
    key: str
    label: str
    at_peak: int


class MapView(Struct, frozen=True):
    """At each position the bands' counts add up to `pressure`.

    A position is one instruction, or in a long stretch the fullest of several. `rows` has its row.
    `first` and `last` count the instructions shown, as `zoom` does, and `instructions` all of
    them. These include the places of copies, so that they are the same at every step.
    """

    message: str
    bank: MapBank
    at: str
    colour: Colour
    first: int
    last: int
    instructions: int
    peak: int
    peak_position: int
    groups: list[MapGroup]
    levels: list[Level]
    regions: list[Stretch]
    rows: list[float]
    pressure: list[int]
    bands: list[MapBand]


def map_view(shown: LiveMap) -> MapView:
    merged = [list(counts) for counts in shown.frame.groups]
    bands = []
    for band, runs in shown.bands():
        record = shown.function.timeline.register(band.reg)
        segments = [MapSegment(*run) for run in runs]
        bands.append(
            MapBand(f"%{record.name}", record.fate, shown.groups[band.group].key, segments)
        )
        for start, end, count in runs:
            raise_by(merged[band.group], start, end, -count)
    for group, counts in zip(shown.groups, merged, strict=True):
        if any(counts):
            bands.append(MapBand(None, None, group.key, list(_segments_of(counts))))
    peak = shown.peak_column
    return MapView(
        message=str(shown.message),
        bank=BANK_IN_QUERY[shown.bank],
        at=shown.query.at,
        colour=shown.colour,
        first=shown.window.start + 1,
        last=shown.window.stop,
        instructions=len(shown.slots),
        peak=shown.pressure[peak],
        peak_position=peak,
        groups=[
            MapGroup(group.key, group.label, counts[peak])
            for group, counts in zip(shown.groups, shown.frame.groups, strict=True)
        ],
        levels=shown.levels,
        regions=shown.stretches,
        rows=list(map(shown.row_of, range(len(shown.pressure)))),
        pressure=shown.pressure,
        bands=bands,
    )


def _segments_of(counts: Sequence[int]) -> Iterator[MapSegment]:
    start = 0
    for count, members in groupby(counts):
        end = start + len(list(members))
        if count:
            yield MapSegment(start, end, count)
        start = end
