"""MIR that grows along one dimension at a time, and along the two that multiply."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

_RUN = "# RUN: llc -mtriple=amdgcn -mcpu=gfx900 -run-pass=machine-scheduler %s\n"


def _function(name: str, constants: int, middle: Iterable[str]) -> str:
    """Constants live across `middle` beside 64 VGPRs of ballast, so each is moved to its user against spilling."""
    lines = [
        "bb.0:",
        "  S_NOP 0, implicit-def %a:vreg_1024, implicit-def %b:vreg_1024, implicit-def %0:vgpr_32",
        *(
            f"  %c{number}:vgpr_32 = V_MOV_B32_e32 {number}, implicit $exec"
            for number in range(constants)
        ),
        "  SCHED_BARRIER 0",
        *middle,
        "  SCHED_BARRIER 0",
        *(f"  S_NOP 0, implicit %c{number}" for number in range(constants)),
        "  S_ENDPGM 0, implicit %a, implicit %b",
    ]
    return (
        f"---\nname: {name}\ntracksRegLiveness: true\nbody: |\n"
        + "".join(f"  {line}\n" for line in lines)
        + "...\n"
    )


def _chain(first: int, count: int) -> list[str]:
    return [
        f"  %{reg + 1}:vgpr_32 = V_ADD_U32_e32 1, %{reg}, implicit $exec"
        for reg in range(first, first + count)
    ]


def instructions(count: int) -> str:
    return _RUN + _function("instructions", 20, _chain(0, count))


def blocks(count: int) -> str:
    """In fours: a loop, a branch round a block that writes the other half of a tuple, and an early exit."""
    branch = "  S_CBRANCH_SCC1 %bb.{}, implicit undef $scc".format
    lines, last = [], count // 4 * 4 + 1
    for first in range(1, last, 4):
        lines += [f"bb.{first}:", *_chain(3 * (first - 1), 6), branch(first)]
        lines += [
            f"bb.{first + 1}:",
            f"  undef %t{first}.sub0:vreg_64 = IMPLICIT_DEF",
            branch(first + 3),
        ]
        lines += [f"bb.{first + 2}:", f"  %t{first}.sub1 = IMPLICIT_DEF"]
        lines += [
            f"bb.{first + 3}:",
            f"  S_NOP 0, implicit %t{first}",
            *_chain(3 * (first + 1), 6),
            branch(last),
        ]
    return _RUN + _function("blocks", 20, [*lines, f"bb.{last}:"])


def candidates(count: int) -> str:
    return _RUN + _function("candidates", count, _chain(0, 100))


def blocks_and_moves(count: int) -> str:
    """Each move relieves every block, so the two multiply."""
    lines = (line for block in range(count) for line in (f"bb.{block + 1}:", *_chain(2 * block, 2)))
    return _RUN + _function("blocks_and_moves", count, [*lines, f"bb.{count + 1}:"])


def functions(count: int) -> str:
    return _RUN + "".join(_function(f"f{number}", 3, _chain(0, 50)) for number in range(count))


class Dimension(NamedTuple):
    make: Callable[[int], str]
    size: int  # of the smaller input
    budget: int = 13  # times the time and the memory, for ten times the size


DIMENSIONS = {
    "instructions": Dimension(instructions, 10_000),
    "blocks": Dimension(blocks, 1_000),
    "candidates": Dimension(candidates, 1_000),
    "functions": Dimension(functions, 100),
    "blocks and moves": Dimension(blocks_and_moves, 1_000, budget=20),
}
