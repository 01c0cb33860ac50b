"""A function's CHECK lines as its later version, and the difference between the two."""

import re
from collections.abc import Mapping

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.llvm.difference import Difference, operation_of, staying_registers
from rematviz_engine.llvm.order import stretches
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.check_lines import VARIABLE_MARK, CheckedCode, refusal
from rematviz_engine.mir.lexing import edit_operands, find_operands, read_scalar_load
from rematviz_engine.mir.machine_function import DEBUG_OPCODES, Function, Reg, position_of
from rematviz_engine.mir.source import FunctionSource

_BLOCK = re.compile(r"(^|%)bb\.(\d{1,9})")
_NO_OPERANDS = ("bb.", "successors:", "liveins:")

_Lines = Mapping[int, str]


def checked_difference(earlier: Program, code: CheckedCode) -> Difference:
    numbers = _by_printed_name(earlier.function)
    lines = _with_blocks_of(earlier.function, code.lines)
    later = _parse(earlier.function.name, _respelled(lines, earlier.function, numbers))
    names = enumerate(later.registers.names)
    known = {Reg(reg): numbers[name] for reg, name in names if name in numbers}
    same = staying_registers(earlier.function, later, known)
    try:
        difference = Difference(earlier, earlier.other_version(later), same)
        if unmoved := _changed_in_place(difference):
            difference = Difference(earlier, difference.after, same | unmoved)
    except InputError:
        fault = "differ from the function in more than the scheduler can change"
        raise refusal(fault, later.rows[0].line) from None
    _check_whole(difference)
    return difference


def _changed_in_place(difference: Difference) -> dict[Reg, Reg]:
    """A changed def, or the def of a changed operand, looks like a copy that went nowhere. It is no move."""
    was = stretches(difference.before.function)
    now = stretches(difference.after.function)
    in_order = sorted(difference.gone, key=position_of)
    gone = {(was[int(row.position)], operation_of(row)): row for row in in_order}
    taken = set(difference.same.values())
    unmoved = {}
    for row, source in difference.sources.items():
        place = now[int(row.position)]
        if place != was[int(source.position)] or operation_of(row) == operation_of(source):
            continue
        if read_scalar_load(row.text) and read_scalar_load(source.text):
            continue  # A rollback leaves a load narrowed.
        twin = gone.get((place, operation_of(row)), source)
        for slot in row.shape.defs:
            if slot in twin.shape.defs and twin.regs[slot] not in taken:
                unmoved[row.regs[slot]] = twin.regs[slot]
                taken.add(twin.regs[slot])
    return unmoved


def _by_printed_name(function: Function) -> dict[str, Reg]:
    """LLVM prints a register by its name or, if that is a number, by the one that its parser gave it."""
    names = function.registers.names
    return {
        name if not name[0].isdigit() and "~" not in name else str(reg): Reg(reg)
        for reg, name in enumerate(names)
    }


def _with_blocks_of(earlier: Function, lines: _Lines) -> _Lines:
    """LLVM numbers blocks afresh, and the script leaves out the label of an only block."""
    first = min(lines)
    lines = {at: text for at, text in lines.items() if text.partition(" ")[0] not in DEBUG_OPCODES}
    starts = map(_BLOCK.match, lines.values())
    labels = [int(found[2]) for found in starts if found and not found[1]]
    if not labels and len(earlier.blocks) == 1:
        return {first - 1: f"bb.{earlier.blocks[0].number}:", **lines}
    if len(labels) != len(earlier.blocks) or not lines.get(first, "").startswith("bb."):
        fault = (
            f"are partial: they show {len(labels):,} of the {len(earlier.blocks):,} blocks whole"
        )
        raise refusal(fault, first)
    numbers = {theirs: block.number for theirs, block in zip(labels, earlier.blocks, strict=True)}

    def renumber(found: re.Match[str]) -> str:
        return f"{found[1]}bb.{numbers.get(int(found[2]), found[2])}"

    return {at: _BLOCK.sub(renumber, text) for at, text in lines.items()}


def _respelled(lines: _Lines, earlier: Function, numbers: Mapping[str, Reg]) -> _Lines:
    """A register that got no variable may lack its class, which stands above the body of the output."""
    classed: set[str] = set()

    def respell(operand: re.Match[str]) -> str:
        name = operand["name"].removeprefix("%")
        register_class = operand["class"] or ""
        if name in numbers and name not in classed:
            register_class = register_class or f":{earlier.registers.classes[numbers[name]].name}"
            classed.add(name)
        elif name.removesuffix(VARIABLE_MARK) not in numbers:
            name = name.removesuffix(VARIABLE_MARK)
        return f"{operand['flags']}%{name}{operand['index'] or ''}{register_class}"

    respelled = dict(lines)
    for at, text in lines.items():
        if not text.startswith(_NO_OPERANDS):
            slots = range(len(find_operands(text)))
            respelled[at] = edit_operands(text, dict.fromkeys(slots, respell))
    return respelled


def _parse(name: str, lines: _Lines) -> Function:
    """Each line keeps its number."""
    first = min(lines)
    body = [f"  {lines.get(at, '')}" for at in range(first, max(lines) + 1)]
    source = FunctionSource(name, "body: |\n", body, first, tail="")
    try:
        return parse_function(source, check_indices=False)
    except InputError as error:
        fault = f"are not whole instructions ({error.message.rstrip('.')})"
        raise refusal(fault, error.line) from None


def _check_whole(difference: Difference) -> None:
    """Lines that were cut off at the start or the end would read as instructions that the compiler dropped."""
    earlier = difference.before.function
    last = next((row for row in reversed(earlier.rows) if not row.shape.is_debug), None)
    missing = [row for row in difference.lost if row is last or len(earlier.blocks) == 1]
    if missing and not difference.unmatched:
        fault = f"are partial: they lack the instruction of line {missing[0].line}"
        raise refusal(fault, difference.after.function.rows[-1].line)
