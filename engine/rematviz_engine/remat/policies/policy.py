"""What a policy consists of."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from rematviz_engine.analysis.peaks import Column
from rematviz_engine.analysis.regions import RegionSet, runs_of
from rematviz_engine.options.options import flag_name
from rematviz_engine.remat.events import SkipCause, Skipped
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.rewrite import Rewrite
from rematviz_engine.remat.rules.rule import Reason, RuleBook
from rematviz_engine.remat.scheduler import Scheduler
from rematviz_engine.remat.stage_input import Conventions, StageInput, Switch, no_objective
from rematviz_engine.remat.tracker import Miscounts
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.processors import Release
from rematviz_engine.target.registers import Bank
from rematviz_engine.target.tables import is_on

# A pressure for each region, as a policy believes it. A move lowers a whole run of regions at once.


class PressureTable:
    """Regions go by place."""

    def __init__(self, pressures: Sequence[Pressure]) -> None:
        # A column finds its highest values, and here the lowest are wanted.
        self._negated = [Column([-pressure[bank] for pressure in pressures]) for bank in Bank]

    def __getitem__(self, place: int) -> Pressure:
        sgprs, arch_vgprs, agprs = self._negated
        return Pressure(-sgprs[place], -arch_vgprs[place], -agprs[place])

    def __setitem__(self, place: int, pressure: Pressure) -> None:
        for column, count in zip(self._negated, pressure, strict=True):
            if saved := -column[place] - count:
                column.add(place, place + 1, saved)

    def lower(self, regions: RegionSet, bank: Bank, saved: int) -> None:
        for first, stop in runs_of(regions):
            self._negated[bank].add(first, stop, saved)

    def lowest(self, bank: Bank) -> int:
        return -self._negated[bank].highest()

    def places_within(self, regions: RegionSet, bank: Bank, limit: int) -> list[int]:
        """Those of the regions where one bank's pressure is at most `limit`."""
        column = self._negated[bank]
        return [
            place
            for first, stop in runs_of(regions)
            for place in column.places_reaching(first, stop, -limit)
        ]


_OTHER_STRATEGIES = ("max-ilp", "max-memory-clause", "iterative-")
_SCHEDULERS_WITH_THE_STAGE = ("default", "gcn-max-occupancy")
_LONGEST_STRATEGY = 40


class Bug(Enum):
    """Those that some LLVMs have and others lack. docs/model.md also lists those that all have."""

    ADDS_SEPARATE_PEAKS = auto()
    COUNTS_STALE_LIVE_INS = auto()
    KEEPS_SPILLING_TARGETS = auto()
    LOSES_MARKS = auto()
    NARROWS_LOADS = auto()
    POOLS_VECTOR_BANKS = auto()
    ROLLS_BACK_TO_REGION_END = auto()


_FIXED_BY = {Bug.NARROWS_LOADS: Switch.WHOLE_LOAD}


@dataclass(frozen=True, kw_only=True)
class Policy(ABC):
    """A subclass is an algorithm. An instance is one LLVM, with the switches that are on."""

    takes: ClassVar[frozenset[Switch]]
    models_llvm: ClassVar[bool] = True
    asks_every_register: ClassVar[bool] = True  # If not, it stops asking its rules at the goal.

    name: str
    description: str
    release: Release
    switches: frozenset[Switch] = frozenset()
    bugs: frozenset[Bug] = frozenset()

    @property
    @abstractmethod
    def rules(self) -> RuleBook: ...

    @property
    @abstractmethod
    def conventions(self) -> Conventions: ...

    @abstractmethod
    def run(self, given: StageInput) -> StageResult: ...

    def where_llvm_asks(self, reason: type[Reason]) -> str | None:
        return reason.mirrors

    def has(self, switch: Switch) -> bool:
        return switch in self.switches

    def copies(self, bug: Bug) -> bool:
        return bug in self.bugs and _FIXED_BY.get(bug) not in self.switches

    def scheduler(self, given: StageInput) -> Scheduler:
        miscounts = Miscounts(
            stale_live_ins=self.copies(Bug.COUNTS_STALE_LIVE_INS),
            separate_peaks=self.copies(Bug.ADDS_SEPARATE_PEAKS),
        )
        return Scheduler(given, miscounts)

    def skip(self, given: StageInput, why: Skipped) -> StageResult:
        """A run in which the stage does nothing. Forced moves are made all the same."""
        scheduler = self.scheduler(given)
        rewrite = Rewrite(given, scheduler.at_entry, no_objective(given), self.conventions)
        rewrite.trace.note(why)
        rewrite.force_moves()
        return rewrite.finish(scheduler.recorded_occupancy if self.models_llvm else None)


def why_llvm_skips(given: StageInput) -> Skipped | None:
    attributes = given.settings.attributes
    strategy = attributes.get("amdgpu-sched-strategy", "")
    if "optnone" in attributes:
        return Skipped(SkipCause.OPTNONE)
    if strategy.startswith(_OTHER_STRATEGIES):
        return Skipped(SkipCause.OTHER_STRATEGY, strategy[:_LONGEST_STRATEGY])
    if is_on("si-scheduler", given.settings.features) and not _names_a_scheduler(
        given.settings.flags
    ):
        return Skipped(SkipCause.OTHER_SCHEDULER, "-mattr=+si-scheduler")
    for flag in given.settings.flags:
        if _takes_the_stage_away(flag, has_own_strategy=bool(strategy)):
            return Skipped(SkipCause.OTHER_SCHEDULER, flag)
    if len(given.program.regions) < 2:
        return Skipped(SkipCause.ONE_REGION)
    return None


def _names_a_scheduler(flags: Sequence[str]) -> bool:
    """`-misched` wins over the target's own choice."""
    return any(flag_name(flag) == "misched" and not flag.endswith("=default") for flag in flags)


def _takes_the_stage_away(flag: str, *, has_own_strategy: bool) -> bool:
    value = flag.partition("=")[2]
    match flag_name(flag):
        case "enable-misched":
            return value.lower() in ("0", "false")
        case "misched":
            return value not in _SCHEDULERS_WITH_THE_STAGE
        case "amdgpu-sched-strategy":
            return not has_own_strategy and value.startswith(_OTHER_STRATEGIES)
    return False
