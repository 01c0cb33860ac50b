"""The fullest instruction after the stage, and the registers that add up to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.assess.sources import Sources
from rematviz_engine.mir.debug_info import DebugInfo, SourceLine, SourceLocation
from rematviz_engine.mir.machine_function import Position, Reg, position_of
from rematviz_engine.record import schema
from rematviz_engine.record.schema import BANK_KEYS, BANK_OF_KEY, Limiter
from rematviz_engine.record.source_map import Holding, LoopExtent, by_source, line_json, loop_at
from rematviz_engine.remat.result import StageResult
from rematviz_engine.target.banks import Bank

_NEAREST_LOCATION = 40  # rows


@dataclass(frozen=True, slots=True, kw_only=True)
class Peak:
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
    region = max(program.regions, key=lambda each: (stage.pressures[each.place][bank], each.index == limiter.region))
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


def _location_near(program: Program, position: Position, region: Region, debug: DebugInfo) -> SourceLocation | None:
    """The row's own, else that of the nearest row of its region that has one."""
    rows = program.between(region.above, region.below)
    code = sorted((row for row in rows if not row.shape.is_debug), key=lambda row: abs(row.position - position))
    return next(filter(None, (debug.location(row.text) for row in code[:_NEAREST_LOCATION])), None)


def holdings_at(program: Program, position: Position, bank: Bank, loop: LoopExtent | None) -> list[Holding]:
    def crosses_loop(reg: Reg) -> bool:
        return loop is not None and loop.is_crossed(program.ranges[reg], map(position_of, program.defs[reg]))

    return [Holding(reg, lanes, crosses_loop(reg)) for reg, lanes in program.counted_at(position, bank).items()]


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
