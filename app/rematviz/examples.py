"""The bundled examples. None runs a compiler, so each is the same on every server."""

import lzma
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import msgspec

from rematviz.compilers.process import Tool
from rematviz.compilers.toolchain import Llc, Toolchain
from rematviz.ids import make_id
from rematviz_engine import Options


@dataclass(frozen=True, slots=True)
class Example:
    title: str
    target: str
    file: str
    options: Options = field(default_factory=Options)
    is_source: bool = False  # Then what the compilers made of it is recorded beside it.


def recording_of(source: Path) -> Path:
    return source.with_suffix(".runs.json.xz")


@cache
def recorded_toolchain(source: Path) -> Toolchain:
    packed = recording_of(source).read_bytes()
    recorded = msgspec.json.decode(lzma.decompress(packed))
    build_id = make_id(packed)
    return Toolchain(
        llcs=(Llc((), recorded["llc"], build_id, transcript=recorded["runs"]),),
        clangs=(Tool((), recorded["clang"], build_id, transcript=recorded["runs"]),),
        reads_local_files=True,  # It has nothing to read them with.
    )


HERO = "chem"  # The landing page opens with its maps.

EXAMPLES = {
    "source": Example(
        "A HIP kernel holds addresses across its loop",
        "gfx90a",
        "lbm.hip",
        # The flags spare a recorded compile the run that finds ROCm missing.
        Options(target="gfx90a", policy="llvm-22", clang_flags=("-nogpulib", "-nogpuinc")),
        is_source=True,
    ),
    "chem": Example(
        "The best moves for a chemistry kernel", "gfx90a", "chem.mir.xz", Options(policy="best")
    ),
    "wave": Example("Two moves gain a wave", "gfx900", "occupancy-gain.mir"),
    "spill": Example("Moves against spilling", "gfx900", "spill-reduction.mir"),
    "rollback": Example("Goal missed, rolled back", "gfx900", "rollback.mir"),
    "regions": Example("Users in several regions", "gfx900", "users-two-regions.mir"),
    "multi-def": Example("A register built by two instructions", "gfx900", "multi-def.mir"),
    "scc": Example(
        "SCC is live at the user", "gfx900", "scc-live.mir", Options(enable=("dead-scc",))
    ),
    "wide-load": Example(
        "A narrowed wide load breaks its second user",
        "gfx600",
        "wide-load-two-users.mir",
        Options(policy="llvm-24-6bc4aaf6"),
    ),
    "attention": Example("A real attention kernel from Triton", "gfx942", "attn_fwd_d64.mir.xz"),
}
