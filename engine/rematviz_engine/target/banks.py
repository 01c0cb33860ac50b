"""The three register files that pressure is counted in."""

from enum import IntEnum


class Bank(IntEnum):
    """Its value is its field of `Pressure`."""

    SGPR = 0
    ARCH_VGPR = 1
    AGPR = 2

    @property
    def is_vector(self) -> bool:
        return self is not Bank.SGPR
