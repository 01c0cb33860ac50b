"""Read a function's registers, spills, scratch and occupancy from assembly, or strip assembly."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rematviz_engine.target.pressure import AGPR_ALIGNMENT, round_up
from rematviz_engine.target.processors import GFX8, GFX10
from rematviz_engine.target.subtarget import Subtarget

_SYMBOL = r'"[^"\n]*"|[A-Za-z_.$][\w.$]*'
_ASSIGNMENT = re.compile(rf"\n\s*\.set ({_SYMBOL}), ([^\n]+)")
_SYMBOL_OR_CALL = re.compile(rf"(?<![\w.$])({_SYMBOL})(\(?)")
_LONGEST = 100_000
_BITS = 64
# LLVM prints brackets round every operation, so that Python's precedence does no harm.
_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: lambda left, right: left * right % 2**_BITS,
    ast.Div: operator.floordiv,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.LShift: lambda value, by: value << min(by, _BITS),
    ast.RShift: operator.rshift,
}


class UnknownValueError(Exception):
    """The expression has a symbol or an operation that the assembly does not explain."""


class Symbols:
    """An assembly's `.set` directives. A figure that hangs on a callee's is an expression of them."""

    def __init__(self, assembly: str) -> None:
        self._assembly = assembly
        self._values: dict[str, int] = {}

    @cached_property
    def _expressions(self) -> dict[str, str]:
        return {name.strip('"'): value for name, value in _ASSIGNMENT.findall(self._assembly)}

    def of_function(self, function: str, figure: str, subtarget: Subtarget) -> int:
        """The symbol of a function that is private, or from LLVM 24 on of any, starts with `.L`."""
        name = f"{function}.{figure}"
        return self._value(name if name in self._expressions else f".L{name}", subtarget)

    def first_term(self, function: str, figure: str) -> int | None:
        """What the function's own code needs. Its callees' symbols follow."""
        name = f"{function}.{figure}"
        expression = self._expressions.get(name) or self._expressions.get(f".L{name}", "")
        found = re.match(r"(?:max)?\(*(\d{1,10})", expression)
        return int(found[1]) if found else None

    def evaluate(self, expression: str, subtarget: Subtarget) -> int:
        def in_python(found: re.Match[str]) -> str:
            name, bracket = found.groups()
            return f"{name}_(" if bracket else str(self._value(name.strip('"'), subtarget))

        try:
            python = _SYMBOL_OR_CALL.sub(in_python, expression[:_LONGEST]).strip()
            return _evaluate(ast.parse(python, mode="eval").body, subtarget)
        except (SyntaxError, RecursionError, ValueError, ZeroDivisionError, MemoryError):
            raise UnknownValueError(expression[:80]) from None

    def _value(self, name: str, subtarget: Subtarget) -> int:
        if name not in self._expressions:
            raise UnknownValueError(name[:80])
        if name not in self._values:
            self._values[name] = self.evaluate(self._expressions[name], subtarget)
        return self._values[name]


def _evaluate(node: ast.expr, subtarget: Subtarget) -> int:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.BinOp(op=op) if type(op) in _OPERATORS:
            operate = _OPERATORS[type(op)]
            return operate(_evaluate(node.left, subtarget), _evaluate(node.right, subtarget))
        case ast.UnaryOp(op=ast.Invert()):
            return ~_evaluate(node.operand, subtarget)
        case ast.Call(func=ast.Name(id=name)):
            arguments = [_evaluate(each, subtarget) for each in node.args]
            return _call(name.removesuffix("_"), arguments, subtarget)
    raise UnknownValueError(ast.unparse(node)[:80])


def _call(name: str, arguments: list[int], subtarget: Subtarget) -> int:
    """The functions of `AMDGPUMCExpr`."""
    match name, arguments:
        case "max", _:
            return max(arguments)
        case "or", _:
            return int(any(arguments))
        case "alignto", [value, granule]:
            return round_up(value, granule)
        case "totalnumvgprs", [agprs, vgprs]:
            is_packed = subtarget.processor.unified and agprs
            return round_up(vgprs, AGPR_ALIGNMENT) + agprs if is_packed else max(vgprs, agprs)
        case "extrasgprs", [vcc, flat_scratch, xnack]:
            return _extra_sgprs(subtarget, vcc=vcc, flat_scratch=flat_scratch, xnack=xnack)
        case "occupancy", [_, _, _, _, most, sgprs, vgprs] | [_, _, _, most, _, _, _, sgprs, vgprs]:
            # The other arguments describe the processor. LLVM 24 has the longer form.
            with_sgprs = subtarget.occupancy_with_sgprs(sgprs)
            return min(most, with_sgprs, subtarget.occupancy_with_vgprs(vgprs))
    raise UnknownValueError(name[:80])


def _extra_sgprs(subtarget: Subtarget, *, vcc: int, flat_scratch: int, xnack: int = 0) -> int:
    """VCC, XNACK_MASK and FLAT_SCRATCH lie above the numbered SGPRs, so the highest in use decides."""
    processor = subtarget.processor
    if processor.generation < GFX10:
        always_has_scratch = processor.name.startswith(("gfx94", "gfx95"))
        if flat_scratch or always_has_scratch:
            return 6 if processor.generation >= GFX8 else 4
        if xnack and processor.generation >= GFX8:
            return 4
    return 2 if vcc else 0


_BEGIN = re.compile(r"; -- Begin function ([^\n]+)")
_END = "; -- End function"
_FIGURE = re.compile(r"\n; (\w+): ([^\n]+)")
_SPILLS_IN_CONFIG = re.compile(
    r"\.long\s+4\n\s*\.long\s+(\d{1,9})\n\s*\.long\s+8\n\s*\.long\s+(\d{1,9})\n"
)
_KERNEL_FIELD = re.compile(r"\n    \.(name|[sv]gpr_spill_count|uses_dynamic_stack): +([^\n]+)")
_SPILLED_BYTES = re.compile(r"; (\d{1,4})-byte (?:Folded )?Spill")
# A return goes through s[30:31].
_CALL = re.compile(r"\ts_(swap_?pc|call)_|\ts_set_?pc_\w+ (?!s\[30:31\])")
_REFERENCE = re.compile(r'[ ,]("[^"\n]+"|[\w.$]+)@(?:gotpc)?rel')
_DEFINITION = re.compile(
    r'\n(?:("[^"\n]+"|[\w.$]+)(?::| = )|\s*\.(?:set|comm|amdgpu_lds)\s+("[^"\n]+"|[\w.$]+))'
)
_BYTES_PER_REGISTER = 4
_LDS_BYTES = re.compile(r"\d{1,10}")


class Spills(NamedTuple):
    sgprs: int | None
    vgprs: int | None


class WidestCallee(NamedTuple):
    name: str
    vgprs: int
    through: str | None  # the callee that the function itself names; None for a pointer


@dataclass(frozen=True, slots=True, kw_only=True)
class Assembled:
    """Callees and inline asm are included."""

    compiler: str
    occupancy: int | None  # Only a kernel has one.
    vgprs: int
    agprs: int
    sgprs: int
    scratch_bytes: int
    lds_bytes: int
    spills: Spills
    has_dynamic_stack: bool
    code: str
    spilling_callees: Sequence[str] = ()
    command: str = ""
    frame_bytes: int | None = None  # its own share of the scratch, where the assembly says
    widest_callee: WidestCallee | None = None  # one that has as many VGPRs as the function is given


class _Section(NamedTuple):
    above: str  # from the previous function's end
    code: str
    figures: dict[str, str]


class Assembly:
    def __init__(self, compiler: str, text: str) -> None:
        self.compiler = compiler
        self.text = text
        self._symbols = Symbols(text)

    @cached_property
    def _sections(self) -> dict[str, _Section]:
        above, *named = _BEGIN.split(self.text)
        sections = {}
        for name, rest in zip(named[::2], named[1::2], strict=True):
            code, _, below = rest.partition(_END)
            sections[name.strip()] = _Section(above, code, dict(_FIGURE.findall(below)))
            above = below
        return sections

    @cached_property
    def _kernel_metadata(self) -> dict[str, dict[str, str]]:
        """By pattern, as the YAML loader is far slower on a module with many kernels."""
        kernels = {}
        for entry in self.text.partition("\namdhsa.kernels:")[2].split("\n  - "):
            kernel = dict(_KERNEL_FIELD.findall(f"\n    {entry}"))
            if "name" in kernel:
                kernels[kernel["name"].removeprefix("!str ").strip("'")] = kernel
        return kernels

    @property
    def functions(self) -> list[str]:
        return list(self._sections)

    @cached_property
    def _defined(self) -> set[str]:
        return {(label or symbol).strip('"') for label, symbol in _DEFINITION.findall(self.text)}

    def states_figures_of(self, function: str) -> bool:
        """In comments, which a compiler can be told to leave out."""
        return function in self._sections and "NumVgprs" in self._sections[function].figures

    def code_of(self, function: str) -> str:
        return self._sections[function].code

    def _reached_from(self, function: str) -> list[str]:
        """The symbols that its calls may lead to, at any depth."""
        reached = [function]
        for name in reached:
            section = self._sections.get(name)
            if section and _CALL.search(section.code):
                named = (symbol.strip('"') for symbol in _REFERENCE.findall(section.code))
                reached += (symbol for symbol in dict.fromkeys(named) if symbol not in reached)
        return reached[1:]

    def undefined_callees(self, function: str) -> list[str]:
        return sorted(name for name in self._reached_from(function) if name not in self._defined)

    def _spilling_callees(self, function: str, subtarget: Subtarget) -> list[str]:
        """A call through a pointer may lead to any function."""
        sections = self._sections
        callees = [name for name in self._reached_from(function) if name in sections]
        with suppress(UnknownValueError):
            if self._symbols.of_function(function, "has_indirect_call", subtarget):
                callees = [name for name in sections if "Occupancy" not in sections[name].figures]
        others = (name for name in callees if name != function)
        return [name for name in others if _SPILLED_BYTES.search(sections[name].code)]

    def _widest_callee(
        self, function: str, vgprs: int, subtarget: Subtarget
    ) -> WidestCallee | None:
        sections = self._sections
        if not _CALL.search(sections[function].code):
            return None

        def has_as_many(name: str) -> bool:
            if name == function or not self.states_figures_of(name):
                return False
            figures = sections[name].figures
            own = self._symbols.first_term(name, "num_vgpr")
            return "Occupancy" not in figures and str(own or figures["NumVgprs"]) == str(vgprs)

        for symbol in dict.fromkeys(_REFERENCE.findall(sections[function].code)):
            direct = symbol.strip('"')
            if found := next(filter(has_as_many, [direct, *self._reached_from(direct)]), None):
                return WidestCallee(found, vgprs, direct)
        with suppress(UnknownValueError):
            if self._symbols.of_function(function, "has_indirect_call", subtarget):
                found = next(filter(has_as_many, sections), None)
                return WidestCallee(found, vgprs, None) if found else None
        return None

    def read(self, function: str, subtarget: Subtarget) -> Assembled:
        """Raises `UnknownValueError` unless the assembly has all of the function's figures."""
        section = self._sections.get(function)
        if section is None or not {"NumVgprs", "ScratchSize"} <= section.figures.keys():
            raise UnknownValueError("its register counts")

        def figure(*names: str) -> int:
            written = (section.figures[name] for name in names if name in section.figures)
            return self._symbols.evaluate(next(written, "0"), subtarget)

        if "Occupancy" in section.figures and not figure("Occupancy"):
            return self._read_symbols(function, section, subtarget)
        metadata = self._kernel_metadata.get(function, {})
        lds_bytes = _LDS_BYTES.match(section.figures.get("LDSByteSize", ""))
        occupancy = figure("Occupancy") or None
        return Assembled(
            compiler=self.compiler,
            occupancy=occupancy,
            vgprs=figure("NumVgprs"),
            agprs=figure("NumAgprs"),
            sgprs=figure("TotalNumSgprs", "NumSgprs"),  # LLVM 19 has the second name.
            scratch_bytes=figure("ScratchSize"),
            lds_bytes=int(lds_bytes[0]) if lds_bytes else 0,
            spills=_kernel_spills(metadata, section) if occupancy else _counted_spills(section),
            spilling_callees=self._spilling_callees(function, subtarget),
            has_dynamic_stack=metadata.get("uses_dynamic_stack") == "true",
            code=section.code,
            frame_bytes=self._symbols.first_term(function, "private_seg_size"),
            widest_callee=self._widest_callee(function, figure("NumVgprs"), subtarget),
        )

    def _read_symbols(self, function: str, section: _Section, subtarget: Subtarget) -> Assembled:
        """A test's MIR may set `isEntryFunction` on a function that is no kernel. Its comments then hold zeros."""

        def symbol(figure: str) -> int:
            return self._symbols.of_function(function, figure, subtarget)

        vcc = symbol("uses_vcc")
        extra_sgprs = _extra_sgprs(subtarget, vcc=vcc, flat_scratch=symbol("uses_flat_scratch"))
        return Assembled(
            compiler=self.compiler,
            occupancy=None,
            vgprs=symbol("num_vgpr"),
            agprs=symbol("num_agpr"),
            sgprs=symbol("numbered_sgpr") + extra_sgprs,
            scratch_bytes=symbol("private_seg_size"),
            lds_bytes=0,
            spills=_counted_spills(section),
            has_dynamic_stack=False,
            code=section.code,
        )


def _kernel_spills(metadata: dict[str, str], section: _Section) -> Spills:
    """HSA has them in the metadata, Mesa in a section above the function, and PAL nowhere."""
    counts = [metadata.get(f"{bank}_spill_count", "") for bank in ("sgpr", "vgpr")]
    if all(re.fullmatch(r"[0-9]{1,9}", count) for count in counts):
        return Spills(*map(int, counts))
    found = _SPILLS_IN_CONFIG.search(section.above.rpartition(".AMDGPU.config")[2])
    return Spills(int(found[1]), int(found[2])) if found else _counted_spills(section)


def _counted_spills(section: _Section) -> Spills:
    """By the comment on each store, as LLVM counts a kernel's. An SGPR goes to a lane, with no comment."""
    return Spills(None, sum(map(int, _SPILLED_BYTES.findall(section.code))) // _BYTES_PER_REGISTER)


_SOURCE_IN_ASSEMBLY = re.compile(r'(?m)^(\t\.file\t\d+ .*?) source "(?:[^"\\\n]|\\.)*+"')
_SOURCE_IN_IR = re.compile(r'(!DIFile\([^\n]*?), source: "[^"\n]*"')
_SECTION = re.compile(r"\t\.(section|text|data|bss|amdgpu_metadata)\b")
_DEBUG_SECTION = re.compile(r"\t\.section\t\.debug_")
_DEBUG_DIRECTIVE = re.compile(r"\t\.(loc\t|file\t\d|cfi_)")
_IDENT = "\t.ident\t"


def without_source_text(code: str) -> str:
    """Of assembly, or of MIR with its IR. The user's own build would not embed it."""
    return _SOURCE_IN_IR.sub(r"\1", _SOURCE_IN_ASSEMBLY.sub(r"\1", code))


def without_debug_information(assembly: str) -> str:
    """Ours, which the user's own build would not have."""
    kept = []
    is_in_debug_section = False
    for line in assembly.split("\n"):
        if _SECTION.match(line):
            is_in_debug_section = bool(_DEBUG_SECTION.match(line))
        if line.startswith(_IDENT) or not (is_in_debug_section or _DEBUG_DIRECTIVE.match(line)):
            kept.append(line)
    return "\n".join(kept).rstrip("\n") + "\n"
