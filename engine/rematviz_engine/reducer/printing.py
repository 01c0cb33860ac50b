"""Print a sketch as MIR. Registers are numbered as they first appear, which is how LLVM numbers them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.reducer.anonymous import GLOBAL, STACK_OBJECT
from rematviz_engine.reducer.ballast import ballast_classes
from rematviz_engine.reducer.frame import Frame
from rematviz_engine.reducer.mending import physical_live_ins
from rematviz_engine.reducer.sketch import BALLAST_REGISTER, BRANCH_TARGET, Block, Line, Mention, Role, Sketch, stand_in

FUNCTION_NAME = "reduced"

_ANY_CONDITION = f"S_CBRANCH_SCC1 {BRANCH_TARGET}, implicit undef $scc"


@dataclass(frozen=True, slots=True)
class Printed:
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
        keys += "machineFunctionInfo:\n" + "".join(f"  {key}: {value}\n" for key, value in frame.info)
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
            weighted = (f"{target}(0x{weight:08x})" for target, weight in zip(targets, block.weights, strict=True))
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
        return "".join(piece + operand for piece, operand in zip(line.pieces, operands, strict=True))

    def _ballast_lines(self, *, is_def: bool) -> Iterator[Line]:
        unused = map(Reg, count(BALLAST_REGISTER, -1))
        for classes in self._ballast:
            yield stand_in(tuple(Mention(next(unused), name, is_def, ()) for name in classes))

    def _operand(self, mention: Mention) -> str:
        has_class = mention.is_def or mention.reg not in self.numbers
        number = self.numbers.setdefault(mention.reg, len(self.numbers))
        register = f"%{number}{mention.sub_register}" + (f":{mention.register_class}" if has_class else "")
        return " ".join([*mention.flags, register])
