"""Sum up the allocated code: its loops' spill code, the spilled values, and what fills scratch."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rematviz_engine.allocation.code import AllocatedCode, Loop
from rematviz_engine.allocation.instruction import BANK_BITS, Kind, bank_mask
from rematviz_engine.allocation.scratch import Reason, StackVariable
from rematviz_engine.allocation.spilled import Spilled, find_spilled
from rematviz_engine.llvm.assembly import Assembled
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.names import demangled
from rematviz_engine.record.allocation import (
    Allocation,
    BuiltLoop,
    Callee,
    ScratchPart,
    SpilledValue,
)
from rematviz_engine.record.function_record import CodeLine
from rematviz_engine.record.source_map import SourceFile
from rematviz_engine.target.registers import Bank

_TRIPS = 32  # LLVM's guess for a loop. It ranks the values, and is never shown.
_LOOP_KEYWORD = re.compile(r"\b(for|while|do)\b")
_FOR_HEADER = re.compile(r"\bfor *\([^;]*;[^;]*;[^)]*\)")
_ASSIGNED = re.compile(r"([A-Za-z_][\w.]*)(?:\[[^=;]*?\])* *[-+*/^|&]?=(?!=)")
_MAKES_DATA = re.compile(r"_load|ds_read|_f(16|32|64)|cndmask|mfma|wmma")  # and no address
_CALL = re.compile(r"s_swap_?pc|s_call")
_TOUCHES_SCRATCH = re.compile(r"scratch_|\bsrc_private_base\b|buffer_\w+ .* s\[0:3\]")
_MATRIX = re.compile(r"v_(mfma|smfmac)")
_REASONS = {
    Reason.ESCAPES: "Its address is passed to a call, stored or made into a number.",
    Reason.VOLATILE: "It is volatile.",
    Reason.VARIABLE_INDEX: "It has a variable index, and the compiler did not promote it to registers or LDS.",
    Reason.UNKNOWN: "",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """What the MIR and the source add to the assembly."""

    files: Sequence[SourceFile] = ()
    loop_starts: Collection[SourceLine] = ()
    variables: Mapping[tuple[SourceLine, str], Iterable[str]] = field(default_factory=dict)
    stack: Sequence[StackVariable] | None = None  # None where there is no MIR

    def text_of(self, line: SourceLine | None) -> str | None:
        files = (each for each in self.files if line and each.name == line.file)
        return next((each.text_of(line.line) for each in files if line), None)


def operation_of(opcode: str) -> str:
    """So little of its name that MIR and assembly spell it alike."""
    unit, _, rest = opcode.lower().replace("v_dual_", "v_").partition("_")
    return f"{unit}_{rest[:3]}"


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
        values=_describe_values(code, spilled, loops, context),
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
    return next((line for line in lines if line and _starts_a_loop(line, context)), None)


def _is_within(inner: Loop | None, outer: Loop) -> bool:
    return inner is not None and outer in inner.chain


def _starts_a_loop(line: SourceLine, context: Context) -> bool:
    return line in context.loop_starts or bool(_LOOP_KEYWORD.search(context.text_of(line) or ""))


def _describe_values(
    code: AllocatedCode, spilled: Sequence[Spilled], loops: Sequence[Loop], context: Context
) -> list[SpilledValue]:
    """By line and bank. Those of memory come first, as a lane costs far less."""
    groups = defaultdict[tuple[Bank, SourceLine | None, bool], list[Spilled]](list)
    for value in spilled:
        line = None if value.made_at is None else code.lines[value.made_at].source
        groups[value.bank, line, value.made_at is None].append(value)
    numbers = {loop: number for number, loop in enumerate(loops)}

    def weight(values: Iterable[Spilled]) -> int:
        rows = (row for value in values for row in (*value.stores, *value.reloads))
        return sum(_TRIPS ** code.block_of[row].depth for row in rows)

    described = []
    ranked = sorted(groups.items(), key=lambda each: (each[0][0] is Bank.SGPR, -weight(each[1])))
    for (bank, line, _), values in ranked:
        stores = {row for value in values for row in value.stores}
        reloads = {row for value in values for row in value.reloads}
        homes = Counter(code.block_of[row].loop for row in sorted(stores | reloads))
        hottest = max(homes, key=lambda loop: (len(loop.chain) if loop else 0, homes[loop]))
        made = (value.made_at for value in values if value.made_at is not None)
        opcodes = Counter(code.instructions[row].opcode for row in made)
        keys = [(line, operation_of(each)) for each in opcodes if line]
        names = [name for key in keys for name in context.variables.get(key, ())]
        opcode = opcodes.most_common(1)[0][0] if opcodes else None
        if not names and opcode and _MAKES_DATA.search(opcode):
            names = _ASSIGNED.findall(_FOR_HEADER.sub("", context.text_of(line) or ""))
        in_hottest = {row for row in stores | reloads if code.block_of[row].loop is hottest}
        described.append(
            SpilledValue(
                file=line.file if line else None,
                line=line.line if line else None,
                text=context.text_of(line),
                variables=list(dict.fromkeys(names)),
                bank="sgpr" if bank is Bank.SGPR else "vgpr",
                count=len(values),
                opcode=opcode,
                loop=numbers[hottest] if hottest else None,
                spills=len(stores & in_hottest),
                reloads=len(reloads & in_hottest),
                row=min(reloads & in_hottest or in_hottest) + 1,
            )
        )
    return described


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
