"""The kernels of a project, worst first, and what could not be read."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from rematviz_engine.explain.text import agreeing, join, listed, plural
from rematviz_engine.names import short_title
from rematviz_engine.record.schema import Built


class Specialization(Struct, frozen=True):
    """What sets one compile of a Triton function apart. Its constants show as `blocks`."""

    options: dict[str, str]
    arguments: str
    blocks: list[str]
    digest: str  # of its code


class Kernel(Struct, frozen=True, omit_defaults=True, gc=False):
    """`name` is the linker's, and `title` is demangled. `input` counts the files that can be
    analysed, and is absent for a finished build.
    """

    name: str
    title: str
    file: str
    target: str
    built: Built
    specialization: Specialization | None = None
    input: int | None = None

    @property
    def label(self) -> str:
        return short_title(self.name, self.title)

    @property
    def family(self) -> str:
        """What the instantiations of one template share."""
        return self.label.partition("<")[0]

    @property
    def variant(self) -> str:
        """The specialization in few words."""
        if not self.specialization:
            return ""
        options = (f"{name}={value}" for name, value in self.specialization.options.items())
        return " ".join([*options, *self.specialization.blocks])

    @property
    def spills(self) -> int:
        return (self.built.vgpr_spills or 0) + (self.built.sgpr_spills or 0)

    @property
    def is_spilling(self) -> bool:
        return bool(self.spills or self.built.spilling_callees)


class Skipped(Struct, frozen=True):
    file: str
    reason: str


class Scan(Struct, frozen=True):
    message: str
    notes: list[str]
    kernels: list[Kernel]
    skipped: list[Skipped]


def badness(kernel: Kernel) -> tuple[int, ...]:
    """Sorts first one that cannot be launched, then spills to memory, then few waves."""
    built = kernel.built
    return (
        built.occupancy != 0,
        -(built.vgpr_spills or 0),
        not built.spilling_callees,
        built.occupancy or 0,
        -built.scratch_bytes,
        -(built.sgpr_spills or 0),
        -built.vgprs - built.agprs,
    )


def rank(kernels: Iterable[Kernel], skipped: Iterable[Skipped], notes: Iterable[str]) -> Scan:
    ranked = sorted(kernels, key=badness)
    left_out = list(dict.fromkeys(skipped))
    return Scan(_message(ranked, left_out), list(dict.fromkeys(notes)), ranked, left_out)


def _message(kernels: Sequence[Kernel], skipped: Sequence[Skipped]) -> str:
    files = len({each.file for each in skipped})
    lacking = f"{plural(files, 'file')} could not be read, in whole or in part." if files else ""
    if not kernels:
        return str(join(["No kernel was found.", lacking]))
    targets = sorted({kernel.target for kernel in kernels})
    where = listed(targets) if len(targets) <= 3 else plural(len(targets), "target")
    unlaunchable = sum(kernel.built.occupancy == 0 for kernel in kernels)
    spilling = sum(kernel.is_spilling for kernel in kernels)
    limits = (kernel.built.limit for kernel in kernels)
    held = sum(bool(limit and limit.resource in ("vgpr", "sgpr")) for limit in limits)
    is_unsure = any(kernel.built.may_spill_in_callees for kernel in kernels)
    no_spill = "none spills in its own code" if is_unsure else "none spills"
    limited = f"{held:,} {agreeing(held, 'is', 'are')}" if held else "none is"
    facts = [
        f"{unlaunchable:,} cannot be launched" if unlaunchable else "",
        f"{spilling:,} {agreeing(spilling, 'spills', 'spill')}" if spilling else no_spill,
        f"{limited} limited by registers",
    ]
    counted = (
        f"Of {plural(len(kernels), 'kernel')} for {where}, {listed(list(filter(None, facts)))}."
    )
    return str(join([counted, lacking]))


_LIMITERS = {
    "vgpr": "VGPRs",
    "sgpr": "SGPRs",
    "lds": "LDS",
    "work-group-size": "group size",
    "waves-per-eu": "attribute",
    "hardware": "none",
}


def limiter_of(built: Built) -> str:
    return _LIMITERS[built.limit.resource] if built.limit else "unknown"


def waves_of(built: Built) -> str:
    """A launch that adds LDS, or has a size that was not declared, can get fewer."""
    is_a_bound = built.has_unknown_lds or built.occupancy_in_groups_of_256
    return f"{'≤' if is_a_bound and (built.occupancy or 0) > 1 else ''}{built.occupancy}"
