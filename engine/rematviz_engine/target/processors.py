"""The register files, LDS and wave slots of each processor."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

# What differs between LLVM's releases below the stage: opcodes, pressure, block frequency and
# occupancy.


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
    recomputes_with_extra_inputs: bool = (
        True  # virtual ones, outside the forms that AMDGPU vouches for
    )
    reuses_inputs: bool = (
        False  # A result may take the registers of an input that dies at its instruction.
    )
    walks_irreducible_cycles: bool = False  # for their block frequencies (PR 215170)


LLVM_20 = Release(major=20, opcode_table="opcodes-20", recomputes_with_extra_inputs=False)
LLVM_21 = Release(
    major=21, opcode_table="opcodes-21", processor_table="21", recomputes_with_extra_inputs=False
)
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
    return next(
        (release for release in RELEASES if release.major <= major or not major), RELEASES[-1]
    )


# The generations at which a rule changes.
GFX8 = 8
GFX10 = 10
_GFX13 = 13

DEFAULT_PROCESSOR = "generic"  # LLVM's, where nothing names one. It has the limits of gfx600.

_DWORD_BYTES = 4


@dataclass(frozen=True, slots=True)
class Processor:
    name: str
    generation: int
    max_waves: int = 10
    wave_sizes: tuple[int, ...] = (64,)  # the default first
    vgpr_file: int = 256
    vgpr_granule: int = 4
    arch_vgprs: int = 256
    unified: bool = False  # ArchVGPRs and AGPRs share one file.
    lds_bytes: int = 65536
    lds_granule: int = 512
    work_groups_in_lds: int = 1  # of the largest kind
    sgpr_file: int = 800
    sgpr_granule: int = 16
    addressable_sgprs: int = 102
    reserved_sgprs: int = 6
    always_reserved_sgprs: int = 2  # in a function that does not set up flat scratch
    has_wgp_mode: bool = False
    sgpr_init_bug: bool = False

    @property
    def lds_per_work_group(self) -> int:
        """A work-group processor's LDS is that of two compute units."""
        is_split = self.has_wgp_mode and self.generation < _GFX13
        return self.lds_bytes // (2 if is_split else self.work_groups_in_lds)

    @property
    def scalar_offset_unit(self) -> int:
        """Bytes per unit of a scalar load's immediate offset."""
        return 1 if self.generation >= GFX8 else _DWORD_BYTES


_SEA_ISLANDS = Processor(
    name="", generation=7, sgpr_file=512, sgpr_granule=8, addressable_sgprs=104, reserved_sgprs=4
)
_CDNA = Processor(
    name="",
    generation=9,
    max_waves=8,
    vgpr_file=512,
    vgpr_granule=8,
    unified=True,
    always_reserved_sgprs=6,
)
_RDNA = Processor(
    name="",
    generation=10,
    max_waves=16,
    wave_sizes=(32, 64),
    vgpr_file=1024,
    vgpr_granule=16,
    lds_bytes=131072,
    addressable_sgprs=106,
    reserved_sgprs=2,
    has_wgp_mode=True,
)
# By the names of their members, less the "gfx".
_FAMILIES = {
    "600 601 602": replace(
        _SEA_ISLANDS, generation=6, lds_bytes=32768, lds_granule=256, reserved_sgprs=2
    ),
    "700 701 702 703 704 705": _SEA_ISLANDS,
    "801 810": Processor("", generation=8, always_reserved_sgprs=4),
    "803": Processor("", generation=8),
    "802 805": Processor("", generation=8, addressable_sgprs=96, sgpr_init_bug=True),
    "900 902 904 906 908 909 90c 9-generic": Processor("", generation=9, always_reserved_sgprs=4),
    "90a": replace(_CDNA, always_reserved_sgprs=4),
    "940 941 942 9-4-generic": _CDNA,
    "950": replace(_CDNA, lds_bytes=163840, lds_granule=1280),
    "1010 1011 1012 1013 10-1-generic": replace(_RDNA, max_waves=20, vgpr_granule=8),
    "1030 1031 1032 1033 1034 1035 1036 10-3-generic": _RDNA,
    "1100 1101 1151": replace(_RDNA, generation=11, vgpr_file=1536, vgpr_granule=24),
    "1102 1103 1150 1152 1153 1154 1170 1171 1172 11-generic 11-7-generic": replace(
        _RDNA, generation=11
    ),
    "1200 1201 12-generic": replace(_RDNA, generation=12, vgpr_file=1536, vgpr_granule=24),
    "1250 1250-strict 1251 12-5-generic": replace(
        _RDNA,
        generation=12,
        wave_sizes=(32,),
        arch_vgprs=1024,
        lds_bytes=327680,
        lds_granule=2048,
        has_wgp_mode=False,
    ),
    "1310 13-generic": replace(
        _RDNA, generation=13, vgpr_file=1536, vgpr_granule=24, lds_bytes=196608, lds_granule=1024
    ),
}


def _list_processors() -> list[Processor]:
    """By generation, each with its generic processors last."""
    processors = []
    for numbers, family in _FAMILIES.items():
        processors += [replace(family, name=f"gfx{number}") for number in numbers.split()]
    processors.sort(key=lambda each: (each.generation, "generic" in each.name, each.name))
    return [*processors, replace(processors[0], name=DEFAULT_PROCESSOR)]


PROCESSORS = {processor.name: processor for processor in _list_processors()}

# Where one release sees a family otherwise: by its `processor_table`, and the start of the
# processors' names.
_REVISIONS: dict[str, dict[tuple[str, ...], dict[str, Any]]] = {
    "21": {("gfx125",): {"arch_vgprs": 256}},
    "23": {("gfx13",): {"lds_bytes": 131072, "lds_granule": 512}},
    "24-1cc81891": {
        ("gfx6", "generic"): {"lds_bytes": 65536, "work_groups_in_lds": 2},
        ("gfx103", "gfx10-3", "gfx11", "gfx120", "gfx12-generic"): {"lds_granule": 1024},
        ("gfx13",): {"vgpr_file": 1024, "vgpr_granule": 16},
    },
}


@cache
def processor_in(release: Release, name: str) -> Processor:
    revisions = _REVISIONS.get(release.processor_table, {})
    changes = next((fields for starts, fields in revisions.items() if name.startswith(starts)), {})
    return replace(PROCESSORS[name], **changes)


# What lit tests write after -mcpu=.
CODE_NAMES = {
    "generic-hsa": DEFAULT_PROCESSOR,
    "tahiti": "gfx600",
    "pitcairn": "gfx601",
    "verde": "gfx601",
    "hainan": "gfx602",
    "oland": "gfx602",
    "kaveri": "gfx700",
    "hawaii": "gfx701",
    "kabini": "gfx703",
    "mullins": "gfx703",
    "bonaire": "gfx704",
    "carrizo": "gfx801",
    "iceland": "gfx802",
    "tonga": "gfx802",
    "fiji": "gfx803",
    "polaris10": "gfx803",
    "polaris11": "gfx803",
    "tongapro": "gfx805",
    "stoney": "gfx810",
}


def processor_of_triple(triple: str) -> str | None:
    """LLVM 24 can name the processor in the triple: `amdgpu9.42-amd-amdhsa` is gfx942."""
    version = triple.partition("-")[0].removeprefix("amdgpu")
    names = (f"gfx{version.replace('.', '')}", f"gfx{version.replace('.', '-')}-generic")
    return next((name for name in names if name in PROCESSORS), None)


def as_llc_names_it(processor: str, triple: str) -> str:
    """For HSA, LLVM's default is another processor with the same limits."""
    return "generic-hsa" if processor == DEFAULT_PROCESSOR and "amdhsa" in triple else processor
