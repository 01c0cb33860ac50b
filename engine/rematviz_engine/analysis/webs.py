"""Split a register into its webs, as LLVM does when the register has a dead def.

Defs are in one web when a read can see either, or when an instruction reads one and writes the other. Pressure does
not change, but "has one def" does.
"""

from collections.abc import Sequence

from rematviz_engine.analysis.cfg import ControlFlow
from rematviz_engine.mir.machine_function import Instruction, Reg, position_of


def find_webs(
    flow: ControlFlow, reg: Reg, full: int, defs: Sequence[Instruction], users: Sequence[Instruction]
) -> list[list[Instruction]]:
    """The instructions of each web, the one that keeps the register first. None if no def is dead."""
    mentions = sorted({*defs, *users}, key=position_of)
    last_def = {definition.block: definition for definition in defs}
    leader = {definition: definition for definition in defs}
    read: set[Instruction] = set()
    seen_by: dict[Instruction, Instruction] = {}

    def find(definition: Instruction) -> Instruction:
        while leader[definition] is not definition:
            leader[definition] = leader[leader[definition]]
            definition = leader[definition]
        return definition

    latest: Instruction | None = None
    for instruction in mentions:
        if _reads(instruction, reg):
            if latest and latest.block == instruction.block:
                reaching = [latest]
            else:
                marks = flow.left_on_the_way([instruction.block], last_def)
                reaching = [definition for block, definition in last_def.items() if marks[block]]
            read.update(reaching)
            for definition in [*reaching[1:], instruction] if reaching and instruction in leader else reaching[1:]:
                leader[find(definition)] = find(reaching[0])
            if reaching:
                seen_by[instruction] = reaching[0]
        if instruction in leader:
            latest = seen_by[instruction] = instruction
    if len(read) == len(defs):
        return []
    webs: dict[Instruction, list[Instruction]] = {
        find(definition): [] for definition in _numbering_order(reg, full, defs, users)
    }
    for instruction, definition in seen_by.items():
        webs[find(definition)].append(instruction)
    return list(webs.values())


def _numbering_order(
    reg: Reg, full: int, defs: Sequence[Instruction], users: Sequence[Instruction]
) -> list[Instruction]:
    """LLVM meets the defs last to first, one group of lanes after another, the group last told apart first."""
    groups: list[int] = []
    for lanes in [
        *(row.def_lanes(reg) & full for row in reversed(defs)),
        *(row.read_lanes(reg) & full for row in users),
    ]:
        split_off = [group & lanes for group in groups if group & lanes and group & ~lanes]
        groups = [
            *filter(None, [lanes & ~sum(groups)]),
            *reversed(split_off),
            *(group & ~lanes or group for group in groups),
        ]
    return [row for group in groups for row in reversed(defs) if row.def_lanes(reg) & group]


def _reads(instruction: Instruction, reg: Reg) -> bool:
    """A partial def keeps the other lanes, so for webs it is a read."""
    slots = instruction.shape.slots
    partial = (slots[slot] for slot in instruction.shape.defs if instruction.regs[slot] == reg)
    return bool(instruction.read_lanes(reg)) or any(operand.index and not operand.is_undef for operand in partial)
