"""The *ballast*: a few wide registers that no stage can move, in place of the pressure that was cut away."""

from collections.abc import Iterator
from dataclasses import replace

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.reducer.sketch import BALLAST_REGISTER, Block, Line, Mention, Role, Sketch, boundary, stand_in
from rematviz_engine.remat.result import StageResult
from rematviz_engine.target.banks import Bank
from rematviz_engine.target.pressure import AGPR_ALIGNMENT, Pressure, round_down

_WIDTHS = (32, 16, 8, 7, 6, 5, 4, 3, 2, 1)
_SINGLE = {Bank.SGPR: "sgpr_32", Bank.ARCH_VGPR: "vgpr_32", Bank.AGPR: "agpr_32"}
_TUPLE = {Bank.SGPR: "sgpr", Bank.ARCH_VGPR: "vreg", Bank.AGPR: "areg"}
_TURNOVER_REGISTERS = (Reg(-10_000), Reg(-10_001))  # below those of any ballast
_MOST_PLACES = 8
_MOST_IN_ONE_INSTRUCTION = 4


def ballast_classes(ballast: Pressure) -> Iterator[list[str]]:
    """For each instruction. One that needs a whole file at once would keep the allocator searching for minutes."""
    for bank in Bank:
        most = max(ballast[bank] // 2, _WIDTHS[0])
        widths: list[int] = []
        for width in _widths(ballast[bank]):
            if len(widths) == _MOST_IN_ONE_INSTRUCTION or sum(widths) + width > most:
                yield [_class_of(bank, each) for each in widths]
                widths = []
            widths.append(width)
        if widths:
            yield [_class_of(bank, each) for each in widths]


def _widths(size: int) -> Iterator[int]:
    while size:
        width = next(width for width in _WIDTHS if width <= size)
        yield width
        size -= width


def _class_of(bank: Bank, width: int) -> str:
    return _SINGLE[bank] if width == 1 else f"{_TUPLE[bank]}_{32 * width}"


def _end(*, is_def: bool) -> Line:
    return stand_in((Mention(BALLAST_REGISTER, "", is_def, ()),), Role.BALLAST)


def placements(sketch: Sketch) -> Iterator[Sketch]:
    """With the ballast in a region of its own, then live everywhere, then across one instruction."""
    rows = [
        (block, at)
        for block in reversed(sketch.blocks)
        for at, line in reversed(list(enumerate(block.lines)))
        if line.role is Role.REAL
    ][:_MOST_PLACES]
    ends = [(block, len(block.lines)) for block in sketch.blocks[:_MOST_PLACES]]
    for block, at in rows + ends:
        above = [boundary()] if at else []
        below = [boundary()] if at < len(block.lines) else []
        yield _pinned(sketch.with_block(_inserted(block, at, *above, _end(is_def=True), _end(is_def=False), *below)))
    yield live_everywhere(sketch)
    for block, at in rows:
        held = _inserted(block, at + 1, _end(is_def=False))
        yield _pinned(sketch.with_block(_inserted(held, at, _end(is_def=True))))
        yield _pinned(_defined_at_entry(sketch.with_block(held)))


def with_turnover(sketch: Sketch, bank: Bank) -> Sketch:
    """Under the ballast, one register ends where another begins. Some LLVMs count one there, and others two."""
    old, new = (Mention(reg, _SINGLE[bank], is_def=True, flags=()) for reg in _TURNOVER_REGISTERS)
    lines = stand_in((old,)), stand_in((new, old._replace(is_def=False)))
    for block in sketch.blocks:
        for at, line in enumerate(block.lines):
            if line.role is Role.BALLAST and not line.mentions[0].is_def:
                return sketch.with_block(_inserted(block, at, *lines))
    return sketch


def live_everywhere(sketch: Sketch) -> Sketch:
    blocks = (
        block if block.successors else _inserted(block, len(block.lines), _end(is_def=False)) for block in sketch.blocks
    )
    return _pinned(_defined_at_entry(replace(sketch, blocks=tuple(blocks))))


def _defined_at_entry(sketch: Sketch) -> Sketch:
    return sketch.with_block(_inserted(sketch.blocks[0], 0, _end(is_def=True)))


def _inserted(block: Block, at: int, *lines: Line) -> Block:
    return replace(block, lines=(*block.lines[:at], *lines, *block.lines[at:]))


def _pinned(sketch: Sketch) -> Sketch:
    return replace(sketch, pinned=sketch.pinned | {BALLAST_REGISTER})


def peak_of(stage: StageResult) -> Pressure:
    """Of each bank, when the stage begins."""
    return Pressure(*map(max, zip(Pressure(0, 0, 0), *stage.given.program.pressures(), strict=True)))


def rebalanced(sketch: Sketch, peak: Pressure, wanted: Pressure) -> Sketch:
    """With the ballast that takes its peak to `wanted`."""
    sizes = (max(sketch.ballast[bank] + wanted[bank] - peak[bank], 0) if wanted[bank] else 0 for bank in Bank)
    return replace(sketch, ballast=Pressure(*sizes))


def peaks_to_try(original: StageResult, bank: Bank, saving: int) -> list[Pressure]:
    """Just over the input's own budget, by what one move saves and by more. Then the input's own peak."""
    budget = original.objective.budget
    peak = peak_of(original)
    vgprs = min(budget.vgpr, budget.unified or budget.vgpr)
    limits = {Bank.SGPR: budget.sgpr, Bank.ARCH_VGPR: vgprs, Bank.AGPR: vgprs}
    excesses = (1, saving + 1)
    alone = [
        Pressure(0, 0, 0).less(each, -limits[each] - excess)
        for each in dict.fromkeys((bank, Bank.ARCH_VGPR, Bank.SGPR))
        for excess in excesses
    ]
    shared = []
    if budget.unified:  # Only both vector banks together can be over such a budget and within the limits.
        half = round_down(budget.unified // 2, AGPR_ALIGNMENT)
        for excess in excesses:
            rest = budget.unified - half
            shared.append(Pressure(0, half, rest + excess) if bank is Bank.AGPR else Pressure(0, half + excess, rest))
    among_others = [peak.less(bank, peak[bank] - limits[bank] - excess) for excess in excesses]
    return list(dict.fromkeys([*alone[:2], *shared, *alone[2:], *among_others, peak]))
