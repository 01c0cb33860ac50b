"""When a compiler's own moves are shown in place of a policy's, and what a replay cannot account for."""

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess import warnings
from rematviz_engine.assess.agreement import compare_moves
from rematviz_engine.assess.result import Decider, Decision
from rematviz_engine.findings import Finding, Severity
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.policies.replay_difference import replay_difference
from rematviz_engine.remat.result import StageResult
from rematviz_engine.toolchain.matching import Difference
from rematviz_engine.toolchain.outcome import CompilerOutcome


def follow_compiler(policy: Policy, decision: Decision, output: Program, outcome: CompilerOutcome) -> Decision:
    """The policy's steps give reasons, so they stay as long as they lead to the compiler's output."""
    own = decision.own
    difference = Difference(own.given.program, output)
    replayed = replay_difference(difference, policy, own)
    if compare_moves(outcome, policy, own).has_same_moves and _gist(replayed) == _gist(own):
        return Decision(decision.decider, own, own, about_unmatched(difference))
    return Decision(Decider.DIFFERENCE, replayed, own, about_unmatched(difference))


def _gist(stage: StageResult) -> tuple[set[str], int]:
    errors = {found.fault.code for found in stage.faults if found.fault.severity is Severity.ERROR}
    return errors, len(list(stage.program.rows()))


def about_unmatched(difference: Difference) -> list[Finding]:
    rows = difference.unmatched or difference.lost
    if not rows:
        return []
    return [warnings.UnmatchedInstructions(len(difference.unmatched), len(difference.lost), rows[0].line, rows[0].text)]


def about_changed_checks(difference: Difference) -> list[Finding]:
    """One LLVM read the test and wrote its lines, so what has no match is no matter of spelling."""
    if difference.unmatched:
        checked = difference.unmatched[0]
        return [warnings.ChecksChangeInstruction(checked, _likest(checked, difference))]
    if recast := _with_another_class(difference):
        return [warnings.ChecksChangeInstruction(recast, difference.matches[recast])]
    effects = [row for row in difference.lost if not row.shape.defs]  # The stage may delete a dead def.
    return [warnings.ChecksChangeInstruction(None, row) for row in effects[:1]]


def _likest(checked: Instruction, difference: Difference) -> Instruction | None:
    alike = (row for row in difference.lost if (row.block, row.shape.opcode) == (checked.block, checked.shape.opcode))
    named = {difference.same.get(reg) for reg in checked.regs}
    return max(alike, key=lambda row: len(named.intersection(row.regs)), default=None)


def _with_another_class(difference: Difference) -> Instruction | None:
    """The first def that stayed, but now lies in another bank or has another size."""
    for row, twin in difference.matches.items():
        for slot in row.shape.defs:
            theirs = difference.after.registers.classes[row.regs[slot]]
            ours = difference.before.registers.classes[twin.regs[slot]]
            if not ours.shares_a_bank_with(theirs) or ours.dwords != theirs.dwords:
                return row
    return None
