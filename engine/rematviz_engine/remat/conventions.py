"""Where LLVM's stages differ in how they read and edit the code, rather than in what they decide."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Conventions:
    boundary_is_in_region: bool  # A boundary instruction belongs to the region that it closes.
    has_several_defs: bool  # A register may be built up by several instructions.
    copy_keeps_number: bool
    narrows_loads: bool
    rolls_back_to_region_end: bool
    skips_unread_defs: bool = False  # A copy leaves out the defs of lanes that its users do not read.


# For moves that no LLVM's stage makes.
UNRESTRICTED = Conventions(
    boundary_is_in_region=True,
    has_several_defs=True,
    copy_keeps_number=False,
    narrows_loads=False,
    rolls_back_to_region_end=False,
    skips_unread_defs=True,
)
