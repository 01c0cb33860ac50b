"""What differs between LLVM's releases below the stage: opcodes, and the rules of occupancy."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Release:
    major: int
    opcode_table: str  # a file of `data/`
    sgpr_occupancy_from_table: bool
    rounds_lds_to_granule: bool
    dynamic_vgprs_span_file: bool
    reads_dynamic_vgpr_field: bool


LLVM_22 = Release(
    major=22,
    opcode_table="opcodes-22",
    sgpr_occupancy_from_table=True,
    rounds_lds_to_granule=False,
    dynamic_vgprs_span_file=False,
    reads_dynamic_vgpr_field=False,
)
LLVM_24 = Release(
    major=24,
    opcode_table="opcodes-24",
    sgpr_occupancy_from_table=False,
    rounds_lds_to_granule=True,
    dynamic_vgprs_span_file=True,
    reads_dynamic_vgpr_field=True,
)

RELEASES = (LLVM_24, LLVM_22)  # newest first


def release_nearest(major: int) -> Release:
    """The newest that is no newer, or else the oldest. A version that is not known counts as the newest."""
    return next((release for release in RELEASES if release.major <= major or not major), RELEASES[-1])
