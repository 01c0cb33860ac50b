"""The only account of what ran: steps, edits, each register's fate, and what the checker found."""

from collections.abc import Sequence
from itertools import islice

from rematviz_engine.analysis.program import Edit, Program
from rematviz_engine.analysis.region_set import set_bits
from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Instruction, Reg, position_of
from rematviz_engine.record.schema import BANKS, Finding, RegionChange, StepDetail, counts
from rematviz_engine.record.tables import NO_REG, NO_REGION, Step, maker
from rematviz_engine.remat.checker import Checker
from rematviz_engine.remat.rematerializer import Move
from rematviz_engine.remat.rules import Rejection
from rematviz_engine.target.pressure import Budget, Pressure

MAX_LISTED = 24

_Snapshot = list[list[int]]
_make_step = maker(Step)


class Trace:
    def __init__(self, original: Program, program: Program, checker: Checker) -> None:
        self._original = original
        self._program = program
        self._checker = checker
        self.steps: list[Step] = []
        self.edits: list[tuple[int, Edit]] = []
        self.fates: dict[Reg, tuple[str, int]] = {}
        self.findings: list[Finding] = []

    def note(self, kind: str, detail: StepDetail, reg: Reg = NO_REG, region: Region | None = None) -> None:
        name = self._program.registers.names[reg] if reg != NO_REG else ""
        index = region.index if region else NO_REGION
        self.steps.append(Step(kind, len(self.edits), reg, name, region=index, detail=detail))

    def settle(self, reg: Reg, fate: str) -> None:
        """The latest step is the one that settled it."""
        self.fates[reg] = (fate, len(self.steps))

    def reject(self, reg: Reg, rejection: Rejection) -> None:
        reason, (rows, other, note) = rejection
        program, steps = self._program, self.steps
        names, defs = program.registers.names, program.defs[reg]
        region = program.regions.holding(defs[0].position)
        opcode = (rows[0] if rows[0] in defs else defs[0]).shape.opcode
        fields = (
            "reject",
            len(self.edits),
            reg,
            names[reg],
            opcode,
            region.index if region else NO_REGION,
            reason,
            tuple(map(position_of, rows[:MAX_LISTED])),
            other,
            names[other] if other != NO_REG else "",
            {"note": note} if note else None,
        )
        steps.append(_make_step(fields))
        self.fates[reg] = ("rejected", len(steps))

    def snapshot(self) -> _Snapshot:
        return [peaks.of_region.copy() for peaks in self._program.peaks]

    def moved(self, move: Move, before: _Snapshot, budget: Budget, detail: StepDetail) -> None:
        program, original, regions = self._program, self._original, self._program.regions
        reg, names = move.reg, program.registers.names
        defs = original.defs[reg]
        rewritten = {row.position for row in move.edit.removed}
        copies = [row for row in move.edit.added if row.position not in rewritten]
        home = regions.closed_by_or_holding(defs[0].position)
        into = list(dict.fromkeys(filter(None, (regions.holding(row.position) for row in copies))))
        lost = regions.live_in(original.ranges[reg]) & ~regions.live_in(program.ranges[reg])
        bank = program.registers.classes[reg].bank
        entry_frequency = program.frequencies[0]
        detail = {
            **detail,
            "bank": BANKS[bank],
            "copies": [names[copy] for copy in move.copies[:MAX_LISTED]],
            "into": [region.index for region in into[:MAX_LISTED]],
            "copy_count": len(move.copies),
            "into_count": len(into),
            "live_in_lost": [regions[place].index for place in islice(set_bits(lost), MAX_LISTED)],
            "live_in_lost_count": lost.bit_count(),
            "original_deleted": not program.defs[reg],
            "original_frequency": round(program.frequencies[defs[0].block] / entry_frequency, 3),
            "copy_frequency": round(sum(program.frequencies[row.block] for row in copies) / entry_frequency, 3),
        }
        if move.chain:
            detail["chain"] = [names[each] for each in move.chain]
        if move.narrowed:
            detail["narrowed"] = True
        focus = self._fullest(before[bank], lost | (home.bit if home else 0))
        self._add_changes(detail, before, [focus, home, *into[:4]], budget)
        step = Step("rematerialize", 0, reg, names[reg], defs[0].shape.opcode, home.index if home else NO_REGION)
        self._record(step, move.edit, detail, defs)
        self.settle(reg, "rematerialized")
        for each in move.chain:
            if not program.defs[each]:
                self.settle(each, "rematerialized")

    def _fullest(self, peaks: list[int], among: int) -> Region | None:
        return self._program.regions[max(set_bits(among), key=peaks.__getitem__)] if among else None

    def _add_changes(
        self, detail: StepDetail, before: _Snapshot, regions: Sequence[Region | None], budget: Budget
    ) -> None:
        program = self._program
        shown = list(dict.fromkeys(filter(None, regions)))
        changes: list[RegionChange] = [
            {
                "index": region.index,
                "before": counts(Pressure(*(peaks[region.place] for peaks in before))),
                "after": counts(program.pressure(region)),
            }
            for region in shown
        ]
        detail["changes"] = changes
        detail["peak_before"] = counts(Pressure(*(max(peaks, default=0) for peaks in before)))
        detail["peak_after"] = counts(Pressure(*(max(peaks.of_region, default=0) for peaks in program.peaks)))
        if shown:
            excess = budget.sgpr_excess if detail["bank"] == "sgpr" else budget.vector_excess
            detail["to_go"] = excess(program.pressure(shown[0]))
            detail["peak_row"] = program.peaks[BANKS.index(detail["bank"])].peak_position(shown[0])

    def rolled_back(self, edit: Edit, before: _Snapshot, budget: Budget, holdout: Region, detail: StepDetail) -> None:
        undone = [number for number, _ in self.edits]
        findings = self._checker.check_rollback()
        at_its_best = Pressure(*(peaks[holdout.place] for peaks in before))
        detail = {
            **detail,
            "bank": BANKS[fullest_bank(at_its_best, budget)],
            "undone": undone,
            "restored_in_place": not findings,
        }
        self._add_changes(detail, before, [holdout], budget)
        detail["to_go"] = budget.excess(at_its_best)
        self._record(Step("rollback", 0, region=holdout.index), edit, detail, [])
        self.findings += ({**finding, "step": len(self.steps)} for finding in _with_displacements_summed(findings))
        for reg, (fate, step) in self.fates.items():
            if fate == "rematerialized":
                self.fates[reg] = ("rolled-back", step)

    def _record(self, step: Step, edit: Edit, detail: StepDetail, evidence: Sequence[Instruction]) -> None:
        self.edits.append((len(self.steps) + 1, edit))
        positions = [row.position for row in evidence[:MAX_LISTED]]
        self.steps.append(step._replace(edits=len(self.edits), evidence=positions, detail=detail))
        self.findings += ({**finding, "step": len(self.steps)} for finding in self._checker.check(edit))


def fullest_bank(pressure: Pressure, budget: Budget) -> int:
    """The field of `Pressure` to look at first."""
    if budget.sgpr_excess(pressure) and not budget.vector_excess(pressure):
        return 0
    return 2 if pressure.agpr > pressure.arch_vgpr else 1


def _with_displacements_summed(findings: list[Finding]) -> list[Finding]:
    """One warning stands for all the instructions that a rollback displaced."""
    moved = [finding for finding in findings if finding["code"] == "rollback-moved"]
    if len(moved) > 1:
        moved[0]["message"] += f" It did the same with {len(moved) - 1} more."
    return [finding for finding in findings if finding["code"] != "rollback-moved"] + moved[:1]
