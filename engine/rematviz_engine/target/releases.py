"""What differs between LLVM's releases below the stage: opcodes, pressure, block frequency and occupancy."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True, kw_only=True)
class Release:
    major: int
    opcode_table: str  # a file of `data/`
    processor_table: str = ""  # its revisions in `processors.py`, if it has any
    sgpr_occupancy_from_table: bool = True
    rounds_lds_to_granule: bool = False
    dynamic_vgprs_span_file: bool = False
    reads_dynamic_vgpr_field: bool = False
    entry_has_one_vgpr_block: bool = False  # with dynamic VGPRs
    recomputes_with_extra_inputs: bool = True  # virtual ones, outside the forms that AMDGPU vouches for
    reuses_inputs: bool = False  # A result may take the registers of an input that dies at its instruction.
    walks_irreducible_cycles: bool = False  # for their block frequencies (PR 215170)


LLVM_20 = Release(major=20, opcode_table="opcodes-20", recomputes_with_extra_inputs=False)
LLVM_21 = Release(major=21, opcode_table="opcodes-21", processor_table="21", recomputes_with_extra_inputs=False)
LLVM_22 = Release(major=22, opcode_table="opcodes-22")
LLVM_23 = Release(
    major=23,
    opcode_table="opcodes-23",
    processor_table="23",
    sgpr_occupancy_from_table=False,
    rounds_lds_to_granule=True,
    dynamic_vgprs_span_file=True,
    reads_dynamic_vgpr_field=True,
)
LLVM_24 = replace(LLVM_23, major=24, opcode_table="opcodes-24", processor_table="")
LLVM_24_1CC81891 = replace(
    LLVM_24,
    opcode_table="opcodes-24-1cc81891",
    processor_table="24-1cc81891",
    entry_has_one_vgpr_block=True,
    reuses_inputs=True,
    walks_irreducible_cycles=True,
)

RELEASES = (LLVM_24_1CC81891, LLVM_24, LLVM_23, LLVM_22, LLVM_21, LLVM_20)  # newest first


def release_nearest(major: int) -> Release:
    """The newest that is no newer, or else the oldest. A version that is not known counts as the newest."""
    return next((release for release in RELEASES if release.major <= major or not major), RELEASES[-1])
