"""What the result says of the allocated code."""

from typing import Literal

from msgspec import Struct


class BuiltLoop(Struct, frozen=True):
    """The counts are of instructions, those of its inner loops included.

    `spills` and `reloads` go to scratch, and the SGPRs' to the lanes of a VGPR. `copies` are between
    vector registers, and include `agpr_copies`. `row` is its first in the listing of the assembly.
    """

    file: str | None
    line: int | None
    text: str | None
    depth: int
    row: int
    instructions: int
    spills: int
    reloads: int
    copies: int
    agpr_copies: int
    sgpr_spills: int
    sgpr_reloads: int


class SpilledValue(Struct, frozen=True):
    """The `count` registers that one line made, mostly by `opcode`, and that are spilled. `variables`
    are those that the line sets.

    `loop` is the place in `loops` of the deepest loop that spills or reloads them, and null if
    none does. `spills` and `reloads` are the instructions there, and `row` is one of them.
    """

    file: str | None
    line: int | None
    text: str | None
    variables: list[str]
    bank: Literal["vgpr", "sgpr"]
    count: int
    opcode: str | None
    loop: int | None
    is_rare: bool  # All of those lie in a branch that the compiler expects on few trips.
    spills: int
    reloads: int
    row: int


class ScratchPart(Struct, frozen=True):
    kind: Literal["variable", "spill", "call"]
    name: str
    bytes: int
    line: int | None = None  # that declares a variable
    why: str = ""


class Callee(Struct, frozen=True):
    """`file` and `line` are those of the call that leads to it."""

    name: str
    title: str
    vgprs: int
    own_vgprs: int  # of the caller's own code
    file: str | None
    line: int | None
    is_indirect: bool  # The call goes through a pointer, so it counts as one of any function.


class Allocation(Struct, frozen=True):
    """The counts are of instructions in the whole function. `values` has the dearest first."""

    spills: int
    reloads: int
    sgpr_spills: int
    sgpr_reloads: int
    agpr_copies: int
    loops: list[BuiltLoop]
    values: list[SpilledValue]
    scratch: list[ScratchPart]
    callee: Callee | None
    matrix_agprs: int  # that matrix instructions write
    message: str = ""

    @property
    def is_eventful(self) -> bool:
        return bool(self.values or self.scratch or self.callee or self.agpr_copies)
