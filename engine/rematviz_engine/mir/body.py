"""Parse a function's body into rows, blocks and registers."""

import re

from rematviz_engine.errors import InputError
from rematviz_engine.mir.envelope import Header, read_header
from rematviz_engine.mir.instruction_parser import find_class, parse_instruction
from rematviz_engine.mir.lexing import block_references, find_operands, mask_literals
from rematviz_engine.mir.machine_function import Block, Function, Instruction, Layout, Reg, Registers
from rematviz_engine.mir.shape import LABEL, Shape, bundle_shape
from rematviz_engine.mir.source import FunctionSource
from rematviz_engine.target.registers import RegisterClass, register_classes

_LABEL = re.compile(r"bb\.(\d{1,9})(?:\.[\w.$-]*|\.\"[^\"]*\")? *(?:\(.*\))? *: *$")
_SUCCESSOR = re.compile(r" *%bb\.(\d{1,9})(?:\.[\w.$-]*)?(?: *\((0x[0-9a-fA-F]{1,8}|\d{1,10})\))? *")
_STRUCTURE = ("bb.", "successors:", "liveins:", "}")


class _Numbering(dict[str, Reg]):
    """Registers are numbered in order of first mention, as LLVM's parser does."""

    def __init__(self, header: Header) -> None:
        self.classes: list[RegisterClass | None] = []
        classes = map(register_classes().get, header.classes)
        for name, register_class, preferred in zip(header.listed, classes, header.preferred, strict=True):
            if name in self:
                self.classes[self[name]] = register_class
            else:
                self[name] = len(self.classes)
                self.classes.append(register_class)
            if preferred and preferred not in self:
                self.__missing__(preferred)
        for name in header.live_ins:
            if name not in self:
                self.__missing__(name)

    def __missing__(self, name: str) -> Reg:
        self.classes.append(None)
        self[name] = len(self)
        return len(self) - 1


def parse_function(source: FunctionSource, *, check_indices: bool = True) -> Function:
    """A compiler's broken output is read without `check_indices`, so that the checker can explain it."""
    return _BodyParser(source, check_indices).parse()


def _usual_indent(text: str) -> str:
    return "  " if text.startswith("bb.") else "    "


class _BodyParser:
    def __init__(self, source: FunctionSource, check_indices: bool) -> None:
        self.check_indices = check_indices
        self.source = source
        self.header = read_header(source)
        self.numbering = _Numbering(self.header)
        self.classes = self.numbering.classes
        self.rows: list[Instruction] = []
        self.leads: list[str] = []
        self.blocks: list[Block] = []
        self.listed_successors: dict[int, tuple[list[tuple[int, int]], int]] = {}  # (number, weight)s, and the line
        self.bundle: list[Shape] = []  # the members so far of an open bundle
        self.bundle_closed = True

    def parse(self) -> Function:
        source = self.source
        trailing = self._read_lines()
        if not self.bundle_closed:
            raise InputError("Expected `}` to close this bundle.", "syntax", self.rows[-1].line)
        if not self.blocks:
            raise InputError("The body is empty. Expected a block label such as `bb.0:`.", "syntax", source.first_line)
        self.blocks[-1].end = len(self.rows)
        self._link_blocks()
        layout = Layout(source.head, self.leads, trailing + source.tail)
        return Function(source.name, self.rows, self.blocks, self._registers(), layout, self.header.info)

    def _read_lines(self) -> str:
        """Returns the blank and comment lines below the last row. A plain instruction is read here, for speed."""
        rows, leads, classes, number = self.rows, self.leads, self.classes, self.numbering.__getitem__
        is_yaml = self.source.is_yaml
        trivia, block, takes_plain = "", -1, False
        for line, raw in enumerate(self.source.body, self.source.first_line):
            text = raw.strip()
            if not text or (first := text[0]) in ";#":
                trivia += raw + "\n" if is_yaml else f"  {text.replace('#', ';', 1)}\n"
                continue
            lead = raw[: raw.index(first)] if is_yaml else _usual_indent(text)
            if trivia:
                lead, trivia = trivia + lead, ""
            try:
                if not takes_plain or "{" in text or (first != "%" and text.startswith(_STRUCTURE)):
                    self._read_structure(text, lead, line)
                    block, takes_plain = len(self.blocks) - 1, self.bundle_closed
                    continue
                shape, names = parse_instruction(text)
                regs = tuple(map(number, names))
                for slot, declared in shape.declared:
                    if classes[regs[slot]] is not declared:
                        self._declare(regs[slot], declared, text, slot)
            except InputError as error:
                error.line, error.column = line, (error.column or 1) + raw.index(first)
                raise
            rows.append(Instruction(shape, regs, text, line, len(rows), block))
            leads.append(lead)
        return trivia

    def _declare(self, reg: Reg, declared: RegisterClass, text: str, slot: int) -> None:
        known = self.classes[reg]
        if known and known is not declared:
            operand = find_operands(text)[slot]
            message = f"{operand['name']} already has the class {known.name}."
            raise InputError(message, "syntax", column=operand.start("name") + 1)
        self.classes[reg] = declared

    def _read_structure(self, text: str, lead: str, line: int) -> None:
        """Any line but a plain instruction."""
        code = mask_literals(text).rstrip()
        if code.startswith("bb."):
            self._start_block(code, text, lead, line)
        elif not self.blocks:
            raise InputError("Expected a block label such as `bb.0:`.", "syntax")
        elif code.startswith(("successors:", "liveins:")):
            if self.rows[-1].shape is not LABEL:
                raise InputError("Expected `successors:` and `liveins:` right below the block's label.", "syntax")
            if code.startswith("successors:"):
                self._read_successors(code, line)
            self.rows[-1].text += f"\n{lead}{text}"
        elif code == "}":
            if self.bundle_closed:
                raise InputError("Found `}`, but no bundle is open.", "syntax")
            self.bundle_closed = True
            self.rows[-1].text += f"\n{lead}{text}"
            self.rows[-1].shape = bundle_shape(self.bundle)
        else:
            self._read_bundled(code, text, lead, line)

    def _start_block(self, code: str, text: str, lead: str, line: int) -> None:
        label = _LABEL.match(code)
        if not self.bundle_closed:
            raise InputError("Expected `}` to close the bundle above.", "syntax")
        if not label:
            raise InputError("Expected a block label such as `bb.0:`, alone on its line.", "syntax")
        if self.blocks:
            self.blocks[-1].end = len(self.rows)
        self.blocks.append(Block(int(label[1]), len(self.rows)))
        self._add_row(LABEL, (), text, lead, line)

    def _read_successors(self, code: str, line: int) -> None:
        listed = self.listed_successors.setdefault(len(self.blocks) - 1, ([], line))[0]
        entries = code.removeprefix("successors:")
        for entry in entries.split(",") if entries else ():
            successor = _SUCCESSOR.fullmatch(entry)
            if not successor:
                raise InputError("Expected a block such as `%bb.1`.", "syntax", column=code.rfind(entry) + 1)
            weight = successor[2] or "0"
            listed.append((int(successor[1]), int(weight, 16 if "x" in weight else 10)))

    def _read_bundled(self, code: str, text: str, lead: str, line: int) -> None:
        opens = code.endswith("{") and self.bundle_closed
        shape, names = parse_instruction(code[:-1] if opens else code)
        regs = tuple(self.numbering[name] for name in names)
        for slot, declared in shape.declared:
            self._declare(regs[slot], declared, text, slot)
        if self.bundle_closed:
            self.bundle, self.bundle_closed = [shape], not opens
            self._add_row(shape, () if opens and shape.is_debug else regs, text, lead, line)
        else:
            self.bundle.append(shape)
            self.rows[-1].text += f"\n{lead}{text}"
            self.rows[-1].regs += () if shape.is_debug else regs

    def _add_row(self, shape: Shape, regs: tuple[Reg, ...], text: str, lead: str, line: int) -> None:
        self.rows.append(Instruction(shape, regs, text, line, len(self.rows), len(self.blocks) - 1))
        self.leads.append(lead)

    def _link_blocks(self) -> None:
        places: dict[int, int] = {}
        for place, block in enumerate(self.blocks):
            if places.setdefault(block.number, place) != place:
                raise InputError(f"bb.{block.number} is defined twice.", "syntax", self.rows[block.start].line)

        def find(number: int, line: int) -> int:
            if number not in places:
                raise InputError(f"%bb.{number} is not defined. Is the function cut short?", "syntax", line)
            return places[number]

        for place, block in enumerate(self.blocks):
            code = self.rows[block.start + 1 : block.end]
            naming = [row for row in code if "%bb." in row.text and not row.shape.is_debug]
            named = [(row, find(number, row.line)) for row in naming for number in block_references(row.text)]
            if place in self.listed_successors:
                listed, line = self.listed_successors[place]
                block.successors = [find(number, line) for number, _ in listed]
                block.weights = [weight for _, weight in listed]
            else:
                successors = [successor for row, successor in named if not row.shape.is_phi]
                last = next((row for row in reversed(code) if not row.shape.is_debug), None)
                if place + 1 < len(self.blocks) and not (last and "barrier" in last.shape.traits):
                    successors.append(place + 1)
                block.successors = list(dict.fromkeys(successors))
                block.weights = [0] * len(block.successors)
            for successor in block.successors:
                self.blocks[successor].predecessors.append(place)

    def _registers(self) -> Registers:
        unused = register_classes()["vgpr_32"]  # for one that is listed under a bank, and never mentioned
        classes = [known or unused for known in self.classes]
        unknown = {reg for reg, known in enumerate(self.classes) if not known} if None in self.classes else set()
        for row in self.rows:
            if unknown and not unknown.isdisjoint(row.regs):
                raise self._missing_class(row, next(slot for slot, reg in enumerate(row.regs) if reg in unknown))
            for slot, index in row.shape.indices:
                if index.lanes & ~classes[row.regs[slot]].lanes and self.check_indices:
                    message = f"{classes[row.regs[slot]].name} has no sub-register {index.name}."
                    raise self._error_at(row, slot, InputError(message, "syntax"))
        return Registers(list(self.numbering), classes)

    def _missing_class(self, row: Instruction, slot: int) -> InputError:
        name = find_operands(row.text)[slot]["name"]
        try:
            if name[1:] in self.header.listed:
                find_class(self.header.classes[self.header.listed.index(name[1:])])
        except InputError as error:
            return self._error_at(row, slot, error)
        message = f"{name} has no register class. Write one at its def, as in `{name}:vgpr_32`, or under `registers:`."
        return self._error_at(row, slot, InputError(message, "syntax"))

    def _error_at(self, row: Instruction, slot: int, error: InputError) -> InputError:
        start = find_operands(row.text)[slot].start("name")
        error.line = row.line + row.text.count("\n", 0, start)
        raw = self.source.body[row.line - self.source.first_line]
        indent = len(raw) - len(raw.lstrip()) if error.line == row.line else 0
        error.column = indent + start - row.text.rfind("\n", 0, start)
        return error
