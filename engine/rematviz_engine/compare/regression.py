"""Why a kernel got worse: the pass at which two builds part, and a flag that is shown to undo it."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from rematviz_engine.allocation.scratch import allocas_of
from rematviz_engine.binary.assembly import read_assembly
from rematviz_engine.binary.metadata import BuiltKernel
from rematviz_engine.errors import InputError
from rematviz_engine.explain.passes import peak_after, stretched_sentence
from rematviz_engine.explain.text import bank_name, join, listed, plural
from rematviz_engine.llvm.compiler import Build, CompilerError
from rematviz_engine.mir.forms import split_documents
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.passes.trace import trace_passes
from rematviz_engine.record.passes import Pass, Regression
from rematviz_engine.record.schema import BANK_OF_KEY, Built, FunctionSummary
from rematviz_engine.target.registers import Bank

_PROMOTE_ALLOCA = "amdgpu-promote-alloca"
_FIRST_PASS = "pre-isel-intrinsic-lowering"
_FLAGS_OF_PASS = {
    _PROMOTE_ALLOCA: (
        *(f"-amdgpu-promote-alloca-to-vector-max-regs={each}" for each in (32, 64, 128)),
        "-amdgpu-promote-alloca-to-vector-vgpr-ratio=2",
    ),
    "early-machinelicm": ("-disable-machine-licm", "-sink-insts-to-avoid-spills"),
    "machine-cse": ("-disable-machine-cse",),
    "machine-sink": ("-disable-machine-sink", "-sink-insts-to-avoid-spills"),
    "si-load-store-opt": ("-amdgpu-load-store-vectorizer=0",),
    "si-form-memory-clauses": ("-amdgpu-max-memory-clause=1",),
    "machine-scheduler": (
        "-amdgpu-use-amdgpu-trackers",
        "-amdgpu-schedule-metric-bias=100",
        "-amdgpu-sched-strategy=iterative-minreg",
    ),
}
_FLAGS_OF_OPTIMIZER = ("-fno-slp-vectorize", "-fno-vectorize", "-fno-unroll-loops")
_IR_INSTRUCTION = re.compile(r"(?m)^ +(?:%\S+ = (?:tail )?([a-z]+)|(store|call|br) )")
_DIFFERENCES_NAMED = 3


class BuiltSide(NamedTuple):
    summary: FunctionSummary
    build: Build


class _Parting(NamedTuple):
    pass_name: str | None
    sentence: str
    flags: Sequence[str] = ()  # for LLVM
    clang_flags: Sequence[str] = ()


def is_worse(new: Built, old: Built) -> bool:
    return (
        (new.occupancy or 0) < (old.occupancy or 0)
        or new.scratch_bytes > old.scratch_bytes
        or (new.vgpr_spills or 0) > (old.vgpr_spills or 0)
    )


def explain_regression(old: BuiltSide, new: BuiltSide) -> Regression | None:
    """None where a compiler cannot show its passes."""
    try:
        parting = _in_scratch(old, new) or _in_pressure(old, new)
    except (CompilerError, InputError):
        return None
    if parting is None:
        return None
    back_end = new.build.to_back_end
    trials = [[*back_end, flag] for flag in parting.flags]
    trials += [[flag] for flag in parting.clang_flags] if back_end else []
    undo = _first_that_restores(old, new, trials) if trials else None
    shown = f"A compile with {' '.join(undo)} is no worse than the old one." if undo else ""
    return Regression(parting.pass_name, str(join([parting.sentence, shown])), undo)


def _first_that_restores(
    old: BuiltSide, new: BuiltSide, trials: Sequence[list[str]]
) -> list[str] | None:
    """All builds are read alike, since assembly alone tells less of the launch than an analysis."""
    analysed = new.summary.built
    assert analysed

    def figures(build: Build) -> Built | None:
        with suppress(CompilerError, InputError):
            found = read_assembly(build.run(), new.summary.target, analysed.compiler)
            named = (each for each in found if each.name == new.summary.name)
            return next((each.built for each in named if isinstance(each, BuiltKernel)), None)
        return None

    wanted, plain = figures(old.build), figures(new.build)
    if not (wanted and plain and is_worse(plain, wanted)):
        return None
    for flags in trials:
        tried = figures(new.build.with_flags(*flags))
        if tried and not is_worse(tried, wanted):
            return flags
    return None


def _ir_before(side: BuiltSide, pass_name: str) -> IrModule:
    return split_documents(side.build.mir_before(pass_name)).ir


def _variables_of(side: BuiltSide) -> dict[str, int]:
    allocation = side.summary.allocation
    parts = allocation.scratch if allocation else ()
    return {each.name: each.bytes for each in parts if each.kind == "variable"}


def _in_scratch(old: BuiltSide, new: BuiltSide) -> _Parting | None:
    ours, theirs = _variables_of(old), _variables_of(new)
    if sum(theirs.values()) <= sum(ours.values()):
        return None
    added = {name: size for name, size in theirs.items() if size > ours.get(name, 0)}
    what = f"{listed(list(added))}, {plural(sum(added.values()), 'byte')},"
    flags = _FLAGS_OF_PASS[_PROMOTE_ALLOCA]
    before = [_types(_ir_before(side, _PROMOTE_ALLOCA), side) for side in (old, new)]
    if before[0] != before[1]:
        sentence = f"The new build keeps {what} in scratch. {_how_the_ir_differs(old, new)}"
        return _Parting(None, sentence.strip(), flags, _FLAGS_OF_OPTIMIZER)
    after = [
        _types(split_documents(side.build.mir_after(_PROMOTE_ALLOCA)).ir, side)
        for side in (old, new)
    ]
    if len(after[1]) <= len(after[0]):
        return _Parting(None, f"The new build keeps {what} in scratch.", flags)
    sentence = f"The builds part at {_PROMOTE_ALLOCA}: the new one leaves {what} in scratch, and the old one does not."
    return _Parting(_PROMOTE_ALLOCA, sentence, flags)


def _types(ir: IrModule, side: BuiltSide) -> list[str]:
    return sorted(each.type for each in allocas_of(ir, side.summary.name))


def _in_pressure(old: BuiltSide, new: BuiltSide) -> _Parting | None:
    peak = new.summary.peak
    if peak is None:
        return None
    bank = BANK_OF_KEY[peak.bank]
    ours, theirs = (
        trace_passes(side.build, side.summary.name, bank, side.summary.source_files).passes
        for side in (old, new)
    )
    gaps = _gaps(ours, theirs, bank)
    unit = bank_name(bank)
    if gaps[-1] <= 0:
        return None  # The allocator, or something that is no register, made the difference.
    growth = [gaps[0], *(after - before for before, after in pairwise(gaps))]
    # A gap that a later pass closes again is not the cause.
    lasting = [min(growth[at], min(gaps[at:]) - (gaps[at] - growth[at])) for at in range(len(gaps))]
    place = lasting.index(max(lasting))
    entry = theirs[place]
    count = peak_after(entry, bank)
    peaks = f"{plural(count, unit)}, where the old one has {count - gaps[place]}"
    if place == 0:
        opening = f"As soon as instructions are selected, the new build peaks at {peaks}."
        sentence = join([opening, _how_the_ir_differs(old, new)])
        return _Parting(None, str(sentence), clang_flags=_FLAGS_OF_OPTIMIZER)
    opening = f"The builds part at {entry.label}: after it the new one peaks at {peaks}."
    own_file = next(iter(new.summary.source_files), "")
    sentence = join(
        [opening, stretched_sentence(entry, bank, own_file), _how_the_ir_differs(old, new)]
    )
    return _Parting(entry.name, str(sentence), _FLAGS_OF_PASS.get(entry.name, ()))


def _gaps(old: Sequence[Pass], new: Sequence[Pass], bank: Bank) -> list[int]:
    """After each of the new build's passes. Where the old one lacks it, its last peak holds."""
    peaks = {(each.name, each.occurrence): peak_after(each, bank) for each in old}
    theirs = peak_after(old[0], bank)
    gaps = []
    for each in new:
        theirs = peaks.get((each.name, each.occurrence), theirs)
        gaps.append(peak_after(each, bank) - theirs)
    return gaps


def _how_the_ir_differs(old: BuiltSide, new: BuiltSide) -> str:
    """By the count of each kind of instruction, as the back end receives it."""

    def count(side: BuiltSide) -> Counter[str]:
        ir = _ir_before(side, _FIRST_PASS)
        function = ir.functions.get(side.summary.name)
        found = _IR_INSTRUCTION.findall(ir.text[function.body] if function else "")
        return Counter(result or effect for result, effect in found)

    ours, theirs = count(old), count(new)
    differing = [each for each in ours | theirs if ours[each] != theirs[each]]
    differing.sort(key=lambda each: -abs(theirs[each] - ours[each]))
    gains = {each: theirs[each] - ours[each] for each in differing[:_DIFFERENCES_NAMED]}
    changes = [
        f"{abs(gain):,} {'more' if gain > 0 else 'fewer'} {each}" for each, gain in gains.items()
    ]
    return (
        f"The IR already differs before the back end: the new one has {listed(changes)}."
        if changes
        else ""
    )
