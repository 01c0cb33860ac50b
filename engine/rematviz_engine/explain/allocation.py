"""Sentences about the allocated code: where it spills, what is in scratch, and what a call costs."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from rematviz_engine.explain.text import (
    agreeing,
    guess,
    join,
    lines_phrase,
    listed,
    loop_phrase,
    plural,
    references_of,
    say,
)
from rematviz_engine.llvm.compiler import llvm_major
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.names import short_title
from rematviz_engine.record.allocation import Allocation, BuiltLoop, Callee, SpilledValue
from rematviz_engine.record.schema import Built, Cause, FunctionSummary
from rematviz_engine.target.processors import PROCESSORS

_VALUES_NAMED = 2
_MOST = 0.8
_FEWEST_COPIES_NAMED = 8
_FIRST_WITH_VGPR_FORM = 21


def with_allocation(summary: FunctionSummary, allocation: Allocation | None) -> FunctionSummary:
    """Its causes come first, since they are about the code that runs."""
    if allocation is None or summary.built is None:
        return summary
    own_file = next(iter(summary.source_files), "")
    found = [
        *_about_the_callee(allocation.callee, own_file),
        *_about_spills(allocation, own_file),
        *_about_variables(allocation, summary.built),
        *_about_agprs(allocation, summary, own_file),
    ]
    message = " ".join(each.sentence for each in found) or _when_quiet(allocation, summary.built)
    return structs.replace(
        summary,
        allocation=structs.replace(allocation, message=message),
        causes=[*found, *summary.causes],
    )


def _cause(kind: str, count: int, sentence: str, advice: str = "") -> Cause:
    return Cause(kind, count, str(sentence), list(references_of(sentence)), guess(advice))


def _when_quiet(allocation: Allocation, built: Built) -> str:
    if allocation.values:
        return _once(allocation)
    if built.spilling_callees:
        return "Its own code spills nothing, but a function that it may call does."
    if built.vgpr_spills:
        return "Its spills go to AGPRs, and none to scratch."
    return (
        "It spills nothing." if built.scratch_bytes else "It spills nothing, and needs no scratch."
    )


def _line_of(place: BuiltLoop | SpilledValue | Callee) -> SourceLine | None:
    return SourceLine(place.file, place.line) if place.file and place.line else None


def _loop_named(loop: BuiltLoop, loops: Sequence[BuiltLoop], own_file: str) -> str:
    if line := _line_of(loop):
        return loop_phrase(line, own_file)
    return f"the loop at row {loop.row:,} of the assembly" if loops[1:] else "the loop"


def _spill_code(spills: int, reloads: int, prefix: str = "") -> str:
    counts = {f"{prefix}spill": spills, f"{prefix}reload": reloads}
    return listed([plural(count, noun) for noun, count in counts.items() if count])


def _once(allocation: Allocation) -> str:
    if allocation.spills + allocation.reloads:
        code = _spill_code(allocation.spills, allocation.reloads)
    else:
        code = _spill_code(allocation.sgpr_spills, allocation.sgpr_reloads, "SGPR ")
    return f"It has {code}, and none is in a loop."


def _about_spills(allocation: Allocation, own_file: str) -> Iterator[Cause]:
    values = allocation.values
    if not values:
        return
    dearest = values[0]
    if dearest.loop is None:
        if dearest.bank == "vgpr":
            sentence = join([_once(allocation), _made_by(values, own_file)])
            yield _cause("spills", allocation.spills, sentence)
        return
    loop = allocation.loops[dearest.loop]
    if dearest.bank == "vgpr":
        count, code = loop.spills + loop.reloads, _spill_code(loop.spills, loop.reloads)
    else:
        count = loop.sgpr_spills + loop.sgpr_reloads
        code = f"{_spill_code(loop.sgpr_spills, loop.sgpr_reloads, 'SGPR ')}, in lanes of VGPRs"
    name = _loop_named(loop, allocation.loops, own_file)
    where = say("Spill code runs in {loop}: {code}.", loop=name, code=code)
    there = [each for each in values if each.loop == dearest.loop and each.bank == dearest.bank]
    rare = (
        "The compiler expects few trips to take their branch."
        if all(each.is_rare for each in there)
        else ""
    )
    yield _cause("spills", count, join([where, rare, _made_by(there, own_file)]))


def _made_by(values: Sequence[SpilledValue], own_file: str) -> str:
    alike = [each for each in values if each.bank == values[0].bank]
    named = sorted(filter(_line_of, alike[:_VALUES_NAMED]), key=lambda each: each.line or 0)
    if not named:
        return ""
    share = sum(each.count for each in named)
    lines = list(dict.fromkeys(filter(None, map(_line_of, named))))
    variables = list(dict.fromkeys(name for each in named for name in each.variables))
    are_most_named = sum(each.count for each in named if each.variables) > _MOST * share
    setting = f", which {agreeing(len(lines), 'sets', 'set')} {listed(variables)}"
    return say(
        "{count} of the spilled registers {come} from {lines}{variables}.",
        count=f"{share:,}",
        come=agreeing(share, "comes", "come"),
        lines=lines_phrase(lines, own_file),
        variables=setting if are_most_named else "",
    )


def _about_variables(allocation: Allocation, built: Built) -> Iterator[Cause]:
    variables = [each for each in allocation.scratch if each.kind == "variable"]
    if not variables:
        return
    largest = variables[0]
    size = sum(each.bytes for each in variables)
    names = listed(
        [f"{each.name} of line {each.line}" if each.line else each.name for each in variables]
    )
    share = f"{size:,} of the {built.scratch_bytes:,} bytes of scratch hold {names}."
    why = f"{largest.name}: {largest.why}" if variables[1:] and largest.why else largest.why
    advice = ""
    if "variable index" in largest.why:
        advice = "Unroll until each index is a constant, make the array smaller, or put it in LDS."
    elif "address" in largest.why:
        advice = "Inline the function that takes its address, or pass it by value."
    yield _cause("stack", size, join([share, why]), advice)


def _about_the_callee(callee: Callee | None, own_file: str) -> Iterator[Cause]:
    if callee is None:
        return
    line = _line_of(callee)
    call = say("The call at {}", lines_phrase([line], own_file)) if line else "A call"
    sentence = say(
        "{call} {leads} {name}, which sets the count with {vgprs}. The caller's own code uses {own}.",
        call=call,
        leads="goes through a pointer, so it may reach" if callee.is_indirect else "leads to",
        name=short_title(callee.name, callee.title),
        vgprs=plural(callee.vgprs, "VGPR"),
        own=callee.own_vgprs,
    )
    advice = "A call costs its registers even if it is never taken. Remove it, or make its callee smaller."
    yield _cause("callee", callee.vgprs, sentence, advice)


def _about_agprs(
    allocation: Allocation, summary: FunctionSummary, own_file: str
) -> Iterator[Cause]:
    built = summary.built
    loop = max(allocation.loops, key=lambda each: (each.agpr_copies, each.depth), default=None)
    if not (built and loop and loop.agpr_copies >= _FEWEST_COPIES_NAMED):
        return
    matrix = allocation.matrix_agprs
    held = "The AGPRs stand in for VGPRs"
    if matrix:
        share = "The" if matrix == built.agprs else f"{matrix} of the"
        held = f"{share} {plural(built.agprs, 'AGPR')} hold results of matrix instructions"
    sentence = say(
        "{held}, and {loop} has {copies} to and from them.",
        held=held,
        loop=_loop_named(loop, allocation.loops, own_file),
        copies=f"{loop.agpr_copies:,} copies",
    )
    processor = PROCESSORS.get(summary.target or "")
    is_new_enough = llvm_major(built.compiler) >= _FIRST_WITH_VGPR_FORM
    advice = ""
    if matrix and processor and processor.unified and is_new_enough and not built.vgpr_spills:
        advice = "LLVM's flag -amdgpu-mfma-vgpr-form keeps those results in VGPRs."
    yield _cause("agpr-copies", loop.agpr_copies, sentence, advice)
