"""Whether two compiles gave the same instructions. Each use of a second compile needs its own degree of that."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain

from rematviz_engine.llvm.assembly import Assembly

_INSTRUCTION = re.compile(r"\n[ \t]+([a-z][^\n;]*)")
# Debug information shifts their numbers.
_OWN_LABEL = re.compile(r"\.L(tmp|post_getpc|func_begin|func_end)\d+")
_REGISTER_OR_BLOCK = re.compile(r"\b([sva])(?:\d+|\[\d+:\d+\])|\.LBB\w+")
_PADDING = ("s_nop", "s_delay_alu", "s_clause")  # These follow from the order alone.
_ENCODING = re.compile(r"(?<=^v_)dual_|_e32\b")
_MIR_OPCODE = re.compile(r"(?<![\w.$%:-])[A-Z]\w+")
_MIR_REGISTER = re.compile(r"%(\d+)")


def exactly(code: str) -> list[str]:
    """A function's instructions in their order, operand for operand."""
    return [_OWN_LABEL.sub(".L", line.rstrip()) for line in _INSTRUCTION.findall(code)]


def but_for_allocation(code: str) -> Counter[str]:
    """Each instruction with its constants and modifiers, whatever its registers and its place.

    MIR does not keep the gaps between instructions' indexes, by which the allocator breaks ties. So
    the same code can get other registers, and with them another final order. Copies, spills and
    waits must still be the same.
    """
    halves = (half for instruction in exactly(code) for half in instruction.split(" :: "))
    kept = (half for half in halves if not half.startswith(_PADDING))
    return Counter(_REGISTER_OR_BLOCK.sub(r"\1", _ENCODING.sub("", half)) for half in kept)


def differing_functions(first: str, second: str, view: Callable[[str], object]) -> list[str]:
    """Of two assemblies."""
    ours, theirs = Assembly("", first), Assembly("", second)
    shared = set(ours.functions) & set(theirs.functions)
    names = dict.fromkeys([*ours.functions, *theirs.functions])
    return [
        name
        for name in names
        if name not in shared or view(ours.code_of(name)) != view(theirs.code_of(name))
    ]


def have_the_same_flow(first: Iterable[str], second: Iterable[str]) -> bool:
    """Two bodies of MIR have the same opcodes in order, and the same values flow between them.

    Numbers of registers, blocks, stack slots and metadata change from one print to the next.
    """
    return _data_flow(first) == _data_flow(second)


def _data_flow(body: Iterable[str]) -> list[tuple[str, list[int]]]:
    numbers: dict[str, int] = {}
    flow = []
    for line in chain.from_iterable(text.split("\n") for text in body):
        code = line.partition(" :: ")[0]
        if (opcode := _MIR_OPCODE.search(code)) and not opcode[0].startswith("DBG_"):
            names = _MIR_REGISTER.findall(code)
            flow.append((opcode[0], [numbers.setdefault(name, len(numbers)) for name in names]))
    return flow
