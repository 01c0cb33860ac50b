"""Sort the registers at the peak by why they are held, in terms that an author can act on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from rematviz_engine.analysis.live_range import lanes_after
from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.peak import Peak, holdings_at
from rematviz_engine.assess.roles import Roles
from rematviz_engine.assess.roots import Root, find_root
from rematviz_engine.assess.sources import Sources
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.record.source_map import Holding, LoopExtent
from rematviz_engine.target.banks import Bank

_FEWEST_WORTH_NAMING = 4
_SMALLEST_SHARE = 0.08


class CauseKind(StrEnum):
    HOISTED_ADDRESSES = "hoisted-addresses"
    HOISTED_VALUES = "hoisted-values"
    LOADED_BEFORE_LOOP = "loaded-before-loop"
    WAITING_FOR_LOOP = "waiting-for-loop"
    MATRIX_ACCUMULATORS = "matrix-accumulators"
    ACCUMULATORS = "accumulators"
    ADVANCING_POINTERS = "advancing-pointers"
    LOADS_IN_FLIGHT = "loads-in-flight"
    DUPLICATES = "duplicates"
    CONSTANTS = "constants"
    ADDRESSES = "addresses"


_HOISTED = (CauseKind.HOISTED_ADDRESSES, CauseKind.HOISTED_VALUES, CauseKind.LOADED_BEFORE_LOOP)


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    kind: CauseKind
    bank: Bank
    count: int
    of: int  # the bank's pressure at the peak
    lines: Counter[SourceLine]  # with the registers charged to each
    variables: Counter[str]  # likewise
    loop_start: SourceLine | None
    is_written_above_loop: bool  # by the author, so that the compiler did not hoist it
    loads: int
    root: Root | None  # what most of the hoisted ones are computed from


def find_causes(program: Program, peak: Peak, sources: Sources) -> list[Cause]:
    """Largest first. Vector banks are taken together, as accumulators often lie in the other one."""
    roles = Roles(program)
    by_bank = {peak.bank: peak.holdings}
    if peak.bank.is_vector:
        other = Bank.AGPR if peak.bank is Bank.ARCH_VGPR else Bank.ARCH_VGPR
        if any(program.peaks[other].of_region):
            by_bank[other] = holdings_at(program, peak.position, other, peak.loop)
    causes = []
    for bank, holdings in by_bank.items():
        groups: dict[CauseKind | None, list[Holding]] = {}
        for holding in holdings:
            if copied := holding.lanes & roles.duplicated_lanes(holding.reg):
                groups.setdefault(CauseKind.DUPLICATES, []).append(holding._replace(lanes=copied))
            if rest := holding.lanes & ~copied:
                groups.setdefault(_classify(program, roles, peak, holding), []).append(holding._replace(lanes=rest))
        for kind, members in groups.items():
            count = _total(members)
            if kind and count >= max(_FEWEST_WORTH_NAMING, _SMALLEST_SHARE * peak.count):
                is_hoisted = kind in _HOISTED
                cause = Cause(
                    kind=kind,
                    bank=bank,
                    count=count,
                    of=_total(holdings),
                    lines=_by_line(members, sources),
                    variables=_by_variable(members, sources),
                    loop_start=peak.loop.start if peak.loop else None,
                    is_written_above_loop=is_hoisted and _is_written_above(peak.loop, members, sources),
                    loads=sum(roles.latest_loads(member.reg, peak.position) for member in members),
                    root=find_root(program, members, peak.loop, sources) if is_hoisted and peak.loop else None,
                )
                causes.append(cause)
    return sorted(causes, key=lambda cause: -cause.count)


def _total(holdings: Sequence[Holding]) -> int:
    return sum(holding.registers for holding in holdings)


def _classify(program: Program, roles: Roles, peak: Peak, holding: Holding) -> CauseKind | None:
    reg = holding.reg
    loop = peak.loop
    if roles.is_constant(reg):
        return CauseKind.CONSTANTS
    if loop and holding.crosses_loop:
        if not any(loop.holds(user.position) for user in program.users[reg]):
            return CauseKind.WAITING_FOR_LOOP
        if roles.latest_loads(reg, loop.header):
            return CauseKind.LOADED_BEFORE_LOOP
        return CauseKind.HOISTED_ADDRESSES if roles.is_address(reg) else CauseKind.HOISTED_VALUES
    if roles.is_matrix_result(reg):
        return CauseKind.MATRIX_ACCUMULATORS
    if roles.latest_loads(reg, peak.position):
        return CauseKind.LOADS_IN_FLIGHT
    if loop and lanes_after(program.ranges[reg], loop.header):
        return CauseKind.ADVANCING_POINTERS if roles.is_address(reg) else CauseKind.ACCUMULATORS
    return CauseKind.ADDRESSES if roles.is_address(reg) else None


def _is_written_above(loop: LoopExtent | None, members: Sequence[Holding], sources: Sources) -> bool:
    """For more than half of them. Inlined code counts at its call in the loop's own file."""
    start = loop.start if loop else None
    above = 0
    for member in members:
        location = sources.map.location_of(member.reg)
        if start and location:
            lines = [each.line for each in (location.innermost, *location.inlined_at) if each.file == start.file]
            above += member.registers if lines and max(lines) < start.line else 0
    return 2 * above > _total(members)


def _by_line(members: Sequence[Holding], sources: Sources) -> Counter[SourceLine]:
    counts = Counter[SourceLine]()
    for member in members:
        if line := sources.map.line_of(member.reg):
            counts[line] += member.registers
    return counts


def _by_variable(members: Sequence[Holding], sources: Sources) -> Counter[str]:
    counts = Counter[str]()
    for member in members:
        counts.update(dict.fromkeys(sources.map.charge(member.reg).variables[:1], member.registers))
    return counts
