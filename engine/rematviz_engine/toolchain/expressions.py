"""Work out the figures that assembly leaves as expressions, because they hang on a callee's."""

import ast
import operator
import re
from collections.abc import Callable
from functools import cached_property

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
    """The `.set` directives of one assembly file."""

    def __init__(self, assembly: str) -> None:
        self._assembly = assembly
        self._values: dict[str, int] = {}

    @cached_property
    def _expressions(self) -> dict[str, str]:
        return {name.strip('"'): expression for name, expression in _ASSIGNMENT.findall(self._assembly)}

    def of_function(self, function: str, figure: str, subtarget: Subtarget) -> int:
        """The symbol of a function that is private, or from LLVM 24 on of any, starts with `.L`."""
        name = f"{function}.{figure}"
        return self._value(name if name in self._expressions else f".L{name}", subtarget)

    def evaluate(self, expression: str, subtarget: Subtarget) -> int:
        def in_python(found: re.Match[str]) -> str:
            name, bracket = found.groups()
            return f"{name}_(" if bracket else str(self._value(name.strip('"'), subtarget))

        try:
            tree = ast.parse(_SYMBOL_OR_CALL.sub(in_python, expression[:_LONGEST]).strip(), mode="eval")
            return _evaluate(tree.body, subtarget)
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
            return _OPERATORS[type(op)](_evaluate(node.left, subtarget), _evaluate(node.right, subtarget))
        case ast.UnaryOp(op=ast.Invert()):
            return ~_evaluate(node.operand, subtarget)
        case ast.Call(func=ast.Name(id=name)):
            return _call(name.removesuffix("_"), [_evaluate(each, subtarget) for each in node.args], subtarget)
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
            return extra_sgprs(subtarget, vcc=bool(vcc), flat_scratch=bool(flat_scratch), xnack=bool(xnack))
        case "occupancy", [_, _, _, _, most, sgprs, vgprs] | [_, _, _, most, _, _, _, sgprs, vgprs]:
            # The other arguments describe the processor. LLVM 24 has the longer form.
            return min(most, subtarget.occupancy_with_sgprs(sgprs), subtarget.occupancy_with_vgprs(vgprs))
    raise UnknownValueError(name[:80])


def extra_sgprs(subtarget: Subtarget, *, vcc: bool, flat_scratch: bool, xnack: bool) -> int:
    """VCC, XNACK_MASK and FLAT_SCRATCH lie above the numbered SGPRs, so the highest in use decides."""
    processor = subtarget.processor
    if processor.generation < GFX10:
        if flat_scratch or processor.name.startswith(("gfx94", "gfx95")):  # These always set scratch up.
            return 6 if processor.generation >= GFX8 else 4
        if xnack and processor.generation >= GFX8:
            return 4
    return 2 if vcc else 0
