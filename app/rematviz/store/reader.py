"""Stored analyses and functions as lazy objects. The parts last used stay in memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import floor
from threading import Lock, RLock
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakKeyDictionary

import msgspec
from cachetools import LRUCache
from msgspec import Struct

from rematviz.garbage import collector_paused
from rematviz.problems import not_found
from rematviz.store.format import Header, Parts, Stamp, decode_header
from rematviz_engine import Options
from rematviz_engine.compression import zstd
from rematviz_engine.explain.notes import is_order_known
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.options.settings import SettingName
from rematviz_engine.record.codec import FORMAT, decode_record
from rematviz_engine.record.function_record import FunctionRecord, RegisterRecord, Row
from rematviz_engine.record.schema import (
    BANK_KEYS,
    BankKey,
    BlockInfo,
    Counts,
    FileLine,
    RegionInfo,
    counts,
)
from rematviz_engine.record.source_map import SourceMap
from rematviz_engine.record.timeline import Timeline
from rematviz_engine.remat import events
from rematviz_engine.remat.facts import Fate

_CACHE_BYTES = 48 * 2**20  # of JSON; as objects it is several times that
_BYTES_PER_TIMELINE_ITEM = 1000  # an estimate, for an edit or a region

_Value = TypeVar("_Value")


@dataclass(frozen=True, slots=True)
class _Entry(Generic[_Value]):
    value: _Value
    size: int


def _room_taken(entry: _Entry[Any]) -> int:
    """A value larger than the cache takes all of it, and so is not loaded again at each use."""
    return min(entry.size, _CACHE_BYTES)


class _Cache:
    def __init__(self) -> None:
        self._entries = LRUCache[Hashable, _Entry[Any]](_CACHE_BYTES, getsizeof=_room_taken)
        self._lock = Lock()

    def get(self, key: Hashable, load: Callable[[], _Entry[_Value]]) -> _Value:
        """`load` runs outside the lock: it is slow, and may use the cache itself."""
        with self._lock:
            entry: _Entry[_Value] | None = self._entries.get(key)
        if entry is None:
            entry = load()
            with self._lock:
                self._entries[key] = entry
        return entry.value


class PartStore(Protocol):
    def stamp(self, analysis_id: str) -> Stamp | None: ...

    def part(self, analysis_id: str, name: str) -> bytes | None: ...


@dataclass(frozen=True, slots=True)
class _UnsavedParts:
    parts: Parts
    format: int

    def stamp(self, analysis_id: str) -> Stamp:
        return Stamp(self.format, 0)

    def part(self, analysis_id: str, name: str) -> bytes | None:
        return self.parts.get(name)


def read_unsaved(analysis_id: str, parts: Parts, stored_format: int = FORMAT) -> "StoredAnalysis":
    """So that the views work without a database."""
    store = _UnsavedParts(parts, stored_format)
    return StoredAnalysis(Library(store), analysis_id, store.stamp(analysis_id))


class Library:
    def __init__(self, store: PartStore) -> None:
        self.store = store
        self.cache = _Cache()
        self.derived = _Cache()  # Apart, or else reading a large function would push these out.

    def kept(self, key: Hashable, make: Callable[[], tuple[_Value, int]]) -> _Value:
        """What is costly to work out. `make` gives it, with its size as JSON."""
        with collector_paused():
            return self.derived.get(key, lambda: _Entry(*make()))

    def find(self, analysis_id: str) -> "StoredAnalysis | None":
        """The database is asked each time, so a deletion holds at once on every server."""
        stamp = self.store.stamp(analysis_id)
        return StoredAnalysis(self, analysis_id, stamp) if stamp else None


class StoredAnalysis:
    def __init__(self, library: Library, analysis_id: str, stamp: Stamp) -> None:
        self.id = analysis_id
        # What was deleted and uploaded again may have another file name.
        self.cache_key = (analysis_id, stamp.created)
        self.format = stamp.format
        self.library = library

    def raw(self, name: str) -> bytes:
        data = self.library.store.part(self.id, name)
        if data is None:
            raise not_found("This analysis has just been deleted.")
        return zstd.decompress(data)

    def load(self, name: str, decode: Callable[[bytes], _Value]) -> _Value:
        def fetch() -> tuple[_Value, int]:
            data = self.raw(name)
            return decode(data), len(data)

        return self._kept(name, fetch)

    @cached_property
    def header(self) -> Header:
        return self.load("header", partial(decode_header, stored_format=self.format))

    @property
    def preamble(self) -> str:
        preamble: str = self.load("preamble", msgspec.json.decode)
        return preamble

    def number_of(self, key: str) -> int:
        for number, brief in enumerate(self.header.functions):
            if brief.key == key:
                return number
        raise not_found(f"This analysis has no function {key[:100]}.")

    def _kept(self, key: Hashable, make: Callable[[], tuple[_Value, int]]) -> _Value:
        """`make` gives the value, with its size as JSON."""
        return self.library.cache.get((self.cache_key, key), lambda: _Entry(*make()))

    def timeline(self, number: int) -> Timeline:
        brief = self.header.functions[number]

        def read(name: str, decode: Callable[[bytes], _Value]) -> _Value:
            return self.load(f"{number}/{name}", decode)

        def build() -> tuple[Timeline, int]:
            timeline = Timeline(decode_record(read, brief.lengths, self.format))
            items = 1 + timeline.final + len(timeline.record.summary.regions)
            return timeline, _BYTES_PER_TIMELINE_ITEM * items

        return self._kept(number, build)


# One stored function, and the look-ups that its views share.

_ROWS_AT_A_TIME = 8


class Place(Struct, frozen=True):
    """`line` is one of the MIR, and `source` one of the author's."""

    row: float
    line: int
    region: int | None
    source: FileLine | None


def source_of_row(row: Row | None) -> FileLine | None:
    return FileLine(file=row.source_file, line=row.source_line) if row and row.source_file else None


class _Indexes:
    """Built on first use, and kept as long as the function's timeline is."""

    def __init__(self, record: FunctionRecord) -> None:
        self._record = record
        self.deriving = RLock()  # Many requests at once do the work once.
        self.regions = sorted(record.summary.regions, key=lambda region: region.rows)
        self.aboves = [region.rows[0] for region in self.regions]
        self.block_rows = [block.row for block in record.summary.blocks]
        self.aliases = dict(record.aliases)
        self.outline = list(record.outline)
        self.outline_firsts = [entry.first for entry in self.outline]
        befores = [region.before for region in self.regions]
        sgpr, arch_vgpr, agpr = (
            max((each[bank] for each in befores), default=0) for bank in BANK_KEYS
        )
        self.peak_pressure = counts((sgpr, arch_vgpr, agpr))

    @cached_property
    def moved_banks(self) -> list[BankKey]:
        changes = (self._record.steps[edit.step - 1] for edit in self._record.edits)
        moves = (each for each in changes if isinstance(each, events.Rematerialized))
        return list(dict.fromkeys(BANK_KEYS[move.effect.bank] for move in moves))

    @cached_property
    def predecessors(self) -> dict[int, list[int]]:
        blocks = self._record.summary.blocks
        found: dict[int, list[int]] = {block.number: [] for block in blocks}
        for block in blocks:
            for successor in block.successors:
                found[successor].append(block.number)
        return found

    @cached_property
    def numbers(self) -> dict[str, Reg]:
        return {name: Reg(reg) for reg, name in enumerate(self._record.index[0].names) if name}

    @cached_property
    def rejection_places(self) -> dict[int, int]:
        """Where each rejection stands in the list for its reason."""
        return {
            member.step: place
            for group in self._record.rejections
            for place, member in enumerate(group.members)
        }


_indexes: WeakKeyDictionary[Timeline, _Indexes] = WeakKeyDictionary()


class StoredFunction:
    def __init__(self, analysis: StoredAnalysis, key: str) -> None:
        self.analysis = analysis
        self.number = analysis.number_of(key)
        self.timeline = analysis.timeline(self.number)
        self.record = self.timeline.record
        self.summary = self.record.summary
        self.indexes = _indexes.get(self.timeline) or _indexes.setdefault(
            self.timeline, _Indexes(self.record)
        )
        self.path = f"/a/{analysis.id}/f/{key}"

    @cached_property
    def source_map(self) -> SourceMap:
        return self.record.source_map

    @property
    def kept_state(self) -> int:
        """What the stage leaves. After a rollback that is what it was given."""
        return self.timeline.final if self.summary.outcome == "kept" else 0

    @property
    def moved_state(self) -> int:
        """With all moves made, even if a rollback then undoes them."""
        return self.timeline.final - (self.summary.outcome == "rolled-back")

    def kept(self, key: Hashable, make: Callable[[], tuple[_Value, int]]) -> _Value:
        """What is costly to work out from the parts. `make` gives it, with its size as JSON."""
        key = (self.analysis.cache_key, self.number, key)
        with self.indexes.deriving:
            return self.analysis.library.kept(key, make)

    def peak_row(self, bank: BankKey, state: int) -> Position:
        """Before the stage, or in the state that it leaves."""
        peak = self.summary.peak
        if peak and peak.bank == bank and state == self.kept_state:
            return peak.row
        if not state:
            return max(self.summary.regions, key=lambda each: each.before[bank]).peak_rows[bank]
        above, below = max(self.summary.regions, key=lambda each: each.after[bank]).rows
        rows = [at for at in self.timeline.positions(above, below, [state]) if above < at < below]
        code = [at for at in rows if not self.is_debug(at, [state])] or rows or [above]
        pressures = dict(zip(code, self.timeline.pressures(code, state), strict=True))
        return max(code, key=lambda at: pressures[at][BANK_KEYS.index(bank)])

    @property
    def kept_step(self) -> int:
        return self.timeline.changing_steps[-1] if self.kept_state else 0

    @property
    def banks(self) -> list[BankKey]:
        if self.indexes.peak_pressure.agpr:
            return ["arch_vgpr", "agpr", "sgpr"]
        return ["arch_vgpr", "sgpr"]

    @cached_property
    def limiting_bank(self) -> BankKey:
        """The one that pages open on: the bank that limits, unless every move is in another."""
        peak = self.indexes.peak_pressure
        if peak.sgpr and not (peak.arch_vgpr or peak.agpr):  # Any other chart would be empty.
            return "sgpr"
        limiting = self.summary.limiter.bank if self.summary.limiter else "arch_vgpr"
        moved = self.indexes.moved_banks
        return moved[0] if moved and limiting not in moved else limiting

    def step(self, index: int) -> events.Event:
        if not 1 <= index <= len(self.record.steps):
            raise not_found(
                f"There is no step {index}: this function has {len(self.record.steps):,}."
            )
        return self.timeline.event(index)

    def state_after(self, index: int) -> int:
        """Step 0 stands for the stage's entry."""
        if index:
            self.step(index)  # refuses one that is not there
        return self.timeline.state_after(index)

    def rejection_of(self, record: RegisterRecord) -> events.Rejected | None:
        event = self.step(record.step) if record.fate is Fate.REJECTED else None
        return event if isinstance(event, events.Rejected) else None

    def mir(self, state: int) -> str:
        return self.analysis.preamble + self.timeline.mir(state)

    def outline_place(self, index: int) -> int:
        return bisect_right(self.indexes.outline_firsts, index) - 1

    def region(self, index: int) -> RegionInfo:
        if not 0 <= index < len(self.summary.regions):
            raise not_found(
                f"There is no region R{index}: this function has {len(self.summary.regions):,}."
            )
        return self.summary.regions[index]

    def region_peak(self, region: RegionInfo, state: int) -> Counts | None:
        """None where neither the summary nor a step beside that state has it."""
        if state in (0, self.timeline.final):
            return region.after if state else region.before
        for step, is_earlier in zip(
            self.timeline.changing_steps[state - 1 : state + 1], (True, False), strict=True
        ):
            event = self.step(step)
            for change in event.effect.changes if isinstance(event, events.Change) else ():
                if change.index == region.index:
                    return counts(change.after if is_earlier else change.before)
        return None

    def region_at(self, position: Position) -> RegionInfo | None:
        """The region that holds a row, or that the row closes."""
        at = bisect_left(self.indexes.aboves, position) - 1
        region = self.indexes.regions[at] if at >= 0 else None
        is_label = position == self.block_at(position).row
        return region if region and position <= region.rows[1] and not is_label else None

    def block_at(self, position: Position) -> BlockInfo:
        return self.summary.blocks[bisect_right(self.indexes.block_rows, position) - 1]

    def find_register(self, name: str) -> Reg | None:
        return self.indexes.numbers.get(name.removeprefix("%"))

    def find_registers(self, names: Iterable[str]) -> list[Reg]:
        return [reg for reg in map(self.find_register, names) if reg is not None]

    def place(self, position: Position, state: int) -> Place:
        row = self.timeline.row(position, state)
        region = self.region_at(position)
        return Place(
            row=position,
            line=row.line if row else 0,
            region=region.index if region else None,
            source=source_of_row(row),
        )

    @property
    def can_compare_versions(self) -> bool:
        """A replayed pair and scheduled code do not show the order that the stage received."""
        first = self.step(1)
        is_past_the_stage = (
            isinstance(first, events.Skipped) and first.cause is events.SkipCause.ALREADY_SCHEDULED
        )
        return is_order_known(self.summary) and not is_past_the_stage

    def is_debug(self, position: Position, states: Sequence[int]) -> bool:
        row = next(filter(None, (self.timeline.row(position, state) for state in states)), None)
        return bool(row and row.is_debug)

    def code_below(self, position: Position, states: Sequence[int]) -> Iterator[Position]:
        """The rows of any of the states, less the debug instructions. They are read lazily."""
        for first in range(max(floor(position), 0), len(self.record.rows), _ROWS_AT_A_TIME):
            below = (at for at in self._rows_from(first, states) if at > position)
            yield from (at for at in below if not self.is_debug(at, states))

    def code_above(self, position: Position, states: Sequence[int]) -> Iterator[Position]:
        """Likewise, the nearest first."""
        for first in range(
            floor(position) + 1 - _ROWS_AT_A_TIME, -_ROWS_AT_A_TIME, -_ROWS_AT_A_TIME
        ):
            above = (at for at in reversed(self._rows_from(first, states)) if at < position)
            yield from (at for at in above if not self.is_debug(at, states))

    def _rows_from(self, first: int, states: Sequence[int]) -> list[Position]:
        stop = first + _ROWS_AT_A_TIME
        return [at for at in self.timeline.positions(first, stop, states) if at < stop]

    def regions_of(self, positions: Iterable[Position]) -> set[int]:
        return {region.index for region in map(self.region_at, positions) if region}

    def position_of_line(self, line: int, region: RegionInfo | None = None) -> int | None:
        """The row at or nearest to a line of the upload. Reordering keeps it in its region."""
        regions = [region] if region else self.indexes.regions
        if not regions:
            return None

        def distance(each: RegionInfo) -> int:
            return max(each.first_line - line, line - each.last_line)

        above, below = min(regions, key=distance).rows
        # The rows that bound a region count only when none was asked for.
        rows = range(above + 1, below) if region else range(above, below + 1)
        rows = range(rows.start, min(rows.stop, len(self.record.rows)))
        return min(rows, key=lambda position: abs(self.record.rows[position].line - line))

    @property
    def own_options(self) -> Options:
        """Those of its analysis, for this function alone and with no replay."""
        options = self.analysis.header.options

        def own(names: tuple[str, ...]) -> tuple[str, ...]:
            bare = (name.removesuffix(f"@{self.summary.key}") for name in names)
            return tuple(name for name in bare if self.find_register(name) is not None)

        return replace(
            options.without_replays(),
            policy=self.summary.policy,
            versions=False,
            force=own(options.force),
            forbid=own(options.forbid),
            function=self.summary.name,
        )

    def setting(self, name: SettingName) -> str:
        return next(each.value for each in self.summary.settings if each.name == name)
