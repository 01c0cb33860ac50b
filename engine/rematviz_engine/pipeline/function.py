"""Analyse one parsed function: settle its order, run or replay the stage, and write its record."""

from dataclasses import dataclass, field, replace

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.mir.source import FunctionSource, Module
from rematviz_engine.planner.best import run_best
from rematviz_engine.record.phrases import plural
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.record.tables import FunctionRecord
from rematviz_engine.remat.run import run_stage
from rematviz_engine.remat.stage import Stage, StageInput, WhatIf
from rematviz_engine.replay.compiler import Compiler, CompilerRun, llvm_major, recorded_occupancy
from rematviz_engine.replay.diff import replay_difference
from rematviz_engine.replay.log import order_at_entry, read_decisions
from rematviz_engine.replay.matching import Difference
from rematviz_engine.replay.order import OrderMismatchError
from rematviz_engine.replay.outcome import CompilerOutcome, moved_registers, region_pressures
from rematviz_engine.replay.stepping import replay_log
from rematviz_engine.report.comparison import compare_with_compiler, compare_with_log
from rematviz_engine.report.findings import find_warnings, warning
from rematviz_engine.report.summary import fill_summary
from rematviz_engine.report.tables import build_record
from rematviz_engine.report.verdict import write_verdict
from rematviz_engine.setup.function_settings import Settings
from rematviz_engine.setup.options import Options
from rematviz_engine.setup.policies import Policy

_AS_IS = (
    "This uses the uploaded instruction order. LLVM's scheduler reorders the code before this stage, "
    "so a real compile can see other pressures and decide otherwise."
)


@dataclass(eq=False)
class FunctionJob:
    module: Module
    source: FunctionSource
    program: Program
    settings: Settings
    options: Options
    policy: Policy
    summary: FunctionSummary
    _given: StageInput = field(init=False)

    def __post_init__(self) -> None:
        options = self.options
        what_if = WhatIf(options.goal, self._find(options.force), frozenset(self._find(options.forbid)))
        if options.goal and options.goal > self.settings.subtarget.max_waves:
            processor = self.settings.subtarget.processor
            raise InputError(f"{processor.name} runs at most {processor.max_waves} waves/EU.", "invalid-option")
        self._given = StageInput(self.program, self.program, self.settings, what_if=what_if)
        self.summary["order_note"] = _AS_IS
        self.summary["has_later_dump"] = self.source.after is not None

    def _find(self, names: tuple[str, ...]) -> list[Reg]:
        """A name that this function lacks may belong to another of the upload."""
        if not names:
            return []
        known = {name: reg for reg, name in enumerate(self.program.registers.names) if self.program.defs[reg]}
        return [known[name] for name in dict.fromkeys(name.removeprefix("%") for name in names) if name in known]

    @property
    def hand_picked(self) -> set[str]:
        what_if = self._given.what_if
        return {self.program.registers.names[reg] for reg in (*what_if.force, *what_if.forbid)}

    @property
    def replays_difference(self) -> bool:
        return self.options.replay and self.source.after is not None

    @property
    def wants_compiler(self) -> bool:
        """No compiler reads a log's order better than the log, and none schedules PHIs."""
        if self.source.log or self.replays_difference or self.options.already_scheduled:
            return False
        return not any(shape.is_phi for shape in self.program.function.shapes)

    def analyze(self, compiler: Compiler | None, run: CompilerRun | str | None) -> FunctionRecord:
        if self.source.log:
            return self._from_log(self.source.log)
        if self.source.after and self.replays_difference:
            return self._from_difference(self.source.after)
        if compiler and isinstance(run, CompilerRun):
            return self._from_compiler(compiler, run)
        if compiler and run:
            message = f"{compiler.version} could not schedule this function, so the uploaded order is used: {run}"
            self.summary["findings"].append(warning("compiler-failed", message))
        if self.options.already_scheduled:
            self.summary["order_note"] = (
                "The input is marked as already scheduled, so this is the pressure of its final order."
            )
        return self._finish(self._decide())

    def _decide(self) -> Stage:
        if self.options.already_scheduled:
            return run_stage(self._given, self.policy, skipped="the input is already scheduled")
        if self.policy.family != "best":
            return run_stage(self._given, self.policy)
        stage, self.summary["obstacle"] = run_best(self._given, self.policy)
        return stage

    def _from_compiler(self, compiler: Compiler, run: CompilerRun) -> FunctionRecord:
        entry, output = Program(run.entry, splits_webs=False), Program(run.output, splits_webs=False)
        # Another release rates SGPRs and LDS differently, so its occupancy is not this policy's.
        same_release = llvm_major(compiler) == self.policy.release.major
        self._given = replace(self._given, program=entry, occupancy=run.occupancy if same_release else None)
        self.summary["order"] = "llc"
        self.summary["order_note"] = (
            f"This uses the order in which {compiler.version}'s scheduler hands the code to the stage."
        )
        if run.lost_ir:
            message = (
                f"{compiler.version} could not read the embedded IR and got a stub with the same attributes. "
                "Without alias information it may order memory accesses differently."
            )
            self.summary["findings"].append(warning("ir-replaced", message))
        moved = moved_registers(entry, output, run.registers)
        outcome = CompilerOutcome(
            compiler.version, moved, recorded_occupancy(run.output), region_pressures(entry, output)
        )
        stage = self._decide()
        return self._finish(stage, stage, outcome)

    def _from_log(self, log: list[str]) -> FunctionRecord:
        logged = read_decisions(log)
        try:
            entry = Program(order_at_entry(self.program, log), splits_webs=False)
        except OrderMismatchError as error:
            message = f"The order before scheduling is used, and the policy decides, because {error}."
            self.summary["findings"].append(warning("log-incomplete", message))
            return self._finish(self._decide())
        self._given = replace(self._given, program=entry, occupancy=logged.start_waves if logged else None)
        self.summary["order"] = "log"
        self.summary["order_note"] = "This uses the order that the log shows at the stage's entry."
        if logged is None or self.policy.family == "best" or self._given.what_if.is_asked:
            return self._finish(self._decide())
        self.summary["decided_by"] = "log"
        policy_run, stage = run_stage(self._given, self.policy), Stage(self._given, self.policy)
        moved = replay_log(stage, policy_run, logged)
        self.summary["findings"] += compare_with_log(stage, policy_run, logged)
        return self._finish(stage, policy_run, CompilerOutcome("the logged LLVM", moved, None))

    def _from_difference(self, source: FunctionSource) -> FunctionRecord:
        has_webs = any("~" in name for name in self.program.registers.names)  # Then both must be split alike.
        try:
            after = Program(parse_function(source, check_indices=False), splits_webs=has_webs)
        except InputError as error:
            raise InputError(f"In the later version, {error}", error.code) from None
        difference = Difference(self.program, after)
        self.summary["decided_by"] = "diff"
        self.summary["order_note"] = (
            "These are the moves found between the two versions, shown in the order of the first."
        )
        policy_run, stage = self._decide(), Stage(self._given, self.policy)
        moved = replay_difference(stage, policy_run, difference)
        if difference.unmatched or difference.lost:
            first = (difference.unmatched or difference.lost)[0]
            later, earlier = plural(len(difference.unmatched), "instruction"), len(difference.lost)
            message = (
                f"{later} of the later version and {earlier:,} of the earlier could not be matched, and are not "
                f"checked. The first is at line {first.line}: {first.text[:120]}"
            )
            self.summary["findings"].append(warning("unmatched-instructions", message))
        recorded, pressures = recorded_occupancy(after.function), region_pressures(self.program, after)
        return self._finish(stage, policy_run, CompilerOutcome("the later version", moved, recorded, pressures))

    def _finish(
        self, stage: Stage, policy_run: Stage | None = None, outcome: CompilerOutcome | None = None
    ) -> FunctionRecord:
        summary = self.summary
        fill_summary(summary, stage)
        summary["findings"] += [*stage.trace.findings, *find_warnings(stage, summary)]
        if policy_run and outcome:
            compare_with_compiler(summary, stage, policy_run, outcome)
        summary["findings"].sort(key=lambda finding: finding["severity"] != "error")
        write_verdict(summary, stage.trace.steps, stage.skipped)
        return build_record(stage, summary, self.module.ir, self.source.numbered_by_llvm)
