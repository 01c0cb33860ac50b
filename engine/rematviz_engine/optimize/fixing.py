"""The search for an upload's fixes, beside that for its plans, and the module that the best of them give."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import or_

from msgspec import Struct

from rematviz_engine.allocation.work import as_price
from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.fixes.bench import Bench, Effort, measure
from rematviz_engine.fixes.change import Change, unified_diff
from rematviz_engine.fixes.fix import Fix, OtherKernel
from rematviz_engine.fixes.judge import Outcome
from rematviz_engine.fixes.knobs import Compiled, IrKnobs, Kernel, Knobs
from rematviz_engine.fixes.search import Diagnosis, Search, has_something_to_gain
from rematviz_engine.fixes.source import SourceKnobs
from rematviz_engine.fixes.triton import TritonKnobs
from rematviz_engine.llvm.assembly import Assembly
from rematviz_engine.llvm.compiler import Build, CompilerError, DirectBuild
from rematviz_engine.llvm.likeness import exactly
from rematviz_engine.llvm.users_build import SCHEDULER, pass_after_scheduler
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.forms import split_documents
from rematviz_engine.mir.source import FunctionSource
from rematviz_engine.names import demangled, short_title
from rematviz_engine.optimize import sentences
from rematviz_engine.optimize.plans import Preference, is_no_worse
from rematviz_engine.optimize.trials import find_compilers_fault
from rematviz_engine.options.resolver import resolve_settings
from rematviz_engine.pipeline.upload import Code, Progress, Provenance, Upload, empty_function
from rematviz_engine.target.processors import Release

# What LLVM's own stage is known to break.
_AT_RISK = re.compile(r"_dpp|permute|permlane|swizzle|readfirstlane|src_scc")
_NOTABLE_GROWTH = 1.0  # of another kernel's work, in percent
_MOST_ANNOUNCED = 8


class FixRequest(Struct, frozen=True, kw_only=True):
    filename: str  # as a patch names it
    diagnose: Callable[[], Diagnosis]  # It is called only where source can be edited.
    effort: Effort = Effort()
    announce: Progress = lambda sentence: None  # of each fix that is the best so far


class FixedModule(Struct, frozen=True):
    change: Change
    compiled: Compiled
    fixes: Mapping[str, Fix]  # by kernel
    outcomes: Mapping[str, Outcome]  # of every kernel


def knobs_for(code: Code, upload: Upload, provenance: Provenance) -> Knobs | None:
    """None where no command of the user's can be run again, as for MIR."""
    lowered = upload.lowered
    if not (lowered and isinstance(lowered.own, DirectBuild)):
        return None
    if provenance.dynamic_lds_bytes is not None:
        return TritonKnobs(provenance.triton) if provenance.triton else None
    build = lowered.own_build
    if build is None:
        return None
    if provenance.is_from_source and not build.name.endswith(".ll"):
        return SourceKnobs(build, upload.module.ir)
    if isinstance(code, str) and build.content == code.encode(errors="replace"):
        return IrKnobs(build, code)
    return Knobs(build)


class Fixing:
    """The search starts at once, in the background. `diagnose` lets it go on to the source's lines."""

    def __init__(
        self,
        knobs: Knobs,
        upload: Upload,
        release: Release,
        names: Sequence[str],
        request: FixRequest,
    ) -> None:
        assert upload.lowered and isinstance(upload.lowered.own, DirectBuild)
        self.knobs = knobs
        self._notes: list[str] = []
        self.diagnosis: Diagnosis = {}
        self.bench = Bench(knobs, request.effort)
        self._upload = upload
        self._release = release
        self._request = request
        self._llc_flags = upload.lowered.llc_flags
        self._own = Assembly(upload.lowered.own.compiler, upload.lowered.own.assembly)
        found = filter(None, map(self._kernel, upload.module.functions))
        self.kernels = {kernel.name: kernel for kernel in found}
        chosen = (self.kernels[name] for name in names if name in self.kernels)
        self._needy = list(filter(has_something_to_gain, chosen))
        self._announced: dict[str, Outcome] = {}
        self._diagnosed: Future[Diagnosis] = Future()
        self._mirs: dict[object, list[dict[str, FunctionSource]]] = {}
        self._unpriced: dict[str, str] = {}
        self._fixes: dict[Outcome, Fix] = {}
        background = ThreadPoolExecutor(1)
        self._found = background.submit(self._search)
        background.shutdown(wait=False)

    def _kernel(self, source: FunctionSource) -> Kernel | None:
        upload = self._upload
        bare = parse_function(replace(source, body=empty_function(source.name).body))
        settings = resolve_settings(upload.module, bare, upload.options, self._release)
        own = measure(self._own, source.name, settings)
        return Kernel(source.name, own) if own else None

    def diagnose(self) -> None:
        try:
            if self._needy and isinstance(self.knobs, SourceKnobs):
                with suppress(InputError):
                    self.diagnosis = self._request.diagnose()
        finally:
            self._diagnosed.set_result(self.diagnosis)

    def stop(self) -> None:
        self.bench.stop()

    def _search(self) -> dict[str, list[Outcome]]:
        if not self._needy:
            return {}
        if why := self.knobs.why_none_work(self._own, self.bench.seconds_left()):
            self._notes.append(f"No fix was tried. {why}")
            return {}
        search = Search(self.bench, self._upload.options.goal, self._announce)
        found = search.run(self._needy, self._diagnosed.result)
        for kernel in self._needy:
            best = max((each.waves for each in found[kernel.name]), default=0)
            if (unpriced := search.best_without_a_price(kernel)) and unpriced.waves > best:
                self._unpriced[kernel.name] = sentences.unpriced_sentence(
                    unpriced.change, unpriced.waves
                )
        at_risk = [
            outcome
            for outcomes in found.values()
            for outcome in outcomes
            if _AT_RISK.search(outcome.kernel.own.assembled.code)
        ]
        broken = set(at_risk) - set(self.bench.side_by_side(self._passes_checker, at_risk))
        if broken:
            self._notes.append(sentences.broken_fixes_sentence(len(broken)))
        if self.bench.was_cut_short:
            self._notes.append(sentences.out_of_time_sentence(self._request.effort.seconds))
        return {name: [each for each in found[name] if each not in broken] for name in found}

    def _announce(self, outcome: Outcome) -> None:
        name = outcome.kernel.name
        best = self._announced.get(name)
        is_news = (
            outcome.need[:3] < best.need[:3] if best else len(self._announced) < _MOST_ANNOUNCED
        )
        if outcome.is_alone and outcome.gains and is_news:
            self._announced[name] = outcome
            own = outcome.kernel.own.built
            self._request.announce(sentences.fix_sentence(_title(name), own, self._fix(outcome)))

    def _passes_checker(self, outcome: Outcome) -> bool:
        """The compiler's stage makes other moves in a changed kernel, and some of its moves are wrong."""
        try:
            before, after = (
                Program(
                    parse_function(each[outcome.kernel.name]),
                    splits_webs=False,
                    release=self._release,
                )
                for each in self._around_the_scheduler(outcome.compiled.build)
            )
        except (CompilerError, InputError):
            return False
        return find_compilers_fault(before, after, outcome.measured.settings) is None

    def _around_the_scheduler(self, build: Build) -> list[dict[str, FunctionSource]]:
        key = build.flags, build.content
        if key not in self._mirs:
            passes = SCHEDULER, pass_after_scheduler(self._llc_flags)
            with ThreadPoolExecutor(len(passes)) as pool:
                modules = map(split_documents, pool.map(build.mir_before, passes))
            self._mirs[key] = [{each.name: each for each in mir.functions} for mir in modules]
        return self._mirs[key]

    def finish(self) -> list[str]:
        """Wait for the search. Gives its notes."""
        self._found.result()
        return self._notes

    def outcomes_of(self, name: str) -> list[Outcome]:
        return self._found.result().get(name, [])

    def fixes_of(self, name: str) -> list[Fix]:
        return list(map(self._fix, self.outcomes_of(name)))

    def outcome_of(self, name: str, fix: Fix) -> Outcome:
        return next(each for each in self.outcomes_of(name) if self._fix(each) is fix)

    def notes_on(self, name: str) -> list[str]:
        needy = (kernel for kernel in self._needy if kernel.name == name)
        return list(filter(None, [self._unpriced.get(name), *map(self.knobs.note_on, needy)]))

    def _fix(self, outcome: Outcome) -> Fix:
        if outcome not in self._fixes:
            change = outcome.change
            self._fixes[outcome] = Fix(
                title=sentences.change_sentence(change),
                built=outcome.measured.built,
                added_work_percent=as_price(outcome.growth),
                flags=list(change.flags),
                patch=self.patch(change).decode() or None,
                triton_options=change.triton_options or None,
                assumes=change.assumes,
                spills_in_loops=outcome.measured.work.spills_in_loops,
                changes_launch=outcome.compiled.launch != self.knobs.own_launch(),
                other_kernels=list(self._other_kernels(outcome)),
            )
        return self._fixes[outcome]

    def patch(self, change: Change, saved: bytes | None = None) -> bytes:
        text = self.knobs.text
        if text is None or not change.edits:
            return b""
        return unified_diff(self._request.filename, text, change.applied_to(text), saved)

    def _other_kernels(self, outcome: Outcome) -> Iterator[OtherKernel]:
        for name, other in self._outcomes_in(outcome.change, outcome.compiled).items():
            before, after = other.kernel.own.built, other.measured.built
            is_alike = is_no_worse(before, after) and is_no_worse(after, before)
            if name != outcome.kernel.name and (other.growth > _NOTABLE_GROWTH or not is_alike):
                yield OtherKernel(
                    name=name,
                    title=_title(name),
                    before=before,
                    after=after,
                    added_work_percent=as_price(other.growth),
                )

    def _outcomes_in(self, change: Change, compiled: Compiled) -> dict[str, Outcome]:
        outcomes = (self.bench.outcome(each, change, compiled) for each in self.kernels.values())
        return {outcome.kernel.name: outcome for outcome in outcomes if outcome}

    def best_module(
        self, names: Sequence[str], preference: Preference, *, patch_alone: bool = False
    ) -> FixedModule | None:
        """Each kernel's best fix, if a compile of them all together keeps every promise."""
        best = self._best_fixes(names, preference, takes_flags=not patch_alone)
        patches = self._best_fixes(names, preference, takes_flags=False)
        singles = [{name: fix} for name, fix in list(best.items())[:1]]
        for fixes in (best, patches, *singles):
            if module := fixes and self._together(fixes, preference):
                return module
        return None

    def _best_fixes(
        self, names: Sequence[str], preference: Preference, takes_flags: bool
    ) -> dict[str, Fix]:
        best = {}
        change = Change()
        for name in filter(self.outcomes_of, names):
            fixes = [each for each in self.fixes_of(name) if takes_flags or not each.flags]
            fix = preference.best_fix(fixes, self.kernels[name].own.built)
            if fix and (more := change | self.outcome_of(name, fix).change).is_consistent:
                best[name], change = fix, more
        return best

    def _together(self, fixes: Mapping[str, Fix], preference: Preference) -> FixedModule | None:
        change = reduce(or_, (self.outcome_of(*each).change for each in fixes.items()))
        compiled = self.bench.compile(change, self._request.effort.seconds)
        outcomes = self._outcomes_in(change, compiled) if compiled else {}
        if compiled is None or outcomes.keys() != self.kernels.keys():
            return None
        for name, outcome in outcomes.items():
            promised = fixes[name].built if name in fixes else outcome.kernel.own.built
            is_cheap = as_price(outcome.growth) <= preference.max_added_work
            if not (is_cheap and is_no_worse(outcome.measured.built, promised)):
                return None
        return FixedModule(change, compiled, fixes, outcomes)

    def is_sound(self, module: FixedModule) -> bool:
        """Of each kernel whose code the fixes change."""
        return all(
            self._passes_checker(outcome)
            for outcome in module.outcomes.values()
            if exactly(outcome.measured.assembled.code)
            != exactly(outcome.kernel.own.assembled.code)
        )


def _title(name: str) -> str:
    return short_title(name, demangled(name))
