"""What fills the peak or caps the waves, in the author's terms, and what they could try."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from rematviz_engine.assess.built import residency_of, tightest_cap
from rematviz_engine.assess.result import FunctionResult
from rematviz_engine.attribution.causes import Cause, CauseKind
from rematviz_engine.explain.built import spilled_phrase
from rematviz_engine.explain.text import (
    BANK_NAMES,
    agreeing,
    bank_name,
    guess,
    lines_phrase,
    listed,
    loop_phrase,
    plural,
    references_of,
    say,
    waves_phrase,
)
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.record import schema
from rematviz_engine.record.schema import BankKey, Source
from rematviz_engine.record.source_map import is_of_line
from rematviz_engine.target.limits import MAX_WORK_GROUP_SIZE, Residency, WorkGroupSizes
from rematviz_engine.target.pressure import divide_up, round_down

_LINES_NAMED = 3
_VARIABLES_NAMED = 3
_CAUSES_SHOWN = 4


class _Wording(NamedTuple):
    what: str  # completes "78 of the 185 VGPRs at the peak ..."
    preposition: str  # in front of its lines
    advice: str  # for HIP and OpenCL
    triton_advice: str


_UNHOIST = (
    "Hide their common input from the optimizer with an empty asm at the top of the loop's body."
)
_TRY_BEST = " Choose the policy best to see how many could go."
_CONSTANTS_CAN_MOVE = f"Constants are cheap to make again.{_TRY_BEST}"
_OR_MORE_WARPS = ", or use more num_warps"
_SMALLER_TILE = f"To leave each thread fewer, use smaller blocks{_OR_MORE_WARPS}."
_WORDINGS = {
    CauseKind.HOISTED_ADDRESSES: _Wording(
        "are addresses{lines}, computed before {loop} and held across it",
        "for",
        _UNHOIST,
        _SMALLER_TILE,
    ),
    CauseKind.HOISTED_VALUES: _Wording(
        "are values{lines}, computed before {loop} and held across it",
        "for",
        _UNHOIST,
        _SMALLER_TILE,
    ),
    CauseKind.LOADED_BEFORE_LOOP: _Wording(
        "are loaded{lines} before {loop}, and held across it", "at", _UNHOIST, _SMALLER_TILE
    ),
    CauseKind.WAITING_FOR_LOOP: _Wording(
        "are values{lines} that are held across {loop}, which does not use them",
        "for",
        "Compute or load them after the loop.",
        "Compute or load them after the loop.",
    ),
    CauseKind.MATRIX_ACCUMULATORS: _Wording(
        "are accumulators of matrix instructions{lines}",
        "at",
        "Give each wave a smaller tile.",
        _SMALLER_TILE,
    ),
    CauseKind.ACCUMULATORS: _Wording(
        "are accumulators or other values{lines} that {loop} carries from one trip to the next",
        "of",
        "Give each work-item fewer outputs, or split the loop into passes that each compute a part of them.",
        _SMALLER_TILE,
    ),
    CauseKind.ADVANCING_POINTERS: _Wording(
        "are pointers{lines} that {loop} advances on each trip",
        "for",
        "Advance one base pointer, and reach the rest by constant or 32-bit offsets.",
        "Advance a scalar base pointer, and add the block of offsets to it at the load.",
    ),
    CauseKind.LOADS_IN_FLIGHT: _Wording(
        "hold the results of {loads}{lines}",
        "at",
        "Have fewer in flight at once: unroll less (#pragma unroll N), or use each value before loading the next.",
        f"Load smaller blocks on each trip{_OR_MORE_WARPS}.",
    ),
    CauseKind.DUPLICATES: _Wording(
        "are second copies of values{lines}, for instructions that work on pairs",
        "from",
        "The vectorizers make these. Try #pragma clang loop vectorize(disable) on the loop, or -fno-slp-vectorize.",
        "",
    ),
    CauseKind.PAIRS: _Wording(
        "are values{lines} that are copied into pairs for packed instructions, as the vectorizer makes them",
        "of",
        "Unless the source itself has vector types, try -fno-slp-vectorize.",
        "",
    ),
    CauseKind.UNIFORM: _Wording(
        "are loaded{lines} from an address that is the same in every lane, so SGPRs could hold them",
        "at",
        "A scalar load needs memory that the kernel does not write. If that holds, mark the pointers __restrict__.",
        "",
    ),
    CauseKind.KEPT_FOR_REUSE: _Wording(
        "are values{lines} that one call of an inlined function makes, kept for reuse in a later call",
        "of",
        "To have each call make its own, hide its input with an empty asm at the function's start.",
        "",
    ),
    CauseKind.CONSTANTS: _Wording(
        "hold constants{lines}",
        "for",
        f"{_CONSTANTS_CAN_MOVE} Or put them in a table, and read that in a loop that is not unrolled.",
        _CONSTANTS_CAN_MOVE,
    ),
    CauseKind.ADDRESSES: _Wording(
        "are addresses{lines}",
        "for",
        "Reach neighbouring elements from one pointer, by constant or 32-bit offsets.",
        _SMALLER_TILE,
    ),
}


def describe_causes(result: FunctionResult) -> list[schema.Cause]:
    """A cap comes first, since no register freed can lift it."""
    own_file = next(iter(result.sources.map.files), "")
    held = [
        _describe(cause, own_file, result.origin.ir.is_from_triton)
        for cause in result.causes[:_CAUSES_SHOWN]
    ]
    if result.decision.shown.given.limits.work_group_size.largest == MAX_WORK_GROUP_SIZE:
        held = _without_advice(held, _OR_MORE_WARPS)
    if not result.policy.models_llvm:
        held = _without_advice(held, _TRY_BEST)
    if _has_nothing_to_gain(result):
        return [structs.replace(cause, advice="") for cause in held]
    return [*_about_the_cap(result), *_about_the_budget(result), *held]


def _without_advice(causes: list[schema.Cause], words: str) -> list[schema.Cause]:
    return [structs.replace(cause, advice=cause.advice.replace(words, "")) for cause in causes]


def _about_the_budget(result: FunctionResult) -> Iterator[schema.Cause]:
    """A kernel spills early if it must leave room for several waves."""
    settings = result.decision.shown.given.settings
    limits = settings.limits
    subtarget = settings.subtarget
    allowed = limits.spill_budget.unified or limits.spill_budget.vgpr
    is_from_waves = allowed == subtarget.max_vgprs(limits.min_waves) < subtarget.max_vgprs(1)
    if not (result.built and result.built.vgpr_spills and is_from_waves and settings.convention):
        return
    leaves = (
        f"{waves_phrase(limits.min_waves)}, which leaves each wave {allowed} VGPRs. The rest spill."
    )
    one_wave = subtarget.wave_size * subtarget.simds_per_work_group
    size = limits.work_group_size.largest
    if limits.min_waves > divide_up(size, one_wave):
        advice = "Ask for fewer waves, and time both."
        yield _cause(
            "register-budget", allowed, f"amdgpu-waves-per-eu asks for {leaves}", guess(advice)
        )
    else:
        how = (
            "use fewer num_warps"
            if result.origin.ir.is_from_triton
            else "say so with __launch_bounds__ or reqd_work_group_size"
        )
        advice = f"If it can run in work-groups of {one_wave}, {how}: it may then use {subtarget.max_vgprs(1)}."
        yield _cause(
            "register-budget", allowed, f"A work-group of {size:,} needs {leaves}", guess(advice)
        )


def _has_nothing_to_gain(result: FunctionResult) -> bool:
    if built := result.built:
        return bool(
            built.limit and built.limit.resource == "hardware" and not spilled_phrase(built)
        )
    limiter = result.figures.limiter
    return bool(limiter and limiter.resource == "hardware" and not result.figures.spill_excess[1])


def _cause(kind: str, count: int, sentence: str, advice: str) -> schema.Cause:
    references = list(references_of(sentence))
    return schema.Cause(
        kind=kind, count=count, sentence=str(sentence), references=references, advice=advice
    )


def _describe(cause: Cause, own_file: str, is_from_triton: bool) -> schema.Cause:
    wording = _WORDINGS[cause.kind]
    what = say(
        wording.what,
        lines=_lines(cause, wording.preposition, own_file),
        loop=loop_phrase(cause.loop_start, own_file),
        loads=plural(cause.loads, "load"),
    )
    share = f"All {cause.of}" if cause.count == cause.of else f"{cause.count} of the {cause.of}"
    sentence = say(
        "{share} {bank}s at the peak {what}.", share=share, bank=bank_name(cause.bank), what=what
    )
    advice = wording.triton_advice if is_from_triton else wording.advice
    if cause.is_written_above_loop and not is_from_triton:
        verb = "Load" if cause.kind is CauseKind.LOADED_BEFORE_LOOP else "Compute"
        advice = f"{verb} them inside the loop, or keep them in LDS."
    return _cause(cause.kind.value, cause.count, sentence, guess(advice))


def _lines(cause: Cause, preposition: str, own_file: str) -> str:
    """ "mostly" unless the lines named answer for all of them."""
    largest = dict(cause.lines.most_common(_LINES_NAMED))
    covered = sum(largest.values())
    if not largest:
        return ""
    if covered == cause.count:
        share = ""
    else:
        share = "mostly " if 2 * covered > cause.count else "partly "
    names = [name for name, _ in cause.variables.most_common(_VARIABLES_NAMED)]
    are_all_named = sum(cause.variables[name] for name in names) == cause.count
    return say(
        " {share}{preposition} {lines}{variables}",
        share=share,
        preposition=preposition,
        lines=lines_phrase(list(largest), own_file),
        variables=f" ({listed(names)})" if are_all_named else "",
    )


def _about_the_cap(result: FunctionResult) -> Iterator[schema.Cause]:
    settings = result.decision.shown.given.settings
    residency = residency_of(settings, result.built.lds_bytes if result.built else 0)
    name, waves = tightest_cap(settings, residency)
    if waves != (result.built.occupancy if result.built else result.resident_waves):
        return
    size = residency.sizes.largest
    allow = f"at most {waves_phrase(waves)}, whatever the registers."
    if name == "lds" and residency.waves(settings.subtarget.max_waves) > waves:
        sentence = (
            f"LLVM expects {residency.lds_bytes:,} bytes of LDS to allow {waves_phrase(waves)}, going by the smallest "
            "and the largest work-group alone. It pads the kernel's registers, so no other size gets more."
        )
        yield _cause(
            name,
            waves,
            sentence,
            "Declare the size that you launch, as with __launch_bounds__(256).",
        )
    elif name == "lds":
        sentence = (
            f"{residency.lds_bytes:,} bytes of LDS for each work-group of {size} allow {allow}"
        )
        yield _cause(
            name, waves, sentence, advice_on_lds(residency, waves, result.origin.ir.is_from_triton)
        )
    elif name == "work-group-size":
        yield _cause(
            name, waves, f"Work-groups of {size} allow {allow}", _advice_on_size(residency, waves)
        )
    elif name == "waves-per-eu":
        yield _cause(
            name,
            waves,
            f"amdgpu-waves-per-eu allows {allow}",
            "Raise its maximum, or leave it out.",
        )


def advice_on_lds(residency: Residency, waves: int, is_from_triton: bool = False) -> str:
    subtarget = residency.subtarget
    granule = residency.lds_granule
    most = min(residency.lds_bytes, subtarget.processor.lds_bytes)
    how = (
        " In Triton, smaller blocks need less, and so does a pipelined loop with fewer num_stages."
    )
    for size in range(round_down(most, granule), -1, -granule):
        more = replace(residency, lds_bytes=size).waves(subtarget.max_waves)
        if more > waves:
            return f"With at most {size:,} bytes, LDS would allow {more}.{how if is_from_triton else ''}"
    return ""


def _advice_on_size(residency: Residency, waves: int) -> str:
    subtarget = residency.subtarget
    sizes = range(subtarget.wave_size, MAX_WORK_GROUP_SIZE + 1, subtarget.wave_size)
    nearest_first = sorted(sizes, key=lambda size: abs(size - residency.sizes.largest))
    sized = {size: replace(residency, sizes=WorkGroupSizes(size, size)) for size in nearest_first}
    allowed = {size: each.waves(subtarget.max_waves) for size, each in sized.items()}
    best = max(allowed, key=allowed.__getitem__)
    return f"Work-groups of {best} would allow {allowed[best]}." if allowed[best] > waves else ""


# Which lines of the source hold the registers that are live at one instruction.

_HOLDERS_NAMED = 4
_LARGEST_NAMED = 3


def holders_sentence(
    sources: Sequence[Source],
    bank: BankKey,
    own_file: str,
    selected: SourceLine | None,
    is_peak: bool,
) -> str:
    """About the selected line, or else the largest ones."""
    total = plural(sum(source.count for source in sources), BANK_NAMES[bank])
    where = "at the peak" if is_peak else "at this instruction"
    if selected:
        return _about_one_line(sources, selected, own_file, f"of the {total} {where}")
    held = Counter[SourceLine]()
    for source in sources:
        if source.file and source.line:
            held[SourceLine(source.file, source.line)] += source.count
    if not held:
        return f"No line is known for the {total} {where}."
    largest = held.most_common(_LARGEST_NAMED)
    shares = [
        say("{count} for {line}", count=count, line=lines_phrase([line], own_file))
        for line, count in largest
    ]
    return say(
        "The largest shares of the {total} {where}: {shares}.",
        total=total,
        where=where,
        shares=listed(shares),
    )


def _about_one_line(
    sources: Sequence[Source], line: SourceLine, own_file: str, of_total: str
) -> str:
    own = [source for source in sources if is_of_line(source, line)]
    inlines = any((source.file, source.line) != line for source in own)
    return say(
        "{line}{calls} holds {count} {of_total}.",
        line=f"Line {line.line}" if line.file == own_file else f"{line.file}:{line.line}",
        calls=", with the code that it inlines," if inlines else "",
        count=sum(source.count for source in own) or "none",
        of_total=of_total,
    )


def held_across_loop_sentence(
    sources: Sequence[Source], bank: BankKey, loop: SourceLine | None, own_file: str
) -> str:
    """About the registers live at one instruction. Nothing if none with a line is held across a loop."""
    held = Counter[SourceLine]()
    for source in sources:
        if source.file and source.line and source.held_across_loop:
            held[SourceLine(source.file, source.line)] += source.held_across_loop
    if not held:
        return ""
    total = sum(source.held_across_loop for source in sources)
    largest = held.most_common(_HOLDERS_NAMED)
    shares = [
        say("{count} for {line}", count=count, line=lines_phrase([line], own_file))
        for line, count in largest
    ]
    rest = total - sum(count for _, count in largest)
    return say(
        "{total} of the {all} {are} computed before {loop} and held across it: {shares}.",
        total=total,
        all=plural(sum(source.count for source in sources), BANK_NAMES[bank]),
        are=agreeing(total, "is", "are"),
        loop=loop_phrase(loop, own_file),
        shares=listed([*shares, f"{rest} for other lines"] if rest else shares),
    )
