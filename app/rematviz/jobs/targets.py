"""The job that analyses one function, in its present order, on every processor."""

import gc
from dataclasses import dataclass, replace

from msgspec import Struct

from rematviz.jobs.job import FunctionJob, Output, PartAddress, Workplace
from rematviz.store.format import pack
from rematviz.store.reader import StoredFunction
from rematviz_engine import InputError, Options, analyze
from rematviz_engine.options.settings import SettingName
from rematviz_engine.record.schema import Occupancy, OutcomeKey
from rematviz_engine.target.processors import PROCESSORS


class TargetRow(Struct, frozen=True):
    target: str
    verdict: str
    outcome: OutcomeKey
    occupancy: Occupancy
    moved: int


def targets_address(function: StoredFunction) -> PartAddress:
    return PartAddress(function.analysis.id, f"{function.number}/targets")


@dataclass(frozen=True)
class TargetsJob(FunctionJob):
    mir: str
    options: Options

    @staticmethod
    def of(function: StoredFunction) -> "TargetsJob":
        options = replace(
            function.own_options,
            triple=function.setting(SettingName.TRIPLE),
            features=None,
            wave_size=None,
            function=None,
            order="as-is",
            compiler=None,
            language=None,
            clang_flags=(),
        )
        if function.analysis.header.form == "triton":  # The function's MIR does not carry its LDS.
            options = replace(options, lds=int(function.setting(SettingName.LDS)) or options.lds)
        return TargetsJob(targets_address(function), function.mir(0), options)

    def options_on(self, target: str) -> Options:
        goal = self.options.goal
        is_possible = (goal or 0) <= PROCESSORS[target].max_waves
        return replace(self.options, target=target, goal=goal if is_possible else None)

    def run(self, workplace: Workplace) -> Output:
        rows = []
        for number, target in enumerate(PROCESSORS, 1):
            workplace.progress(f"{target}, target {number} of {len(PROCESSORS)}")
            rows.append(self._row_on(target))
            gc.collect()
        return Output({self.address.part: pack(rows)})

    def _row_on(self, target: str) -> TargetRow:
        try:
            summary = analyze(self.mir, self.options_on(target)).records[0].summary
        except InputError as error:
            return TargetRow(target, error.message, "unchanged", Occupancy(), moved=0)
        return TargetRow(
            target, summary.verdict, summary.outcome, summary.occupancy, len(summary.moved)
        )
