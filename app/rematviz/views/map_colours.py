"""The three ways to colour the map: by each register's fate, by its source line, or by its role."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from rematviz.store.reader import StoredFunction
from rematviz_engine.attribution.causes import CauseKind
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.record.bands import Band
from rematviz_engine.record.function_record import RegisterRecord, Role
from rematviz_engine.record.schema import BANK_OF_KEY, BankKey
from rematviz_engine.remat.facts import Fate
from rematviz_engine.target.registers import LaneMask, count_dwords

Colour = Literal["fate", "line", "role"]

_ALL_LANES = LaneMask(-1)
_HUES = 6


class Group(NamedTuple):
    """The bands of one colour."""

    key: str
    label: str
    style: str  # its class in map.css
    source: SourceLine | None = None


class Colouring(NamedTuple):
    groups: list[Group]  # from the bottom of the stack
    bands_of: Callable[[Reg], Sequence[Band]]


def colours_of(function: StoredFunction, bank: BankKey) -> list[Colour]:
    """Lines take debug information. Roles are known for the banks of the peak, from format 3 on."""
    offered: list[Colour] = ["fate"]
    if function.summary.source_files:
        offered.append("line")
    if any(role.kind for role in _roles_in(function, bank)):
        offered.append("role")
    return offered


def colouring(
    function: StoredFunction, bank: BankKey, colour: Colour, beside: StoredFunction | None = None
) -> Colouring:
    """A role has the colour that it has in the map `beside`."""
    if colour == "fate":
        return _by_fate(function)
    return _by_line(function, bank) if colour == "line" else _by_role(function, bank, beside)


_FATE_LABELS = {
    "unexamined": "not examined",
    "unrepeatable": "the policy cannot repeat its def",
    "input-gone": "an input is gone by then",
    "movable": "left by the policy",
    "moved": "moved",
    "local": "used where it is made",
    "copy": "copies",
}
# Any other reason is about its users, or about what a move would gain.
REASON_GROUPS = {
    "input-unavailable": "input-gone",
    **dict.fromkeys(
        (
            "not-rematerializable",
            "not-pure",
            "convergent-def",
            "reads-physical-register",
            "writes-physical-register",
            "scc-live",
            "multiple-defs",
            "multi-def-with-input",
            "defs-in-several-regions",
            "later-def-undef",
            "read-between-defs",
            "sub-register-def",
        ),
        "unrepeatable",
    ),
}


def _by_fate(function: StoredFunction) -> Colouring:
    labels = dict(_FATE_LABELS)
    if function.summary.outcome == "rolled-back" and not function.summary.moved:
        labels["moved"] = "moved, then rolled back"
    places = {key: place for place, key in enumerate(labels)}
    of_step = {
        member.step: REASON_GROUPS.get(group.reason, "movable")
        for group in function.record.rejections
        for member in group.members
    }

    def key_of(record: RegisterRecord) -> str:
        if record.fate.was_moved:
            return "moved"
        if record.fate is Fate.COPY:
            return "copy"
        if _is_local(function, record):
            return "local"
        if record.fate is Fate.REJECTED:
            return of_step[record.step]
        return "unexamined" if record.fate in (Fate.NOT_CONSIDERED, Fate.UNDEFINED) else "movable"

    records = list(function.record.registers)

    def bands_of(reg: Reg) -> list[Band]:
        record = records[reg]
        return [Band(reg, _ALL_LANES, places[key_of(record)])] if record else []

    return Colouring([Group(key, label, key) for key, label in labels.items()], bands_of)


def _is_local(function: StoredFunction, record: RegisterRecord) -> bool:
    """It lives and dies within one region, so no move between regions can shorten it."""
    if not record.segments:
        return True
    region = function.region_at(record.segments[0][0])
    return region is not None and record.segments[-1][1] <= region.rows[1]


def _by_line(function: StoredFunction, bank: BankKey) -> Colouring:
    """The lines that hold most at the peak get a colour."""
    line_of = function.source_map.line_of
    state = function.kept_state
    peak = function.peak_row(bank, state)
    held = Counter[SourceLine]()
    for reg, lanes in function.timeline.counted_at(peak, state, BANK_OF_KEY[bank]).items():
        if line := line_of(reg):
            held[line] += count_dwords(lanes)

    places: dict[SourceLine | None, int] = {}
    groups = []
    for place, (line, _) in enumerate(held.most_common(_HUES)):
        key = f"{line.file}:{line.line}"
        is_own = line.file == function.source_map.files[0]
        label = f"line {line.line}" if is_own else key.rpartition("/")[2]
        places[line] = place
        groups.append(Group(key, label, f"hue{place}", line))
    return Colouring(
        [*groups, Group("other", "other lines", "local")],
        lambda reg: [Band(reg, _ALL_LANES, places.get(line_of(reg), len(groups)))],
    )


ROLE_LABELS: dict[str, str] = {
    CauseKind.HOISTED_ADDRESSES: "addresses made before the loop",
    CauseKind.HOISTED_VALUES: "values made before the loop",
    CauseKind.LOADED_BEFORE_LOOP: "loaded before the loop",
    CauseKind.WAITING_FOR_LOOP: "unused in the loop",
    CauseKind.MATRIX_ACCUMULATORS: "matrix accumulators",
    CauseKind.ACCUMULATORS: "carried from trip to trip",
    CauseKind.ADVANCING_POINTERS: "advancing pointers",
    CauseKind.LOADS_IN_FLIGHT: "results of loads",
    CauseKind.DUPLICATES: "second copies, for pairs",
    CauseKind.PAIRS: "copied into pairs",
    CauseKind.UNIFORM: "the same in every lane",
    CauseKind.KEPT_FOR_REUSE: "kept for reuse",
    CauseKind.CONSTANTS: "constants",
    CauseKind.ADDRESSES: "addresses",
}


def _roles_in(function: StoredFunction, bank: BankKey) -> list[Role]:
    banks = function.record.index[0].banks if function.record.roles else ()
    return [role for role in function.record.roles if banks[role.reg] == BANK_OF_KEY[bank]]


def _by_role(function: StoredFunction, bank: BankKey, beside: StoredFunction | None) -> Colouring:
    """These are the causes that the overview names, so the legend has the same counts."""
    roles = _roles_in(function, bank)
    held = Counter[str]()
    for role in (*roles, *(_roles_in(beside, bank) if beside else ())):
        if role.kind:
            held[role.kind] += count_dwords(role.lanes)
    kinds = sorted(held, key=lambda kind: (-held[kind], kind))[:_HUES]
    groups = [Group(kind, ROLE_LABELS[kind], f"hue{place}") for place, kind in enumerate(kinds)]
    groups.append(Group("other", "other values", "unrepeatable"))
    groups.append(Group("elsewhere", "not classified", "local"))

    at_peak = defaultdict[Reg, list[Band]](list)
    for role in roles:
        place = kinds.index(role.kind) if role.kind in kinds else len(kinds)
        at_peak[role.reg].append(Band(role.reg, role.lanes, place))

    def bands_of(reg: Reg) -> list[Band]:
        if reg not in at_peak:
            return [Band(reg, _ALL_LANES, len(groups) - 1)]
        *others, last = at_peak[reg]  # The last takes the lanes that are dead at the peak too.
        return [*others, last._replace(lanes=LaneMask(~sum(each.lanes for each in others)))]

    return Colouring(groups, bands_of)
