"""How one function ends under two sets of choices, and how much the two endings differ."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from itertools import zip_longest
from typing import Literal, NamedTuple

from msgspec import Struct

from rematviz_engine.explain.text import agreeing, join, listed, plural, register_list
from rematviz_engine.mir.lexing import VIRTUAL_REGISTER, find_operands, fingerprint
from rematviz_engine.record.schema import Built, FunctionSummary
from rematviz_engine.record.timeline import Timeline

Direction = Literal["worse", "mixed", "better", "neutral"]

_REGISTER_AND_CLASS = re.compile(rf"{VIRTUAL_REGISTER.pattern}(\.\w+)?(?::\w+)?")


_DETAIL = re.compile(r"\b(?:early-clobber|killed|dead|undef)\b|(?<=\w):[a-z]\w+")


class Basis(NamedTuple):
    is_same_mir: bool  # so a register has one name on both sides
    follows_compilers: bool  # What a compiler did counts, and not what a policy would do.
    is_assembly: bool = False  # A side has nothing but its build.


class Line(NamedTuple):
    """An instruction, with its registers numbered in the order that the code first names them."""

    text: str
    registers: Sequence[int]
    details: Sequence[str] = ()  # the flags of its operands, and the classes that it gives them


class CodeChange(Enum):
    NONE = auto()
    RESPELLED = auto()  # in register classes or operand flags alone
    REORDERED = auto()
    REWRITTEN = auto()


class FinalState(Struct, frozen=True):
    summary: FunctionSummary
    code: Sequence[Line]
    is_compilers: bool

    @property
    def built(self) -> Built | None:
        return self.summary.built

    @property
    def waves(self) -> int:
        """Before allocation."""
        compiler = self.summary.compiler
        of_compiler = compiler.occupancy if compiler and self.is_compilers else None
        return of_compiler or self.summary.occupancy.after or 0

    @property
    def excess(self) -> int:
        """Only a policy's is known."""
        return 0 if self.is_compilers else self.summary.spill_excess[1]

    @property
    def fault(self) -> str:
        return next(
            (each.message for each in self.summary.findings if each.severity == "error"), ""
        )

    @property
    def fault_codes(self) -> list[str]:
        return [each.code for each in self.summary.errors]

    def warning(self, code: str) -> str:
        return next((each.message for each in self.summary.findings if each.code == code), "")


def final_state_of(timeline: Timeline, basis: Basis) -> FinalState:
    """Two compilers spell the same instruction differently, and two compiles number their metadata differently."""
    record = timeline.record
    if basis.is_assembly:
        code = [line.text.partition(";")[0].strip() for line in record.allocated]
        return FinalState(
            record.summary, [Line(text, []) for text in code if text], is_compilers=True
        )
    if basis.follows_compilers and record.rescheduled:
        return FinalState(
            record.summary, _by_meaning(line.text for line in record.rescheduled), is_compilers=True
        )
    positions = timeline.positions(0, len(record.rows), [timeline.final])
    rows = list(filter(None, (timeline.row(position, timeline.final) for position in positions)))
    if basis.is_same_mir:
        return FinalState(record.summary, _by_text(row.text for row in rows), is_compilers=False)
    return FinalState(
        record.summary,
        _by_meaning(row.text for row in rows if not row.is_debug),
        is_compilers=False,
    )


def _by_text(texts: Iterable[str]) -> list[Line]:
    numbers: dict[str, int] = {}
    return [
        Line(
            _REGISTER_AND_CLASS.sub(r"%\2", text),
            _numbered(VIRTUAL_REGISTER.findall(text), numbers),
            _DETAIL.findall(text.partition(" :: ")[0]),
        )
        for text in texts
    ]


def _by_meaning(texts: Iterable[str]) -> list[Line]:
    numbers: dict[str, int] = {}
    return [
        Line("bb", [])
        if text.startswith("bb.")
        else Line(
            fingerprint(text),
            _numbered((operand["name"] for operand in find_operands(text)), numbers),
            _DETAIL.findall(text.partition(" :: ")[0]),
        )
        for text in texts
    ]


def _numbered(names: Iterable[str], numbers: dict[str, int]) -> list[int]:
    return [numbers.setdefault(name, len(numbers)) for name in names]


class Change(Struct, frozen=True):
    old: FinalState
    new: FinalState
    basis: Basis
    edits: str = ""  # a sentence on how the two inputs differ, if they do

    @property
    def code(self) -> CodeChange:
        if self.old.code == self.new.code:
            return CodeChange.NONE
        if all(
            ours[:2] == theirs[:2]
            for ours, theirs in zip_longest(self.old.code, self.new.code, fillvalue=())
        ):
            return CodeChange.RESPELLED
        ours, theirs = (Counter(line.text for line in side.code) for side in (self.old, self.new))
        return CodeChange.REORDERED if ours == theirs else CodeChange.REWRITTEN

    @property
    def builds(self) -> tuple[Built, Built] | None:
        return (self.old.built, self.new.built) if self.old.built and self.new.built else None

    @property
    def counts_pressure(self) -> bool:
        """What two compilers built says more than their pressure does. But only a kernel is built for an occupancy."""
        has_built_waves = self.builds and all(built.occupancy is not None for built in self.builds)
        return not (self.basis.is_assembly or (self.basis.follows_compilers and has_built_waves))

    @property
    def compiler_gain(self) -> int:
        """1 where only the new compiler gets through the function, and -1 where only the old one does."""
        if not self.basis.follows_compilers:
            return 0
        return (self.new.is_compilers - self.old.is_compilers) or (
            bool(self.new.built) - bool(self.old.built)
        )

    @property
    def are_both_scheduled(self) -> bool:
        return self.old.is_compilers and self.new.is_compilers

    @property
    def is_empty(self) -> bool:
        """With the same code and settings, other figures come only from another way of counting."""
        ours, theirs = (
            {each.name: each.value for each in side.summary.settings} for side in self._sides
        )
        has_other_figures = ours != theirs and any(self._gains_in_pressure)
        is_built_alike = not self.builds or not built_trends(*self.builds)
        is_sound_alike = self.old.fault_codes == self.new.fault_codes
        is_alike = self.code is CodeChange.NONE and is_built_alike and is_sound_alike
        return is_alike and not (has_other_figures or self.compiler_gain or self.edits)

    @property
    def direction(self) -> Direction:
        if self.new.fault and not self.old.fault:
            return "worse"
        gains = [bool(self.old.fault) - bool(self.new.fault), self.compiler_gain]
        if not self.compiler_gain or self.are_both_scheduled:
            gains += [*self._gains_as_built, *self._gains_in_pressure]
        if min(gains) < 0:
            return "mixed" if max(gains) > 0 else "worse"
        return "better" if max(gains) > 0 else "neutral"

    @property
    def size(self) -> list[int]:
        """Larger effects sort higher."""
        built_waves, scratch, *_ = map(abs, self._gains_as_built)
        waves, excess = map(abs, self._gains_in_pressure)
        registers = (
            abs(_vector_registers(self.builds[0]) - _vector_registers(self.builds[1]))
            if self.builds
            else 0
        )
        moves = abs(len(self.old.summary.moved) - len(self.new.summary.moved))
        faults = [bool(self.new.fault), abs(self.compiler_gain), bool(self.old.fault)]
        return [*faults, built_waves or waves, scratch, excess, registers, moves]

    @property
    def _sides(self) -> tuple[FinalState, FinalState]:
        return self.old, self.new

    @property
    def _gains_as_built(self) -> tuple[int, ...]:
        return gains_as_built(*self.builds) if self.builds else (0, 0, 0, 0)

    @property
    def _gains_in_pressure(self) -> tuple[int, int]:
        if not self.counts_pressure:
            return 0, 0
        return self.new.waves - self.old.waves, self.old.excess - self.new.excess


def _fall(before: int | None, after: int | None) -> int:
    return 0 if before is None or after is None else before - after


def _vector_registers(built: Built) -> int:
    return built.vgprs + built.agprs


# What changes in one function between an old and a new side, and in many of them, as sentences.

_REGISTERS_NAMED = 3
_DIRECTIONS: dict[Direction, str] = {
    "worse": "for the worse",
    "mixed": "both ways",
    "better": "for the better",
    "neutral": "with no gain or loss in waves or spilling",
}


def change_sentence(change: Change) -> str:
    if change.compiler_gain and not change.are_both_scheduled:
        return str(join([_faults(change), _one_sided(change)]))
    built = _one_sided(change) if change.compiler_gain else _as_built(change)
    return str(join([_faults(change), built, _in_pressure(change), change.edits, _code(change)]))


def _one_sided(change: Change) -> str:
    able, unable = ("new", change.old) if change.compiler_gain > 0 else ("old", change.new)
    if unable.is_compilers:
        lack = [f"Only the {able} compiler builds it.", unable.warning("not-built")]
    else:
        lack = [f"Only the {able} compiler schedules it.", unable.warning("compiler-failed")]
    return str(join(lack))


def _faults(change: Change) -> str:
    if change.new.fault and change.old.fault and change.old.fault_codes != change.new.fault_codes:
        return f"Both rewrites are broken. In the old one: {change.old.fault} In the new one: {change.new.fault}"
    if change.new.fault:
        whose = (
            "Both rewrites are broken. In the new one"
            if change.old.fault
            else "The new rewrite is broken"
        )
        return f"{whose}: {change.new.fault}"
    return (
        "The old rewrite is broken, and the checker finds no fault in the new one."
        if change.old.fault
        else ""
    )


def _trend(subject: str, old: int | None, new: int | None, unit: str = "") -> str:
    if old == new or old is None or new is None:
        return ""
    verb = "rise" if new > old else "fall"
    return f"{subject} {verb}{'' if subject.endswith('PRs') else 's'} from {old:,} to {new:,}{unit}"


def _waves_unit(count: int | None) -> str:
    return f" {agreeing(count or 0, 'wave', 'waves')}/EU"


def gains_as_built(old: Built, new: Built) -> tuple[int, ...]:
    """In waves, scratch, and spills of each bank."""
    return (
        _fall(new.occupancy, old.occupancy),
        _fall(old.scratch_bytes, new.scratch_bytes),
        _fall(old.vgpr_spills, new.vgpr_spills),
        _fall(old.sgpr_spills, new.sgpr_spills),
    )


def built_trends(old: Built, new: Built) -> str:
    """Nothing where no figure changes."""
    trends = [
        _trend("occupancy", old.occupancy, new.occupancy, _waves_unit(new.occupancy)),
        _trend("scratch", old.scratch_bytes, new.scratch_bytes, " bytes"),
        _trend("spilled VGPRs", old.vgpr_spills, new.vgpr_spills),
        _trend("spilled SGPRs", old.sgpr_spills, new.sgpr_spills),
        _trend("LDS", old.lds_bytes, new.lds_bytes, " bytes"),
        _trend("VGPRs", old.vgprs, new.vgprs),
        _trend("AGPRs", old.agprs, new.agprs),
        _trend("SGPRs", old.sgprs, new.sgprs),
    ]
    return str(listed(list(filter(None, trends))))


def _as_built(change: Change) -> str:
    if not change.builds:
        is_unbuilt = change.old.warning("not-built") and change.new.warning("not-built")
        return "Neither side can be built." if is_unbuilt else ""
    old, new = change.builds
    if trends := built_trends(old, new):
        return f"As built, {trends}."
    figures = "registers, scratch and occupancy" if new.occupancy else "registers and scratch"
    return f"It is built with the same {figures}." if change.basis.follows_compilers else ""


def _in_pressure(change: Change) -> str:
    """A difference that is there before the stage must not read as the stage's."""
    if not change.counts_pressure:
        return ""
    old, new = change.old, change.new
    waves = _trend("occupancy", old.waves, new.waves, _waves_unit(new.waves))
    registers = agreeing(new.excess, " register", " registers")
    excess = _trend("the excess that may spill", old.excess, new.excess, registers)
    trends = [
        waves + _at_entry(old.summary.occupancy.before, new.summary.occupancy.before)
        if waves
        else "",
        excess + _at_entry(old.summary.spill_excess[0], new.summary.spill_excess[0])
        if excess
        else "",
    ]
    if not any(trends):
        return ""
    return f"Before allocation, {listed(list(filter(None, trends)))}.{_by_rescheduling(change)}"


def _by_rescheduling(change: Change) -> str:
    """The steps and the maps end before it, so they show other waves than these."""
    return "".join(
        f" The {name} compiler's moves reach {side.summary.occupancy.after}, and its rescheduling leaves {side.waves}."
        for name, side in (("old", change.old), ("new", change.new))
        if side.summary.occupancy.after not in (None, side.waves)
    )


def _at_entry(old: int | None, new: int | None) -> str:
    return "" if old == new else f" (from {old} to {new} even before the stage)"


def _code(change: Change) -> str:
    old, new = change.old.summary.moved, change.new.summary.moved
    code = change.code
    if code is CodeChange.NONE:
        is_broken = (
            change.old.fault or change.new.fault
        )  # A replay leaves out what it cannot match.
        if is_broken or change.edits:
            return ""
        if change.builds and not change.new.is_compilers:
            return "In our model of the stage, the instructions and their order are the same."
        return "The instructions and their order are the same."
    if change.basis.is_assembly:
        return "Its assembly differs."
    if len(old) != len(new):
        return f"The new stage {_deed(change.new)}, where the old one {_deed(change.old)}."
    if change.basis.is_same_mir and set(old) != set(new):
        return f"The new stage moves {_apart(new, old)} in place of {_apart(old, new)}."
    alike = (
        f"Each stage moves {plural(len(new), 'register')}" if new else "Neither stage keeps a move"
    )
    if code is CodeChange.RESPELLED:
        return f"{alike}; {_first_respelling(change)}."
    if code is CodeChange.REORDERED:
        return f"{alike}; the instructions are in another order, or read other registers."
    ours, theirs = len(change.old.code), len(change.new.code)
    if ours == theirs:
        return f"{alike}; some instructions differ."
    return f"{alike}; the new MIR is {plural(abs(theirs - ours), 'line')} {'longer' if theirs > ours else 'shorter'}."


def _first_respelling(change: Change) -> str:
    pairs = zip(change.old.code, change.new.code, strict=True)
    ours, theirs = next((ours, theirs) for ours, theirs in pairs if ours != theirs)
    opcode = next(iter(re.findall(r"\b[A-Z]\w+", theirs.text)), "an instruction")
    was, now = (
        " ".join(each.lstrip(":") for each in line.details) or "none" for line in (ours, theirs)
    )
    return f"register classes or operand flags differ, first at {opcode} (old: {was}; new: {now})"


def _deed(ending: FinalState) -> str:
    if moved := ending.summary.moved:
        return f"moves {plural(len(moved), 'register')}"
    # A compiler's output does not show a rollback.
    is_rolled_back = ending.summary.outcome == "rolled-back" and not ending.is_compilers
    return "rolls its moves back" if is_rolled_back else "keeps no move"


def _apart(names: Sequence[str], others: Sequence[str]) -> str:
    shared = set(others)
    return register_list([name for name in names if name not in shared], most=_REGISTERS_NAMED)


def lone_sentence(side: str, verdict: str) -> str:
    return f"Only the {side} version has this function. {verdict}"


def diff_message(
    directions: Sequence[Direction],
    broken: int,
    same: int,
    failed: int,
    *,
    unpaired: int,
    in_part: int,
) -> str:
    """`directions` are of the functions that both sides have. `broken` counts those that only the new side breaks."""
    changed = len(directions)
    total = plural(changed + same, "function")
    counts = Counter(directions)
    shares = [
        f"{counts[direction]:,} {phrase}"
        for direction, phrase in _DIRECTIONS.items()
        if counts[direction]
    ]
    if changed:
        outcome = (
            f"{changed:,} of {total} {agreeing(changed, 'changes', 'change')}: {listed(shares)}."
        )
    elif same and (failed or unpaired):
        outcome = f"The comparison is incomplete, and finds no change in {total}."
    elif same:
        outcome = f"Nothing changes in the {total if same > 1 else 'function'} compared."
    else:
        outcome = "Nothing could be compared."
    others = agreeing(failed, "other file or function", "other files or functions")
    sentences = [
        f"The new side breaks {plural(broken, 'function')}." if broken else "",
        outcome,
        f"{plural(unpaired, 'function')} {agreeing(unpaired, 'is', 'are')} on one side only."
        if unpaired
        else "",
        f"{failed:,} {others} could not be compared."
        if failed and changed + same + unpaired
        else "",
        f"Of those that change, {in_part:,} could be compared only in part." if in_part else "",
    ]
    return str(join(sentences))
