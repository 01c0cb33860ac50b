"""Sentences about several results at once: the functions of a file, or one function in two analyses."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rematviz_engine.compare.alignment import Alignment, Edit, EditKind
from rematviz_engine.compare.changes import Change, built_trends, change_sentence
from rematviz_engine.compare.properties import PropertyEdit, properties_phrase
from rematviz_engine.explain.built import figures_phrase
from rematviz_engine.explain.text import (
    Text,
    agreeing,
    join,
    listed,
    plural,
    register,
    say,
    waves_phrase,
)
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.record.function_record import FunctionRecord
from rematviz_engine.record.schema import Built
from rematviz_engine.remat.events import Rematerialized

_EDIT_VERBS = {
    EditKind.ADDED: "adds",
    EditKind.REMOVED: "removes",
    EditKind.CHANGED: "changes",
    EditKind.MOVED: "moves",
}


class FileCounts(NamedTuple):
    functions: int
    broken: int
    changed: int
    gaining: int
    rolled_back: int
    unanalysed: int
    spilling: int  # as built


class DecisionsApart(NamedTuple):
    first_register: str | None  # that the two move differently
    other_reasons: int  # registers whose decisions differ in any way


def file_message(counts: FileCounts) -> str:
    stage = f"the stage changes {counts.changed:,} and raises the occupancy of {counts.gaining:,}"
    sentences = [
        f"Broken rewrite in {counts.broken:,} of {counts.functions:,} functions."
        if counts.broken
        else "",
        f"Of {counts.functions:,} functions, {stage}.",
        f"It rolls back in {counts.rolled_back:,}." if counts.rolled_back else "",
        f"As built, {counts.spilling:,} {agreeing(counts.spilling, 'spills', 'spill')}."
        if counts.spilling
        else "",
        f"{counts.unanalysed:,} could not be analysed." if counts.unanalysed else "",
    ]
    return str(join(sentences))


def edits_sentence(edits: Sequence[Edit], later: str = "B") -> str:
    """Labels count, so these are rows of the MIR."""
    kinds = Counter(edit.kind for edit in edits)
    counted = [
        f"{_EDIT_VERBS[kind]} {plural(kinds[kind], 'line')}" for kind in EditKind if kinds[kind]
    ]
    return f"{later} {listed(counted)} of MIR." if counted else ""


def properties_sentence(properties: list[PropertyEdit], sides: tuple[str, str] = ("A", "B")) -> str:
    return f"They differ in {properties_phrase(properties, sides)}." if properties else ""


def _reordered(alignment: Alignment) -> str:
    count = len(alignment.reordered)
    return f"The stage gets {plural(count, 'instruction')} in another order." if count else ""


def differing_functions_message(differing: int, functions: int) -> str:
    return f"{differing:,} of {plural(functions, 'function')} {agreeing(differing, 'differs', 'differ')}."


def comparison_message(
    a: FunctionRecord,
    b: FunctionRecord,
    alignment: Alignment,
    apart: DecisionsApart,
    properties: list[PropertyEdit],
    of_compilers: Change | None,
) -> Text:
    """`of_compilers` is for two that follow their compilers. It has the figures of a diff's row."""
    broken = [
        f"{name} has a broken rewrite." for name, side in (("B", b), ("A", a)) if _is_broken(side)
    ]
    if apart.first_register:
        parting = say(
            "They first disagree about {register}.", register=register(apart.first_register)
        )
    elif apart.other_reasons:
        stay = f"{plural(apart.other_reasons, 'register')} {agreeing(apart.other_reasons, 'stays', 'stay')}"
        parting = Text(f"The moves are the same; {stay} for another reason.")
    elif alignment.edits or properties or alignment.reordered or of_compilers:
        parting = Text("The stage does the same with every register that both have.")
    else:
        parting = Text("They agree on every register.")
    differences = [
        edits_sentence(alignment.edits),
        properties_sentence(properties),
        _reordered(alignment),
    ]
    if of_compilers:
        return join([_as_in_a_diff(of_compilers), *differences, parting])
    builds = _builds(a.summary.built, b.summary.built)
    waves = f"Before allocation: {_waves(a, b)}" if builds else _waves(a, b)
    return join(
        [
            *broken,
            builds,
            *differences,
            waves,
            _moves(a, b),
            _excess(a, b),
            _counting(a, b),
            parting,
        ]
    )


def _as_in_a_diff(change: Change) -> str:
    return f"{change_sentence(change)} The old side is A, and the new one B."


def _counting(a: FunctionRecord, b: FunctionRecord) -> str:
    reusing = [name for name, side in (("A", a), ("B", b)) if side.summary.reuses_inputs]
    if len(reusing) != 1:
        return ""
    return f"{reusing[0]} counts less for the same code: an input that dies does not count beside the result."


def _builds(a: Built | None, b: Built | None) -> str:
    in_a, in_b = (built and figures_phrase(built) for built in (a, b))
    if a and b and in_a == in_b:
        trends = built_trends(a, b)
        return f"Both are built with {in_a}{f', but from A to B {trends}' if trends else ''}."
    return " ".join(
        f"{name} is built with {figures}."
        for name, figures in (("A", in_a), ("B", in_b))
        if figures
    )


def builds_difference(a: Built | None, b: Built | None) -> str:
    """For two functions of which one has nothing but its figures. It never says that they are alike."""
    return f"{_builds(a, b)} Nothing else can be compared."


def _is_broken(record: FunctionRecord) -> bool:
    return any(finding.severity == "error" for finding in record.summary.findings)


def _waves(a: FunctionRecord, b: FunctionRecord) -> str:
    in_a = a.summary.occupancy.after
    in_b = b.summary.occupancy.after
    if in_a == in_b:
        return f"Both reach {waves_phrase(in_a)}."
    return f"A reaches {waves_phrase(in_a)}, B reaches {in_b}."


def _moves(a: FunctionRecord, b: FunctionRecord) -> str:
    in_a = _what_it_does(a)
    in_b = _what_it_does(b)
    return f"Each {in_a}." if in_a == in_b else f"B {in_b} where A {in_a}."


def _what_it_does(record: FunctionRecord) -> str:
    moved = record.summary.moved
    if record.summary.outcome == "rolled-back" and not moved:
        return f"rolls back {plural(len(record.edits) - 1, 'move')}"
    return f"moves {plural(len(moved), 'register')}"


def _excess(a: FunctionRecord, b: FunctionRecord) -> str:
    _, in_a = a.summary.spill_excess
    _, in_b = b.summary.spill_excess
    return "" if in_a == in_b else f"The excess that may spill is {in_a} in A and {in_b} in B."


def difference_sentence(
    a: FunctionRecord,
    b: FunctionRecord,
    alignment: Alignment,
    regions_changed: int,
    properties: list[PropertyEdit],
    of_compilers: Change | None,
) -> str:
    """All that differs, for a row in a list of functions. Nothing if nothing does."""
    if of_compilers:
        outputs = "" if of_compilers.is_empty else _as_in_a_diff(of_compilers)
        return str(
            join([outputs, edits_sentence(alignment.edits), properties_sentence(properties)])
        )
    waves = [side.summary.occupancy.after for side in (a, b)]
    ours, theirs = a.summary.built, b.summary.built
    is_built_otherwise = built_trends(ours, theirs) if ours and theirs else ours != theirs
    is_same_count = _what_it_does(a) == _what_it_does(b)
    ends = f"{plural(regions_changed, 'region')} {agreeing(regions_changed, 'ends', 'end')} at another pressure."
    sentences = [
        f"Only {'A' if _is_broken(a) else 'B'} has a broken rewrite."
        if _is_broken(a) != _is_broken(b)
        else "",
        _builds(ours, theirs) if is_built_otherwise else "",
        edits_sentence(alignment.edits),
        properties_sentence(properties),
        _reordered(alignment),
        _waves(a, b) if waves[0] != waves[1] else "",
        "" if is_same_count else _moves(a, b),
        "They move different registers."
        if is_same_count and not _move_the_same(a, b, alignment)
        else "",
        ends if regions_changed else "",
    ]
    return str(join(sentences))


def _move_the_same(a: FunctionRecord, b: FunctionRecord, alignment: Alignment) -> bool:
    def moved(record: FunctionRecord) -> set[Reg]:
        moves = (record.steps[edit.step - 1] for edit in record.edits)
        return {move.register.reg for move in moves if isinstance(move, Rematerialized)}

    return set(map(alignment.registers.get, moved(a))) == moved(b)
