"""Where in the pipeline a dump was printed, going by its banner under either pass manager."""

import re
from enum import Enum, auto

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
        return Moment.JUST_PAST if "After Machine Instruction Scheduler" in banner else Moment.UNKNOWN
    names = {re.sub(r"[^a-z]|pass$", "", name.lower().strip()) for name in re.split(r"[()]", found["pass"])}
    is_before = found["side"] == "Before"
    if names & _SCHEDULER:
        return Moment.AT_SCHEDULER if is_before else Moment.JUST_PAST
    if names & _FIRST_AFTER:
        return Moment.JUST_PAST if is_before else Moment.PAST
    if names & (_LAST_BEFORE | _NEAR):
        return Moment.EARLY if is_before and names & _NEAR else Moment.NEAR
    return Moment.PAST if any(map(_LATER.search, names)) else Moment.EARLY
