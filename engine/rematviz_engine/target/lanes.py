"""Which parts of a register an operand touches (LLVM's `LaneBitmask`).

These are not the lanes of a wave.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:

    class LaneMask(int):
        """A dword owns two bits, one for each half. At run time this is plain `int`."""

        def __and__(self, other: "LaneMask") -> "LaneMask": ...  # type: ignore[override]
        def __or__(self, other: "LaneMask") -> "LaneMask": ...  # type: ignore[override]
        def __xor__(self, other: "LaneMask") -> "LaneMask": ...  # type: ignore[override]
        def __invert__(self) -> "LaneMask": ...

else:
    LaneMask = int

NO_LANES = LaneMask(0)
ALL_LANES = LaneMask(-1)

_BITS_PER_DWORD = 2
_ONE_DWORD = 0b11
_LOW_HALVES = 0x5555_5555_5555_5555


@lru_cache(maxsize=4096)
def count_dwords(lanes: LaneMask) -> int:
    """A dword counts whole when either half is in the mask (`getNumCoveredRegs`)."""
    halves = int(lanes)
    return ((halves | halves >> 1) & _LOW_HALVES).bit_count()


@lru_cache(maxsize=4096)
def dwords_of(lanes: LaneMask) -> tuple[int, ...]:
    """The numbers of the dwords that `count_dwords` counts."""
    shifts = range(0, lanes.bit_length(), _BITS_PER_DWORD)
    return tuple(dword for dword, shift in enumerate(shifts) if lanes >> shift & _ONE_DWORD)
