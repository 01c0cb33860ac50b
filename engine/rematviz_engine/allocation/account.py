"""Sum up the allocated code: its loops' spill code, the spilled values, and what fills scratch."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rematviz_engine.allocation.code import AllocatedCode, Loop
from rematviz_engine.allocation.instruction import BANK_BITS, Kind, bank_mask
from rematviz_engine.allocation.scratch import Reason, StackVariable
from rematviz_engine.allocation.spilled import Spilled, find_spilled
from rematviz_engine.allocation.values import Context, describe_values
from rematviz_engine.llvm.assembly import Assembled
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.names import demangled
from rematviz_engine.record.allocation import (
    Allocation,
    BuiltLoop,
    Callee,
    ScratchPart,
)
from rematviz_engine.record.function_record import CodeLine
from rematviz_engine.target.registers import Bank

_LOOP_KEYWORD = re.compile(r"\b(for|while|do)\b")
_UNROLLED = re.compile(r"#pragma unroll$")
_FIXED_TRIPS = re.compile(r"< *(\d+|[A-Z_]+) *;")
_CALL = re.compile(r"s_swap_?pc|s_call")
_TOUCHES_SCRATCH = re.compile(r"scratch_|\bsrc_private_base\b|buffer_\w+ .* s\[0:3\]")
_MATRIX = re.compile(r"v_(mfma|smfmac)")
_REASONS = {
    Reason.ESCAPES: "Its address is passed to a call, stored or made into a number.",
    Reason.VOLATILE: "It is volatile.",
    Reason.VARIABLE_INDEX: "It has a variable index, and the compiler did not promote it to registers or LDS.",
    Reason.UNKNOWN: "",
}


def account_for(build: Assembled, lines: Sequence[CodeLine], context: Context) -> Allocation | None:
    """None for assembly without the compiler's comments, which alone tell a spill from a store."""
    if not any(line.text.startswith("; %bb.") for line in lines):
        return None
    code = AllocatedCode(lines, spills_sgprs=bool(build.spills.sgprs))
    spilled = find_spilled(code)
    loops = code.loops
    within = defaultdict[Loop, Counter[Kind]](Counter)
    for block in code.blocks:
        kinds = Counter(code.instructions[row].kind for row in block.rows)
        for loop in block.loop.chain if block.loop else ():
            within[loop].update(kinds)
    whole = Counter(each.kind for each in code.instructions.values())
    return Allocation(
        spills=whole[Kind.SPILL],
        reloads=whole[Kind.RELOAD],
        sgpr_spills=whole[Kind.TO_LANE],
        sgpr_reloads=whole[Kind.FROM_LANE],
        agpr_copies=whole[Kind.AGPR_COPY],
        loops=[_describe_loop(code, loop, within[loop], context) for loop in loops],
        values=describe_values(code, spilled, context),
        scratch=list(_scratch_parts(build, code, spilled, context)),
        callee=_widest_callee(build, code),
        matrix_agprs=_matrix_agprs(code) if build.agprs else 0,
    )


def _describe_loop(
    code: AllocatedCode, loop: Loop, kinds: Counter[Kind], context: Context
) -> BuiltLoop:
    start = _start_of(code, loop, context)
    return BuiltLoop(
        file=start.file if start else None,
        line=start.line if start else None,
        text=context.text_of(start),
        depth=len(loop.chain),
        row=code.first_row(loop) + 1,
        instructions=kinds.total(),
        spills=kinds[Kind.SPILL],
        reloads=kinds[Kind.RELOAD],
        copies=kinds[Kind.COPY] + kinds[Kind.AGPR_COPY],
        agpr_copies=kinds[Kind.AGPR_COPY],
        sgpr_spills=kinds[Kind.TO_LANE],
        sgpr_reloads=kinds[Kind.FROM_LANE],
    )


def _start_of(code: AllocatedCode, loop: Loop, context: Context) -> SourceLine | None:
    """The line of a branch that goes round again or leaves. Any other may be an unrolled loop's."""
    header = next((block for block in loop.blocks if block.is_header), None)
    linked = (block for block in code.linked_blocks if block.loop is loop)
    ends = [
        block
        for block in linked
        if any(each is header or not _is_within(each.loop, loop) for each in block.successors)
    ]
    ends.sort(key=lambda block: header not in block.successors)
    rows = (row for block in ends for row in reversed(block.rows))
    lines = (code.lines[row].source for row in rows if "branch" in code.instructions[row].opcode)
    if start := next((line for line in lines if line and _starts_a_loop(line, context)), None):
        return start
    # Its counter still has its line.
    own = {code.lines[row].source for block in ends for row in block.rows}
    starts = [line for line in own if line and _starts_a_loop(line, context)]
    return starts[0] if len(starts) == 1 else None


def _is_within(inner: Loop | None, outer: Loop) -> bool:
    return inner is not None and outer in inner.chain


def _starts_a_loop(line: SourceLine, context: Context) -> bool:
    above = context.text_of(line._replace(line=line.line - 1)) or ""
    if _UNROLLED.match(above) and _FIXED_TRIPS.search(context.text_of(line) or ""):
        return False  # Its last branch can end up as that of the loop around it.
    return line in context.loop_starts or bool(_LOOP_KEYWORD.search(context.text_of(line) or ""))


def _scratch_parts(
    build: Assembled, code: AllocatedCode, spilled: Sequence[Spilled], context: Context
) -> Iterator[ScratchPart]:
    """They add up to the build's figure."""
    frame = min(build.frame_bytes or 0, build.scratch_bytes)
    if not any(_CALL.match(each.opcode) for each in code.instructions.values()):
        frame = build.scratch_bytes
    elif build.frame_bytes is None:
        if build.scratch_bytes:
            yield ScratchPart("call", "its own frame and its callees'", build.scratch_bytes)
        return
    left = frame
    stack = sorted(context.stack or (), key=lambda each: -each.size)
    if sum(each.size for each in stack) <= frame:
        left -= sum(each.size for each in stack)
        yield from map(_describe_variable, stack)
    places = {value.place for value in spilled if value.bank is not Bank.SGPR}
    if slots := min(4 * len(places), left):
        left -= slots
        yield ScratchPart("spill", "spilled registers", slots)
    others = (row for row, each in code.instructions.items() if each.kind is Kind.OTHER)
    may_have_variables = context.stack is None and (
        code.hides_operands or any(_TOUCHES_SCRATCH.search(code.lines[row].text) for row in others)
    )
    if left and may_have_variables:
        yield ScratchPart(
            "variable", "variables and padding", left, why="Assembly does not name them."
        )
    elif left:
        yield ScratchPart("spill", "a slot kept for emergencies, and padding", left)
    if frame < build.scratch_bytes:
        yield ScratchPart("call", "the frames of its callees", build.scratch_bytes - frame)


def _describe_variable(found: StackVariable) -> ScratchPart:
    is_named = bool(found.variables)
    name = found.name if is_named or not found.alloca else f"{found.name} ({found.alloca.type})"
    return ScratchPart(
        "variable", name or "a variable", found.size, found.line, _REASONS[found.reason]
    )


def _widest_callee(build: Assembled, code: AllocatedCode) -> Callee | None:
    callee = build.widest_callee
    used = 0
    for each in code.instructions.values() if callee else ():
        used |= each.reads | each.writes
    own = ((used & bank_mask(Bank.ARCH_VGPR)) >> Bank.ARCH_VGPR * BANK_BITS).bit_length()
    if callee is None or own >= callee.vgprs:
        return None
    line = _line_of_call(code, callee.through)
    return Callee(
        name=callee.name,
        title=demangled(callee.name),
        vgprs=callee.vgprs,
        own_vgprs=own,
        file=line.file if line else None,
        line=line.line if line else None,
        is_indirect=callee.through is None,
    )


def _line_of_call(code: AllocatedCode, symbol: str | None) -> SourceLine | None:
    """None unless it is certain which call it is. An address can be made far from its call."""
    calls = [row for row, each in code.instructions.items() if _CALL.match(each.opcode)]
    if len({code.lines[row].source for row in calls}) == 1:
        return code.lines[calls[0]].source
    for row in calls if symbol else ():
        above = (code.lines[at].text for at in reversed(code.block_of[row].rows) if at < row)
        named = [text for text in above if "@" in text][:1]
        address = code.instructions[row].operands[-1]
        high = address.removesuffix("]").rpartition(":")[2]
        if named and f" {symbol}@" in named[0] and f" s{high}," in named[0]:
            return code.lines[row].source
    return None


def _matrix_agprs(code: AllocatedCode) -> int:
    results = 0
    for each in code.instructions.values():
        if _MATRIX.match(each.opcode):
            results |= each.writes
    return (results & bank_mask(Bank.AGPR)).bit_count()
