"""The flags and attributes worth trying on a kernel, and how the user's build is run with them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from msgspec import Struct

from rematviz_engine.allocation.work import Work
from rematviz_engine.assess.built import USUAL_SIZE
from rematviz_engine.fixes.change import Change, Edit, Knob
from rematviz_engine.llvm.assembly import Assembled, Assembly
from rematviz_engine.llvm.compiler import VERIFY, Build
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.options.options import flag_name
from rematviz_engine.options.settings import Settings
from rematviz_engine.record.schema import Built, FunctionSummary
from rematviz_engine.target.limits import WAVES_PER_EU, WORK_GROUP_SIZE

SCHEDULING_STRATEGY = "amdgpu-sched-strategy"
FRUGAL_STRATEGIES = ("iterative-minreg", "iterative-maxocc")
_AGAINST_HOISTING = ("-disable-machine-licm", "-sink-insts-to-avoid-spills")
_EXACT_PRESSURE = "-amdgpu-use-amdgpu-trackers"
_NO_AGPRS = "-amdgpu-mfma-vgpr-form"
_LARGER_ARRAYS = (
    "-amdgpu-promote-alloca-to-vector-max-regs={registers}",
    "-amdgpu-promote-alloca-to-vector-vgpr-ratio={ratio}",
)
_ARRAY_LIMITS = ({"registers": 64, "ratio": 2}, {"registers": 128, "ratio": 1})
_BYTES_PER_SPILL = 4
_PADDING = 16  # bytes
_GROUP = re.compile(r"\n *attributes +#(\d{1,9})")


class Measured(Struct, frozen=True):
    """One kernel of one build."""

    assembled: Assembled
    settings: Settings
    built: Built
    work: Work


class Kernel(Struct, frozen=True):
    name: str
    own: Measured

    @property
    def has_calls(self) -> bool:
        return bool(re.search(r"\ts_(swap_?pc|call)", self.own.assembled.code))

    @property
    def spills(self) -> bool:
        return bool(self.own.built.vgpr_spills or self.own.built.sgpr_spills)


class Launch(Struct, frozen=True):
    """What Triton chooses with its options."""

    work_group_size: int
    lds_bytes: int


class Compiled(Struct, frozen=True):
    assembly: Assembly
    build: Build  # that gives it, and can be stopped at a pass
    launch: Launch | None = None
    files: Mapping[str, str] = {}  # that Triton leaves, by suffix


class Knobs:
    """Those of any build: flags for LLVM. Each kind of input adds its own."""

    text: str | None = None  # of the input, if edits can be made to it

    def __init__(self, build: Build) -> None:
        self.build = build

    def own_launch(self) -> Launch | None:
        return None

    def why_none_work(self, own: Assembly, seconds: float) -> str | None:
        return None

    def note_on(self, kernel: Kernel) -> str | None:
        """What could not be tried."""
        return None

    def compile(self, change: Change, seconds: float) -> Compiled:
        build = self.build.with_flags(*change.flags)
        if self.text is not None:
            build = replace(build, content=change.applied_to(self.text).encode(errors="replace"))
        run = build.within(seconds)
        if any(
            "iterative-" in knob.phrase for knob in change.knobs
        ):  # LLVM calls them experimental.
            run = run.with_flags(*build.to_back_end, VERIFY)
        return Compiled(Assembly(build.compiler.version, run.run()), build)

    def waves_knob(self, kernel: Kernel, waves: int, most: int | None = None) -> Knob | None:
        """It asks for at least `waves`."""
        return None

    def by_figures(self, kernel: Kernel) -> Iterator[Knob]:
        """Those that need no more than the kernel's own assembly to be chosen."""
        own = kernel.own
        settings: list[tuple[str, ...]] = []
        if own.built.agprs and "\tv_mfma" in own.assembled.code:
            settings.append((_NO_AGPRS,))
        if variable_bytes(own):
            for limits in _ARRAY_LIMITS:
                settings.append(tuple(flag.format(**limits) for flag in _LARGER_ARRAYS))
        if own.work.loops:
            settings += ((flag,) for flag in _AGAINST_HOISTING)
        settings.append((_EXACT_PRESSURE,))
        for flags in settings:
            yield from self.flag_knob(*flags)
        for strategy in FRUGAL_STRATEGIES:
            yield from self.strategy_knob(kernel, strategy)

    def by_diagnosis(self, kernel: Kernel, summary: FunctionSummary) -> Iterator[Knob]:
        return iter(())

    def strategy_knob(self, kernel: Kernel, strategy: str) -> Iterator[Knob]:
        return self.flag_knob(f"-{SCHEDULING_STRATEGY}={strategy}")

    def flag_knob(self, *flags: str) -> Iterator[Knob]:
        """Nothing where the user's command has decided that already."""
        given = {flag_name(flag.removeprefix("-mllvm=")) for flag in self.build.flags}
        if given.isdisjoint(map(flag_name, flags)):
            words = tuple(word for flag in flags for word in (*self.build.to_back_end, flag))
            phrase = f"compile with {' '.join(words)}"
            yield Knob(slot=flag_name(flags[0]), phrase=phrase, flags=words)


def launch_assumption(size: int) -> str:
    return f"no launch has more than {size} work-items in a group"


def may_declare_its_size(kernel: Kernel) -> bool:
    """A kernel that must be ready for large groups gets fewer registers."""
    settings = kernel.own.settings
    return not settings.declares_size and settings.limits.work_group_size.largest > USUAL_SIZE


class IrKnobs(Knobs):
    """Attributes, which change one kernel alone."""

    def __init__(self, build: Build, text: str) -> None:
        super().__init__(build)
        self.text = text
        self._ir = IrModule(f"\n{text}")
        self._free_group = 1 + max(map(int, _GROUP.findall(self._ir.text)), default=0)

    def waves_knob(self, kernel: Kernel, waves: int, most: int | None = None) -> Knob | None:
        return self._attribute_knob(kernel, WAVES_PER_EU, f"{waves},{most}" if most else str(waves))

    def by_figures(self, kernel: Kernel) -> Iterator[Knob]:
        yield from super().by_figures(kernel)
        if may_declare_its_size(kernel):
            knob = self._attribute_knob(kernel, WORK_GROUP_SIZE, f"1,{USUAL_SIZE}")
            yield replace(knob, assumes=launch_assumption(USUAL_SIZE))

    def strategy_knob(self, kernel: Kernel, strategy: str) -> Iterator[Knob]:
        yield self._attribute_knob(kernel, SCHEDULING_STRATEGY, strategy)

    def _attribute_knob(self, kernel: Kernel, name: str, value: str) -> Knob:
        function = self._ir.functions[kernel.name]
        attribute = f'"{name}"="{value}"'
        at = len(self._ir.text[1 : function.attributes_end].rstrip())
        edits = [Edit(at, at, f" {attribute}")]
        if (
            name in function.attributes
        ):  # A group wins over the function's line, and the last group.
            group = self._group_for(kernel, name)
            above = self._ir.text.rindex("\n", 0, function.parameters.start)
            line = f"attributes #{group} = {{ {attribute} }}\n"
            edits = [Edit(above, above, line), Edit(at, at, f" #{group}")]
        return Knob(
            slot=f"{name} of {kernel.name}",
            phrase=f"give it the attribute {attribute}",
            edits=tuple(edits),
            kernels=frozenset([kernel.name]),
            attribute=(name, value),
        )

    def _group_for(self, kernel: Kernel, attribute: str) -> int:
        attributes = (WAVES_PER_EU, WORK_GROUP_SIZE, SCHEDULING_STRATEGY)
        place = list(self._ir.functions).index(kernel.name)
        return self._free_group + place * len(attributes) + attributes.index(attribute)


def variable_bytes(measured: Measured) -> int:
    """Of its own scratch, what neither spills nor padding account for."""
    built = measured.built
    frame = measured.assembled.frame_bytes
    own = built.scratch_bytes if frame is None else frame
    return max(own - _BYTES_PER_SPILL * (built.vgpr_spills or 0) - _PADDING, 0)
