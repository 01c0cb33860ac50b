"""One function in two analyses: the edit between them, and the decisions and regions that differ.

The same MIR matches by register name. Anything else is aligned, instruction by instruction.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, structs

from rematviz.store.format import COMPILED_FORMS
from rematviz.store.reader import StoredFunction
from rematviz_engine.compare.alignment import Alignment, Edit, align, reordered_rows
from rematviz_engine.compare.properties import (
    InFile,
    PropertyEdit,
    edited_properties,
    edited_settings,
)
from rematviz_engine.compare.sentences import DecisionsApart
from rematviz_engine.explain.registers import decision_phrase
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.record.function_record import NO_REG
from rematviz_engine.record.schema import Counts, RegionInfo
from rematviz_engine.remat import events
from rematviz_engine.remat.facts import Fate

PAGE = 100
MOST_EDITS = 100


class Decision(Struct, frozen=True):
    register: str
    fate: str
    reason: str | None
    step: int | None
    text: str


class RegisterDifference(Struct, frozen=True):
    """A side is null where the register has no match."""

    a: Decision | None
    b: Decision | None


class EditedRow(Struct, frozen=True):
    row: int
    line: int
    text: str


class InstructionEdit(Struct, frozen=True):
    """`kind` is added, removed, changed or moved, going from A to B. A block's label counts as an instruction."""

    kind: str
    a: EditedRow | None
    b: EditedRow | None


class RegionDifference(Struct, frozen=True):
    """`index` and `block` are A's, or B's where only that has the region."""

    index: int
    index_b: int | None
    block: int
    a: Counts | None
    b: Counts | None
    waves_a: int | None
    waves_b: int | None


class FunctionComparison(Struct, frozen=True):
    key_a: str
    key_b: str
    edits: list[InstructionEdit]
    edit_count: int
    first_difference: RegisterDifference | None
    registers: list[RegisterDifference]
    differing_registers: int
    offset: int
    agreeing_registers: int
    unmatched_registers: int
    regions: list[RegionDifference]
    agreeing_regions: int
    properties: list[PropertyEdit]  # that differ, beside the instructions
    is_rescheduled: bool  # `regions` are as the compilers' rescheduling left them


class _Decided(NamedTuple):
    decision: Decision
    into: Sequence[int]  # regions


def _decisions(function: StoredFunction) -> dict[Reg, _Decided]:
    reasons = {
        member.step: group.reason
        for group in function.record.rejections
        for member in group.members
    }
    decisions = {}
    for reg, record in enumerate(function.record.registers):
        if record and record.origin == NO_REG and record.defs:
            reason = reasons.get(record.step) if record.fate is Fate.REJECTED else None
            move = function.step(record.step) if record.fate.was_moved else None
            decision = Decision(
                register=record.name,
                fate=record.fate,
                reason=reason,
                step=record.step or None,
                text=decision_phrase(function.timeline, record, reason),
            )
            decisions[Reg(reg)] = _Decided(
                decision, move.into.indexes if isinstance(move, events.Rematerialized) else ()
            )
    return decisions


def alignment_of(a: StoredFunction, b: StoredFunction, is_same_mir: bool) -> Alignment:
    if not is_same_mir:
        return align(a.record, b.record, is_compiled=_is_either_compiled(a, b))
    theirs = b.indexes.numbers
    registers = {reg: theirs[name] for name, reg in a.indexes.numbers.items() if name in theirs}
    shared = range(min(len(a.summary.regions), len(b.summary.regions)))
    is_uploaded_order = a.summary.order == b.summary.order == "as-is"
    reordered = [] if is_uploaded_order else reordered_rows(a.record, b.record)
    return Alignment(registers, {index: index for index in shared}, [], reordered)


def _is_either_compiled(a: StoredFunction, b: StoredFunction) -> bool:
    return any(side.analysis.header.form in COMPILED_FORMS for side in (a, b))


def properties_of(a: StoredFunction, b: StoredFunction, alignment: Alignment) -> list[PropertyEdit]:
    """What two uploads differ in beside their instructions."""
    if a.analysis.header.source_digest == b.analysis.header.source_digest:
        return []
    edits = edited_properties(
        *(InFile(side.record, side.analysis.preamble) for side in (a, b)),
        is_compiled=_is_either_compiled(a, b),
        has_other_edits=bool(alignment.edits),
    )
    return [*edited_settings(a.record, b.record), *edits]


def _differing_decisions(
    a: StoredFunction, b: StoredFunction, alignment: Alignment
) -> tuple[list[RegisterDifference], int]:
    """And how many agree."""
    theirs = _decisions(b)
    differing: list[RegisterDifference] = []
    agreeing = 0
    for reg, ours in _decisions(a).items():
        other = theirs.pop(alignment.registers.get(reg, NO_REG), None)
        if other and _is_alike(ours, other, alignment):
            agreeing += 1
        else:
            differing.append(
                RegisterDifference(a=ours.decision, b=other.decision if other else None)
            )
    differing += (RegisterDifference(a=None, b=other.decision) for other in theirs.values())
    return differing, agreeing


def _is_alike(a: _Decided, b: _Decided, alignment: Alignment) -> bool:
    is_same_fate = (a.decision.fate, a.decision.reason) == (b.decision.fate, b.decision.reason)
    return is_same_fate and set(map(alignment.regions.get, a.into)) == set(b.into)


class _Importance(NamedTuple):
    """Sorts different moves first, in the order that they were made."""

    neither_moved: bool
    both_moved: bool
    is_unmatched: bool
    turn: int


def _importance(a: StoredFunction, b: StoredFunction, pair: RegisterDifference) -> _Importance:
    steps = []
    turns = []
    for function, decision in ((a, pair.a), (b, pair.b)):
        if decision:
            steps.append(decision.step or 0)
            if Fate(decision.fate).was_moved:
                turns.append(bisect_left(function.timeline.changing_steps, steps[-1]))
    return _Importance(not turns, len(turns) == 2, len(steps) < 2, min(turns or steps))


def ends_differently(region: RegionDifference) -> bool:
    return region.a != region.b or region.waves_a != region.waves_b


def _most_vgprs(region: RegionDifference) -> int:
    return max(side.arch_vgpr for side in (region.a, region.b) if side)


def compare_functions(
    a: StoredFunction, b: StoredFunction, alignment: Alignment, offset: int
) -> FunctionComparison:
    differing, agreeing = _differing_decisions(a, b, alignment)
    differing.sort(key=lambda pair: _importance(a, b, pair))
    regions = pair_regions(a, b, alignment)
    changed = sorted(filter(ends_differently, regions), key=_most_vgprs, reverse=True)
    edits = alignment.edits or alignment.reordered
    return FunctionComparison(
        key_a=a.summary.key,
        key_b=b.summary.key,
        edits=[_describe_edit(a, b, edit) for edit in edits[:MOST_EDITS]],
        edit_count=len(edits),
        properties=properties_of(a, b, alignment),
        first_difference=differing[0] if differing else None,
        registers=differing[offset : offset + PAGE],
        differing_registers=len(differing),
        offset=offset,
        agreeing_registers=agreeing,
        unmatched_registers=sum(not pair.a or not pair.b for pair in differing),
        regions=changed,
        agreeing_regions=len(regions) - len(changed),
        is_rescheduled=ends_as_its_compiler(a) or ends_as_its_compiler(b),
    )


def _describe_edit(a: StoredFunction, b: StoredFunction, edit: Edit) -> InstructionEdit:
    def side(function: StoredFunction, position: int | None) -> EditedRow | None:
        if position is None:
            return None
        row = function.record.rows[position]
        return EditedRow(row=position, line=row.line, text=" ".join(row.text.split()))

    return InstructionEdit(kind=edit.kind.value, a=side(a, edit.a), b=side(b, edit.b))


def ends_as_its_compiler(function: StoredFunction) -> bool:
    """Whether its regions count as the compiler rescheduled them, as they do in a diff's row."""
    summary = function.summary
    is_known = summary.compiler and len(summary.compiler.region_waves) == len(summary.regions)
    return bool(is_known and function.analysis.header.options.follow_compiler)


def _final_regions(function: StoredFunction) -> list[RegionInfo]:
    regions, compiler = function.summary.regions, function.summary.compiler
    if not (compiler and ends_as_its_compiler(function)):
        return regions
    endings = zip(regions, compiler.regions, compiler.region_waves, strict=True)
    return [structs.replace(each, after=after, waves_after=waves) for each, after, waves in endings]


def pair_regions(
    a: StoredFunction, b: StoredFunction, alignment: Alignment
) -> list[RegionDifference]:
    theirs = dict(enumerate(_final_regions(b)))
    pairs = [
        _region_pair(ours, theirs.pop(alignment.regions.get(ours.index, -1), None))
        for ours in _final_regions(a)
    ]
    return [*pairs, *(_region_pair(None, other) for other in theirs.values())]


def _region_pair(a: RegionInfo | None, b: RegionInfo | None) -> RegionDifference:
    either = a or b
    assert either is not None
    return RegionDifference(
        index=either.index,
        index_b=b.index if b else None,
        block=either.block,
        a=a.after if a else None,
        b=b.after if b else None,
        waves_a=a.waves_after if a else None,
        waves_b=b.waves_after if b else None,
    )


def decisions_apart(detail: FunctionComparison) -> DecisionsApart:
    """Differences in moves come first, so the first one tells whether there are any."""
    first = detail.first_difference
    sides = [side for side in (first.a, first.b) if side] if first else []
    is_about_a_move = any(Fate(side.fate).was_moved for side in sides)
    return DecisionsApart(
        first_register=sides[0].register if is_about_a_move else None,
        other_reasons=detail.differing_registers - detail.unmatched_registers,
    )
