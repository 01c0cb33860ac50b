"""The two sweeps over a function as it was parsed: who mentions each register, and the pressure.

Both visit every instruction or register, so their loops avoid calls.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, count
from operator import add
from typing import NamedTuple, cast

from rematviz_engine.analysis.live_range import LiveRange, lanes_before
from rematviz_engine.mir.machine_function import LABEL, Function, Instruction, Reg
from rematviz_engine.target.registers import NO_LANES, Bank, LaneMask, RegisterClass, count_dwords

Mentions = list[list[Instruction]]  # by register, in text order

_UneditedRanges = Sequence[Sequence[tuple[int, int, LaneMask]]]  # No position is fractional yet.


class MentionIndex(NamedTuple):
    defs: Mentions
    users: Mentions
    unusual: set[Reg]  # those with an operand that is no plain def or read of the whole register


class RowCounts(NamedTuple):
    """One counter of pressure, in dwords, by position."""

    before: list[int]  # what is live before the row
    defined: list[int]  # what the row adds to that; less than 0 if it releases more than it defines

    def plus(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            before=list(map(add, self.before, other.before)),
            defined=list(map(add, self.defined, other.defined)),
        )


class Counters(NamedTuple):
    """The four counters of LLVM's `GCNRegPressure`. The first three are in the order of `Bank`."""

    sgpr: RowCounts
    vgpr: RowCounts
    agpr: RowCounts
    av: RowCounts


_AV_COUNTER = len(Bank)


def defined_registers(all_defs: Mentions) -> Iterator[Reg]:
    """Those with a def, by number, including any that are appended meanwhile."""
    return cast(Iterator[Reg], compress(count(), all_defs))


def index_mentions(function: Function) -> MentionIndex:
    nobody: list[Instruction] = []  # shared: half of a compiled kernel's registers are never used
    defs = [nobody] * len(function.registers.names)
    users = defs.copy()
    unusual = set()
    for row in function.rows:
        shape = row.shape
        regs = row.regs
        for slot, is_def in shape.mentions:
            reg = regs[slot]
            mentions = defs if is_def else users
            found = mentions[reg]
            if found is nobody:
                mentions[reg] = [row]
            elif found[-1] is not row:
                found.append(row)
        for slot in shape.unusual:
            unusual.add(regs[slot])
    return MentionIndex(defs, users, unusual)


def count_rows(
    row_count: int,
    classes: Sequence[RegisterClass],
    all_defs: Mentions,
    ranges: Sequence[LiveRange],
) -> Counters:
    """As `GCNDownwardRPTracker` counts: a row's results are added before its sources die."""
    size = row_count + 2  # A range can end at the function's bottom, and stops counting below it.
    steps = [[0] * size for _ in Counters._fields]  # the change from each row to the next
    defined = [[0] * size for _ in Counters._fields]
    unedited = cast(_UneditedRanges, ranges)
    for reg in defined_registers(all_defs):
        register_class = classes[reg]
        counter = _AV_COUNTER if register_class.is_av else register_class.bank
        full = register_class.lanes
        defs = all_defs[reg]
        live = unedited[reg]
        its_steps = steps[counter]
        for start, end, lanes in live:
            dwords = register_class.dwords if lanes == full else count_dwords(lanes)
            its_steps[start + 1] += dwords
            its_steps[end + 1] -= dwords
        # A shortcut for most registers: one def, of all lanes, starts the only segment.
        if len(defs) == len(live) == 1 and start == defs[0].position and lanes == full:
            defined[counter][start] += dwords
            continue
        for row in defs:
            before = lanes_before(live, row.position)
            if before != full:
                after = before | (row.def_lanes(reg) & full)
                defined[counter][int(row.position)] += count_dwords(after) - count_dwords(before)
    live_before = [list(accumulate(each)) for each in steps]
    return Counters(*map(RowCounts, live_before, defined))


def release_dying_inputs(
    counters: Counters, function: Function, all_defs: Mentions, ranges: Sequence[LiveRange]
) -> None:
    """Take what dies at each row out of its count, for an LLVM whose results reuse their inputs."""
    rows = function.rows
    classes = function.registers.classes
    releases = [row.shape is not LABEL and not row.shape.has_early_clobber for row in rows] + [
        False
    ]
    unedited = cast(_UneditedRanges, ranges)
    for reg in defined_registers(all_defs):
        register_class = classes[reg]
        defined = counters[_AV_COUNTER if register_class.is_av else register_class.bank].defined
        live = unedited[reg]
        for following, (start, end, lanes) in enumerate(live, 1):
            if not releases[end]:
                continue
            # A shortcut for most registers: the only segment is whole, and starts at the only def.
            if (
                len(live) == 1
                and lanes == register_class.lanes
                and all_defs[reg][-1].position == start
            ):
                defined[end] -= register_class.dwords
                continue
            kept = (
                live[following][2]
                if following < len(live) and live[following][0] == end
                else NO_LANES
            )
            if lanes & ~kept:
                kept |= rows[end].def_lanes(reg) & register_class.lanes
                defined[end] -= count_dwords(lanes | kept) - count_dwords(kept)
