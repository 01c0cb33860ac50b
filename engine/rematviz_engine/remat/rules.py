"""The rules that keep a register in its place. Each returns the instructions that prove it, or None."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from rematviz_engine.analysis.live_range import lanes_before
from rematviz_engine.analysis.paths import find_between
from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.mir.shape import Shape
from rematviz_engine.record.tables import NO_REG, maker
from rematviz_engine.remat.instruction_rules import InstructionRules, is_judged_by_shape, writes_scc
from rematviz_engine.setup.policies import Policy

MAX_CHAIN = 16


class Proof(NamedTuple):
    rows: Sequence[Instruction]
    other: Reg = NO_REG
    note: str = ""


_make_proof = maker(Proof)  # for the two rules that reject nearly every register of a large function


Rejection = tuple[str, Proof]
Rule = tuple[str, Callable[[Reg], Proof | None]]


def rule_order(policy: Policy) -> tuple[list[str], list[str]]:
    """The reasons that keep a register out of the model, then those that keep it from being a candidate."""
    has = policy.switches.__contains__
    instruction = ["not-rematerializable", "reads-physical-register"]
    instruction += ["writes-physical-register"] if has("sop2") and not has("dead-scc") else []
    place = ["input-unavailable", *(["scc-live"] if has("dead-scc") else [])]
    if policy.family == "greedy":
        users = ["no-users", "several-users", "user-in-same-region", "user-is-marked", "input-is-marked"]
        return [], ["def-outside-regions", *instruction, "multiple-defs", *users, *place]
    if has("multi-def"):
        model = [*instruction, "def-outside-regions", "defs-in-several-regions", "later-def-undef"]
        model += ["user-outside-regions", "read-between-defs", "no-users"]
    else:
        model = ["multiple-defs", *instruction, "def-outside-regions", "user-outside-regions", "no-users"]
    convergent = ["convergent-def"] if has("multi-def") or has("multi-region") else []
    if policy.family == "best":
        return [*model, *convergent], []
    marked = [] if has("chains") else ["user-is-marked", "input-is-marked"]
    if has("multi-region"):
        return model, ["user-in-same-region", *convergent, "load-in-several-regions", *reversed(marked), *place]
    return model, ["users-in-several-regions" if has("multi-user") else "several-users", *convergent, *marked, *place]


def first_failure(rules: Iterable[Rule], reg: Reg) -> Rejection | None:
    for reason, rule in rules:
        if proof := rule(reg):
            return reason, proof
    return None


def _is_inside_bundle(user: Instruction, reg: Reg) -> bool:
    return bool(user.shape.members) and any(user.shape.slots[slot].member for slot in user.use_slots(reg))


class Rules:
    """Each reason code is tested by the method of the same name."""

    def __init__(self, program: Program, policy: Policy) -> None:
        self.program = program
        self.policy = policy
        self.defs, self._users = program.defs, program.users
        self.instructions = InstructionRules(program, policy)
        self.entries: set[Reg] = set()  # in the model
        self.marked: set[Reg] = set()
        self._multi_def = "multi-def" in policy.switches
        self._region_of = program.regions.holding if policy.family == "greedy" else program.regions.closed_by_or_holding
        self.model_rules, self.candidate_rules = (
            [(reason, getattr(self, reason.replace("-", "_"))) for reason in order] for order in rule_order(policy)
        )
        self._shapes_in_model: set[tuple[Shape, int]] = set()  # with the bank of the result

    @cached_property
    def _oddly_placed(self) -> set[Reg]:
        """The registers of bundles, of PHIs and of boundaries, which may lie outside the regions."""
        rows = self.program.function.rows
        odd = {shape for shape in self.program.function.shapes if shape.members or shape.is_phi or shape.is_boundary}
        return {reg for row in rows if row.shape in odd for reg in row.regs}

    def model_failure(self, reg: Reg) -> Rejection | None:
        """Ask before any edit. Most registers have one def above their users, and then its shape alone decides."""
        defs, users = self.defs[reg], self._users[reg]
        first = defs[0]
        if len(defs) > 1 or not users or users[0].position <= first.position or reg in self._oddly_placed:
            return first_failure(self.model_rules, reg)
        kind = (first.shape, self.program.registers.classes[reg].bank)
        if kind in self._shapes_in_model:
            return None
        rejection = first_failure(self.model_rules, reg)
        if not rejection and is_judged_by_shape(first.shape):
            self._shapes_in_model.add(kind)
        return rejection

    def users(self, reg: Reg) -> list[Instruction]:
        users = self._users[reg]
        if self._multi_def and users and users[0].position <= self.defs[reg][-1].position:
            return [row for row in users if not row.def_lanes(reg)]  # a def that reads its own register is no user
        return users

    def users_by_region(self, reg: Reg) -> dict[Region | None, list[Instruction]]:
        groups: dict[Region | None, list[Instruction]] = {}
        for row in self.users(reg):
            groups.setdefault(self._region_of(row.position), []).append(row)
        return groups

    def def_region(self, reg: Reg) -> Region | None:
        return self._region_of(self.defs[reg][0].position)

    def inputs(self, reg: Reg) -> list[Reg]:
        read = {row.regs[slot]: None for row in self.defs[reg] for slot, _ in row.shape.reads}
        read.pop(reg, None)
        return list(read)

    def forbidden(self, reg: Reg) -> Rejection:
        return "forbidden", Proof(self.defs[reg])

    def multiple_defs(self, reg: Reg) -> Proof | None:
        defs = self.defs[reg]
        first = defs[0]
        twice_in_one = len(first.shape.defs) > 1 and [first.regs[slot] for slot in first.shape.defs].count(reg) > 1
        return Proof(defs) if len(defs) > 1 or twice_in_one else None

    def not_rematerializable(self, reg: Reg) -> Proof | None:
        for row in self.defs[reg]:
            if why := self.instructions.why_not_rematerializable(row):
                return _make_proof(((row,), NO_REG, why))
        return None

    def reads_physical_register(self, reg: Reg) -> Proof | None:
        for row in self.defs[reg]:
            if name := self.instructions.changing_physical_input(row):
                writers = self.program.physical.writers(name)
                why = "which the function writes" if writers else "which the allocator may use"
                return Proof([row, *writers[:1]], note=f"It reads ${name}, {why}.")
        return None

    def writes_physical_register(self, reg: Reg) -> Proof | None:
        return next((Proof([row]) for row in self.defs[reg] if writes_scc(row)), None)

    def def_outside_regions(self, reg: Reg) -> Proof | None:
        return None if self.def_region(reg) else Proof(self.defs[reg][:1])

    def defs_in_several_regions(self, reg: Reg) -> Proof | None:
        defs = self.defs[reg]
        return Proof(defs) if len(defs) > 1 and self._region_of(defs[-1].position) is not self.def_region(reg) else None

    def later_def_undef(self, reg: Reg) -> Proof | None:
        defs = self.defs[reg]
        for row in defs[1:]:
            if row.shape.slots[0].is_undef:
                return Proof([defs[0], row])
        return None

    def user_outside_regions(self, reg: Reg) -> Proof | None:
        for row in self.program.users[reg]:
            if _is_inside_bundle(row, reg) or row.shape.is_phi or not self._region_of(row.position):
                return Proof([row])
        return None

    def read_between_defs(self, reg: Reg) -> Proof | None:
        last = self.defs[reg][-1]
        for row in self.program.users[reg]:
            if row.position > last.position:
                break
            if not row.def_lanes(reg) and self._region_of(row.position) is self.def_region(reg):
                return Proof([row, last])
        return None

    def no_users(self, reg: Reg) -> Proof | None:
        return None if self.users(reg) else Proof(self.defs[reg])

    def multi_def_with_input(self, reg: Reg) -> Proof | None:
        for other in self.inputs(reg):
            if other not in self.entries:
                return Proof([*self.defs[reg], *self.defs[other][:1]], other)
        return None

    def several_users(self, reg: Reg) -> Proof | None:
        users = self.users(reg)
        return Proof(users) if len(users) > 1 or _is_inside_bundle(users[0], reg) else None

    def users_in_several_regions(self, reg: Reg) -> Proof | None:
        users = self.users(reg)
        if len(users) == 1 or self._region_of(users[0].position) is self._region_of(users[-1].position):
            return None
        return Proof([group[0] for group in self.users_by_region(reg).values()])

    def user_in_same_region(self, reg: Reg) -> Proof | None:
        users, home = self.users(reg), self.def_region(reg)
        if users[0].shape.is_phi:
            return Proof(users, note="Its user is a PHI, which no copy can precede.")
        return (
            Proof(users) if self._region_of(users[0].position) is home is self._region_of(users[-1].position) else None
        )

    def convergent_def(self, reg: Reg) -> Proof | None:
        for row in self.defs[reg]:
            if "convergent" in row.shape.traits:
                return Proof([row])
        return None

    def load_in_several_regions(self, reg: Reg) -> Proof | None:
        return self.users_in_several_regions(reg) if "load" in self.defs[reg][0].shape.traits else None

    def user_is_marked(self, reg: Reg) -> Proof | None:
        for row in self.users(reg):
            first = row.shape.slots[0]
            # LLVM 24 looks at operand 0 whether or not it is a def; LLVM 22 at the instruction.
            if not first.number and row.regs[0] in self.marked and (first.is_def or self.policy.family != "greedy"):
                return Proof([row], row.regs[0])
        return None

    def input_is_marked(self, reg: Reg) -> Proof | None:
        for row in self.defs[reg]:
            for slot in row.shape.uses:
                # LLVM 24 goes by dependencies, and an `undef` input is none.
                if row.regs[slot] in self.marked and (row.shape.slots[slot].reads or self.policy.family == "greedy"):
                    return Proof([row, *self.defs[row.regs[slot]]], row.regs[slot])
        return None

    def input_unavailable(self, reg: Reg) -> Proof | None:
        users = self.users(reg)
        for group in self.users_by_region(reg).values() if len(users) > 1 else (users,):
            if proof := self.gather_chain(reg, group[0], []):
                return proof
        return None

    def gather_chain(self, reg: Reg, user: Instruction, chain: list[Reg]) -> Proof | None:
        """Check `reg`'s inputs at `user`. With `chains`, add to `chain` the unavailable ones that can be copied."""
        for row in self.defs[reg]:
            for slot, lanes in row.shape.reads:
                other = row.regs[slot]
                if other == reg or other in chain or not (proof := self._unavailable(reg, other, lanes, user)):
                    continue
                if "chains" not in self.policy.switches or other not in self.entries or len(chain) >= MAX_CHAIN:
                    return proof
                chain.append(other)
                is_pinned = self.convergent_def(other) or self.scc_conflict(other, user)
                if is_pinned or self.gather_chain(other, user, chain):
                    return proof
        return None

    def _unavailable(self, reg: Reg, other: Reg, lanes: int, user: Instruction) -> Proof | None:
        program, last, other_defs = self.program, self.defs[reg][-1], self.defs[other]
        if not other_defs:
            return None
        live = lanes_before(program.ranges[other], user.position)
        if not live:
            return _make_proof(((last, user), other, "It is dead there."))
        if len(other_defs) > 1 and (redefinition := find_between(program.flow, last, user, other_defs)):
            return Proof([last, redefinition, user], other, "It is written in between.")
        dead = program.registers.classes[other].lanes & ~live
        if dead and dead & self._written_lanes(other) & (self.mask(other) if other in self.entries else lanes):
            return Proof([last, user], other, "Some of its lanes are dead there.")
        return None

    def _written_lanes(self, reg: Reg) -> int:
        lanes = 0
        for row in self.defs[reg]:
            lanes |= row.def_lanes(reg)
        return lanes & self.program.registers.classes[reg].lanes

    def mask(self, reg: Reg) -> int:
        """The lanes that the model credits an entry with."""
        if self._multi_def:
            return self.program.lanes_after(reg, self.defs[reg][-1].position)
        return self._written_lanes(reg)

    def scc_live(self, reg: Reg) -> Proof | None:
        home = self.def_region(reg) if "multi-region" in self.policy.switches else None
        groups = (users for region, users in self.users_by_region(reg).items() if not home or region is not home)
        return next(filter(None, (self.scc_conflict(reg, users[0]) for users in groups)), None)

    def scc_conflict(self, reg: Reg, user: Instruction) -> Proof | None:
        next_reader = self.program.physical.next_reader
        for row in filter(writes_scc, self.defs[reg]):
            if reader := next_reader("scc", row.block, int(row.position) + 1):
                return Proof([row, reader], note="The SCC that it writes is read.")
            if reader := next_reader("scc", user.block, user.position):
                return Proof(
                    [row, user, reader], note="A copy before the user would overwrite an SCC that is still to be read."
                )
        return None
