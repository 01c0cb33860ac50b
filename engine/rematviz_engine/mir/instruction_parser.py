"""Turn one instruction's text into its shape and its virtual register names (LLVM's `MIParser`)."""

import os
import re
import zlib
from contextlib import suppress
from functools import cache, partial
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken
from lark import __version__ as lark_version

from rematviz_engine.errors import InputError, suggest
from rematviz_engine.mir.lexing import VIRTUAL_REGISTER, mask_literals
from rematviz_engine.mir.machine_function import Operand, Shape
from rematviz_engine.target.registers import (
    RegisterClass,
    SubRegIndex,
    physical_register,
    register_classes,
    sub_register_indices,
)

MAX_NESTING = 64
GENERIC_CLASSES = {"_", "sgpr", "vgpr", "agpr", "vcc"}
STOP_BEFORE_SCHEDULER = "llc -mcpu=CPU -stop-before=machine-scheduler kernel.ll -o kernel.mir"

_CACHE_SIZE = 50_000
_LONGEST_CACHED = 1_000
_LONGEST_QUOTED = 40  # characters of a token, in a message
_NO_REGISTER = "noreg"
_BRACKET = re.compile(r"(?P<opening>[(\[<{])|[)\]>}]")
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
    """Errors carry a column within `text`, and no line.

    This runs for every line, so it returns a bare pair, and the grammar sees only new shapes.
    """
    if '"' in text or ";" in text or "/*" in text:
        text = mask_literals(text)
    head = _without_memory_operands(text) if "::" in text else text
    parts = VIRTUAL_REGISTER.split(head)  # text and register names in turn
    key = "%\n".join(parts[::2])
    shape = _shapes.get(key) or _learn_shape(key, head)
    return shape, parts[1::2]


def _learn_shape(key: str, head: str) -> Shape:
    """Instructions that differ only in their numbers share a shape."""
    # A barrier's mask decides whether it is a boundary, so it is part of the shape.
    coarse_key = key if "SCHED_BARRIER" in key else _NUMBER.sub("0", key)
    shape = _shapes.get(coarse_key) or parse_shape(head)
    if len(_shapes) > _CACHE_SIZE:
        _shapes.clear()
    if len(key) <= _LONGEST_CACHED:
        _shapes[key] = shape
        _shapes[coarse_key] = shape
    return shape


def _without_memory_operands(text: str) -> str:
    head, _, tail = text.partition("::")
    if tail.count("(") != tail.count(")"):
        message = "Expected `)` to close the memory operand."
        raise InputError(message, "syntax", column=len(text) + 1)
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
            "This is GlobalISel's generic MIR: its registers have no class yet, "
            "so they have no pressure. "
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
    for bracket in _BRACKET.finditer(head):
        depth += 1 if bracket["opening"] else -1
        if depth > MAX_NESTING:
            message = f"Brackets nest more than {MAX_NESTING} deep."
            raise InputError(message, "limit", column=bracket.end())


def _syntax_error(error: UnexpectedInput, head: str) -> InputError:
    found = "the end of the line"
    column = len(head.rstrip()) + 1
    allowed: set[str] = set()
    if isinstance(error, UnexpectedCharacters):
        allowed = error.allowed
        found = f"`{error.char}`"
        column = error.column
    elif isinstance(error, UnexpectedToken):
        allowed = error.accepts or error.expected
        if error.token.type != "$END":
            found = f"`{error.token[:_LONGEST_QUOTED]}`"
            column = error.column
    return InputError(f"Expected {_describe(allowed)}, found {found}.", "syntax", column=column)


def _describe(terminals: set[str]) -> str:
    phrases = dict.fromkeys(phrase for name, phrase in _EXPECTED.items() if name in terminals)
    if not phrases:
        return "an operand"
    *others, last = phrases
    return f"{', '.join(others)} or {last}" if others else last


class _WrittenRegister(NamedTuple):
    flags: frozenset[str]
    name: Token
    sub_register: Token | None
    register_class: Token | None


def _operand(number: int, before_equals: bool, written: _WrittenRegister) -> Operand:
    flags = written.flags
    is_def = before_equals or "def" in flags or "implicit-def" in flags
    if written.name.type == "PHYSICAL":
        return Operand(number, is_def, flags, physical=_physical_name(written.name))
    index = _find_index(written.sub_register) if written.sub_register else None
    register_class = None
    if token := written.register_class:
        register_class = find_class(token.removeprefix(":").strip(), token.column)
    return Operand(number, is_def, flags, index=index, register_class=register_class)


def _physical_name(token: Token) -> str:
    name = _NO_REGISTER if token == "_" else token.removeprefix("$")
    if name != _NO_REGISTER and physical_register(name) is None:
        message = f"{token} is not an AMDGPU register. Only AMDGPU MIR is supported."
        raise InputError(message, "unknown-register", column=token.column)
    return name


def _find_index(token: Token) -> SubRegIndex:
    name = token.removeprefix(".")
    if name not in sub_register_indices():
        hint = suggest(name, sub_register_indices())
        raise InputError(f"Unknown sub-register {name}.{hint}", "syntax", column=token.column)
    return sub_register_indices()[name]


class _ShapeBuilder(Transformer[Token, Shape]):
    """One method for each rule of `grammar.lark`."""

    def instruction(self, children: list[Any]) -> Shape:
        defs, flags, opcode, others = children
        defs = defs or []
        others = others or []
        operands = [
            _operand(number, number < len(defs), written)
            for number, written in enumerate(defs + others)
            if isinstance(written, _WrittenRegister)
        ]
        operands = [operand for operand in operands if operand.physical != _NO_REGISTER]
        has_zero_mask = bool(others) and others[0] in ("0", "0x0")
        is_full_barrier = opcode == "SCHED_BARRIER" and has_zero_mask
        return Shape(str(opcode), flags, operands, is_full_barrier=is_full_barrier)

    def cfi_instruction(self, children: list[Any]) -> Shape:
        return Shape("CFI_INSTRUCTION")

    def register(self, children: list[Any]) -> _WrittenRegister:
        flags, name, sub_register, register_class, *_ties_and_types = children
        return _WrittenRegister(flags, name, sub_register, register_class)

    def flags(self, children: list[Token]) -> frozenset[str]:
        return frozenset(map(str, children))

    def other(self, children: list[Token]) -> str:
        return " ".join(children)

    register_flags = flags
    defs = list
    operands = list


@cache
def _parser() -> Lark:
    """Its tables take longer to build than a small kernel to analyse, so they are kept beside the bytecode."""
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    build = partial(Lark, grammar, start="instruction", parser="lalr", transformer=_ShapeBuilder())
    kept = f"{cache_from_source(__file__)}.{zlib.crc32((grammar + lark_version).encode())}.tables"
    if os.path.exists(kept):
        return build(cache=kept)
    draft = f"{kept}.{os.getpid()}"  # Workers start together.
    parser = build(cache=draft)
    with suppress(OSError):
        os.replace(draft, kept)
    return parser
