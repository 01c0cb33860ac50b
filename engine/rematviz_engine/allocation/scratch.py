"""The variables that a function keeps in scratch, and what in its IR keeps each one there."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.mir.debug_info import DebugInfo, Variable
from rematviz_engine.mir.ir import IrModule

_STACK = re.compile(r"(?m)^stack:.*\n((?: .*\n)*)")
_OBJECT = re.compile(r"- \{ *id: (\d{1,9}),([^}]*)\}")
_SIZE = re.compile(r"\bsize: (\d{1,10})")
_VARIABLE = re.compile(r"debug-info-variable: '([^']*)'")
_NAME = r'%(?:"[^"]*"|[\w.$-]+)'
_ALLOCA = re.compile(rf"(?m)^ *({_NAME}) = alloca (.+?), align")
_RESULT = re.compile(rf" *({_NAME}) = (\w+)")
_VALUE = re.compile(_NAME)
_VARIABLE_INDEX = re.compile(r", i\d+ %")
_HARMLESS_CALL = re.compile(r"@llvm\.(lifetime|dbg|mem|assume|experimental|amdgcn\.addrspacecast)")
_LIFETIME = re.compile(r"@llvm\.lifetime\.start.*!dbg (!\d+)")
_DERIVING = re.compile(r"= (getelementptr|bitcast|phi|select) |addrspacecast")
_FROM_ADDRESS = ("ptrtoint", "insertvalue", "insertelement")


class Reason(Enum):
    VOLATILE = auto()
    ESCAPES = auto()
    VARIABLE_INDEX = auto()
    UNKNOWN = auto()


class Alloca(NamedTuple):
    name: str  # in the IR
    type: str


class StackVariable(NamedTuple):
    """Several variables share a slot if they are never live together."""

    size: int
    variables: list[Variable]
    alloca: Alloca | None
    reason: Reason
    line: int | None  # that declares it

    @property
    def name(self) -> str:
        """The author's, or else that in the IR."""
        names = " and ".join(dict.fromkeys(each.name for each in self.variables))
        return names or (self.alloca.name if self.alloca else "")


def allocas_of(ir: IrModule, function: str) -> list[Alloca]:
    return [Alloca(*each) for each in _ALLOCA.findall(_body(ir, function))]


def _body(ir: IrModule, function: str) -> str:
    return ir.text[ir.functions[function].body] if function in ir.functions else ""


def stack_variables(
    head: str, function: str, ir: IrModule, debug: DebugInfo
) -> Iterator[StackVariable]:
    """`head` is the YAML of MIR from before allocation, whose objects are the allocas, in order."""
    stack = _STACK.search(head)
    objects = _OBJECT.findall(stack[1]) if stack else []
    allocas = allocas_of(ir, function) if objects else []
    users = _users_in(_body(ir, function)) if allocas else {}
    for number, fields in objects:
        size = _SIZE.search(fields)
        if size and int(size[1]) and "spill-slot" not in fields:
            nodes = re.findall(r"!\d+", " ".join(_VARIABLE.findall(fields)))
            alloca = allocas[int(number)] if int(number) < len(allocas) else None
            reason = _why_it_stays(alloca, users) if alloca else Reason.UNKNOWN
            variables = list(filter(None, map(debug.variable_of, nodes)))
            line = variables[0].line if variables else None
            if alloca and not line:  # The optimizer can lose a variable, but not its lifetime.
                starts = (_LIFETIME.search(each) for each in users.get(alloca.name, ()))
                places = (debug.location(f"debug-location {each[1]}") for each in starts if each)
                line = next((each.line for each in places if each), None)
            yield StackVariable(int(size[1]), variables, alloca, reason, line)


def _users_in(body: str) -> dict[str, list[str]]:
    users: dict[str, list[str]] = {}
    for line in body.split("\n"):
        result = _RESULT.match(line)
        for name in _VALUE.findall(line, result.end() if result else 0):
            users.setdefault(name, []).append(line)
    return users


def _why_it_stays(alloca: Alloca, users: dict[str, list[str]]) -> Reason:
    reasons = {Reason.UNKNOWN}
    addresses = [alloca.name]
    seen = {alloca.name}
    for address in addresses:
        stored = re.compile(rf"store (volatile )?ptr( addrspace\(\d\))? {re.escape(address)},")
        for line in users.get(address, ()):
            result = _RESULT.match(line)
            is_passed_on = re.search(r"\bcall\b", line) and not _HARMLESS_CALL.search(line)
            if is_passed_on or stored.search(line) or (result and result[2] in _FROM_ADDRESS):
                reasons.add(Reason.ESCAPES)
            elif " volatile " in line:
                reasons.add(Reason.VOLATILE)
            elif result and _DERIVING.search(line) and result[1] not in seen:
                seen.add(result[1])
                addresses.append(result[1])
                if result[2] in ("phi", "select") or _VARIABLE_INDEX.search(line):
                    reasons.add(Reason.VARIABLE_INDEX)
    return min(reasons, key=lambda reason: reason.value)
