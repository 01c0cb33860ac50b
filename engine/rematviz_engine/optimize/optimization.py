"""Optimize an upload: try fixes and plans, and hand out the best build or each one worth choosing."""

import shlex
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from msgspec import Struct, structs

from rematviz_engine.assess.built import describe_build
from rematviz_engine.assess.result import Decider, Decision, Order, OrderSource, Origin, assess
from rematviz_engine.attribution.sources import reader_of_lines
from rematviz_engine.errors import InputError
from rematviz_engine.explain.built import figures_phrase
from rematviz_engine.explain.summary import Identity
from rematviz_engine.llvm.assembly import Assembled, without_debug_information, without_source_text
from rematviz_engine.llvm.compiler import Compiler, CompilerError, CompilerLimitError
from rematviz_engine.llvm.finish import Finish, LossError, ModuleBuild, read_build
from rematviz_engine.llvm.users_build import UsersBuild
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.optimize import sentences
from rematviz_engine.optimize.fixing import Fixing, FixRequest, knobs_for
from rematviz_engine.optimize.module import Combination, ModuleOptimizer
from rematviz_engine.optimize.own_build import CANNOT_FINISH, check_ir, find_starting_point
from rematviz_engine.optimize.plans import (
    Merit,
    OptimizedFunction,
    PlanFigures,
    Plans,
    Preference,
    is_no_worse,
    worth_choosing,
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
    Upload,
    read_upload,
    select_functions,
)
from rematviz_engine.remat.planner.best import BestPolicy
from rematviz_engine.remat.policy_table import Choice, choose_policy

_ANY_WORK = Preference(max_added_work=float("inf"))
_LINE_TABLE = "\t.section\t.debug_line"
_OTHER_FLAGS = "Other flags give other figures."


class FinishedPlan(Struct, frozen=True):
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
        fixes: FixRequest | None = None,
    ) -> None:
        """This does the work. `auto` means `best`. Any other policy's moves are the one answer."""
        if not compilers:
            message = "Only a real compiler can finish a plan, and none is in use."
            raise InputError(message, "no-compiler")
        if options.policy == AUTO_POLICY and not (options.enable or options.disable):
            options = replace(options, policy="best")
        upload = read_upload(
            code, options, compilers, provenance, progress, max_instructions, is_whole=True
        )
        if upload.lowered and not isinstance(code, UsersBuild):
            # Of bitcode there is only the compiler's print, where its own features come first.
            ir = IrModule(f"\n{code}") if isinstance(code, str) else upload.module.ir
            check_ir(ir, options, is_launch_known=provenance.dynamic_lds_bytes is not None)
        selected = [each.name for each in select_functions(upload.module, options.function)]
        choice = choose_policy(options)
        self._module = upload.module
        self._debug = upload.module.ir.debug
        self._provenance = provenance
        self._policy = choice.policy
        knobs = knobs_for(code, upload, provenance)
        self.fixing = None
        if fixes and knobs and isinstance(choice.policy, BestPolicy):
            release = upload.guess.plausible[0].release
            self.fixing = Fixing(knobs, upload, release, selected, fixes)
        try:
            self._plan(upload, choice, progress)
        except BaseException:
            if self.fixing:
                self.fixing.stop()
            raise

    def _plan(self, upload: Upload, choice: Choice, progress: Progress) -> None:
        options = upload.options
        if self.fixing:
            progress("finding the lines that hold the registers")
            self.fixing.diagnose()
        self._start = start = find_starting_point(upload, self._provenance, choice, progress)
        self._optimizer = ModuleOptimizer(start, choice.policy, progress)
        self.compiler = start.builder.compiler
        self.target = start.builder.target
        self.compilers_own = self._optimizer.compilers_own
        self.is_own_build_sound = self._optimizer.is_own_build_sound
        self.why_not_runnable = start.why_not_runnable

        self.notes = [start.why_no_plans] if start.why_no_plans else []
        if upload.lowered and (options.work_group_size or options.waves_per_eu):
            self.notes.append(sentences.REBUILT)
        if start.why_not_runnable or not upload.lowered:
            self.notes.append(start.why_not_runnable or sentences.NO_DIRECT_COMPILE)

        selected = (each.name for each in select_functions(upload.module, options.function))
        self.names = [name for name in dict.fromkeys(selected) if name in self._optimizer.own]
        if not self.names:
            message = f"The assembly of {self.compiler.version} gives no figures for it."
            raise InputError(message, CANNOT_FINISH)
        self._kernels = [name for name in self.names if name in self._optimizer.trials]
        for name in self._kernels:
            if self.fixing and self.is_own_build_sound and not self.fixing.bench.seconds_left():
                self.notes.append(sentences.NO_TIME_FOR_PLANS)
                break
            self._optimizer.explore(name, options.goal)
        if self.fixing:
            progress("compiling fixes")
            self.notes += self.fixing.finish()

    @property
    def limit_reached(self) -> CompilerLimitError | None:
        """The compiler ran out of time or memory on a plan."""
        failures = (trials.failure for trials in self._optimizer.trials.values())
        return next((each for each in failures if isinstance(each, CompilerLimitError)), None)

    def plans(self, name: str) -> Plans:
        own = self._optimizer.own[name]
        trials = self._optimizer.trials.get(name)
        written = self._debug.subprogram(name)
        notes = list(sentences.trial_notes(own, trials, is_compiled=self._module.is_compiled))
        fixing = None if own.fault else self.fixing  # A fix would have the same wrong moves.
        summary = self.fixing.diagnosis.get(name) if self.fixing else None
        return Plans(
            name=name,
            title=written[0] if written else name,
            baseline=own.built,
            is_baseline_safe=not own.fault,
            options=[trial.option for trial in self._worth_choosing(name)],
            builds=trials.builds if trials else 0,
            was_refused=bool(self._start.why_no_plans or (trials and trials.failure)),
            notes=sentences.callee_notes(summary)
            + notes
            + (fixing.notes_on(name) if fixing else []),
            fixes=Preference().ranked(fixing.fixes_of(name), own.built) if fixing else [],
            fix_compiles=fixing.bench.compiles if fixing else None,
            spills_in_loops=own.work.spills_in_loops,
            obstacle=sentences.obstacle_sentence(own.built, own.given.settings),
        )

    def _worth_choosing(self, name: str, left_out: Container[Trial] = ()) -> list[Trial]:
        trials = self._optimizer.trials.get(name)
        rest = [each for each in trials.acceptable if each not in left_out] if trials else []
        return worth_choosing(rest, lambda trial: trial.option, self._optimizer.own[name].to_beat)

    def best_within(
        self, preference: Preference, *, takes_fixes: bool = True, is_written: bool = True
    ) -> Combination:
        """What `is_written` has the compiler's own moves checked, as those of any plan are."""
        fixed = self._with_fixes(preference, is_written) if takes_fixes else None
        if fixed and not any(
            self._has_a_better_plan(name, fixed, preference) for name in self._kernels
        ):
            return fixed
        planned = self._with_plans(preference)
        if fixed and self._total(fixed, preference) >= self._total(planned, preference):
            return fixed
        return planned

    def _with_fixes(self, preference: Preference, is_written: bool) -> Combination | None:
        if not (self.fixing and self.is_own_build_sound):
            return None
        module = self.fixing.best_module(self.names, preference)
        if module is None:
            return None
        if is_written and not self.fixing.is_sound(module):
            self.notes.append(sentences.FIXES_NOT_WRITTEN)
            return None
        built = dict(self.compilers_own.built)
        for name in built.keys() & set(module.compiled.assembly.functions):
            settings = self._optimizer.own[name].given.settings
            if name in module.outcomes:
                built[name] = module.outcomes[name].measured.built
            elif isinstance(
                callee := read_build(module.compiled.assembly, name, settings), Assembled
            ):
                built[name] = describe_build(callee, settings)
        return Combination({}, built, None, module)

    def _has_a_better_plan(self, name: str, fixed: Combination, preference: Preference) -> bool:
        options = filter(preference.allows, (trial.option for trial in self._worth_choosing(name)))
        to_beat = preference.merit_as_fix(fixed.built[name], fixed.added_work(name))
        return any(preference.merit_of(each) > to_beat for each in options)

    def _total(self, combination: Combination, preference: Preference) -> Merit:
        merit = preference.merit_as_fix if combination.fixed else preference.merit
        merits = [
            merit(combination.built[name], combination.added_work(name)) for name in self.names
        ]
        return Merit(*map(sum, zip(*merits, strict=True)))

    def _with_plans(self, preference: Preference) -> Combination:
        combination = self._optimizer.best_within(preference, self._kernels)
        if combination is None:
            plans = self.plans(next(each.name for each in self._start.own if each.fault))
            why = [sentences.no_safe_build_sentence(plans, preference), plans.notes[0], *self.notes]
            raise InputError(" ".join(why), "unsafe-build")
        return combination

    def describe(
        self, combination: Combination, preference: Preference
    ) -> Iterator[OptimizedFunction]:
        for name in self.names:
            plans = self.plans(name)
            plans = structs.replace(plans, fixes=preference.ranked(plans.fixes, plans.baseline))
            fixed = combination.fixed
            fix = fixed.fixes.get(name) if fixed else None
            pick = combination.picks[name].option if name in combination.picks else None
            result = combination.built[name]
            added_work = combination.added_work(name)
            gains = preference.merit(result) > preference.merit(plans.baseline)
            differs = pick or figures_phrase(result) != figures_phrase(plans.baseline)
            if differs and not gains and plans.is_baseline_safe:
                plans.notes.append(sentences.rebuilt_sentence(result, added_work))
            yield OptimizedFunction(
                **structs.asdict(plans),
                result=result,
                added_work_percent=added_work,
                chosen=plans.options.index(pick) if pick and pick in plans.options else None,
                chosen_fix=plans.fixes.index(fix) if fix else None,
                verdict=sentences.optimize_verdict(plans, result, added_work, preference, fix),
            )

    def assembly(self, combination: Combination) -> str:
        assembly = self._start.assembly
        if combination.module_build:
            assembly = combination.module_build.assembly
        elif combination.fixed:
            assembly = combination.fixed.compiled.assembly.text
        if not self._provenance.is_from_source:  # IR carries its source for the pages alone.
            assembly = without_source_text(assembly)
        elif combination.module_build and _LINE_TABLE not in self._start.assembly:
            assembly = without_debug_information(assembly)
        return f"; {self.why_not_runnable}\n{assembly}" if self.why_not_runnable else assembly

    def mir(self, combination: Combination) -> str:
        """With a RUN line that finishes it. It is refused if that would not give the assembly."""
        build = combination.module_build or self._own_through_mir()
        if build.restored:
            raise _refusal_of_mir(sentences.lossy_mir_sentence(build.restored))
        target = build.target
        features = [f"-mattr={target.features}"] if target.features else []
        flags = [f"-mtriple={target.triple}", f"-mcpu={target.processor}", *features, *target.flags]
        comments = [
            f"RUN: llc {shlex.join(flags)} -start-before=machine-scheduler -o - %s",
            f"Finish this with {self.compiler.version}, as that line does. {_OTHER_FLAGS}",
            *filter(None, [self.why_not_runnable]),
        ]
        head = "".join(f"# {' '.join(comment.splitlines())}\n" for comment in comments)
        return head + without_source_text(build.mir)

    def _own_through_mir(self) -> ModuleBuild:
        start = self._start
        compiler = self.compiler.version
        if start.why_no_plans:
            raise _refusal_of_mir(start.why_no_plans)
        try:
            build = start.builder.build({}, Finish.RESCHEDULED)
            if all(is_no_worse(own.built_in(build, compiler), own.built) for own in start.own):
                return build
        except LossError as error:
            message = f"{sentences.mismatch_sentence(error.mismatch)} Ask for assembly."
            raise InputError(message, "lossy-mir") from None
        except CompilerError as error:
            message = f"{compiler} cannot finish the MIR: {error}"
            raise InputError(message, "compiler-failed") from None
        raise _refusal_of_mir(sentences.WORSE_THROUGH_MIR)

    def finished_plans(self, identity: Identity) -> Iterator[FinishedPlan]:
        """Each that is worth choosing, and can be built with the rest of the module."""
        name = identity.name
        combined: dict[Trial, Combination] = {}
        failed: set[Trial] = set()
        while missing := [
            each for each in self._worth_choosing(name, failed) if each not in combined
        ]:
            for trial in missing:
                if combination := self._optimizer.combine({name: trial}, trial.finish, _ANY_WORK):
                    combined[trial] = combination
                else:
                    failed.add(trial)
        for trial in self._worth_choosing(name, failed):
            steps = self._steps(identity, trial, combined[trial])
            yield FinishedPlan(trial.option, combined[trial], steps)

    def _steps(self, identity: Identity, trial: Trial, combination: Combination) -> Analysis:
        module = self._module
        source = self._start.tasks[identity.name].source
        assert combination.module_build
        own = self._optimizer.own[identity.name]
        assembled = own.read_from(combination.module_build, self.compiler.version)
        debug = module.ir.debug.with_nodes_of(source.head)
        read_lines = reader_of_lines(self._provenance.read_file)
        origin = Origin(
            ir=module.ir, debug=debug, read_lines=read_lines, is_compiled=module.is_compiled
        )
        order = Order(OrderSource.COMPILER, trial.stage.given)
        decision = Decision(Decider.POLICY, trial.stage, trial.stage)
        result = assess(self._policy, order, decision, None, assembled, origin)
        result = replace(result, is_finished_plan=True)
        record = analysed_record(identity, source, result, debug)
        work = CompilersWork(await_build=lambda: assembled)
        record = with_listings(record, result, origin, work, output=None)
        return Analysis([record], module.preamble, module.form, offered_targets(module))


def _refusal_of_mir(why: str) -> InputError:
    return InputError(f"{why} Ask for assembly or an object.", "lossy-mir")
