"""Turn the text of one instruction into its shape and its virtual register names."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from rematviz_engine.errors import InputError, suggest
from rematviz_engine.mir.lexing import VIRTUAL_REGISTER, mask_literals
from rematviz_engine.mir.shape import Operand, Shape
from rematviz_engine.target.registers import RegisterClass, physical_register, register_classes, sub_register_indices

MAX_NESTING = 64
GENERIC_CLASSES = {"_", "sgpr", "vgpr", "agpr", "vcc"}
STOP_BEFORE_SCHEDULER = "llc -mcpu=CPU -stop-before=machine-scheduler kernel.ll -o kernel.mir"

_CACHE_SIZE = 50_000
_LONGEST_CACHED = 1_000
_NUMBER = re.compile(r"(?:(?<=[ !])-?|(?<=%bb\.)|(?<=%stack\.))\d+(?=[, ]|$)")
_EXPECTED = {
    "COMMA": "a comma",
    "EQUAL": "`=`",
    "OPCODE": "an opcode",
    "VIRTUAL": "a register",
    "PHYSICAL": "a register",
    "NUMBER": "a number",
    "RPAR": "`)`",
    "RSQB": "`]`",
    "MORETHAN": "`>`",
    "$END": "the end of the line",
}

_shapes: dict[str, Shape] = {}


def parse_instruction(text: str) -> tuple[Shape, list[str]]:
    """Errors carry a column within `text`, and no line."""
    if '"' in text or ";" in text or "/*" in text:
        text = mask_literals(text)
    head = _without_memory_operands(text) if "::" in text else text
    parts = VIRTUAL_REGISTER.split(head)
    key = "%\n".join(parts[::2])
    shape = _shapes.get(key)
    if shape is None:
        # A barrier's mask decides whether it is a boundary, so it is part of the shape.
        coarse_key = key if "SCHED_BARRIER" in key else _NUMBER.sub("0", key)
        shape = _shapes.get(coarse_key) or parse_shape(head)
        if len(_shapes) > _CACHE_SIZE:
            _shapes.clear()
        if len(key) <= _LONGEST_CACHED:
            _shapes[key] = _shapes[coarse_key] = shape
    return shape, parts[1::2]


def _without_memory_operands(text: str) -> str:
    head, _, tail = text.partition("::")
    if tail.count("(") != tail.count(")"):
        raise InputError("Expected `)` to close the memory operand.", "syntax", column=len(text) + 1)
    return head


def parse_shape(head: str) -> Shape:
    _check_nesting(head)
    try:
        shape: Any = _parser().parse(head)
    except UnexpectedInput as error:
        raise _syntax_error(error, head) from None
    if not isinstance(shape, Shape) or len(shape.slots) != len(VIRTUAL_REGISTER.findall(head)):
        raise InputError("Expected a comma before each register operand.", "syntax", column=1)
    return shape


def find_class(name: str, column: int | None = None) -> RegisterClass:
    if name in GENERIC_CLASSES:
        raise InputError(
            "This is GlobalISel's generic MIR: its registers have no class yet, so they have no pressure. "
            f"Stop later, just before the scheduler: {STOP_BEFORE_SCHEDULER}",
            "generic-mir",
            column=column,
        )
    if name not in register_classes():
        hint = suggest(name, register_classes()) or " Only AMDGPU MIR is supported."
        raise InputError(f"Unknown register class {name}.{hint}", "unknown-class", column=column)
    return register_classes()[name]


def _check_nesting(head: str) -> None:
    depth = 0
    for bracket in re.finditer(r"([(\[<{])|[)\]>}]", head):
        depth += 1 if bracket[1] else -1
        if depth > MAX_NESTING:
            raise InputError(f"Brackets nest more than {MAX_NESTING} deep.", "limit", column=bracket.end())


def _syntax_error(error: UnexpectedInput, head: str) -> InputError:
    found, column = "the end of the line", len(head.rstrip()) + 1
    allowed: set[str] = set()
    if isinstance(error, UnexpectedCharacters):
        found, column, allowed = f"`{error.char}`", error.column, error.allowed
    elif isinstance(error, UnexpectedToken):
        allowed = error.accepts or error.expected
        if error.token.type != "$END":
            found, column = f"`{error.token[:40]}`", error.column
    *others, last = dict.fromkeys(text for name, text in _EXPECTED.items() if name in allowed) or ["an operand"]
    expected = f"{', '.join(others)} or {last}" if others else last
    return InputError(f"Expected {expected}, found {found}.", "syntax", column=column)


_Register = tuple[frozenset[str], Token, Token | None, Token | None]


def _operand(number: int, before_equals: bool, register: _Register) -> Operand:
    flags, name, index_token, class_token = register
    is_def = before_equals or "def" in flags or "implicit-def" in flags
    if name.type == "PHYSICAL":
        physical = name.removeprefix("$") if name != "_" else "noreg"
        if physical != "noreg" and physical_register(physical) is None:
            message = f"{name} is not an AMDGPU register. Only AMDGPU MIR is supported."
            raise InputError(message, "unknown-register", column=name.column)
        return Operand(number, is_def, flags, physical)
    index = None
    if index_token:
        index = sub_register_indices().get(index_token[1:])
        if index is None:
            hint = suggest(index_token[1:], sub_register_indices())
            raise InputError(f"Unknown sub-register {index_token[1:]}.{hint}", "syntax", column=index_token.column)
    register_class = find_class(class_token[1:].strip(), class_token.column) if class_token else None
    return Operand(number, is_def, flags, None, index, register_class)


class _ShapeBuilder(Transformer[Token, Shape]):
    def instruction(self, children: list[Any]) -> Shape:
        defs, flags, opcode, rest = children[0] or [], children[1], str(children[2]), children[3] or []
        operands = [
            _operand(number, number < len(defs), operand)
            for number, operand in enumerate(defs + rest)
            if isinstance(operand, tuple)
        ]
        is_full_barrier = opcode == "SCHED_BARRIER" and rest[:1] in (["0"], ["0x0"])
        operands = [operand for operand in operands if operand.physical != "noreg"]
        return Shape(opcode, flags, operands, is_full_barrier=is_full_barrier)

    def cfi_instruction(self, children: list[Any]) -> Shape:
        return Shape("CFI_INSTRUCTION")

    def register(self, children: list[Any]) -> _Register:
        return children[0], children[1], children[2], children[3]

    def flags(self, children: list[Token]) -> frozenset[str]:
        return frozenset(map(str, children))

    def other(self, children: list[Token]) -> str:
        return " ".join(children)

    register_flags = flags
    defs = operands = list


@cache
def _parser() -> Lark:
    grammar = (files(__package__) / "grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, start="instruction", parser="lalr", transformer=_ShapeBuilder())
