"""The bundled examples. Each is analysed in its own order, so that it tells the same story on every server."""

from dataclasses import dataclass, field

from rematviz_engine import Options


@dataclass(frozen=True, slots=True)
class Example:
    title: str
    target: str
    file: str
    options: Options = field(default_factory=Options)


EXAMPLES = {
    "wave": Example("Two moves gain a wave", "gfx900", "occupancy-gain.mir"),
    "spill": Example("Spilling is reduced", "gfx900", "spill-reduction.mir"),
    "rollback": Example("Goal missed, rolled back", "gfx900", "rollback.mir"),
    "regions": Example(
        "Users in several regions",
        "gfx900",
        "users-two-regions.mir",
        Options(enable=("multi-region",)),
    ),
    "multi-def": Example("A register built by two instructions", "gfx900", "multi-def.mir"),
    "scc": Example(
        "SCC is live at the user",
        "gfx900",
        "scc-live.mir",
        Options(enable=("dead-scc",)),
    ),
    "wide-load": Example(
        "A narrowed wide load breaks its second user",
        "gfx600",
        "wide-load-two-users.mir",
    ),
    "attention": Example("A real attention kernel from Triton", "gfx942", "attn_fwd_d64.mir.xz"),
}
