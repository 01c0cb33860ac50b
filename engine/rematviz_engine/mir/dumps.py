"""Functions as LLVM prints them for people (`MachineFunction::print`), in dumps and debug logs.

These have no YAML, so each is given the least that makes it MIR.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from itertools import takewhile
from typing import NamedTuple

from rematviz_engine.mir.pasted import FIRST_LABEL
from rematviz_engine.mir.source import FunctionSource

# Where in the pipeline a dump was printed, going by its banner under either pass manager.

_BANNER = re.compile(r"\*\*\* IR Dump (?P<side>Before|After) (?P<pass>.*?)(?: on \S.*)? \*\*\*")


class Moment(Enum):
    UNKNOWN = auto()
    EARLY = auto()  # Passes that change the pressure are still to come.
    NEAR = auto()
    AT_SCHEDULER = auto()
    LOG = auto()
    STAGE_ENTRY = auto()  # LLVM 24 at 1cc81891 prints the function there.
    JUST_PAST = auto()
    PAST = auto()

    @property
    def is_past(self) -> bool:
        return self in (Moment.JUST_PAST, Moment.PAST)


# Each pass by its argument, its class and its description, in lower case and without punctuation.
_SCHEDULER = {"machinescheduler", "machineinstructionscheduler"}
_LAST_BEFORE = {"rewritepartialreguses", "gcnrewritepartialreguses"}
_NEAR = {"renameindependentsubregs", "renamedisconnectedsubregistercomponents"}
_FIRST_AFTER = {"amdgpupreraoptimizations", "gcnpreraoptimizations"}
_LATER = re.compile(
    r"siwqm|wholequadmode|execmaskingprera|formmemoryclauses|longbranch|greedy|regalloc|virtregrewriter|"
    r"stackslotcoloring|lowersgprspills|wwm|nsareassign|agprcopymfma|marklastscratchload|postra|postmi|postmachine"
)


def moment_of(banner: str) -> Moment:
    found = _BANNER.search(banner)
    if not found:
        return (
            Moment.JUST_PAST if "After Machine Instruction Scheduler" in banner else Moment.UNKNOWN
        )
    names = {
        re.sub(r"[^a-z]|pass$", "", name.lower().strip())
        for name in re.split(r"[()]", found["pass"])
    }
    is_before = found["side"] == "Before"
    if names & _SCHEDULER:
        return Moment.AT_SCHEDULER if is_before else Moment.JUST_PAST
    if names & _FIRST_AFTER:
        return Moment.JUST_PAST if is_before else Moment.PAST
    if names & (_LAST_BEFORE | _NEAR):
        return Moment.EARLY if is_before and names & _NEAR else Moment.NEAR
    return Moment.PAST if any(map(_LATER.search, names)) else Moment.EARLY


LOG_START = "Before MISched:"
STRATEGY_START = "Rematerializing across regions to reduce RP below target in function "
DUMP_START = "# Machine code for function "
DUMP_END = "# End machine code for function "

_STRATEGY_HEADER = re.compile(
    r"\s*$|Target regions:| +\[\d+\] Actual/Target|\d+ rematerialization candidates"
)
_SLOT_INDEX = re.compile(r"\d+B(?= )")
_REGISTER_WITH_CLASS = re.compile(r"%(\d{1,9})(?:\.\w+)?:(\w+)")
_FRAME_OBJECT = re.compile(
    r" *fi#(-?\d{1,9}): (?:id=\d+ )?(?:size=(\d{1,10})|variable sized|dead)(?:, align=(\d{1,9}))?"
)
_SCRATCH_DESCRIPTOR = re.compile(r"BUFFER_[^\n$]*(\$sgpr\d+(?:_sgpr\d+){3})\b")
_SIGN_OF_AMDGPU = re.compile(
    r"\$(exec|[sva]gpr\d)|:(vgpr|sgpr|[sv]reg|av)_|\b(S_[A-Z_]{3,}|SI_RETURN)"
)


class _Dump(NamedTuple):
    banner: str  # the line above it, which names the pass
    moment: Moment
    is_ssa: bool
    name: str
    lines: range  # from its first line up to the next dump


def read_dumps(text: str) -> list[FunctionSource]:
    """Each build of each function, as the scheduler was given it. A host's functions are left out."""
    lines = text.split("\n")
    starts = [number for number, line in enumerate(lines) if line.startswith(DUMP_START)]
    dumps = [
        _find_dump(lines, range(*span))
        for span in zip(starts, [*starts[1:], len(lines)], strict=False)
    ]
    for_amdgpu = [
        dump
        for dump in dumps
        if any(_SIGN_OF_AMDGPU.search(lines[at]) for at in _code_of(dump, lines))
    ]
    builds: list[list[_Dump]] = []
    latest: dict[str, list[_Dump]] = {}
    for dump in for_amdgpu or dumps:
        if dump.name not in latest or _starts_another_build(dump, latest[dump.name]):
            latest[dump.name] = []
            builds.append(latest[dump.name])
        latest[dump.name].append(dump)
    sources = [_before_scheduler(build, lines) for build in builds]
    totals = Counter(source.name for source in sources)
    seen = Counter[str]()
    for source in sources:
        seen[source.name] += 1
        source.build = seen[source.name], totals[source.name]
    return sources


def _find_dump(lines: list[str], span: range) -> _Dump:
    banner = lines[span.start - 1] if span.start else ""
    name, _, properties = lines[span.start].removeprefix(DUMP_START).rpartition(":")
    if _start_of_strategy(lines, span.start) is not None:
        return _Dump(STRATEGY_START, Moment.STAGE_ENTRY, False, name or "function", span)
    moment = Moment.LOG if banner.startswith(LOG_START) else moment_of(banner)
    return _Dump(banner, moment, "IsSSA" in properties, name or "function", span)


def _start_of_strategy(lines: list[str], dump_start: int) -> int | None:
    """The line that opens the stage's log, where only its target regions stand between that and a dump."""
    above = (at for at in reversed(range(dump_start)) if not _STRATEGY_HEADER.match(lines[at]))
    first = next(above, None)
    return first if first is not None and STRATEGY_START in lines[first] else None


def _code_of(dump: _Dump, lines: list[str]) -> range:
    end = next((at for at in dump.lines if lines[at].startswith(DUMP_END)), dump.lines.stop)
    first = next(
        (at for at in range(dump.lines.start, end) if FIRST_LABEL.match("\n" + lines[at])), end
    )
    return range(first, end)


def _starts_another_build(dump: _Dump, build: list[_Dump]) -> bool:
    """A compile never returns to SSA, and schedules a function once."""
    seen = {each.moment for each in build}
    if dump.moment is Moment.STAGE_ENTRY:
        return not seen.isdisjoint((Moment.STAGE_ENTRY, Moment.JUST_PAST))
    if dump.is_ssa:
        return not build[-1].is_ssa or (
            dump.moment is not Moment.UNKNOWN and dump.banner == build[0].banner
        )
    if dump.moment is Moment.AT_SCHEDULER:
        return not seen.isdisjoint((Moment.AT_SCHEDULER, Moment.LOG, Moment.JUST_PAST))
    if dump.moment is Moment.LOG:
        return not seen.isdisjoint((Moment.LOG, Moment.JUST_PAST))
    return dump.moment is not Moment.UNKNOWN and dump.banner == build[0].banner


def _before_scheduler(build: list[_Dump], lines: list[str]) -> FunctionSource:
    """The dump that its banner puts nearest above the scheduler, with the one just past it as its later version."""
    moments = [dump.moment for dump in build]
    if Moment.LOG in moments:
        logged = build[moments.index(Moment.LOG)]
        last = build[moments.index(Moment.STAGE_ENTRY)] if Moment.STAGE_ENTRY in moments else logged
        return _read_dump(logged._replace(lines=range(logged.lines.start, last.lines.stop)), lines)
    if Moment.STAGE_ENTRY in moments:
        entry = build[moments.index(Moment.STAGE_ENTRY)]
        source = _read_dump(entry, lines)
        source.log = lines[_start_of_strategy(lines, entry.lines.start) : entry.lines.stop]
        return source
    if Moment.JUST_PAST in moments[1:] and moments[0] is not Moment.JUST_PAST:
        after = moments.index(Moment.JUST_PAST)
    elif set(moments) == {Moment.UNKNOWN}:
        after = 1
    else:
        return _read_dump(_nearest(build), lines)
    before = _read_dump(build[after - 1], lines)
    before.is_past_the_stage = False  # Whatever its banner says, the scheduler came after it.
    before.after = _read_dump(build[after], lines) if after < len(build) else None
    return before


def _nearest(build: list[_Dump]) -> _Dump:
    """The last one above the scheduler, or else the first below it."""
    above = list(takewhile(lambda dump: not dump.moment.is_past, build))
    exact = [dump for dump in above if dump.moment is Moment.AT_SCHEDULER]
    return (exact or above or build[:1])[-1]


def _read_dump(dump: _Dump, lines: list[str]) -> FunctionSource:
    code = _code_of(dump, lines)
    frame = "".join(_declare_frame(lines[dump.lines.start : code.start]))
    source = wrap_body(
        dump.name, lines[code.start : code.stop], code.start + 1, numbered_by_llvm=True, frame=frame
    )
    source.is_past_the_stage = dump.moment.is_past
    source.is_early = dump.moment is Moment.EARLY
    if dump.moment is Moment.LOG:
        source.log = lines[code.stop : dump.lines.stop]
    return source


def _declare_frame(lines: list[str]) -> Iterator[str]:
    """The lists `fixedStack:` and `stack:`. Fixed objects have negative indexes, and come first."""
    objects = [found.groups() for found in map(_FRAME_OBJECT.match, lines) if found]
    fixed = [each for each in objects if each[0].startswith("-")]
    for key, members in (("fixedStack", fixed), ("stack", objects[len(fixed) :])):
        yield f"{key}:\n" if members else ""
        for number, (_, size, alignment) in enumerate(members):
            yield f"  - {{ id: {number}, size: {size or 1}, alignment: {alignment or 1} }}\n"


def wrap_body(
    name: str, body: list[str], first_line: int, *, numbered_by_llvm: bool, frame: str = ""
) -> FunctionSource:
    body = [_move_slot_index(line) for line in body]
    head = f"---\nname: {json.dumps(name)}\ntracksRegLiveness: true\n{frame}"
    if numbered_by_llvm:
        head += _declare_registers(body)
    head += "".join(_declare_calling_convention("\n".join(body))) + "body: |\n"
    return FunctionSource(
        name=name,
        head=head,
        body=body,
        first_line=first_line,
        tail="...\n",
        is_yaml=False,
        numbered_by_llvm=numbered_by_llvm,
    )


def _declare_calling_convention(code: str) -> Iterator[str]:
    """As far as the instructions show it. LLVM's verifier asks for these."""
    is_callable = "SI_RETURN" in code or "SI_TCRETURN" in code
    has_calls = "ADJCALLSTACK" in code
    if has_calls:
        yield "frameInfo:\n  adjustsStack: true\n  hasCalls: true\n"
    yield f"machineFunctionInfo:\n  isEntryFunction: {'false' if is_callable else 'true'}\n"
    if is_callable or has_calls:
        yield "  stackPtrOffsetReg: '$sgpr32'\n"
    if descriptor := "BUFFER_" in code and _SCRATCH_DESCRIPTOR.search(code):
        yield f"  scratchRSrcReg: '{descriptor[1]}'\n"
    elif is_callable:
        yield "  scratchRSrcReg: '$sgpr0_sgpr1_sgpr2_sgpr3'\n"


def _declare_registers(body: list[str]) -> str:
    """A `registers:` list keeps the order of LLVM's numbers, which first mention would not."""
    written = _REGISTER_WITH_CLASS.findall("\n".join(body))
    classes = {int(number): name for number, name in written}
    entries = [f"  - {{ id: {number}, class: {classes[number]} }}\n" for number in sorted(classes)]
    return "registers:\n" + "".join(entries) if entries else ""


def _move_slot_index(line: str) -> str:
    """MIR has no slot indexes, so one becomes a comment."""
    index = _SLOT_INDEX.match(line)
    if not index:
        return line
    return f"{' ' * index.end()}{line[index.end() :]} ; {index[0]}"
