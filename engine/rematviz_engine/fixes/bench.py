"""Compile changes side by side, within a time budget, and measure what they do to each kernel."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import reduce
from operator import or_

import msgspec
from msgspec import Struct

from rematviz_engine.allocation.work import work_of
from rematviz_engine.assess.built import describe_build
from rematviz_engine.fixes.change import Change
from rematviz_engine.fixes.judge import Outcome
from rematviz_engine.fixes.knobs import Compiled, Kernel, Knobs, Launch, Measured
from rematviz_engine.llvm.assembly import Assembled, Assembly
from rematviz_engine.llvm.compiler import CompilerError, CompilerLimitError
from rematviz_engine.llvm.finish import read_build
from rematviz_engine.options.settings import Settings
from rematviz_engine.target.limits import WORK_GROUP_SIZE, compute_limits

DEFAULT_SECONDS = 120.0
_LEAST_SECONDS = 1  # for a compile


class Effort(Struct, frozen=True):
    seconds: float = DEFAULT_SECONDS
    cores: int = 2


def measure(assembly: Assembly, name: str, settings: Settings) -> Measured | None:
    """None unless it is a kernel whose figures the assembly states."""
    assembled = read_build(assembly, name, settings)
    if not isinstance(assembled, Assembled) or assembled.occupancy is None:
        return None
    built = describe_build(assembled, settings)
    return Measured(assembled, settings, built, work_of(assembly, name))


def _settings_after(kernel: Kernel, change: Change, launch: Launch | None) -> Settings:
    """The assembly states the static LDS, which a change can alter."""
    own = kernel.own.settings
    added = dict(change.attributes_of(kernel.name))
    dynamic_lds = own.dynamic_lds_bytes
    if launch:
        added[WORK_GROUP_SIZE] = f"1,{launch.work_group_size}"
        dynamic_lds = launch.lds_bytes
    attributes = {**own.attributes, **added}
    return replace(
        own,
        limits=compute_limits(
            own.subtarget, attributes, own.convention, own.lds_bytes, dynamic_lds or 0
        ),
        attributes=attributes,
        dynamic_lds_bytes=dynamic_lds,
        declares_size=own.declares_size or WORK_GROUP_SIZE in added,
    )


class _Batch(Struct, dict=True):
    """Changes that share one compile: they have the same flags, and edit different kernels."""

    members: dict[Change, list[Kernel]] = {}
    edited: set[str] = msgspec.field(default_factory=set)


class Bench:
    def __init__(self, knobs: Knobs, effort: Effort) -> None:
        self.knobs = knobs
        self.compiles = 0
        self.was_cut_short = False
        self._effort = effort
        self._start = time.monotonic()
        self._is_stopped = False
        self._compiled: dict[Change, Compiled | None] = {}

    def stop(self) -> None:
        self._is_stopped = True

    def seconds_left(self, share: float = 1) -> float:
        """Of that share of the budget."""
        spent = time.monotonic() - self._start
        return 0 if self._is_stopped else max(share * self._effort.seconds - spent, 0)

    def compile(self, change: Change, seconds: float) -> Compiled | None:
        """None if the compiler refuses it, as it may any guess, or if there is no time."""
        if change not in self._compiled:
            if not seconds:
                self.was_cut_short = True
                return None
            self.compiles += 1
            try:
                self._compiled[change] = self.knobs.compile(change, max(seconds, _LEAST_SECONDS))
            except CompilerError as error:
                self.was_cut_short |= isinstance(error, CompilerLimitError)
                self._compiled[change] = None
        return self._compiled[change]

    def outcome(
        self, kernel: Kernel, change: Change, compiled: Compiled, is_alone: bool = True
    ) -> Outcome | None:
        settings = _settings_after(kernel, change, compiled.launch)
        measured = measure(compiled.assembly, kernel.name, settings)
        if measured is None:
            return None
        own, launch = self.knobs.own_launch(), compiled.launch
        launched = launch.work_group_size / own.work_group_size if own and launch else 1
        return Outcome(kernel, change, measured, compiled, is_alone, launched)

    def run(
        self, wanted: Iterable[tuple[Kernel, Change]], share: float, *, alone: bool = False
    ) -> Iterator[Outcome]:
        """As they come. Unless `alone`, the changes of different kernels share compiles."""
        kernels: dict[Change, list[Kernel]] = {}
        for kernel, change in wanted:
            kernels.setdefault(change, []).append(kernel)

        def try_together(members: Mapping[Change, Sequence[Kernel]]) -> list[Outcome]:
            whole = reduce(or_, members)
            compiled = self.compile(whole, self.seconds_left(share))
            if compiled is None:
                return halves(members)
            outcomes = (
                self.outcome(kernel, change, compiled, is_alone=change == whole)
                for change, its_kernels in members.items()
                for kernel in its_kernels
            )
            return list(filter(None, outcomes))

        def halves(members: Mapping[Change, Sequence[Kernel]]) -> list[Outcome]:
            """One edit that the compiler refuses must not cost the others their turn."""
            items = list(members.items())
            parts = (items[::2], items[1::2]) if items[1:] and self.seconds_left(share) else ()
            return [outcome for part in parts for outcome in try_together(dict(part))]

        batches = [{each: kernels[each]} for each in kernels] if alone else _batches(kernels)
        with ThreadPoolExecutor(self._effort.cores) as pool:
            for done in as_completed([pool.submit(try_together, each) for each in batches]):
                yield from done.result()

    def side_by_side(
        self, check: Callable[[Outcome], bool], outcomes: Sequence[Outcome]
    ) -> list[Outcome]:
        """Those that pass it."""
        with ThreadPoolExecutor(self._effort.cores) as pool:
            passed = list(pool.map(check, outcomes))
        return [each for each, has_passed in zip(outcomes, passed, strict=True) if has_passed]


def _batches(kernels: Mapping[Change, list[Kernel]]) -> list[dict[Change, list[Kernel]]]:
    batches: list[_Batch] = []
    open_ones: dict[tuple[str, ...], list[_Batch]] = {}
    for change, its_kernels in kernels.items():
        edits = [knob for knob in change.knobs if knob.edits]
        edited = {name for knob in edits for name in knob.kernels}
        is_own_affair = (
            edits
            and all(kernel.name in knob.kernels for knob in edits for kernel in its_kernels)
            and not any(kernel.has_calls for kernel in its_kernels)
        )
        sharing = open_ones.setdefault(change.flags, []) if is_own_affair else []
        batch = next((each for each in sharing if each.edited.isdisjoint(edited)), None)
        if batch is None:
            batch = _Batch()
            batches.append(batch)
            sharing.append(batch)
        batch.members[change] = its_kernels
        batch.edited |= edited
    return [batch.members for batch in batches]
