"""The rules on the virtual registers that a def reads."""

from dataclasses import dataclass
from enum import StrEnum

from msgspec import structs

from rematviz_engine.analysis.cfg import find_between
from rematviz_engine.analysis.live_range import lanes_before
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.def_use import find_scc_conflict
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.stage_input import Switch
from rematviz_engine.target.registers import LaneMask


@dataclass(frozen=True, eq=False, kw_only=True)
class InputIsMarked(Rule):
    """The stage judges each move by itself, so it never moves both a register and its input."""

    code = "input-is-marked"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "its inputs are not candidates too"
    failure = "its input {other} is a candidate already"
    lifted_by = Switch.CHAINS

    counts_undef_inputs: bool  # LLVM 24 goes by dependencies, and an `undef` input is none.

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        for row in context.defs[reg]:
            for slot in row.shape.uses:
                other = row.regs[slot]
                if other in context.marked and (
                    self.counts_undef_inputs or row.shape.slots[slot].reads
                ):
                    return Evidence(positions([row, *context.defs[other]]), context.register(other))
        return None


LONGEST_CHAIN = 16  # under the what-if `chains`

_MOST_TRIALS = 300


class Unavailability(StrEnum):
    DEAD = "dead"
    REDEFINED = "redefined"
    LANES_DEAD = "lanes-dead"


class UnavailableInput(Evidence, frozen=True, kw_only=True):
    how: Unavailability
    passes_with_chains: bool = False  # It was tried.


@dataclass(frozen=True, eq=False, kw_only=True)
class InputUnavailable(Rule):
    """A copy must find its inputs at the user. Keeping one alive would trade one register for another."""

    code = "input-unavailable"
    mirrors = "VirtRegAuxInfo::allUsesAvailableAt"
    requires = "its inputs are available at the user"
    failure = "its input {other} is dead or changed at the user"
    lifted_by = Switch.CHAINS

    longest_chain: int = 0  # how many unavailable inputs may be copied along
    tries_chains: bool = (
        False  # for a register that fails, so as to know whether to offer that switch
    )

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        users = context.first_user_in_each_region(reg)
        for user in users:
            if evidence := self.check_at(user, reg, context, chain=[]):
                # A register that stays within its region frees nothing by moving.
                is_worth_trying = self.tries_chains and (
                    len(users) > 1
                    or context.region_at(user.position) is not context.def_region(reg)
                )
                if is_worth_trying and self._passes_with_chains(reg, context):
                    return structs.replace(evidence, passes_with_chains=True)
                return evidence
        return None

    def _passes_with_chains(self, reg: Reg, context: RuleContext) -> bool:
        """A large function has too many such registers to try them all."""
        tried = context.memo[self]
        if len(tried) >= _MOST_TRIALS:
            return False
        tried[reg] = True
        return _WITH_CHAINS.check(reg, context) is None

    @classmethod
    def switch_for(cls, evidence: Evidence) -> Switch | None:
        return (
            cls.lifted_by
            if isinstance(evidence, UnavailableInput) and evidence.passes_with_chains
            else None
        )

    def check_at(
        self, user: Instruction, reg: Reg, context: RuleContext, chain: list[Reg]
    ) -> UnavailableInput | None:
        """`chain` gains the unavailable inputs that a copy in front of `user` takes along."""
        for row in context.defs[reg]:
            for slot, lanes in row.shape.reads:
                other = row.regs[slot]
                if other == reg or other in chain:
                    continue
                evidence = self._check_input(other, lanes, context.defs[reg][-1], user, context)
                if evidence and not self._take_along(other, user, context, chain):
                    return evidence
        return None

    def _take_along(
        self, reg: Reg, user: Instruction, context: RuleContext, chain: list[Reg]
    ) -> bool:
        if len(chain) >= self.longest_chain or reg not in context.in_model:
            return False
        is_convergent = any("convergent" in row.shape.traits for row in context.defs[reg])
        if is_convergent or find_scc_conflict(context.program, reg, user):
            return False
        chain.append(reg)
        return self.check_at(user, reg, context, chain) is None

    @staticmethod
    def _check_input(
        reg: Reg, read: LaneMask, reader: Instruction, user: Instruction, context: RuleContext
    ) -> UnavailableInput | None:
        program = context.program
        defs = context.defs[reg]
        if not defs:
            return None
        rows = (reader.position, user.position)
        live = lanes_before(program.ranges[reg], user.position)
        if not live:
            return UnavailableInput(rows, context.register(reg), how=Unavailability.DEAD)
        if len(defs) > 1 and (writer := find_between(program.flow, reader, user, defs)):
            with_writer = positions([reader, writer, user])
            return UnavailableInput(
                with_writer, context.register(reg), how=Unavailability.REDEFINED
            )
        dead = program.registers.classes[reg].lanes & ~live
        if not dead:
            return None
        # Of a register in its model, LLVM wants every lane that it credits it with.
        wanted = context.credited_lanes(reg) if reg in context.in_model else read
        if dead & wanted & context.written_lanes(reg):
            return UnavailableInput(rows, context.register(reg), how=Unavailability.LANES_DEAD)
        return None


_WITH_CHAINS = InputUnavailable(longest_chain=LONGEST_CHAIN)


class ReadsVirtualRegister(Rule):
    """Before PR 125885, LLVM does not ask whether an input is available. It allows none."""

    code = "reads-virtual-register"
    mirrors = "PreRARematStage::isTriviallyReMaterializable"
    requires = "reads no virtual register"
    failure = "{opcode} reads {other}, and this stage moves only what has no such input"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        row = context.defs[reg][0]
        if row.shape.uses:
            return Evidence(positions([row]), context.register(row.regs[row.shape.uses[0]]))
        return None
