"""Sort the registers at the peak by why they are held, in terms that an author can act on."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from rematviz_engine.analysis.live_range import lanes_after
from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.attribution.roles import Roles
from rematviz_engine.attribution.sources import Sources
from rematviz_engine.mir.debug_info import DebugInfo, SourceLine, SourceLocation
from rematviz_engine.mir.machine_function import Position, Reg, position_of
from rematviz_engine.record import schema
from rematviz_engine.record.function_record import Role
from rematviz_engine.record.schema import BANK_KEYS, BANK_OF_KEY, Limiter
from rematviz_engine.record.source_map import Holding, LoopExtent, by_source, line_json, loop_at
from rematviz_engine.remat.result import StageResult
from rematviz_engine.target.registers import Bank

# The fullest instruction after the stage, and the registers that add up to it.

_NEAREST_LOCATION = 40  # rows


class Peak(Struct, frozen=True, kw_only=True):
    region: int
    bank: Bank
    position: Position
    at: SourceLine | None
    loop: LoopExtent | None
    holdings: Sequence[Holding]

    @property
    def count(self) -> int:
        return sum(holding.registers for holding in self.holdings)


def find_peak(stage: StageResult, limiter: Limiter, sources: Sources, debug: DebugInfo) -> Peak:
    """In the bank that limits."""
    program = stage.program
    bank = BANK_OF_KEY[limiter.bank]
    region = max(
        program.regions,
        key=lambda each: (stage.pressures[each.place][bank], each.index == limiter.region),
    )
    position = program.peaks[bank].peak_position(region)
    loop = loop_at(sources.loops, position)
    location = _location_near(program, position, region, debug) if debug.files else None
    return Peak(
        region=region.index,
        bank=bank,
        position=position,
        at=location.innermost if location else None,
        loop=loop,
        holdings=holdings_at(program, position, bank, loop),
    )


def _location_near(
    program: Program, position: Position, region: Region, debug: DebugInfo
) -> SourceLocation | None:
    """The row's own, else that of the nearest row of its region that has one."""
    rows = program.between(region.above, region.below)
    code = sorted(
        (row for row in rows if not row.shape.is_debug),
        key=lambda row: abs(row.position - position),
    )
    return next(filter(None, (debug.location(row.text) for row in code[:_NEAREST_LOCATION])), None)


def holdings_at(
    program: Program, position: Position, bank: Bank, loop: LoopExtent | None
) -> list[Holding]:
    def crosses_loop(reg: Reg) -> bool:
        return loop is not None and loop.is_crossed(
            program.ranges[reg], map(position_of, program.defs[reg])
        )

    return [
        Holding(reg, lanes, crosses_loop(reg))
        for reg, lanes in program.counted_at(position, bank).items()
    ]


def peak_json(peak: Peak, sources: Sources) -> schema.Peak:
    return schema.Peak(
        region=peak.region,
        bank=BANK_KEYS[peak.bank],
        count=peak.count,
        row=peak.position,
        at=line_json(peak.at) if peak.at else None,
        loop=line_json(peak.loop.start) if peak.loop and peak.loop.start else None,
        sources=by_source(peak.holdings, sources.map, sources.files),
    )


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
    UNIFORM = "uniform-in-vgprs"
    KEPT_FOR_REUSE = "kept-for-reuse"
    PAIRS = "vectorizer-pairs"


_LOADED = (CauseKind.LOADS_IN_FLIGHT, CauseKind.LOADED_BEFORE_LOOP, CauseKind.UNIFORM)
_HOISTED = (CauseKind.HOISTED_ADDRESSES, CauseKind.HOISTED_VALUES, CauseKind.LOADED_BEFORE_LOOP)


class Cause(Struct, frozen=True, kw_only=True):
    kind: CauseKind
    bank: Bank
    count: int
    of: int  # the bank's pressure at the peak
    lines: Counter[SourceLine]  # with the registers charged to each
    variables: Counter[str]  # likewise
    loop_start: SourceLine | None
    is_written_above_loop: bool  # by the author, so that the compiler did not hoist it
    loads: int


# For each bank, the registers at the peak by what they are. None is for those that fit no kind.
Sorted = dict[Bank, dict[CauseKind | None, list[Holding]]]


def sort_peak(program: Program, peak: Peak, debug: DebugInfo) -> Sorted:
    """Vector banks are taken together, as accumulators often lie in the other one."""
    roles = Roles(program)
    by_bank = {peak.bank: peak.holdings}
    if peak.bank.is_vector:
        other = Bank.AGPR if peak.bank is Bank.ARCH_VGPR else Bank.ARCH_VGPR
        if any(program.peaks[other].of_region):
            by_bank[other] = holdings_at(program, peak.position, other, peak.loop)
    found: Sorted = {}
    for bank, holdings in by_bank.items():
        groups = found[bank] = {}
        for holding in holdings:
            if copied := holding.lanes & roles.duplicated_lanes(holding.reg):
                groups.setdefault(CauseKind.DUPLICATES, []).append(holding._replace(lanes=copied))
            if rest := holding.lanes & ~copied:
                kind = _classify(program, roles, peak, holding, debug)
                groups.setdefault(kind, []).append(holding._replace(lanes=rest))
    return found


def stored_roles(at_peak: Sorted) -> list[Role]:
    return [
        Role(member.reg, member.lanes, kind or "")
        for groups in at_peak.values()
        for kind, members in groups.items()
        for member in members
    ]


def find_causes(program: Program, peak: Peak, at_peak: Sorted, sources: Sources) -> list[Cause]:
    """Largest first."""
    roles = Roles(program)
    causes = []
    for bank, groups in at_peak.items():
        for kind, members in groups.items():
            count = _total(members)
            if not kind or count < max(_FEWEST_WORTH_NAMING, _SMALLEST_SHARE * peak.count):
                continue
            loop = peak.loop if kind in _HOISTED else None
            cause = Cause(
                kind=kind,
                bank=bank,
                count=count,
                of=sum(map(_total, groups.values())),
                lines=_by_line(members, sources, roles if kind in _LOADED else None),
                variables=_by_variable(members, sources),
                loop_start=peak.loop.start if peak.loop else None,
                is_written_above_loop=_is_written_above(loop, members, sources),
                loads=sum(roles.latest_loads(member.reg, peak.position) for member in members),
            )
            causes.append(cause)
    return sorted(causes, key=lambda cause: -cause.count)


def _total(holdings: Sequence[Holding]) -> int:
    return sum(holding.registers for holding in holdings)


def _classify(
    program: Program, roles: Roles, peak: Peak, holding: Holding, debug: DebugInfo
) -> CauseKind | None:
    reg = holding.reg
    loop = peak.loop
    if roles.is_constant(reg):
        return CauseKind.CONSTANTS
    if peak.bank.is_vector and roles.is_uniform_load(reg):
        return CauseKind.UNIFORM
    if roles.is_paired_by_copies(reg) and not roles.is_matrix_result(reg):
        return CauseKind.PAIRS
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
    if roles.is_address(reg):
        return CauseKind.ADDRESSES
    return CauseKind.KEPT_FOR_REUSE if _is_reused(program, reg, peak, debug) else None


def _is_reused(program: Program, reg: Reg, peak: Peak, debug: DebugInfo) -> bool:
    """One call of an inlined function makes and uses it, and the same line of a later call uses it again."""
    made = debug.location(program.defs[reg][0].text) if len(program.defs[reg]) == 1 else None
    if not (made and made.inlined_at):
        return False
    uses = [(user, debug.location(user.text)) for user in program.users[reg][:_NEAREST_LOCATION]]
    own = {at.innermost for _, at in uses if at and at.inlined_at == made.inlined_at}
    return any(
        at and at.innermost in own and at.inlined_at != made.inlined_at
        for user, at in uses
        if user.position > peak.position
    )


def _is_written_above(
    loop: LoopExtent | None, members: Sequence[Holding], sources: Sources
) -> bool:
    """For more than half of them. Inlined code counts at its call in the loop's own file."""
    start = loop.start if loop else None
    above = 0
    for member in members:
        location = sources.map.location_of(member.reg)
        if start and location:
            lines = [
                each.line
                for each in (location.innermost, *location.inlined_at)
                if each.file == start.file
            ]
            above += member.registers if lines and max(lines) < start.line else 0
    return 2 * above > _total(members)


def _by_line(
    members: Sequence[Holding], sources: Sources, loads: Roles | None
) -> Counter[SourceLine]:
    """With `loads`, at the line that loads each, and not at one that updates it."""
    counts = Counter[SourceLine]()
    for member in members:
        load = loads.load_of(member.reg) if loads and sources.files else None
        at = (
            sources.map.location_of_row(int(load.position))
            if load and not load.position % 1
            else None
        )
        if line := at.innermost if at else sources.map.line_of(member.reg):
            counts[line] += member.registers
    return counts


def _by_variable(members: Sequence[Holding], sources: Sources) -> Counter[str]:
    counts = Counter[str]()
    for member in members:
        counts.update(dict.fromkeys(sources.map.charge(member.reg).variables[:1], member.registers))
    return counts
