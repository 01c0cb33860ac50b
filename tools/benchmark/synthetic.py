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
    def block(number: int) -> list[str]:
        loop = [f"  S_CBRANCH_SCC1 %bb.{number}, implicit undef $scc"] if number % 4 == 1 else []
        return [f"bb.{number}:", *_chain(4 * (number - 1), 4), *loop]

    return _RUN + _function("blocks", 20, (line for number in range(1, count // 4 * 4 + 1) for line in block(number)))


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
