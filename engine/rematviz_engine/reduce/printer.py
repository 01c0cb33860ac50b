"""Print a sketch as MIR. Registers are numbered as they first appear, which is how LLVM numbers them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from textwrap import wrap

from msgspec import Struct

from rematviz_engine.llvm.adapt import spelled_for
from rematviz_engine.llvm.compiler import VERIFY, CompileTarget
from rematviz_engine.mir.lexing import edit_operands, mask_literals, memory_operands
from rematviz_engine.mir.machine_function import LABEL, Function, Instruction, Reg
from rematviz_engine.reduce.flow import physical_live_ins
from rematviz_engine.reduce.sketch import (
    BALLAST_REGISTER,
    BRANCH_TARGET,
    Block,
    Frame,
    Line,
    Mention,
    Role,
    Sketch,
    boundary,
    stand_in,
)
from rematviz_engine.remat.result import StageResult
from rematviz_engine.target.pressure import AGPR_ALIGNMENT, Pressure, round_down
from rematviz_engine.target.processors import RELEASES
from rematviz_engine.target.registers import (
    Bank,
    physical_register,
    register_classes,
    sub_register_indices,
)
from rematviz_engine.target.tables import opcodes

# Spell an instruction anew, in LLVM's words and numbers only.
#
# Nothing is filtered out of the upload's text: an operand is either of a form listed here, or the
# instruction has no spelling and gets a stand-in.

GLOBAL = "@global"
STACK_OBJECT = "%stack.0"

_HOLE = "%0"  # where a virtual register operand was
_UNKNOWN_OPCODE = "UNKNOWN_OPCODE"
_INSTRUCTION_FLAGS = re.compile(
    r"frame-setup|frame-destroy|nnan|ninf|nsz|arcp|contract|afn|reassoc|nuw|nsw|exact|nofpexcept|noconvergent|disjoint"
)
_INSTRUCTION = re.compile(
    r"(?:(?P<defs>[^=]*) = )?(?P<flags>(?:[a-z-]+ )*)(?P<opcode>[A-Z]\w*)(?P<operands>.*)"
)
_TRAILER = re.compile(
    r"(?:,? (?:debug-location|debug-instr-number|pcsections|mmra|heap-alloc-marker|cfi-type|p\w+-instr-symbol) |, !).*"
)
_UNNEEDED = re.compile(r"\b(?:killed|renamable) |(?<=\w)\((?:[spif]\d+|<[^>]*>)\)")
_NUMBER = r"-?(?:0x[0-9A-Fa-f]{1,16}|\d{1,20}(?:\.\d{0,20}(?:[eE][-+]?\d{1,3})?)?)"
_TIE = r"(?: ?\(tied-def \d{1,3}\))?"
_PLAIN = re.compile(
    rf"{_NUMBER}|{_HOLE}{_TIE}|csr_amdgpu(?:_gfx90ainsts|_si_gfx|_si_gfx_gfx90ainsts|_noregs)?"
    r"|(?:(?:sideeffect|alignstack|inteldialect|attdialect|mayload|maystore|isconvergent) ?)+",
    re.ASCII,
)
_ASM_GROUP = re.compile(
    r"(?:reguse|regdef|regdef-ec|clobber|imm|mem)(?::(?P<class>\w+))?(?: tiedto:\$\d{1,3})?",
    re.ASCII,
)
_PHYSICAL = re.compile(
    rf"(?:(?:implicit-def|implicit|def|dead|undef|internal|early-clobber) )*\$(?P<name>\w+){_TIE}",
    re.ASCII,
)
_SYMBOL = re.compile(
    r"(?P<flags>target-flags\(amdgpu-(?:gotprel|(?:gotprel|rel|abs)(?:32-lo|32-hi|64))\) )?"
    r"(?P<sigil>[@&])(?:[\w.$-]+|\"_*\")(?P<offset> [+-] \d{1,10})?",
    re.ASCII,
)
_WAVE32_VCC = re.compile(r"^(implicit.* \$vcc)_lo$")
_ACCESS_FLAGS = ("volatile", "non-temporal", "dereferenceable", "invariant", "load", "store")
_ORDERINGS = ("seq_cst", "acq_rel", "release", "acquire", "monotonic", "unordered")
_CONSTANT_MEMORY = ("constant-pool", "got", "jump-table")
_NEXT_ACCESS = re.compile(r"\), *\(")
_ACCESS_SIZE = re.compile(r"\((?:<(\d{1,3}) x )?[sif](\d{1,4})>?\)", re.ASCII)
_ACCESS_DETAILS = re.compile(r", (?:align|addrspace) \d{1,10}", re.ASCII)


def anonymous_pieces(row: Instruction, llvm_major: int, *, is_dump: bool) -> tuple[str, ...] | None:
    """The text around its virtual register operands, as that LLVM reads it."""
    holed = edit_operands(row.text, dict.fromkeys(range(len(row.regs)), lambda operand: _HOLE))
    lines = [line.strip() for line in holed.split("\n")]
    spelled = []
    for line in lines:
        code = mask_literals(line).strip()
        if code and not code.startswith("DBG_"):
            uncommented = line[: len(mask_literals(line).rstrip())]
            new = (
                "}"
                if code == "}"
                else _spell_line(spelled_for(llvm_major, uncommented, is_dump=is_dump))
            )
            if new is None:
                return None
            spelled.append(new)
    pieces = tuple("\n".join(spelled).split(_HOLE))
    return pieces if len(pieces) == len(row.regs) + 1 else None


def _spell_line(text: str) -> str | None:
    code = " ".join(mask_literals(text).split())
    opening = " {" if code.endswith("{") else ""
    head, _, accesses = code.removesuffix("{").partition("::")
    found = _INSTRUCTION.fullmatch(_UNNEEDED.sub("", _TRAILER.sub("", head)).strip())
    if not found:
        return None
    defs = _spell_operands(found["defs"] or "")
    operands = _spell_operands(found["operands"])
    if defs is None or operands is None:
        return None
    is_known = any(found["opcode"] in opcodes(release) for release in RELEASES)
    words = [
        f"{defs} =" if defs else "",
        *filter(_INSTRUCTION_FLAGS.fullmatch, found["flags"].split()),
        found["opcode"] if is_known else _UNKNOWN_OPCODE,
        operands,
        _spell_accesses(accesses),
    ]
    return " ".join(filter(None, words)) + opening


def _spell_operands(text: str) -> str | None:
    spelled = [_spell_operand(each.strip()) for each in text.split(",") if each.strip()]
    return None if None in spelled else ", ".join(filter(None, spelled))


def _spell_operand(text: str) -> str | None:
    if _PLAIN.fullmatch(text) or text in ("$noreg", "_"):
        return text
    if found := _PHYSICAL.fullmatch(text):
        return _WAVE32_VCC.sub(r"\1", text) if physical_register(found["name"]) else None
    if found := _SYMBOL.fullmatch(text):
        name = GLOBAL if found["sigil"] == "@" else '&""'
        return f"{found['flags'] or ''}{name}{found['offset'] or ''}"
    if found := _ASM_GROUP.fullmatch(text):
        return text if not found["class"] or found["class"].lower() in register_classes() else None
    if text.startswith(("%stack.", "%fixed-stack.")):
        return STACK_OBJECT
    if text.startswith("%bb."):
        return BRANCH_TARGET
    return (
        text
        if text.startswith("%subreg.") and text.removeprefix("%subreg.") in sub_register_indices()
        else None
    )


def _spell_accesses(text: str) -> str:
    each_alone = zip(memory_operands(f"::{text}"), _NEXT_ACCESS.split(text), strict=False)
    spelled = [
        _spell_access(words, access) for words, access in each_alone if words & {"load", "store"}
    ]
    return f":: {', '.join(spelled)}" if spelled else ""


def _spell_access(words: set[str], text: str) -> str:
    """Without the IR that it points to."""
    size = _ACCESS_SIZE.search(text)
    parts = [
        *(flag for flag in _ACCESS_FLAGS if flag in words),
        *[ordering for ordering in _ORDERINGS if ordering in words][:1],
        f"(s{int(size[1] or 1) * int(size[2])})" if size else "unknown-size",
        *[
            f"from {memory}"
            for memory in _CONSTANT_MEMORY
            if memory in words and "store" not in words
        ][:1],
    ]
    return f"({' '.join(parts)}{''.join(_ACCESS_DETAILS.findall(text)[:2])})"


# The *ballast*: a few wide registers that no stage can move, in place of the pressure that was cut
# away.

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
        yield _pinned(
            sketch.with_block(
                _inserted(block, at, *above, _end(is_def=True), _end(is_def=False), *below)
            )
        )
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
        block if block.successors else _inserted(block, len(block.lines), _end(is_def=False))
        for block in sketch.blocks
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
    return Pressure(
        *map(max, zip(Pressure(0, 0, 0), *stage.given.program.pressures(), strict=True))
    )


def rebalanced(sketch: Sketch, peak: Pressure, wanted: Pressure) -> Sketch:
    """With the ballast that takes its peak to `wanted`."""
    sizes = (
        max(sketch.ballast[bank] + wanted[bank] - peak[bank], 0) if wanted[bank] else 0
        for bank in Bank
    )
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
    if (
        budget.unified
    ):  # Only both vector banks together can be over such a budget and within the limits.
        half = round_down(budget.unified // 2, AGPR_ALIGNMENT)
        for excess in excesses:
            rest = budget.unified - half
            shared.append(
                Pressure(0, half, rest + excess)
                if bank is Bank.AGPR
                else Pressure(0, half + excess, rest)
            )
    among_others = [peak.less(bank, peak[bank] - limits[bank] - excess) for excess in excesses]
    return list(dict.fromkeys([*alone[:2], *shared, *alone[2:], *among_others, peak]))


FUNCTION_NAME = "reduced"

_ANY_CONDITION = f"S_CBRANCH_SCC1 {BRANCH_TARGET}, implicit undef $scc"


class Printed(Struct, frozen=True):
    mir: str  # with no comment, and so with no RUN line
    body_lines: int
    numbers: Mapping[Reg, int]  # of the input's registers that are left

    def name_of(self, reg: Reg) -> str | None:
        return str(self.numbers[reg]) if reg in self.numbers else None


def print_sketch(sketch: Sketch) -> Printed:
    printer = _BodyPrinter(sketch)
    body = "".join(f"  {line}\n" for block in sketch.blocks for line in printer.block(block))
    mir = f"{_ir(sketch.frame, body)}---\n{_keys(sketch.frame, body)}body: |\n{body}...\n"
    return Printed(mir, body.count("\n"), printer.numbers)


def _ir(frame: Frame, body: str) -> str:
    if not (frame.convention or frame.attributes or GLOBAL in body):
        return ""
    attributes = (f'"{name}"="{value}"' for name, value in frame.attributes)
    words = ["define", frame.convention, f"void @{FUNCTION_NAME}()", *attributes, "{ ret void }"]
    declaration = f"  {GLOBAL} = external addrspace(1) global i8\n" if GLOBAL in body else ""
    return f"--- |\n{declaration}  {' '.join(filter(None, words))}\n...\n"


def _keys(frame: Frame, body: str) -> str:
    keys = f"name: {FUNCTION_NAME}\ntracksRegLiveness: true\n"
    if "ADJCALLSTACK" in body:
        keys += "frameInfo:\n  adjustsStack: true\n"
    if STACK_OBJECT in body:
        keys += "stack:\n  - { id: 0, size: 4, alignment: 4 }\n"
    if frame.info:
        keys += "machineFunctionInfo:\n" + "".join(
            f"  {key}: {value}\n" for key, value in frame.info
        )
    return keys


class _BodyPrinter:
    def __init__(self, sketch: Sketch) -> None:
        self.numbers: dict[Reg, int] = {}
        self._ballast = list(ballast_classes(sketch.ballast))
        self._places = {block.key: place for place, block in enumerate(sketch.blocks)}
        self._live_ins = physical_live_ins(sketch)

    def block(self, block: Block) -> Iterator[str]:
        place = self._places[block.key]
        targets = [f"%bb.{self._places[key]}" for key in block.successors]
        yield f"bb.{place}:"
        if block.weights:
            weighted = (
                f"{target}(0x{weight:08x})"
                for target, weight in zip(targets, block.weights, strict=True)
            )
            yield f"  successors: {', '.join(weighted)}"
        if live_ins := self._live_ins.get(block.key):
            yield f"  liveins: {', '.join(f'${name}' for name in sorted(live_ins))}"
        for line in block.lines:
            if line.role is not Role.BRANCH:
                yield from (f"  {text}" for text in self._text(line).splitlines())
        conditions = (self._text(line) for line in block.lines if line.role is Role.BRANCH)
        for target in targets[:-1]:
            yield "  " + next(conditions, _ANY_CONDITION).replace(BRANCH_TARGET, target)
        if targets and targets[-1] != f"%bb.{place + 1}":
            yield f"  S_BRANCH {targets[-1]}"
        if not targets and not any(line.ends_function for line in block.lines):
            yield "  S_ENDPGM 0"

    def _text(self, line: Line) -> str:
        if line.role is Role.BALLAST:
            return "\n".join(map(self._text, self._ballast_lines(is_def=line.mentions[0].is_def)))
        operands = [*map(self._operand, line.mentions), ""]
        return "".join(
            piece + operand for piece, operand in zip(line.pieces, operands, strict=True)
        )

    def _ballast_lines(self, *, is_def: bool) -> Iterator[Line]:
        unused = map(Reg, count(BALLAST_REGISTER, -1))
        for classes in self._ballast:
            yield stand_in(tuple(Mention(next(unused), name, is_def, ()) for name in classes))

    def _operand(self, mention: Mention) -> str:
        has_class = mention.is_def or mention.reg not in self.numbers
        number = self.numbers.setdefault(mention.reg, len(self.numbers))
        register = f"%{number}{mention.sub_register}" + (
            f":{mention.register_class}" if has_class else ""
        )
        return " ".join([*mention.flags, register])


# The lines that make MIR a lit test. They are YAML comments, outside the body.


_WIDTH = 100
_NOT_PROSE = re.compile(
    r"[^\w %$.,;()'-]", re.ASCII
)  # Each directive of lit and FileCheck needs a colon.


def run_line(target: CompileTarget, *, verifies: bool = True, has_checks: bool = False) -> str:
    words = [
        f"-mtriple={target.triple}",
        f"-mcpu={target.processor}",
        f"-mattr={target.features}" if target.features else "",
        *target.flags,
        "-run-pass=machine-scheduler",
        VERIFY if verifies else "",
        "%s -o - | FileCheck %s" if has_checks else "%s -o /dev/null",
    ]
    return f"# RUN: llc {' '.join(filter(None, words))}\n"


def comment(paragraphs: Sequence[str]) -> str:
    wrapped = (
        wrap(_NOT_PROSE.sub("", each), _WIDTH, break_on_hyphens=False) for each in paragraphs
    )
    return "".join("#\n" + "".join(f"# {line}\n" for line in lines) for lines in wrapped)


def check_lines(output: Function, opcodes: Collection[str]) -> str:
    """Between which labels and boundaries a compiler's output has these opcodes, and that it has
    them nowhere else.

    Register numbers and the order within a region are left open, as they differ between LLVMs that
    decide alike.
    """
    lines = [f"CHECK-LABEL: name: {FUNCTION_NAME}"]
    for landmark in _landmarks(output, opcodes):
        lines += [f"CHECK: {landmark}", *(f"CHECK-NOT: {opcode}" for opcode in sorted(opcodes))]
    return "#\n" + "".join(f"# {line}\n" for line in lines)


def _landmarks(output: Function, opcodes: Collection[str]) -> Iterator[str]:
    for row in output.rows:
        if row.shape is LABEL:
            yield f"bb.{output.blocks[row.block].number}:"
        for member in row.shape.members or [row.shape]:
            if member.is_boundary or any(opcode in member.opcode for opcode in opcodes):
                yield member.opcode
