"""Split a register into its webs, as LLVM does when the register has a dead def.

Defs are in one web when a read can see either, or when an instruction reads one and writes the
other (`ConnectedVNInfoEqClasses`). Pressure does not change, but "has one def" does.
"""

from collections.abc import Sequence

from rematviz_engine.analysis.cfg import ControlFlow
from rematviz_engine.mir.machine_function import Instruction, Reg, position_of
from rematviz_engine.target.registers import NO_LANES, LaneMask

_Reaching = dict[Instruction, list[Instruction]]  # the defs that each reader can see, if any
_Leaders = dict[Instruction, Instruction]  # for each def, the one that stands for its group


def find_webs(
    flow: ControlFlow,
    reg: Reg,
    full: LaneMask,
    defs: Sequence[Instruction],
    users: Sequence[Instruction],
) -> list[list[Instruction]]:
    """Each web's instructions; the first web keeps the register. Empty if no def is dead."""
    mentions = sorted({*defs, *users}, key=position_of)
    reaching = _find_reaching(flow, reg, defs, mentions)
    read = {definition for seen in reaching.values() for definition in seen}
    if len(read) == len(defs):
        return []
    leaders = _join_merges(_join_updates(defs, reaching), reaching)
    order = _numbering_order(reg, full, defs, users)
    webs: dict[Instruction, list[Instruction]] = {leaders[definition]: [] for definition in order}
    for row in mentions:
        if row in leaders:
            webs[leaders[row]].append(row)
        elif row in reaching:
            webs[leaders[reaching[row][0]]].append(row)
    return list(webs.values())


def _find_reaching(
    flow: ControlFlow, reg: Reg, defs: Sequence[Instruction], mentions: list[Instruction]
) -> _Reaching:
    all_defs = set(defs)
    last_defs = {definition.block: definition for definition in defs}
    reaching: _Reaching = {}
    latest: Instruction | None = None
    for row in mentions:
        if _reads(row, reg):
            if latest and latest.block == row.block:
                reaching[row] = [latest]
            else:
                marks = flow.left_on_the_way([row.block], last_defs)
                if seen := [definition for block, definition in last_defs.items() if marks[block]]:
                    reaching[row] = seen
        if row in all_defs:
            latest = row
    return reaching


def _join_updates(defs: Sequence[Instruction], reaching: _Reaching) -> _Leaders:
    """A def that reads one def above it carries on that web. Most webs need no more than this."""
    leaders: _Leaders = {}
    for definition in defs:
        match reaching.get(definition):
            case [source] if source in leaders:
                leaders[definition] = leaders[source]
            case _:
                leaders[definition] = definition
    return leaders


def _join_merges(leaders: _Leaders, reaching: _Reaching) -> _Leaders:
    """Join the groups that meet at a reader, where paths merge."""
    meetings = []
    for reader, seen in reaching.items():
        groups = {leaders[row] for row in (reader, *seen) if row in leaders}
        if len(groups) > 1:
            meetings.append(groups)
    if not meetings:
        return leaders

    from networkx.utils import UnionFind  # slow to import, and seldom needed

    joined: UnionFind[Instruction] = UnionFind()
    for groups in meetings:
        joined.union(*groups)
    return {definition: joined[leader] for definition, leader in leaders.items()}


def _numbering_order(
    reg: Reg, full: LaneMask, defs: Sequence[Instruction], users: Sequence[Instruction]
) -> list[Instruction]:
    """LLVM meets the defs last to first, one sub-range after another."""
    masks = [row.def_lanes(reg) for row in reversed(defs)]
    masks += [row.read_lanes(reg) for row in users]
    groups: list[LaneMask] = []
    for lanes in masks:
        groups = _refine(groups, lanes & full)
    return [row for group in groups for row in reversed(defs) if row.def_lanes(reg) & group]


def _refine(groups: list[LaneMask], lanes: LaneMask) -> list[LaneMask]:
    """Tell `lanes` apart from the rest. As in `refineSubRanges`, each new group goes in front."""
    covered = NO_LANES
    old = []
    new = []
    for group in groups:
        covered |= group
        if group & lanes and group & ~lanes:
            new.append(group & lanes)
            old.append(group & ~lanes)
        else:
            old.append(group)
    if uncovered := lanes & ~covered:
        new.append(uncovered)
    return [*reversed(new), *old]


def _reads(row: Instruction, reg: Reg) -> bool:
    """A partial def keeps the other lanes, so for webs it is a read."""
    if row.read_lanes(reg):
        return True
    written = (row.shape.slots[slot] for slot in row.shape.defs if row.regs[slot] == reg)
    return any(operand.index and not operand.is_undef for operand in written)
