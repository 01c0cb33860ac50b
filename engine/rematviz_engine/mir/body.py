"""Parse a function's body into rows, blocks and registers."""

import re

from msgspec import Struct

from rematviz_engine.errors import InputError
from rematviz_engine.mir.header import Declarations, Header, read_header
from rematviz_engine.mir.instruction_parser import find_class, parse_instruction
from rematviz_engine.mir.lexing import block_references, find_operands, mask_literals
from rematviz_engine.mir.machine_function import (
    LABEL,
    Block,
    Function,
    Instruction,
    Layout,
    Reg,
    Registers,
    Shape,
    bundle_shape,
)
from rematviz_engine.mir.source import FunctionSource
from rematviz_engine.target.registers import RegisterClass, register_classes

# Give virtual registers their numbers: in order of first mention, as LLVM's parser does.


class Numbering(dict[str, Reg]):
    """By name. Looking up a new name numbers it, so a known one costs only a `dict` look-up."""

    def __init__(self, header: Header) -> None:
        """LLVM numbers the registers that the header names before it reads the body."""
        self.classes: list[RegisterClass | None] = []  # by register; None until one is written
        self._declare(header.declarations)
        for name in header.live_ins:
            self._mention(name)

    def __missing__(self, name: str) -> Reg:
        reg = Reg(len(self))
        self[name] = reg
        self.classes.append(None)
        return reg

    def _mention(self, name: str) -> Reg:
        return self[name]

    def _declare(self, declarations: Declarations) -> None:
        classes = self.classes
        declared = map(register_classes().get, declarations.classes)
        entries = zip(declarations.ids, declared, declarations.preferred, strict=True)
        for name, register_class, preferred in entries:
            if name in self:
                classes[self[name]] = register_class
            else:  # as `__missing__`, without a call for each of 200,000 entries
                self[name] = len(classes)  # type: ignore[assignment]
                classes.append(register_class)
            if preferred:
                self._mention(preferred)


# The edges between a function's blocks: as listed under `successors:`, or else guessed.

_SUCCESSOR = re.compile(
    r" *%bb\.(?P<number>\d{1,9})(?:\.[\w.$-]*)?"
    r"(?: *\((?P<weight>0x[0-9a-fA-F]{1,8}|\d{1,10})\))? *"
)


class SuccessorList(Struct):
    """What the `successors:` lines of one block say."""

    line: int  # of the first
    numbers: list[int] = []
    weights: list[int] = []

    def read(self, code: str) -> None:
        entries = code.removeprefix("successors:")
        if not entries:
            return
        for entry in entries.split(","):
            successor = _SUCCESSOR.fullmatch(entry)
            if not successor:
                column = code.rfind(entry) + 1
                raise InputError("Expected a block such as `%bb.1`.", "syntax", column=column)
            weight = successor["weight"] or "0"
            self.numbers.append(int(successor["number"]))
            self.weights.append(int(weight, 16) if "x" in weight else int(weight))


class _Places:
    """Each block's place in the layout, by its number."""

    def __init__(self, blocks: list[Block], rows: list[Instruction]) -> None:
        self._places: dict[int, int] = {}
        for place, block in enumerate(blocks):
            if block.number in self._places:
                message = f"bb.{block.number} is defined twice."
                raise InputError(message, "syntax", rows[block.start].line)
            self._places[block.number] = place

    def find(self, number: int, line: int) -> int:
        if number not in self._places:
            message = f"%bb.{number} is not defined. Is the function cut short?"
            raise InputError(message, "syntax", line)
        return self._places[number]


def link_blocks(
    blocks: list[Block], rows: list[Instruction], lists: dict[int, SuccessorList]
) -> None:
    """Fill in successors, weights and predecessors. `lists` is by place in the layout."""
    places = _Places(blocks, rows)
    for place, block in enumerate(blocks):
        code = rows[block.start + 1 : block.end]
        targets = _branch_targets(code, places)
        if listed := lists.get(place):
            block.successors = [places.find(number, listed.line) for number in listed.numbers]
            block.weights = listed.weights
        else:  # as LLVM's `guessSuccessors`
            if place + 1 < len(blocks) and _falls_through(code):
                targets.append(place + 1)
            block.successors = list(dict.fromkeys(targets))
            block.weights = [0] * len(block.successors)
        for successor in block.successors:
            blocks[successor].predecessors.append(place)


def _branch_targets(code: list[Instruction], places: _Places) -> list[int]:
    """The blocks that a PHI names are no targets, but they too must exist."""
    targets = []
    for row in code:
        if "%bb." in row.text and not row.shape.is_debug:
            named = [places.find(number, row.line) for number in block_references(row.text)]
            if not row.shape.is_phi:
                targets += named
    return targets


def _falls_through(code: list[Instruction]) -> bool:
    for row in reversed(code):
        if not row.shape.is_debug:
            return "barrier" not in row.shape.traits
    return True


_LABEL = re.compile(r"bb\.(?P<number>\d{1,9})(?:\.[^%=]*?)? *(?:\(.*\))? *: *$")
_BLOCK_LISTS = ("successors:", "liveins:")
_STRUCTURE = ("bb.", *_BLOCK_LISTS, "}")
_COMMENT_MARKS = ";#"
_LABEL_INDENT = "  "
_INSTRUCTION_INDENT = "    "


def parse_function(source: FunctionSource, *, check_indices: bool = True) -> Function:
    """A compiler's broken output is read without `check_indices`, for the checker to explain."""
    return _BodyParser(source, check_indices).parse()


def _usual_indent(text: str) -> str:
    return _LABEL_INDENT if text.startswith("bb.") else _INSTRUCTION_INDENT


def _as_mir_comment(text: str) -> str:
    return _LABEL_INDENT + text.replace("#", ";", 1)


class _BodyParser:
    """A line's `text` is stripped; its `code` also lacks comments; its `lead` precedes the text."""

    def __init__(self, source: FunctionSource, check_indices: bool) -> None:
        self.check_indices = check_indices
        self.source = source
        self.header = read_header(source)
        self.numbering = Numbering(self.header)
        self.classes = self.numbering.classes
        self.rows: list[Instruction] = []
        self.leads: list[str] = []
        self.blocks: list[Block] = []
        self.successor_lists: dict[int, SuccessorList] = {}
        self.open_bundle: list[Shape] = []  # its members so far; empty outside a bundle

    def parse(self) -> Function:
        source = self.source
        trailing = self._read_lines()
        if self.open_bundle:
            raise InputError("Expected `}` to close this bundle.", "syntax", self.rows[-1].line)
        if not self.blocks:
            message = "The body is empty. Expected a block label such as `bb.0:`."
            raise InputError(message, "syntax", source.first_line)
        self.blocks[-1].end = len(self.rows)
        link_blocks(self.blocks, self.rows, self.successor_lists)
        return Function(
            name=source.name,
            rows=self.rows,
            blocks=self.blocks,
            registers=self._checked_registers(),
            layout=Layout(source.head, self.leads, trailing + source.tail),
            info=self.header.info,
        )

    def _read_lines(self) -> str:
        """Returns the blank and comment lines below the last row.

        For speed, a plain instruction is read right here: `_read_line` would make the same row.
        """
        rows = self.rows
        classes = self.classes
        number = self.numbering.__getitem__
        is_yaml = self.source.is_yaml
        comments = ""
        block = -1
        expects_plain = False
        for line, raw in enumerate(self.source.body, self.source.first_line):
            text = raw.strip()
            if not text or (first := text[0]) in _COMMENT_MARKS:
                comments += (raw if is_yaml else _as_mir_comment(text)) + "\n"
                continue
            lead = raw[: raw.index(first)] if is_yaml else _usual_indent(text)
            if comments:
                lead = comments + lead
                comments = ""
            is_structure = "{" in text or (first != "%" and text.startswith(_STRUCTURE))
            try:
                if is_structure or not expects_plain:
                    self._read_line(text, lead, line)
                    block = len(self.blocks) - 1
                    expects_plain = not self.open_bundle
                    continue
                shape, names = parse_instruction(text)
                regs = tuple(map(number, names))
                for slot, declared in shape.declared:
                    if classes[regs[slot]] is not declared:
                        self._declare(regs[slot], declared, text, slot)
            except InputError as error:
                error.line = line
                error.column = (error.column or 1) + raw.index(first)
                raise
            rows.append(Instruction(shape, regs, text, line, len(rows), block))
            self.leads.append(lead)
        return comments

    def _read_line(self, text: str, lead: str, line: int) -> None:
        code = mask_literals(text).rstrip()
        if code.startswith("bb."):
            self._start_block(code, text, lead, line)
        elif not self.blocks:
            raise InputError("Expected a block label such as `bb.0:`.", "syntax")
        elif code.startswith(_BLOCK_LISTS):
            self._read_block_list(code, line)
            self._extend_row(text, lead)
        elif code == "}":
            self._close_bundle()
            self._extend_row(text, lead)
        elif self.open_bundle:
            self._read_bundle_member(code, text)
            self._extend_row(text, lead)
        else:
            self._start_instruction(code, text, lead, line)

    def _start_block(self, code: str, text: str, lead: str, line: int) -> None:
        if self.open_bundle:
            raise InputError("Expected `}` to close the bundle above.", "syntax")
        label = _LABEL.match(code)
        if not label:
            raise InputError("Expected a block label such as `bb.0:`, alone on its line.", "syntax")
        if self.blocks:
            self.blocks[-1].end = len(self.rows)
        self.blocks.append(Block(int(label["number"]), start=len(self.rows)))
        self._add_row(LABEL, (), text, lead, line)

    def _read_block_list(self, code: str, line: int) -> None:
        if self.rows[-1].shape is not LABEL:
            message = "Expected `successors:` and `liveins:` right below the block's label."
            raise InputError(message, "syntax")
        if code.startswith("successors:"):
            place = len(self.blocks) - 1
            self.successor_lists.setdefault(place, SuccessorList(line)).read(code)

    def _start_instruction(self, code: str, text: str, lead: str, line: int) -> None:
        shape, regs = self._read_instruction(code.removesuffix("{"), text)
        if code.endswith("{"):
            self.open_bundle = [shape]
            if shape.is_debug:
                regs = ()  # It has no slots in the bundle.
        self._add_row(shape, regs, text, lead, line)

    def _read_bundle_member(self, code: str, text: str) -> None:
        shape, regs = self._read_instruction(code, text)
        self.open_bundle.append(shape)
        if not shape.is_debug:
            self.rows[-1].regs += regs

    def _close_bundle(self) -> None:
        if not self.open_bundle:
            raise InputError("Found `}`, but no bundle is open.", "syntax")
        self.rows[-1].shape = bundle_shape(self.open_bundle)
        self.open_bundle = []

    def _read_instruction(self, code: str, text: str) -> tuple[Shape, tuple[Reg, ...]]:
        shape, names = parse_instruction(code)
        regs = tuple(self.numbering[name] for name in names)
        for slot, declared in shape.declared:
            self._declare(regs[slot], declared, text, slot)
        return shape, regs

    def _declare(self, reg: Reg, declared: RegisterClass, text: str, slot: int) -> None:
        known = self.classes[reg]
        if known and known is not declared:
            operand = find_operands(text)[slot]
            message = f"{operand['name']} already has the class {known.name}."
            raise InputError(message, "syntax", column=operand.start("name") + 1)
        self.classes[reg] = declared

    def _add_row(
        self, shape: Shape, regs: tuple[Reg, ...], text: str, lead: str, line: int
    ) -> None:
        position = len(self.rows)
        block = len(self.blocks) - 1
        self.rows.append(Instruction(shape, regs, text, line, position, block))
        self.leads.append(lead)

    def _extend_row(self, text: str, lead: str) -> None:
        """A label with its lists is one row, and so is a bundle."""
        self.rows[-1].text += f"\n{lead}{text}"

    def _checked_registers(self) -> Registers:
        placeholder = register_classes()["vgpr_32"]  # for one that no instruction mentions
        classes = [known or placeholder for known in self.classes]
        classless = self._classless_registers()
        for row in self.rows:
            if classless and not classless.isdisjoint(row.regs):
                raise self._missing_class(row, classless)
            for slot, index in row.shape.indices:
                register_class = classes[row.regs[slot]]
                if index.lanes & ~register_class.lanes and self.check_indices:
                    message = f"{register_class.name} has no sub-register {index.name}."
                    raise self._error_at(row, slot, InputError(message, "syntax"))
        return Registers(list(self.numbering), classes)

    def _classless_registers(self) -> set[Reg]:
        if all(self.classes):  # the usual case, and much quicker to tell
            return set()
        return {Reg(number) for number, known in enumerate(self.classes) if not known}

    def _missing_class(self, row: Instruction, classless: set[Reg]) -> InputError:
        slot = next(slot for slot, reg in enumerate(row.regs) if reg in classless)
        spelled = find_operands(row.text)[slot]["name"]
        name = spelled.removeprefix("%")
        declarations = self.header.declarations
        if name in declarations.ids:
            try:
                find_class(declarations.classes[declarations.ids.index(name)])
            except InputError as error:
                return self._error_at(row, slot, error)
        advice = f"Write one at its def, as in `{spelled}:vgpr_32`, or under `registers:`."
        message = f"{spelled} has no register class. {advice}"
        return self._error_at(row, slot, InputError(message, "syntax"))

    def _error_at(self, row: Instruction, slot: int, error: InputError) -> InputError:
        start = find_operands(row.text)[slot].start("name")
        error.line = row.line + row.text.count("\n", 0, start)
        error.column = start - row.text.rfind("\n", 0, start)
        if error.line == row.line:  # A row's text lacks the indentation of its first line only.
            raw = self.source.body[row.line - self.source.first_line]
            error.column += len(raw) - len(raw.lstrip())
        return error
