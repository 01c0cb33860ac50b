"""What changes in one function between an old and a new side, and in many of them, as sentences."""

from collections import Counter
from collections.abc import Sequence

from rematviz_engine.explain.phrases import agreeing, listed, plural, register_list
from rematviz_engine.explain.text import join
from rematviz_engine.record.changes import Change, CodeChange, Direction, Ending

_REGISTERS_NAMED = 3
_DIRECTIONS: dict[Direction, str] = {
    "worse": "for the worse",
    "mixed": "both ways",
    "better": "for the better",
    "neutral": "with no gain or loss in waves or spilling",
}


def change_sentence(change: Change) -> str:
    if change.compiler_gain:
        return _one_sided(change)
    return str(join([_faults(change), _as_built(change), _in_pressure(change), _code(change)]))


def _one_sided(change: Change) -> str:
    able, unable = ("new", change.old) if change.compiler_gain > 0 else ("old", change.new)
    if unable.is_compilers:
        lack = [f"Only the {able} compiler builds it.", unable.warning("not-built")]
    else:
        lack = [f"Only the {able} compiler schedules it.", unable.warning("compiler-failed")]
    return str(join([f"The new rewrite is broken: {change.new.fault}" if change.new.fault else "", *lack]))


def _faults(change: Change) -> str:
    if change.new.fault:
        whose = "Both rewrites are broken. In the new one" if change.old.fault else "The new rewrite is broken"
        return f"{whose}: {change.new.fault}"
    return "The old rewrite is broken, and the checker finds no fault in the new one." if change.old.fault else ""


def _trend(subject: str, old: int | None, new: int | None, unit: str = "") -> str:
    if old == new or old is None or new is None:
        return ""
    verb = "rise" if new > old else "fall"
    return f"{subject} {verb}{'' if subject.endswith('PRs') else 's'} from {old:,} to {new:,}{unit}"


def _waves_unit(count: int | None) -> str:
    return f" {agreeing(count or 0, 'wave', 'waves')}/EU"


def _as_built(change: Change) -> str:
    if not change.builds:
        return ""
    old, new = change.builds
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
    if any(trends):
        return f"As built, {listed(list(filter(None, trends)))}."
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
        waves + _at_entry(old.summary.occupancy.before, new.summary.occupancy.before) if waves else "",
        excess + _at_entry(old.summary.spill_excess[0], new.summary.spill_excess[0]) if excess else "",
    ]
    return f"Before allocation, {listed(list(filter(None, trends)))}." if any(trends) else ""


def _at_entry(old: int | None, new: int | None) -> str:
    return "" if old == new else f" (from {old} to {new} even before the stage)"


def _code(change: Change) -> str:
    old, new = change.old.summary.moved, change.new.summary.moved
    code = change.code
    if code is CodeChange.NONE:
        is_broken = change.old.fault or change.new.fault  # A replay leaves out what it cannot match.
        return "" if is_broken else "The instructions and their order are the same."
    if change.basis.is_assembly:
        return "Its assembly differs."
    if len(old) != len(new):
        return f"The new stage {_deed(change.new)}, where the old one {_deed(change.old)}."
    if change.basis.is_same_mir and set(old) != set(new):
        return f"The new stage moves {_apart(new, old)} in place of {_apart(old, new)}."
    alike = f"Each stage moves {plural(len(new), 'register')}" if new else "Neither stage keeps a move"
    if code is CodeChange.REORDERED:
        return f"{alike}; the instructions are in another order, or read other registers."
    ours, theirs = len(change.old.code), len(change.new.code)
    if ours == theirs:
        return f"{alike}; some instructions differ."
    return f"{alike}; the new MIR is {plural(abs(theirs - ours), 'line')} {'longer' if theirs > ours else 'shorter'}."


def _deed(ending: Ending) -> str:
    if moved := ending.summary.moved:
        return f"moves {plural(len(moved), 'register')}"
    return "rolls its moves back" if ending.summary.outcome == "rolled-back" else "keeps no move"


def _apart(names: Sequence[str], others: Sequence[str]) -> str:
    shared = set(others)
    return register_list([name for name in names if name not in shared], most=_REGISTERS_NAMED)


def lone_sentence(side: str, verdict: str) -> str:
    return f"Only the {side} version has this function. {verdict}"


def diff_message(directions: Sequence[Direction], broken: int, same: int, failed: int, unpaired: int) -> str:
    """`directions` are of the functions that both sides have. `broken` counts those that only the new side breaks."""
    changed = len(directions)
    total = plural(changed + same, "function")
    counts = Counter(directions)
    shares = [f"{counts[direction]:,} {phrase}" for direction, phrase in _DIRECTIONS.items() if counts[direction]]
    if changed:
        outcome = f"{changed:,} of {total} {agreeing(changed, 'changes', 'change')}: {listed(shares)}."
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
        f"{plural(unpaired, 'function')} {agreeing(unpaired, 'is', 'are')} on one side only." if unpaired else "",
        f"{failed:,} {others} could not be compared." if failed and changed + same + unpaired else "",
    ]
    return str(join(sentences))
