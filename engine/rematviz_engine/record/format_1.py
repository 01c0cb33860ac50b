"""Reads format 1, which stored a step as an array with a loose dictionary, and sentences as bare
text.

The sentences quoted here are that format's, and never change with today's wording.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.function_record import NO_REG, NO_REGION, RegisterRecord, Row
from rematviz_engine.record.schema import BANK_OF_KEY, FunctionSummary, Reference
from rematviz_engine.remat import events, motives
from rematviz_engine.remat.events import Event, KeepGround, RegionChange, RegionList
from rematviz_engine.remat.facts import Evidence, Register
from rematviz_engine.remat.motives import Score, Worded
from rematviz_engine.remat.rules.not_rematerializable import Objection, Unrepeatable
from rematviz_engine.remat.rules.users import SeveralUsers, Users
from rematviz_engine.target.pressure import Pressure

_MENTION = re.compile(r"%(?!bb\.)(?P<register>\d+(?:~\w+)?|[A-Za-z_][\w$~-]*)|\bR(?P<region>\d+)\b")
_SOP2_NOTE = "The opcode lacks LLVM's rematerializable flag, which the switch sop2 gives it."
_KEEP_NOTES = {
    "Only regions that were not rescheduled miss the goal.": KeepGround.MISS_NOT_RESCHEDULED,
    "The estimates meet the goal, although a recount does not.": KeepGround.ESTIMATES_MEET_GOAL,
}


class WordedEvidence(Evidence, frozen=True, kw_only=True):
    note: str


def find_references(sentence: str) -> list[Reference]:
    return [
        Reference(
            start=found.start(),
            end=found.end(),
            kind="register" if found["register"] else "region",
            target=found["register"] or found["region"],
        )
        for found in _MENTION.finditer(sentence)
    ]


def decode_summary(data: bytes) -> FunctionSummary:
    summary = msgspec.json.decode(data, type=FunctionSummary)
    if summary.status != "analysed":
        return summary
    return structs.replace(
        summary,
        verdict_references=find_references(summary.verdict),
        explanation_references=find_references(summary.explanation),
        findings=[
            structs.replace(each, references=find_references(each.message))
            for each in summary.findings
        ],
    )


def _pressure(stored: Any) -> Pressure:
    return Pressure(stored["sgpr"], stored["arch_vgpr"], stored["agpr"])


class _Step(NamedTuple):
    kind: str
    edits: int
    reg: Reg
    name: str
    opcode: str
    region: int
    reason: str
    rows: list[Position]
    other: Reg
    other_name: str
    detail: Any

    @property
    def register(self) -> Register:
        return Register(self.reg, self.name)

    @property
    def region_if_any(self) -> int | None:
        return None if self.region == NO_REGION else self.region


class EventReader:
    def __init__(
        self, summary: FunctionSummary, rows: Sequence[Row], registers: Sequence[RegisterRecord]
    ) -> None:
        self._summary = summary
        self._rows = rows
        self._registers = registers

    def decode(self, stored: Any) -> Event:
        step = _Step(*stored)
        detail = step.detail
        match step.kind:
            case "objective" if "note" in detail:
                return events.Skipped(Worded(detail["note"]))
            case "objective":
                return events.ObjectiveSet(_regions(detail), step.region_if_any)
            case "reject":
                evidence = self._evidence(step)
                return events.Rejected(
                    step.register, step.opcode, step.region_if_any, step.reason, evidence
                )
            case "round":
                return events.RoundScored(
                    detail["round"], detail["candidates"], tuple(map(_score, detail["ranking"]))
                )
            case "rematerialize":
                return self._move(step)
            case "stale":
                return events.ScoreWentStale(step.register, _score(detail["score"]))
            case "recount":
                corrections = _changes(detail) if "changes" in detail else None
                return events.Recounted(_regions(detail), step.region_if_any, corrections)
            case "give-up":
                return _give_up(step)
            case "keep":
                return events.Kept(detail["achieved"], self._keep_ground(detail["note"]))
        return _rollback(step)

    def _evidence(self, step: _Step) -> Evidence:
        rows = tuple(step.rows)
        other = None if step.other == NO_REG else Register(step.other, step.other_name)
        note = (step.detail or {}).get("note")
        if note == _SOP2_NOTE:
            names_scc = "$scc" in self._rows[int(rows[0])].text
            return Unrepeatable(
                rows, objection=Objection.SOP2_NOT_FLAGGED, subject="scc" if names_scc else ""
            )
        if step.reason == SeveralUsers.code:
            regions = {
                bisect_left(self._region_tops, use) for use in self._registers[step.reg].uses
            }
            return Users(rows, are_in_several_regions=len(regions) > 1)
        return WordedEvidence(rows, other, note=note) if note else Evidence(rows, other)

    @cached_property
    def _region_tops(self) -> list[int]:
        return sorted(region.rows[0] for region in self._summary.regions)

    def _move(self, step: _Step) -> events.Rematerialized:
        detail = step.detail
        return events.Rematerialized(
            register=step.register,
            opcode=step.opcode,
            region=step.region_if_any,
            defs=tuple(step.rows),
            motive=self._motive(detail),
            copies=tuple(detail["copies"]),
            copy_count=detail.get("copy_count", len(detail["copies"])),
            chain=tuple(detail.get("chain", ())),
            into=RegionList(tuple(detail["into"]), detail.get("into_count", len(detail["into"]))),
            live_in_lost=RegionList(tuple(detail["live_in_lost"]), detail["live_in_lost_count"]),
            is_original_deleted=detail["original_deleted"],
            is_narrowed=detail.get("narrowed", False),
            original_frequency=detail["original_frequency"],
            copy_frequency=detail["copy_frequency"],
            effect=_effect(detail),
        )

    def _motive(self, detail: Any) -> motives.Motive:
        score = _score(detail["score"]) if "score" in detail else None
        if self._summary.decided_by != "engine":
            return motives.CompilersChoice(
                score, Worded(detail["disagreement"]) if "disagreement" in detail else None
            )
        if detail.get("forced"):
            return motives.Forced()
        if score:
            return motives.BestScore(
                score, _score(detail["runner_up"]) if "runner_up" in detail else None
            )
        return (
            motives.InBestPlan() if self._summary.policy == "best" else motives.NextInRegionOrder()
        )

    def _keep_ground(self, note: str) -> KeepGround:
        if self._summary.policy == "best" or self._summary.decided_by == "diff":
            return KeepGround.NOT_JUDGED
        if self._summary.objective == "reduce-spilling":
            return KeepGround.AGAINST_SPILLING
        return _KEEP_NOTES.get(note, KeepGround.GOAL_MET)


def _regions(detail: Any) -> RegionList:
    return RegionList(tuple(detail["regions"]), detail["region_count"])


def _score(stored: Any) -> Score:
    return Score(**stored)


def _changes(detail: Any) -> tuple[RegionChange, ...]:
    return tuple(
        RegionChange(change["index"], _pressure(change["before"]), _pressure(change["after"]))
        for change in detail["changes"]
    )


def _effect(detail: Any) -> events.Effect:
    return events.Effect(
        bank=BANK_OF_KEY[detail["bank"]],
        changes=_changes(detail),
        peak_before=_pressure(detail["peak_before"]),
        peak_after=_pressure(detail["peak_after"]),
        to_go=detail.get("to_go"),
        peak_row=detail.get("peak_row"),
    )


def _give_up(step: _Step) -> events.GaveUp:
    detail = step.detail
    if "candidates" in detail:
        return events.PlanDropped(
            step.region, detail["to_go"], _regions(detail), detail["candidates"]
        )
    if "regions" in detail:
        return events.NoCandidateHelps(step.region, detail["to_go"], _regions(detail))
    return events.NoPlanGains(step.region, detail["to_go"])


def _rollback(step: _Step) -> events.RolledBack:
    detail = step.detail
    return events.RolledBack(
        region=step.region,
        at_entry=_pressure(detail["entry"]),
        achieved=detail["achieved"],
        undone=tuple(detail["undone"]),
        is_restored_in_place=detail["restored_in_place"],
        effect=_effect(detail),
    )
