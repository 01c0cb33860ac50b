"""All that stands around a test's body. Each word is one of ours or a number, so none is the upload's text."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from rematviz_engine.setup.function_settings import SettingName, Settings
from rematviz_engine.setup.llc_flags import flag_name, is_scheduler_flag
from rematviz_engine.target.features import known_features
from rematviz_engine.target.limits import DYNAMIC_VGPR_BLOCK, LDS_SIZE, WAVES_PER_EU, WORK_GROUP_SIZE, integers
from rematviz_engine.target.registers import physical_register
from rematviz_engine.toolchain.compiler import CompileTarget

_TRIPLES = {"amdhsa": "amdgcn-amd-amdhsa", "amdpal": "amdgcn-amd-amdpal", "mesa3d": "amdgcn-mesa-mesa3d"}
_CONVENTIONS = {
    "spir_kernel",
    *(f"amdgpu_{kind}" for kind in ("kernel", "cs", "vs", "ls", "hs", "es", "gs", "ps", "gfx")),
}
_NUMERIC_ATTRIBUTES = (
    WORK_GROUP_SIZE,
    WAVES_PER_EU,
    LDS_SIZE,
    DYNAMIC_VGPR_BLOCK,
    "amdgpu-num-vgpr",
    "amdgpu-num-sgpr",
    "amdgpu-agpr-alloc",
)
# The others in a function's `target-features` come with its processor.
_CHOSEN_FEATURES = {"wavefrontsize32", "wavefrontsize64", "cumode", "trap-handler", "xnack", "sramecc", "real-true16"}
_FLAG_VALUE = re.compile(
    r"\d{0,9}|true|false|default|topdown|bottomup|bidirectional"
    r"|(?:gcn-)?(?:max-occupancy|max-ilp|max-memory-clause|iterative-(?:ilp|minreg|maxocc))",
    re.ASCII,
)
_SWITCHES = ("isEntryFunction", "memoryBound", "waveLimiter")
_RESERVED_REGISTERS = ("scratchRSrcReg", "stackPtrOffsetReg", "frameOffsetReg")
_DYNAMIC_LDS_ALIGNMENT = 16

Entries = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Frame:
    target: CompileTarget
    convention: str
    attributes: Entries
    info: Entries  # under `machineFunctionInfo:`

    def plainer(self) -> Iterator["Frame"]:
        """Each lacks one setting. The wave size stays, as the instructions are selected for it."""
        for entry in self.info:
            if entry[0] != "isEntryFunction":
                yield replace(self, info=tuple(each for each in self.info if each != entry))
        for entry in self.attributes:
            yield replace(self, attributes=tuple(each for each in self.attributes if each != entry))
        if self.convention and not self.attributes:
            yield replace(self, convention="")


def frame_of(settings: Settings, info: Mapping[str, str]) -> Frame:
    triple = next((triple for system, triple in _TRIPLES.items() if system in settings.triple), "amdgcn")
    target = CompileTarget(triple, settings.subtarget.processor.name, _features(settings), _flags(settings))
    numbers = ((name, integers(settings.attributes.get(name))) for name in _NUMERIC_ATTRIBUTES)
    return Frame(
        target=target,
        convention=settings.convention if settings.convention in _CONVENTIONS else "",
        attributes=tuple((name, ",".join(map(str, values))) for name, values in numbers if 0 < len(values) <= 2),
        info=tuple(_info(settings, info)),
    )


def _features(settings: Settings) -> str:
    added = settings.sources.get(SettingName.FEATURES)
    wanted = _CHOSEN_FEATURES | {each[1:] for each in (added.value.split(",") if added else ())}
    if len(settings.subtarget.processor.wave_sizes) == 1:
        wanted -= {"wavefrontsize32", "wavefrontsize64"}
    last = {each[1:]: each for each in settings.features if each[1:] in wanted & known_features()}
    return ",".join(last.values())


def _flags(settings: Settings) -> tuple[str, ...]:
    parts = ((flag_name(flag), flag.partition("=")[2]) for flag in settings.flags if is_scheduler_flag(flag))
    return tuple(f"-{name}={value}" if value else f"-{name}" for name, value in parts if _FLAG_VALUE.fullmatch(value))


def _info(settings: Settings, info: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    yield from ((key, "true") for key in _SWITCHES if info.get(key) == "true")
    numbers = {
        "ldsSize": settings.lds_bytes,
        "dynLDSAlign": _DYNAMIC_LDS_ALIGNMENT if settings.dynamic_lds_bytes is None else 0,
        "occupancy": settings.written_occupancy,
        "dynamicVGPRBlockSize": settings.subtarget.dynamic_vgpr_block if "dynamicVGPRBlockSize" in info else 0,
    }
    yield from ((key, str(number)) for key, number in numbers.items() if number)
    for key in _RESERVED_REGISTERS:
        name = info.get(key, "").removeprefix("$")
        if name.startswith("sgpr") and physical_register(name):
            yield key, f"'${name}'"
