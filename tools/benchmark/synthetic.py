"""MIR that grows along one dimension at a time."""

from collections.abc import Callable, Iterable

_RUN = "# RUN: llc -mtriple=amdgcn -mcpu=gfx900 -run-pass=machine-scheduler %s\n"


def _function(name: str, constants: int, middle: Iterable[str]) -> str:
    """Constants live across `middle` beside 64 VGPRs of ballast, so each is moved to its user against spilling."""
    lines = [
        "bb.0:",
        "  S_NOP 0, implicit-def %a:vreg_1024, implicit-def %b:vreg_1024, implicit-def %0:vgpr_32",
        *(f"  %c{number}:vgpr_32 = V_MOV_B32_e32 {number}, implicit $exec" for number in range(constants)),
        "  SCHED_BARRIER 0",
        *middle,
        "  SCHED_BARRIER 0",
        *(f"  S_NOP 0, implicit %c{number}" for number in range(constants)),
        "  S_ENDPGM 0, implicit %a, implicit %b",
    ]
    return f"---\nname: {name}\ntracksRegLiveness: true\nbody: |\n" + "".join(f"  {line}\n" for line in lines) + "...\n"


def _chain(first: int, count: int) -> list[str]:
    return [f"  %{reg + 1}:vgpr_32 = V_ADD_U32_e32 1, %{reg}, implicit $exec" for reg in range(first, first + count)]


def instructions(count: int) -> str:
    return _RUN + _function("instructions", 20, _chain(0, count))


def blocks(count: int) -> str:
    """In fours: a loop, a branch round a block that writes the other half of a tuple, and an early exit."""
    branch = "  S_CBRANCH_SCC1 %bb.{}, implicit undef $scc".format
    lines, last = [], count // 4 * 4 + 1
    for first in range(1, last, 4):
        lines += [f"bb.{first}:", *_chain(3 * (first - 1), 6), branch(first)]
        lines += [f"bb.{first + 1}:", f"  undef %t{first}.sub0:vreg_64 = IMPLICIT_DEF", branch(first + 3)]
        lines += [f"bb.{first + 2}:", f"  %t{first}.sub1 = IMPLICIT_DEF"]
        lines += [f"bb.{first + 3}:", f"  S_NOP 0, implicit %t{first}", *_chain(3 * (first + 1), 6), branch(last)]
    return _RUN + _function("blocks", 20, [*lines, f"bb.{last}:"])


def candidates(count: int) -> str:
    return _RUN + _function("candidates", count, _chain(0, 100))


def functions(count: int) -> str:
    return _RUN + "".join(_function(f"f{number}", 3, _chain(0, 50)) for number in range(count))


DIMENSIONS: dict[str, tuple[Callable[[int], str], int]] = {
    "instructions": (instructions, 10_000),
    "blocks": (blocks, 1_000),
    "candidates": (candidates, 1_000),
    "functions": (functions, 100),
}
