"""Run other LLVMs than the chosen one on a function, all on the one order that is known."""

from dataclasses import replace

from rematviz_engine.assess import caveats
from rematviz_engine.assess.agreement import Agreement, compare_moves
from rematviz_engine.assess.departures import Departure, find_departure
from rematviz_engine.assess.result import Order
from rematviz_engine.assess.versions import NetEffect, Patch, Rework, VersionRun, without_each_patch
from rematviz_engine.pipeline.ordering import order_under
from rematviz_engine.pipeline.task import Task
from rematviz_engine.policy_choice import Witness
from rematviz_engine.policy_table import LLVMS, PROPOSED
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.stage_input import StageInput, WhatIf
from rematviz_engine.target.releases import Release
from rematviz_engine.toolchain.outcome import CompilerOutcome
from rematviz_engine.toolchain.scheduling import Attempt


class OtherVersions:
    """Each runs as it was released: without the user's switches and what-ifs."""

    def __init__(self, task: Task, order: Order, attempt: Attempt | None) -> None:
        self._task = task
        self._order = order
        self._attempt = attempt
        self._inputs: dict[Release, StageInput] = {}

    def _run(self, policy: Policy) -> StageResult:
        if policy.release not in self._inputs:
            task = self._task.under(replace(self._task.choice, policy=policy))
            given = order_under(self._order, task, self._attempt).given
            self._inputs[policy.release] = replace(given, what_if=WhatIf())
        return policy.run(self._inputs[policy.release])

    def find_match(self, agreement: Agreement | None) -> str | None:
        """Another policy that the compiler may be, and that makes its moves where the chosen one does not."""
        task = self._task
        is_plain = task.policy in LLVMS and not task.uploaded.what_if.is_asked
        if not agreement or agreement.has_same_moves or not is_plain or task.choice.guess.witness is Witness.NONE:
            return None
        others = (policy for policy in task.choice.guess.plausible if policy != task.policy)
        matching = (each for each in others if compare_moves(agreement.outcome, each, self._run(each)).has_same_moves)
        return next((policy.name for policy in matching), None)

    def departures(self, outcome: CompilerOutcome) -> list[Departure]:
        runs = ((policy, self._run(policy)) for policy in (*LLVMS, PROPOSED))
        return [find_departure(policy, own, compare_moves(outcome, policy, own), outcome.moved) for policy, own in runs]

    def compare(self) -> list[VersionRun]:
        runs: list[VersionRun] = []
        for policy in (*LLVMS, PROPOSED):
            stage = self._run(policy)
            warnings = [
                *caveats.about_opcodes(stage.given),
                *caveats.about_llvms_counts(stage),
                *caveats.about_overlooked_regions(stage, policy),
                *caveats.about_recorded_occupancy(stage),
            ]
            patches = self._to_blame(runs[-1], policy, NetEffect.of(stage)) if runs else []
            runs.append(VersionRun(policy, stage, warnings, patches))
        return runs

    def _to_blame(self, previous: VersionRun, policy: Policy, effect: NetEffect) -> list[Patch]:
        """Found by trial: a patch whose removal brings the old result back, or else all whose removal matters."""
        before = NetEffect.of(previous.stage)
        if effect == before:
            return []
        without = {patch: NetEffect.of(self._run(rest)) for patch, rest in without_each_patch(previous.policy, policy)}
        if decisive := [patch for patch, result in without.items() if result == before]:
            return decisive
        if type(policy) is not type(previous.policy):
            return [Rework.DESIGN]
        return [patch for patch, result in without.items() if result != effect] or [Rework.UNKNOWN]
