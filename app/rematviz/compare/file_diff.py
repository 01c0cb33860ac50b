"""One file of a diff: its two analyses, compared function by function."""

from dataclasses import replace

from rematviz.commands import analyze_command, flags_for
from rematviz.compare.functions import (
    alignment_of,
    compare_functions,
    decisions_apart,
    properties_of,
)
from rematviz.compare.result import (
    ChangedFunction,
    FailedComparison,
    FileResult,
    FirstDifference,
    SideOfFunction,
)
from rematviz.compare.sides import (
    Analysed,
    FileRequest,
    Refusal,
    SideName,
    Sides,
    analyze_side,
    pair_run_lines,
)
from rematviz.compilers.toolchain import Transcripts
from rematviz.inputs.kinds import stored_form
from rematviz.jobs.analyze import digest_of
from rematviz.jobs.job import JobLimits, Output
from rematviz.store.format import COMPILED_FORMS, DIFF_PART, Parts, pack
from rematviz.store.reader import StoredFunction
from rematviz_engine.compare.changes import (
    Basis,
    Change,
    change_sentence,
    final_state_of,
    lone_sentence,
)
from rematviz_engine.compare.regression import BuiltSide, explain_regression, is_worse
from rematviz_engine.compare.sentences import edits_sentence, properties_sentence
from rematviz_engine.explain.notes import policy_phrase
from rematviz_engine.llvm.compiler import lacks_a_flag
from rematviz_engine.record.passes import Regression
from rematviz_engine.record.schema import Built, FunctionSummary
from rematviz_engine.record.timeline import Timeline

_NOT_COMPILED = "No compiler schedules it, as it {}."
_UNKNOWN_LDS = "Its LDS grows, and its launch adds more. Give each side its total bytes of LDS."
_COMPILERS_FAILURES = ("compiler-failed", "not-built")
_MOST_CAUSES = 4
_FALLING_BACK = ", so the uploaded order is used"


def compare_file(request: FileRequest, limits: JobLimits) -> Output:
    """Once for each build that its RUN lines ask for. Its `FileResult` is the part `DIFF_PART`."""
    transcripts: Transcripts = {}
    result = FileResult()
    analyses: dict[str, Parts] = {}
    uploaded = (
        content for content in (request.file.old, request.file.new) if isinstance(content, bytes)
    )
    texts = set(uploaded)
    for pair in pair_run_lines(request, limits):
        old = analyze_side(request, "old", pair.old, limits, transcripts) if pair.has_old else None
        new = analyze_side(request, "new", pair.new, limits, transcripts) if pair.has_new else None
        changed_before = len(result.changed)
        _Comparison(request, pair.label, result).run(old, new)
        analysed = [side for side in (old, new) if isinstance(side, Analysed)]
        texts |= {stored_form(side.given) for side in analysed}
        if request.diff_id and result.changed[changed_before:]:
            analyses |= {side.id: side.parts for side in analysed}
    result.source_digests = list(map(digest_of, texts))
    return Output({DIFF_PART: pack(result)}, analyses)


def _of_both(old: Refusal | None, new: Refusal | None) -> Refusal:
    if old and old == new:
        return old
    named = [(name, refusal) for name, refusal in (("Old", old), ("New", new)) if refusal]
    message = " ".join(f"{name}: {refusal.message}" for name, refusal in named)
    return Refusal(message, any(refusal.may_pass for _, refusal in named))


class _Comparison:
    def __init__(self, request: FileRequest, run_line: str, result: FileResult) -> None:
        """It adds to `result`."""
        self._request = request
        self._run_line = run_line
        self._result = result
        self._causes_left = _MOST_CAUSES

    def run(self, old: Analysed | Refusal | None, new: Analysed | Refusal | None) -> None:
        if isinstance(old, Refusal) or isinstance(new, Refusal):
            self._fail(
                None,
                _of_both(*(side if isinstance(side, Refusal) else None for side in (old, new))),
            )
            return
        ours, theirs = (side.timelines if side else {} for side in (old, new))
        for key in {**theirs, **ours}:
            if old and new and key in ours and key in theirs:
                self._compare(key, old, new)
            elif new and key in theirs:
                self._add_lone("new", key, new)
            elif old:
                self._add_lone("old", key, old)

    def _compare(self, key: str, old: Analysed, new: Analysed) -> None:
        timelines = old.timelines[key], new.timelines[key]
        ours, theirs = (timeline.record.summary for timeline in timelines)
        if refusal := _why_not(ours, theirs):
            self._fail(theirs.name, refusal)
            return
        is_same_mir = old.given == new.given and old.analysis.form not in COMPILED_FORMS
        if ours.status == "allocated":
            self._compare_allocated(theirs.name, *timelines)
            return
        is_assembly = "built" in (ours.status, theirs.status)
        is_followed = self._request.sides.follow_compilers and any(
            each.record.rescheduled for each in timelines
        )
        basis = Basis(is_same_mir, is_followed, is_assembly)
        edits = "" if is_assembly else _edits_of_input(key, old, new)
        change = Change(
            final_state_of(timelines[0], basis), final_state_of(timelines[1], basis), basis, edits
        )
        is_a_gain_or_loss = change.compiler_gain or (
            change.builds and change.direction != "neutral"
        )
        if (refusal := self._why_no_compiler_ran(ours, theirs)) and not is_a_gain_or_loss:
            self._fail(theirs.name, refusal)
            return
        failures = [_compilers_failure(summary) for summary in (ours, theirs)]
        if any(each and lacks_a_flag(each.message) for each in failures):
            self._fail(theirs.name, _of_both(*failures))  # That says nothing of the function.
            return
        if (
            any(failures) and not change.compiler_gain
        ):  # What could be compared is, but that is not all.
            self._fail(theirs.name, _of_both(*failures))
            if change.is_empty:
                return
        if _has_more_static_lds(ours.built, theirs.built):
            self._fail(theirs.name, Refusal(_UNKNOWN_LDS, may_pass=False))
        if (
            not is_assembly
            and (run := (ours.policy, theirs.policy, is_followed)) not in self._result.runs
        ):
            self._result.runs.append(run)
        if change.is_empty:
            self._result.same += 1
            if is_same_mir and not is_followed:
                self._result.renumbered += len({each.mir(each.final) for each in timelines}) > 1
            return
        has_decisions = not is_assembly and (change.are_both_scheduled or not change.compiler_gain)
        first = _first_difference(key, old, new, is_same_mir) if has_decisions else None
        if first and not first.new:
            command = _command(old, ours, first.old.register if first.old else None)
        else:
            command = _command(new, theirs, first.new.register if first and first.new else None)
        entry = ChangedFunction(
            file=self._request.file.name,
            function=theirs.name,
            key=key,
            summary=change_sentence(change),
            direction=change.direction,
            old=self._describe(old, ours, change.old.waves),
            new=self._describe(new, theirs, change.new.waves),
            first_difference=first,
            command=command,
            run_line=self._run_line,
            cause=self._cause(old, ours, new, theirs),
        )
        self._add(entry, change.size)

    def _cause(
        self, old: Analysed, ours: FunctionSummary, new: Analysed, theirs: FunctionSummary
    ) -> Regression | None:
        """Each takes several compiles of the whole file, so only its first few get one."""
        before, after = old.analysis.explaining, new.analysis.explaining
        if not (before and after and ours.built and theirs.built and ours.target == theirs.target):
            return None
        if not is_worse(theirs.built, ours.built) or not self._causes_left:
            return None
        self._causes_left -= 1
        return explain_regression(BuiltSide(ours, before), BuiltSide(theirs, after))

    def _compare_allocated(self, name: str, old: Timeline, new: Timeline) -> None:
        """No stage runs on it and no compiler builds it, so only the very same text is known not to change."""
        if old.mir(old.final) != new.mir(new.final):
            self._fail(
                name, Refusal("It is already allocated, and its text differs.", may_pass=False)
            )
        elif self._request.sides.have_other_compilers:
            self._fail(
                name,
                Refusal(
                    "It is already allocated, so neither compiler is run on it.", may_pass=False
                ),
            )
        else:
            self._result.same += 1

    def _why_no_compiler_ran(self, old: FunctionSummary, new: FunctionSummary) -> Refusal | None:
        """A comparison that was not made must never count as one that found nothing."""
        sides = self._request.sides
        is_about_compilers = sides.have_other_compilers and not sides.ask_for_a_policy
        if is_about_compilers and "llc" not in (old.order, new.order):
            return _of_both(*(Refusal(_why_unscheduled(each, sides), False) for each in (old, new)))
        return None

    def _add_lone(self, name: SideName, key: str, side: Analysed) -> None:
        summary = side.timelines[key].record.summary
        if refusal := _failure_of(summary):
            self._fail(summary.name, refusal)
            return
        described = self._describe(side, summary, summary.occupancy.after)
        is_worse = name == "new" and described.is_broken
        entry = ChangedFunction(
            file=self._request.file.name,
            function=summary.name,
            key=key,
            summary=lone_sentence(name, summary.headline or summary.verdict),
            direction="worse" if is_worse else "neutral",
            old=described if name == "old" else None,
            new=described if name == "new" else None,
            first_difference=None,
            command=_command(side, summary, None),
            run_line=self._run_line,
        )
        self._add(entry, [int(is_worse)])

    def _fail(self, function: str | None, refusal: Refusal) -> None:
        failure = FailedComparison(self._request.file.name, function, *refusal, self._run_line)
        self._result.failed.append(failure)

    def _add(self, entry: ChangedFunction, size: list[int]) -> None:
        self._result.changed.append(entry)
        self._result.sizes.append(list(map(int, size)))

    def _describe(
        self, side: Analysed, summary: FunctionSummary, waves: int | None
    ) -> SideOfFunction:
        return SideOfFunction(
            analysis=side.id if self._request.diff_id else None,
            target=summary.target,
            policy=policy_phrase(summary),
            compiler=summary.scheduler,
            waves=waves,
            moved=len(summary.moved),
            built=summary.built,
            is_broken=bool(summary.errors),
        )


def _why_not(old: FunctionSummary, new: FunctionSummary) -> Refusal | None:
    refusals = [_failure_of(summary) for summary in (old, new)]
    if any(refusals):
        return _of_both(*refusals)
    if (old.status == "allocated") != (new.status == "allocated"):
        return Refusal("Only one version has virtual registers.", may_pass=False)
    if "built" in (old.status, new.status) and not (old.built and new.built):
        return Refusal("Only one version was built.", may_pass=False)
    return None


def _has_more_static_lds(old: Built | None, new: Built | None) -> bool:
    """Beside dynamic LDS of an unknown size, any of it may cost a wave."""
    if not (old and new and new.has_unknown_lds):
        return False
    return new.lds_bytes > old.lds_bytes or not old.has_unknown_lds


def _compilers_failure(summary: FunctionSummary) -> Refusal | None:
    messages = (each.message for each in summary.findings if each.code in _COMPILERS_FAILURES)
    message = next(messages, "").replace(_FALLING_BACK, "")
    return Refusal(message, may_pass=False) if message else None


def _why_unscheduled(summary: FunctionSummary, sides: Sides) -> str:
    messages = {each.code: each.message for each in summary.findings}
    if failure := _compilers_failure(summary):
        return failure.message
    if message := messages.get("stage-not-shown") or (
        summary.status == "built" and summary.explanation
    ):
        return message
    if not sides.follow_compilers:
        return _NOT_COMPILED.format("is taken in its uploaded order, or replayed")
    return _NOT_COMPILED.format(
        "has PHIs" if "ssa-form" in messages else "is a log, or is past the stage"
    )


def _failure_of(summary: FunctionSummary) -> Refusal | None:
    return Refusal(summary.verdict, may_pass=False) if summary.status == "failed" else None


def _edits_of_input(key: str, old: Analysed, new: Analysed) -> str:
    """Of MIR. An edit is a change even if the stage and the compiler make nothing of it."""
    if old.given == new.given or old.analysis.form in COMPILED_FORMS:
        return ""
    ours, theirs = StoredFunction(old.stored, key), StoredFunction(new.stored, key)
    alignment = alignment_of(ours, theirs, is_same_mir=False)
    properties = properties_sentence(properties_of(ours, theirs, alignment), ("the old", "the new"))
    return f"{edits_sentence(alignment.edits, 'The new input')} {properties}".strip()


def _first_difference(
    key: str, old: Analysed, new: Analysed, is_same_mir: bool
) -> FirstDifference | None:
    ours, theirs = StoredFunction(old.stored, key), StoredFunction(new.stored, key)
    detail = compare_functions(ours, theirs, alignment_of(ours, theirs, is_same_mir), 0)
    pair = detail.first_difference
    if not pair or not decisions_apart(detail).first_register:
        return None
    a, b = pair.a, pair.b
    names = " / ".join(dict.fromkeys(f"%{each.register}" for each in (a, b) if each))
    fates = (each.text if each else "no such register" for each in (a, b))
    return FirstDifference(
        old=a, new=b, sentence="They first part at {}. Old: {}. New: {}.".format(names, *fates)
    )


def _command(side: Analysed, summary: FunctionSummary, register: str | None) -> str:
    asked = side.request
    function = summary.name if len(side.timelines) > 1 else asked.options.function
    flags = flags_for(replace(asked.options, function=function))
    why = ["--why", f"%{register}"] if register else []
    command = analyze_command(side.path, [*why, *side.side.compiler_flags, *flags])
    is_unnamed = (
        asked.options.compiler and not side.side.llc_paths
    )  # A server's paths are not its readers'.
    return (
        f"{command}  # and --llc with the path of {asked.options.compiler}"
        if is_unnamed
        else command
    )
