"""Match the instructions, registers and regions of two versions of a function, whatever their
numbers.

The rows are matched as two sequences, in the order of their uploads. A strict key matches what it
can, and laxer ones match within the gaps that are left. Names make the best key where the second
version was edited by hand, and the flow of values where it was compiled anew, so both are tried,
and the shorter list of edits wins.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, TypeVar

from rematviz_engine.mir.lexing import VIRTUAL_REGISTER, fingerprint
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.record.function_record import FunctionRecord, Row

_FLOW_DEPTH = 3
_BLOCK = re.compile(r"\bbb\.(\d+)")
_OPCODE = re.compile(r"\b[A-Z]\w+")
_LASTING_FLAG = re.compile(r"\bundef(?= %)|\bdead \$\w+")  # Those that no scheduler changes.
_PROBABILITY = re.compile(r"%bb\.\d+\((\w+)\)")
_ABOUT_MEMORY = re.compile(r"\b(?:invariant|volatile|dereferenceable|load|store|addrspace \d+)\b")

_OPERAND_FLAG = re.compile(r"\b(?:early-clobber|killed|dead|undef|internal|tied-def)\b")
_NAMES = re.compile(
    rf"{VIRTUAL_REGISTER.pattern}(\.\w+)?(:\w+)?|%?bb\.\d+[\w.]*(\(\w+\))?|;.*|/\*.*?\*/|successors:"
    r"|(debug-\w+|mmra|pcsections) (!DILocation\(.*?\)|!?\d+)"
)
_WORD = re.compile(r"[^\s,]+")

_Item = TypeVar("_Item", bound=Hashable)
_Keys = Sequence[Hashable]


class EditKind(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    MOVED = "moved"


class Edit(NamedTuple):
    kind: EditKind
    a: int | None  # its row in each version
    b: int | None


@dataclass(frozen=True, slots=True)
class Alignment:
    """Each maps the first version's to the second's."""

    registers: Mapping[Reg, Reg]
    regions: Mapping[int, int]
    edits: Sequence[Edit]  # between the two as they were uploaded
    reordered: Sequence[
        Edit
    ] = ()  # with no such edit: the rows that the stage gets in another order


class _Version:
    """A function's labels and instructions, and the keys of each."""

    def __init__(self, record: FunctionRecord, is_compiled: bool) -> None:
        self._is_compiled = is_compiled
        self.record = record
        code = [(position, row) for position, row in enumerate(record.rows) if not row.is_debug]
        code.sort(key=lambda each: each[1].line)
        self.positions = [position for position, _ in code]
        self.rows = [row for _, row in code]
        self.shapes = list(map(_shape, self.rows))
        self.blocks = [
            _BLOCK.findall(row.text.partition("\n")[0].partition(";")[0]) for row in self.rows
        ]

    @cached_property
    def by_name(self) -> _Keys:
        names = self.record.index[0].names
        parts = zip(self.rows, self.shapes, self.blocks, strict=True)
        return self._labels_by_content(
            [(shape, *blocks, *(names[reg] for reg in row.regs)) for row, shape, blocks in parts]
        )

    @cached_property
    def by_inputs(self) -> _Keys:
        """What computes it, a few instructions deep."""
        return self._labels_by_content(self._spread(self._mentions(are_defs=True), are_defs=False))

    @cached_property
    def by_flow(self) -> _Keys:
        """That, and what is computed from it."""
        return list(
            zip(
                self.by_inputs,
                self._spread(self._mentions(are_defs=False), are_defs=True),
                strict=True,
            )
        )

    @cached_property
    def by_opcode(self) -> _Keys:
        return [found[0] if (found := _OPCODE.search(shape)) else shape for shape in self.shapes]

    def _labels_by_content(self, keys: _Keys) -> _Keys:
        """A label is known by the row below it too."""
        below = [*keys[1:], None]
        return [
            (key, following) if row.is_label else key
            for row, key, following in zip(self.rows, keys, below, strict=True)
        ]

    def _mentions(self, *, are_defs: bool) -> dict[Reg, list[int]]:
        mentions = defaultdict[Reg, list[int]](list)
        for at, row in enumerate(self.rows):
            for reg in _operands(row, are_defs):
                mentions[reg].append(at)
        return mentions

    def _spread(self, mentions: Mapping[Reg, list[int]], *, are_defs: bool) -> list[int]:
        keys = list(map(hash, self.shapes))
        operands = [_operands(row, are_defs) for row in self.rows]
        for _ in range(_FLOW_DEPTH):
            of_register = {reg: sum(keys[at] for at in rows) for reg, rows in mentions.items()}
            keys = [
                hash((key, *map(of_register.get, regs)))
                for key, regs in zip(keys, operands, strict=True)
            ]
        return keys

    @cached_property
    def _regions(self) -> list[tuple[int, int, int]]:
        return sorted(
            (region.rows[1], region.rows[0], region.index) for region in self.record.summary.regions
        )

    def region_of(self, at: int) -> int | None:
        position = self.positions[at]
        place = bisect_left(self._regions, (position + 1,))
        _, above, index = self._regions[place] if place < len(self._regions) else (0, position, 0)
        return index if above < position else None

    def details(self, at: int) -> list[str]:
        """All that it says beside the names of registers, blocks and metadata."""
        text = self.rows[at].text
        if (
            self._is_compiled
        ):  # Another compile names the IR's values anew, and spells types its way.
            return _OPERAND_FLAG.findall(text.partition(" :: ")[0])
        return _WORD.findall(_NAMES.sub("", text))

    def class_of(self, reg: Reg) -> str:
        record = self.record.registers[reg]
        return record.register_class if record else ""


def _shape(row: Row) -> str:
    if row.is_label:
        return "bb"
    memory = _ABOUT_MEMORY.findall(row.text.partition(" :: ")[2])
    flags = _LASTING_FLAG.findall(row.text.rpartition(" = ")[2])
    return " ".join([_BLOCK.sub("bb", fingerprint(row.text)), *flags, *memory])


def _probabilities(row: Row) -> list[str]:
    return _PROBABILITY.findall(row.text) if row.is_label else []


def _operands(row: Row, are_defs: bool) -> list[Reg]:
    return [reg for slot, reg in enumerate(row.regs) if row.defines(slot) == are_defs]


def align(first: FunctionRecord, second: FunctionRecord, *, is_compiled: bool = False) -> Alignment:
    a = _Version(first, is_compiled)
    b = _Version(second, is_compiled)
    fewest_possible = abs(len(a.rows) - len(b.rows))
    best = None
    for alignment in _attempts(a, b):
        if best is None or len(alignment.edits) < len(best.edits):
            best = alignment
        if len(best.edits) <= max(fewest_possible, 1):
            break
    assert best is not None
    return best if best.edits else replace(best, reordered=reordered_rows(first, second))


def reordered_rows(first: FunctionRecord, second: FunctionRecord) -> list[Edit]:
    """Of two that were uploaded with the same instructions: the fewest that must change places."""
    from rapidfuzz.distance import LCSseq

    def ranks(record: FunctionRecord) -> dict[int, int]:
        """The row of each instruction, by its place in the upload."""
        code = [(row.line, at) for at, row in enumerate(record.rows) if not row.is_debug]
        rank_of = {at: rank for rank, (_, at) in enumerate(sorted(code))}
        return {rank_of[at]: at for _, at in code}

    ours, theirs = ranks(first), ranks(second)
    in_order = list(ours)
    if len(ours) != len(theirs):
        return []
    moved = (
        in_order[op.src_pos] for op in LCSseq.editops(in_order, list(theirs)) if op.tag == "delete"
    )
    return [Edit(EditKind.MOVED, ours[rank], theirs[rank]) for rank in moved]


def _attempts(a: _Version, b: _Version) -> Iterator[Alignment]:
    names = (a.by_name, b.by_name)
    yield from _from_both_ends(
        a, b, [names] if a.by_name == b.by_name else [names, (a.by_inputs, b.by_inputs)]
    )
    yield from _from_both_ends(a, b, [(a.by_flow, b.by_flow), (a.by_inputs, b.by_inputs)])


def _from_both_ends(
    a: _Version, b: _Version, strict: list[tuple[_Keys, _Keys]]
) -> Iterator[Alignment]:
    """Among equal rows, an added one can be taken for the first or for the last."""
    keys = [*strict, (a.shapes, b.shapes), (a.by_opcode, b.by_opcode)]
    for step in (1, -1):
        pairs = dict(_match(keys, range(len(a.rows))[::step], range(len(b.rows))[::step]))
        yield _conclude(a, b, pairs, _find_moved(pairs, *strict[-1]))


def _match(
    keys: Sequence[tuple[_Keys, _Keys]], ours: range, theirs: range
) -> Iterator[tuple[int, int]]:
    from rapidfuzz.distance import Levenshtein  # Few commands need it.

    if not (keys and ours and theirs):
        return
    (our_keys, their_keys), *laxer = keys
    numbers: dict[Hashable, int] = {}
    left = [numbers.setdefault(our_keys[at], len(numbers)) for at in ours]
    right = [numbers.setdefault(their_keys[at], len(numbers)) for at in theirs]
    our_start = their_start = 0
    for run in Levenshtein.editops(left, right).as_matching_blocks():
        yield from _match(laxer, ours[our_start : run.a], theirs[their_start : run.b])
        our_start = run.a + run.size
        their_start = run.b + run.size
        yield from zip(ours[run.a : our_start], theirs[run.b : their_start], strict=True)


def _find_moved(pairs: Mapping[int, int], our_keys: _Keys, their_keys: _Keys) -> dict[int, int]:
    """Rows that are left over on both sides, and have the same key."""
    taken = set(pairs.values())
    waiting = {key: at for at, key in enumerate(their_keys) if at not in taken}
    return {
        at: waiting.pop(key)
        for at, key in enumerate(our_keys)
        if at not in pairs and key in waiting
    }


def _by_majority(votes: Counter[tuple[_Item, _Item]]) -> dict[_Item, _Item]:
    """One to one."""
    chosen: dict[_Item, _Item] = {}
    taken = set()
    for (ours, theirs), _ in votes.most_common():
        if ours not in chosen and theirs not in taken:
            chosen[ours] = theirs
            taken.add(theirs)
    return chosen


def _conclude(
    a: _Version, b: _Version, in_place: Mapping[int, int], moved: Mapping[int, int]
) -> Alignment:
    pairs = {**in_place, **moved}
    register_votes = Counter[tuple[Reg, Reg]]()
    region_votes = Counter[tuple[int, int]]()
    blocks = {}
    for ours, theirs in pairs.items():
        row, other = a.rows[ours], b.rows[theirs]
        register_votes.update(zip(row.regs, other.regs, strict=False))
        # A def says more about which register this is than a use does.
        register_votes.update(
            2 * list(zip(_operands(row, True), _operands(other, True), strict=False))
        )
        regions = a.region_of(ours), b.region_of(theirs)
        if regions[0] is not None and regions[1] is not None:
            region_votes[regions[0], regions[1]] += 1
        if row.is_label:
            blocks[a.blocks[ours][0]] = b.blocks[theirs][0]
    registers = _by_majority(register_votes)

    def is_changed(ours: int, theirs: int) -> bool:
        row, other = a.rows[ours], b.rows[theirs]
        return (
            a.shapes[ours] != b.shapes[theirs]
            or a.details(ours) != b.details(theirs)
            or _probabilities(row) != _probabilities(other)
            or list(map(registers.get, row.regs)) != list(other.regs)
            or list(map(blocks.get, a.blocks[ours])) != b.blocks[theirs]
            or list(map(a.class_of, row.regs)) != list(map(b.class_of, other.regs))
        )

    placed: list[tuple[float, Edit]] = []  # each with its place in the second version
    place = -1
    for ours, position in enumerate(a.positions):
        place = in_place.get(ours, place)
        if ours not in pairs:
            placed.append((place + 0.5, Edit(EditKind.REMOVED, position, None)))
        elif ours in moved or is_changed(ours, pairs[ours]):
            kind = EditKind.MOVED if ours in moved else EditKind.CHANGED
            placed.append((pairs[ours], Edit(kind, position, b.positions[pairs[ours]])))
    taken = set(pairs.values())
    placed += (
        (at, Edit(EditKind.ADDED, None, position))
        for at, position in enumerate(b.positions)
        if at not in taken
    )
    return Alignment(
        registers,
        _by_majority(region_votes),
        [edit for _, edit in sorted(placed, key=lambda each: each[0])],
    )
