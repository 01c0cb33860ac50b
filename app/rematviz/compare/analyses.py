"""Two analyses side by side: what they were asked differently, and which functions differ."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from msgspec import Struct

from rematviz.compare.functions import (
    FunctionComparison,
    alignment_of,
    compare_functions,
    decisions_apart,
    ends_differently,
    pair_regions,
    properties_of,
)
from rematviz.ids import make_id
from rematviz.jobs.job import FunctionJob, Output, Workplace
from rematviz.store.format import COMPILED_FORMS, SOURCE_FORMS, FunctionBrief, Header, Parts, pack
from rematviz.store.reader import StoredAnalysis, StoredFunction, read_unsaved
from rematviz_engine.compare.alignment import Alignment
from rematviz_engine.compare.changes import Basis, Change, final_state_of
from rematviz_engine.compare.sentences import (
    builds_difference,
    comparison_message,
    difference_sentence,
    differing_functions_message,
)
from rematviz_engine.explain.notes import policy_phrase
from rematviz_engine.explain.text import Text, references_of
from rematviz_engine.options.options import ABOUT

_DIGITS_SHOWN = 6
# The two results say whether these differ, however they were asked for.
_TOLD_BY_THE_RESULT = (
    "target",
    "policy",
    "enable",
    "disable",
    "versions",
    "order",
    "compiler",
    "language",
    "clang_flags",
)

_BUILDS = re.compile(r"(((A is|B is|Both are|It is) built with|As built,) [^.]*\. )+")
_MOST_SOURCE_LINES = 10_000
_MOST_LINES_OF_EDIT = 300
_MOST_ROWS_AT_ONCE = 5000

Alignments = dict[str, Alignment]  # by the first side's keys
_Sides = tuple[FunctionBrief | None, FunctionBrief | None]


class FunctionPair(Struct, frozen=True):
    name: str
    a: FunctionBrief | None
    b: FunctionBrief | None
    differs: bool
    difference: str


class Comparison(Struct, frozen=True):
    """`function` is filled for the function asked for, or for the only one."""

    a: str
    b: str
    label_a: str
    label_b: str
    differs_in: list[str]
    message: str
    functions: list[FunctionPair]
    function: FunctionComparison | None


@dataclass(frozen=True, slots=True)
class ComparisonLayout:
    """What the page needs beyond the JSON."""

    paths: dict[str, str]  # of each side's own page, by "a" and "b"
    swapped_key: str | None  # the function to ask for once the sides are swapped
    mentions_a: bool  # whether the registers in the message are A's
    lead: str  # the start of the message
    story: str  # and its rest
    differing: list[FunctionPair]
    alike: list[FunctionPair]


def comparison_layout(view: Comparison) -> ComparisonLayout:
    detail = view.function
    paths = {"a": f"/a/{view.a}", "b": f"/a/{view.b}"}
    mentions_a = False
    if detail:
        paths["a"] += f"/f/{detail.key_a}"
        paths["b"] += f"/f/{detail.key_b}"
        first = detail.first_difference
        mentions_a = first is None or first.a is not None
    lead, story = _parted(view.message)
    return ComparisonLayout(
        lead=lead,
        story=story,
        paths=paths,
        swapped_key=detail.key_b if detail and len(view.functions) > 1 else None,
        mentions_a=mentions_a,
        differing=[pair for pair in view.functions if pair.differs],
        alike=[pair for pair in view.functions if not pair.differs],
    )


def _parted(message: str) -> tuple[str, str]:
    """A long one leads with what was built."""
    builds = _BUILDS.match(message)
    if not builds:
        return message, ""
    references = [each.shifted(-builds.end()) for each in references_of(message)]
    return builds[0], Text(message[builds.end() :], references)


def source_edit(a: StoredAnalysis, b: StoredAnalysis) -> list[str]:
    """The first lines of the diff between two uploads of source."""
    if any(side.header.form not in SOURCE_FORMS for side in (a, b)):
        return []
    ours, theirs = (side.raw("source").decode(errors="replace").splitlines() for side in (a, b))
    if max(len(ours), len(theirs)) > _MOST_SOURCE_LINES:
        return []
    return list(islice(difflib.unified_diff(ours, theirs, lineterm=""), 2, _MOST_LINES_OF_EDIT))


def _is_same_mir(a: Header, b: Header) -> bool:
    return a.source_digest == b.source_digest and _what_made_the_mir(a) == _what_made_the_mir(b)


def _analysed_pairs(
    a: StoredAnalysis, b: StoredAnalysis
) -> Iterator[tuple[FunctionBrief, FunctionBrief]]:
    for ours, theirs in _pair_functions(a.header.functions, b.header.functions):
        if ours and theirs and ours.status == theirs.status == "analysed":
            yield ours, theirs


def align_all(a: StoredAnalysis, b: StoredAnalysis) -> Alignments:
    is_same_mir = _is_same_mir(a.header, b.header)
    return {
        ours.key: alignment_of(
            StoredFunction(a, ours.key), StoredFunction(b, theirs.key), is_same_mir
        )
        for ours, theirs in _analysed_pairs(a, b)
    }


def is_heavy(a: StoredAnalysis, b: StoredAnalysis) -> bool:
    """Whether aligning them is work for a worker."""
    rows = sum(side.lengths.get("rows", 0) for pair in _analysed_pairs(a, b) for side in pair)
    return rows > _MOST_ROWS_AT_ONCE and not _is_same_mir(a.header, b.header)


@dataclass(frozen=True)
class AlignJob(FunctionJob):
    """Its result has numbers and no text, so nothing of the second upload is stored with the first."""

    sides: tuple[tuple[str, Parts, int], ...]  # each with its id and its format

    def run(self, workplace: Workplace) -> Output:
        workplace.progress("matching the instructions")
        return Output(
            {self.address.part: pack(align_all(*(read_unsaved(*side) for side in self.sides)))}
        )


def _change_of_compilers(a: StoredFunction, b: StoredFunction) -> Change | None:
    """As a diff has it, for two that show what their compilers did."""
    sides = a, b
    is_followed = all(side.analysis.header.options.follow_compiler for side in sides)
    if not (is_followed and any(side.record.rescheduled for side in sides)):
        return None
    ours, theirs = a.analysis.header, b.analysis.header
    basis = Basis(
        ours.source_digest == theirs.source_digest and ours.form not in COMPILED_FORMS, True
    )
    return Change(final_state_of(a.timeline, basis), final_state_of(b.timeline, basis), basis)


def build_comparison(
    a: StoredAnalysis, b: StoredAnalysis, alignments: Alignments, key: str | None, offset: int = 0
) -> Comparison:
    is_same_upload = a.header.source_digest == b.header.source_digest
    sides = _pair_functions(a.header.functions, b.header.functions)
    pairs = [_describe(each, a, b, alignments) for each in sides]
    place = a.number_of(key) if key else 0
    first = _function_or_first(a, pairs[place].a)
    second = _function_or_first(b, pairs[place].b)
    message = differing_functions_message(sum(pair.differs for pair in pairs), len(pairs))
    detail = None
    if (key or len(pairs) == 1) and (alignment := alignments.get(first.summary.key)):
        detail = compare_functions(first, second, alignment, offset)
        message = comparison_message(
            first.record,
            second.record,
            alignment,
            decisions_apart(detail),
            detail.properties,
            _change_of_compilers(first, second),
        )
    differs_in = _differs_in(first, second, is_same_upload)
    return Comparison(
        a=a.id,
        b=b.id,
        label_a=_label(first, second, differs_in),
        label_b=_label(second, first, differs_in),
        differs_in=differs_in,
        message=message,
        functions=sorted(pairs, key=lambda pair: not pair.differs),
        function=detail,
    )


def _what_made_the_mir(header: Header) -> object:
    """Source and IR give other MIR, with other register names, under other settings or another compiler."""
    if header.form not in COMPILED_FORMS:
        return None
    return header.options.seen_by_compilers, header.compiler, header.folders, header.includes_digest


def _texts_differ(a: StoredFunction, b: StoredFunction) -> bool:
    return a.timeline.mir(0) != b.timeline.mir(0)


def _function_or_first(analysis: StoredAnalysis, brief: FunctionBrief | None) -> StoredFunction:
    brief = brief or analysis.header.functions[0]
    return StoredFunction(analysis, brief.key)


def _label(function: StoredFunction, other: StoredFunction, differs_in: list[str]) -> str:
    """Two files that have one name are told apart by the start of their hashes."""
    header = function.analysis.header
    summary = function.summary
    options = header.options
    picked = {"force": options.force, "forbid": options.forbid}
    by_hand = [f"{verb} {' '.join(names)}" for verb, names in picked.items() if names]
    if options.goal:
        by_hand.append(f"goal {options.goal}")
    is_namesake = "upload" in differs_in and header.filename == other.analysis.header.filename
    output = _output_digest(function.analysis)
    settings = [
        f"{header.filename} #{header.source_digest[:_DIGITS_SHOWN]}"
        if is_namesake
        else header.filename,
        f"output #{output[:_DIGITS_SHOWN]}" if output else "",
        summary.target,
        policy_phrase(summary),
        f"order {summary.order}",
        options.compiler,
        " ".join([*options.clang_flags, *options.llc_flags]),
    ]
    return ", ".join(filter(None, settings + by_hand))


def _output_digest(analysis: StoredAnalysis) -> str:
    return analysis.load("after", make_id) if analysis.header.has_after else ""


def _differs_in(a: StoredFunction, b: StoredFunction, is_same_upload: bool) -> list[str]:
    ours = a.analysis.header.options
    theirs = b.analysis.header.options
    unnamed = (name for name in ABOUT if name not in _TOLD_BY_THE_RESULT)
    names = [
        name for name in unnamed if (getattr(ours, name) or None) != (getattr(theirs, name) or None)
    ]
    is_same_policy = a.summary.policy == b.summary.policy
    differences = {
        "upload": not is_same_upload,
        "compiler's output": _output_digest(a.analysis) != _output_digest(b.analysis),
        "target": a.summary.target != b.summary.target,
        "policy": not is_same_policy,
        **dict.fromkeys((name.replace("_", " ") for name in names), True),
        "switches": is_same_policy and a.summary.switches != b.summary.switches,
        "order": a.summary.order != b.summary.order,
        "compiler": len({a.summary.scheduler, b.summary.scheduler} - {None}) > 1,
        "clang flags": ours.clang_flags != theirs.clang_flags,
        "rematviz's model": a.analysis.header.model_version != b.analysis.header.model_version,
    }
    return [name for name, differs in differences.items() if differs]


def _pair_functions(ours: list[FunctionBrief], theirs: list[FunctionBrief]) -> list[_Sides]:
    """All of `ours` first, in their order."""
    unpaired = {brief.key: brief for brief in theirs}
    is_one_each = len(ours) == len(theirs) == 1
    pairs = [(a, unpaired.pop(theirs[0].key if is_one_each else a.key, None)) for a in ours]
    return [*pairs, *((None, b) for b in unpaired.values())]


def _describe(
    sides: _Sides, a: StoredAnalysis, b: StoredAnalysis, alignments: Alignments
) -> FunctionPair:
    ours, theirs = sides
    difference = ""
    if ours is None or theirs is None:
        difference = f"Only {'A' if ours else 'B'} has it."
    elif ours.status == theirs.status == "analysed":
        first = StoredFunction(a, ours.key)
        second = StoredFunction(b, theirs.key)
        alignment = alignments[ours.key]
        regions_changed = sum(map(ends_differently, pair_regions(first, second, alignment)))
        difference = difference_sentence(
            first.record,
            second.record,
            alignment,
            regions_changed,
            properties_of(first, second, alignment),
            _change_of_compilers(first, second),
        )
    elif ours.built or theirs.built:
        difference = builds_difference(ours.built, theirs.built)
    elif ours.status != theirs.status:
        difference = f"It is {ours.status} in A, and {theirs.status} in B."
    elif _texts_differ(StoredFunction(a, ours.key), StoredFunction(b, theirs.key)):
        difference = f"It is {ours.status} in both, and its text differs."
    name = next(side.name for side in sides if side)
    return FunctionPair(name, ours, theirs, bool(difference), difference)
