"""Optimize an upload: try plans for its kernels, and hand out the best build or each one worth choosing."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from msgspec import structs

from rematviz_engine.assess.result import Decider, Decision, Order, OrderSource, Origin, assess
from rematviz_engine.errors import InputError
from rematviz_engine.explain.built import figures_phrase
from rematviz_engine.explain.summary import Identity
from rematviz_engine.llvm.assembly import without_debug_information, without_source_text
from rematviz_engine.llvm.compiler import Compiler, CompilerError, CompilerLimitError, CompileTarget
from rematviz_engine.llvm.finish import Finish, LossError, ModuleBuild
from rematviz_engine.llvm.users_build import UsersBuild
from rematviz_engine.mir.debug_info import DebugInfo
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.optimize.module import Combination, ModuleOptimizer
from rematviz_engine.optimize.own_build import CANNOT_FINISH, check_ir, find_starting_point
from rematviz_engine.optimize.plans import (
    NotRunnable,
    OptimizedFunction,
    PlanFigures,
    Plans,
    Preference,
    is_no_worse,
    worth_choosing,
)
from rematviz_engine.optimize.sentences import (
    REBUILT,
    caveat_sentence,
    lossy_mir_sentence,
    mismatch_sentence,
    no_plans_sentence,
    no_safe_build_sentence,
    optimize_verdict,
    rebuilt_sentence,
    trial_notes,
)
from rematviz_engine.optimize.trials import Trial
from rematviz_engine.options.options import AUTO_POLICY, Options
from rematviz_engine.options.run_lines import offered_targets
from rematviz_engine.pipeline.analyze import Analysis
from rematviz_engine.pipeline.compilers import CompilersWork
from rematviz_engine.pipeline.function import analysed_record, with_listings
from rematviz_engine.pipeline.upload import (
    MAX_INSTRUCTIONS,
    Code,
    Progress,
    Provenance,
    read_upload,
    select_functions,
)
from rematviz_engine.remat.policy_table import choose_policy

_ANY_WORK = Preference(max_added_work=float("inf"))
_LINE_TABLE = "\t.section\t.debug_line"
_UNSAFE = "unsafe-build"


@dataclass(frozen=True, slots=True)
class FinishedPlan:
    """The whole module, with one kernel's plan."""

    option: PlanFigures
    combination: Combination
    steps: Analysis


class Optimization:
    def __init__(
        self,
        code: Code,
        options: Options,
        compilers: Sequence[Compiler],
        provenance: Provenance,
        progress: Progress = lambda phase: None,
        max_instructions: int = MAX_INSTRUCTIONS,
    ) -> None:
        """This does the work. `auto` stands for `best`, and any other policy's moves are its one plan."""
        if not compilers:
            raise InputError(
                "Only a real compiler can finish a plan, and none is in use.", "no-compiler"
            )
        if options.policy == AUTO_POLICY and not (options.enable or options.disable):
            options = replace(options, policy="best")
        upload = read_upload(
            code, options, compilers, provenance, progress, max_instructions, is_whole=True
        )
        if upload.lowered and not isinstance(code, UsersBuild):
            # Of bitcode there is only the compiler's print, where its own features come first.
            ir = IrModule(f"\n{code}") if isinstance(code, str) else upload.module.ir
            check_ir(ir, options, is_launch_known=provenance.dynamic_lds_bytes is not None)
        select_functions(
            upload.module, options.function
        )  # A wrong name is refused before the slow part.
        choice = choose_policy(options)
        self._module = upload.module
        self._debug = DebugInfo(upload.module.ir.text)
        self._provenance = provenance
        self._policy = choice.policy
        self._is_a_variant = bool(
            upload.lowered and (options.work_group_size or options.waves_per_eu)
        )
        self._start = find_starting_point(upload, provenance, choice, progress)
        builder = None if self._start.no_plans else self._start.builder
        self._optimizer = ModuleOptimizer(self._start.own, builder, choice.policy, progress)
        selected = select_functions(upload.module, options.function)
        self.names = [
            name
            for name in dict.fromkeys(each.name for each in selected)
            if name in self._optimizer.own
        ]
        if not self.names:
            raise InputError(
                f"The assembly of {self.compiler.version} gives no figures for it.", CANNOT_FINISH
            )
        self._kernels = [name for name in self.names if name in self._optimizer.trials]
        for name in self._kernels:
            self._optimizer.explore(name, options.goal)

    @property
    def compiler(self) -> Compiler:
        return self._start.builder.compiler

    @property
    def target(self) -> CompileTarget:
        return self._start.builder.target

    @property
    def notes(self) -> list[str]:
        no_plans = self._start.no_plans
        notes = [no_plans_sentence(no_plans)] if no_plans else []
        return [
            *notes,
            *([REBUILT] if self._is_a_variant else []),
            *map(caveat_sentence, self._start.caveats),
        ]

    @property
    def why_not_runnable(self) -> str | None:
        return next(
            (
                caveat_sentence(each)
                for each in self._start.caveats
                if isinstance(each, NotRunnable)
            ),
            None,
        )

    @property
    def is_own_build_sound(self) -> bool:
        return not any(each.fault for each in self._start.own)

    @property
    def limit_reached(self) -> CompilerLimitError | None:
        """The compiler ran out of time or memory on a plan."""
        failures = (trials.failure for trials in self._optimizer.trials.values())
        return next((each for each in failures if isinstance(each, CompilerLimitError)), None)

    @property
    def compilers_own(self) -> Combination:
        return self._optimizer.compilers_own

    # The figures

    def trade(self, name: str) -> Plans:
        own = self._optimizer.own[name]
        trials = self._optimizer.trials.get(name)
        written = self._debug.subprogram(name)
        return Plans(
            name=name,
            title=written[0] if written else name,
            baseline=own.built,
            is_baseline_safe=not own.fault,
            options=[trial.option for trial in self._worth_choosing(name)],
            builds=trials.builds if trials else 0,
            was_refused=bool(self._start.no_plans or (trials and trials.failure)),
            notes=list(trial_notes(own, trials, is_compiled=self._module.is_compiled)),
        )

    def _worth_choosing(self, name: str) -> list[Trial]:
        trials = self._optimizer.trials.get(name)
        acceptable = trials.acceptable if trials else []
        return worth_choosing(acceptable, _option_of, self._optimizer.own[name].to_beat)

    def best_within(self, preference: Preference) -> Combination:
        combination = self._optimizer.best_within(preference, self._kernels)
        if combination is None:
            trade = self.trade(next(each.name for each in self._start.own if each.fault))
            raise InputError(
                " ".join([no_safe_build_sentence(trade, preference), trade.notes[0], *self.notes]),
                _UNSAFE,
            )
        return combination

    def describe(
        self, combination: Combination, preference: Preference
    ) -> Iterator[OptimizedFunction]:
        for name in self.names:
            trade = self.trade(name)
            pick = combination.picks.get(name)
            result = combination.built[name]
            added_work = pick.option.added_work_percent if pick else 0.0
            gains = preference.merit(result) > preference.merit(trade.baseline)
            differs = pick or figures_phrase(result) != figures_phrase(trade.baseline)
            is_rebuilt = differs and not gains and trade.is_baseline_safe
            if is_rebuilt:
                trade = structs.replace(
                    trade, notes=[*trade.notes, rebuilt_sentence(result, added_work)]
                )
            yield OptimizedFunction(
                **structs.asdict(trade),
                result=result,
                added_work_percent=added_work,
                chosen=trade.options.index(pick.option)
                if pick and pick.option in trade.options
                else None,
                verdict=optimize_verdict(trade, result, added_work, preference),
            )

    # The outputs

    def assembly(self, combination: Combination) -> str:
        assembly = combination.product.assembly if combination.product else self._start.assembly
        if (
            combination.product
            and self._provenance.is_from_source
            and _LINE_TABLE not in self._start.assembly
        ):
            assembly = without_debug_information(assembly)
        if not self._provenance.is_from_source:  # IR carries its source for the pages alone.
            assembly = without_source_text(assembly)
        return f"; {self.why_not_runnable}\n{assembly}" if self.why_not_runnable else assembly

    def mir(self, combination: Combination) -> str:
        """Its RUN line has the command that finishes it. Raises `InputError` where that would not give the assembly."""
        product = combination.product or self._own_through_mir()
        if product.restored:
            raise InputError(
                f"{lossy_mir_sentence(product.restored)} Ask for assembly or an object.",
                "lossy-mir",
            )
        target = product.target
        features = [f"-mattr={target.features}"] if target.features else []
        flags = [f"-mtriple={target.triple}", f"-mcpu={target.processor}", *features, *target.flags]
        comments = [
            f"RUN: llc {shlex.join(flags)} -start-before=machine-scheduler -o - %s",
            f"Finish this with {self.compiler.version}, as that line does. Other flags give other figures.",
            *filter(None, [self.why_not_runnable]),
        ]
        head = "".join(f"# {' '.join(comment.splitlines())}\n" for comment in comments)
        return head + without_source_text(product.mir)

    def _own_through_mir(self) -> ModuleBuild:
        if self._start.no_plans:
            raise InputError(
                f"{no_plans_sentence(self._start.no_plans)} Ask for assembly or an object.",
                "lossy-mir",
            )
        try:
            product = self._start.builder.build({}, Finish.RESCHEDULED)
            is_as_good = all(
                is_no_worse(own.built_in(product, self.compiler.version), own.built)
                for own in self._start.own
            )
        except LossError as error:
            raise InputError(
                f"{mismatch_sentence(error.mismatch)} Ask for assembly.", "lossy-mir"
            ) from None
        except CompilerError as error:
            raise InputError(
                f"{self.compiler.version} cannot finish the MIR: {error}", "compiler-failed"
            ) from None
        if not is_as_good:
            message = "No plan gains, and finishing the MIR as it is ends worse than the compiler's own build."
            raise InputError(f"{message} Ask for assembly or an object.", "lossy-mir")
        return product

    def finished_plans(self, identity: Identity) -> Iterator[FinishedPlan]:
        """Each that is worth choosing, and can be built with the rest of the module."""
        name = identity.name
        trials = self._optimizer.trials.get(name)
        pending = list(trials.acceptable) if trials else []
        baseline = self._optimizer.own[name].to_beat
        combined: dict[int, Combination | None] = {}
        while missing := [
            each
            for each in worth_choosing(pending, _option_of, baseline)
            if not combined.get(id(each))
        ]:
            for trial in missing:
                combined[id(trial)] = self._optimizer.combine(
                    {name: trial}, trial.finish, _ANY_WORK
                )
            pending = [each for each in pending if combined.get(id(each), True)]
        for trial in worth_choosing(pending, _option_of, baseline):
            if combination := combined[id(trial)]:
                yield FinishedPlan(
                    trial.option, combination, self._steps(identity, trial, combination)
                )

    def _steps(self, identity: Identity, trial: Trial, combination: Combination) -> Analysis:
        module = self._module
        source = self._start.tasks[identity.name].source
        assert combination.product
        assembled = self._optimizer.own[identity.name].read_from(
            combination.product, self.compiler.version
        )
        debug = DebugInfo(module.ir.text + source.head)
        read_file = cache(self._provenance.read_file)
        origin = Origin(
            ir=module.ir, debug=debug, read_file=read_file, is_compiled=module.is_compiled
        )
        order = Order(OrderSource.COMPILER, trial.stage.given)
        decision = Decision(Decider.POLICY, trial.stage, trial.stage)
        result = replace(
            assess(self._policy, order, decision, None, assembled, origin), is_finished_plan=True
        )
        record = analysed_record(identity, source, result, debug)
        record = with_listings(
            record, result, origin, CompilersWork(await_build=lambda: assembled), output=None
        )
        return Analysis([record], module.preamble, module.form, offered_targets(module))


def _option_of(trial: Trial) -> PlanFigures:
    return trial.option
