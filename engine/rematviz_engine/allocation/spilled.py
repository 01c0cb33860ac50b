"""Follow each spill back to the instruction that made its value, and each reload to its spill."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.allocation.code import AllocatedCode, Block
from rematviz_engine.allocation.instruction import Decoded, Kind, members, registers_in
from rematviz_engine.target.registers import Bank

_OFFSET = re.compile(r" offset:(-?\d+)")
_COPIES = (Kind.COPY, Kind.AGPR_COPY, Kind.SGPR_COPY)
_STORES = (Kind.SPILL, Kind.TO_LANE)
_LOADS = (Kind.RELOAD, Kind.FROM_LANE)
_MOST_BLOCKS = 2000  # that one search visits
_MOST_COPIES = 8

Place = Hashable  # a register's bit, four bytes of scratch, or a lane


class Origin(NamedTuple):
    row: int
    register: Place


class Spilled(Struct, eq=False):
    """One register's worth, in one place. A loop may store it there anew on each trip."""

    bank: Bank
    place: Place
    stores: list[int] = []
    reloads: list[int] = []
    origin: Origin | None = None  # None for what the function was handed


class _Stores(NamedTuple):
    """A set of stores is an integer, with a bit for each of `rows`."""

    rows: list[int]
    of_place: defaultdict[Place, int]
    entering: dict[Block, int]


def find_spilled(code: AllocatedCode) -> list[Spilled]:
    is_spilling = any(each.kind in _STORES for each in code.instructions.values())
    return _Tracer(code).trace() if is_spilling else []


class _Tracer:
    def __init__(self, code: AllocatedCode) -> None:
        self._code = code
        self._writers = defaultdict[Place, list[int]](list)
        self._moves: dict[int, dict[Place, int]] = {}  # the register for each place of spill code
        self._entering: dict[tuple[Place, Block], list[int]] = {}
        for block in code.linked_blocks:
            for row in block.rows:
                decoded = code.instructions[row]
                if decoded.kind in (*_STORES, *_LOADS):
                    self._moves[row] = dict(self._places_of(row, decoded))
                stored = self._moves[row] if decoded.kind in _STORES else ()
                for place in (*members(decoded.writes), *stored):
                    self._writers[place].append(row)

    def _places_of(self, row: int, decoded: Decoded) -> Iterator[tuple[Place, int]]:
        operands = decoded.operands
        if decoded.kind in (Kind.TO_LANE, Kind.FROM_LANE) and len(operands) == 3:
            vgpr, sgpr = operands[:2] if decoded.kind is Kind.TO_LANE else operands[1::-1]
            yield (vgpr, operands[2]), registers_in(sgpr).bit_length() - 1
            return
        data = next((each for each in operands if re.match(r"[va][\d\[]", each)), "")
        offset = _OFFSET.search(operands[-1])
        base = self._base(row, operands[-1].partition(" ")[0])
        for number, register in enumerate(members(registers_in(data))):
            yield (base, (int(offset[1]) if offset else 0) + 4 * number), register

    def _base(self, row: int, operand: str) -> str:
        """A large offset is put into a free SGPR just before, and not always the same one."""
        writers = self._writers.get(registers_in(operand).bit_length() - 1)
        if writers and self._code.block_of[writers[-1]] is self._code.block_of[row]:
            setter = self._code.instructions[writers[-1]]
            if operand not in ("s32", "s33"):  # the stack pointer, and the frame pointer
                return " ".join(setter.operands[1:])
        return operand

    def _reaching(self, place: Place, row: int) -> list[int]:
        block = self._code.block_of[row]
        if (own := self._last_in(block, place, row)) is not None:
            return [own]
        if not isinstance(place, int):
            stores = self._stores
            return [
                stores.rows[each]
                for each in members(stores.entering[block] & stores.of_place[place])
            ]
        if (place, block) not in self._entering:
            found = []
            pending = list(dict.fromkeys(block.predecessors))
            seen = set(pending)
            for each in pending:
                last = self._last_in(each, place, each.rows[-1] + 1) if each.rows else None
                if last is not None:
                    found.append(last)
                elif len(seen) < _MOST_BLOCKS:
                    pending += (other for other in each.predecessors if other not in seen)
                    seen.update(each.predecessors)
            self._entering[place, block] = found
        return self._entering[place, block]

    @cached_property
    def _stores(self) -> "_Stores":
        """A spill can lie thousands of blocks above its reload, so these are solved all at once."""
        code = self._code
        found = _Stores([], defaultdict(int), dict.fromkeys(code.blocks, 0))
        last: dict[Block, dict[Place, int]] = {block: {} for block in code.blocks}
        for row, moves in self._moves.items():
            for place in moves if code.instructions[row].kind in _STORES else ():
                last[code.block_of[row]][place] = bit = 1 << len(found.rows)
                found.of_place[place] |= bit
                found.rows.append(row)
        made = {block: sum(last[block].values()) for block in code.blocks}
        replaced = {
            block: sum(found.of_place[each] for each in last[block]) for block in code.blocks
        }
        is_changing = True
        while is_changing:
            is_changing = False
            for block in code.blocks:
                leaving = found.entering[block] & ~replaced[block] | made[block]
                for successor in block.successors:
                    if leaving & ~found.entering[successor]:
                        found.entering[successor] |= leaving
                        is_changing = True
        return found

    def _last_in(self, block: Block, place: Place, before: int) -> int | None:
        rows = self._writers.get(place, ())
        earlier = bisect_left(rows, before)
        return rows[earlier - 1] if earlier and rows[earlier - 1] >= block.rows[0] else None

    def trace(self) -> list[Spilled]:
        """Stores that reach one reload are of one value."""
        instructions = self._code.instructions
        of_store: dict[tuple[int, Place], Spilled] = {}
        for row, moves in self._moves.items():
            bank = Bank.SGPR if instructions[row].kind is Kind.TO_LANE else Bank.ARCH_VGPR
            for place in moves if instructions[row].kind in _STORES else ():
                of_store[row, place] = Spilled(bank, place, [row])
        for row, moves in self._moves.items():
            for place in moves if instructions[row].kind in _LOADS else ():
                reached = dict.fromkeys(of_store[at, place] for at in self._reaching(place, row))
                first = next(iter(reached), None)
                for other in reached:
                    if first and other is not first:
                        first.stores += other.stores
                        first.reloads += other.reloads
                        of_store.update({(at, place): first for at in other.stores})
                if first:
                    first.reloads.append(row)
        values = list(dict.fromkeys(of_store.values()))
        for value in values:
            found = (self._origin(self._moves[at][value.place], at) for at in value.stores)
            origins = {each.row: each for each in found if each}
            maker = self._most_telling(list(origins))
            value.origin = None if maker is None else origins[maker]
        return values

    def _most_telling(self, rows: list[int]) -> int | None:
        """One with a line, and then the most deeply nested."""
        code = self._code
        return max(
            rows,
            key=lambda row: (bool(code.lines[row].source), code.block_of[row].depth),
            default=None,
        )

    def _origin(self, register: int, row: int) -> Origin | None:
        """Through copies, and through an earlier spill and reload."""
        place: Place = register
        copy = None
        for _ in range(_MOST_COPIES):
            writer = self._most_telling(self._reaching(place, row))
            if writer is None:
                return copy
            row, decoded = writer, self._code.instructions[writer]
            if decoded.kind in _STORES and place in self._moves[row]:
                place = self._moves[row][place]
            elif decoded.kind in _LOADS:
                place = next((at for at, to in self._moves[row].items() if to == place), None)
            elif decoded.kind in _COPIES:
                pairs = zip(members(decoded.writes), members(decoded.reads), strict=False)
                copy = Origin(row, place)
                place = dict[Place, int](pairs).get(place)
            else:
                return Origin(row, place)
        return copy
