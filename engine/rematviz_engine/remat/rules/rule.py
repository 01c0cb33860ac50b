"""What a rule consists of, and what it may look at."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, ClassVar

from msgspec import Struct

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Reg, Shape
from rematviz_engine.remat.def_use import DefUse
from rematviz_engine.remat.facts import Evidence, Register, Rejection
from rematviz_engine.remat.stage_input import Conventions, Switch


class RuleContext(DefUse):
    """One run's view of the program, and what that run has decided so far."""

    def __init__(self, program: Program, conventions: Conventions) -> None:
        super().__init__(program, conventions)
        self.in_model: set[Reg] = set()  # those that could be recomputed at all
        self.marked: set[Reg] = set()  # the candidates so far
        self.memo: defaultdict[Rule, dict[Any, Any]] = defaultdict(dict)  # for a rule's shortcuts

    def register(self, reg: Reg) -> Register:
        return Register(reg, self.program.registers.names[reg])


class Reason:
    """How a rejection is named and worded. Its code is stored, so it is never removed."""

    code: ClassVar[str]
    mirrors: ClassVar[str | None]  # the LLVM function that has this rule
    requires: ClassVar[str]  # its line in a register's list of rules
    failure: ClassVar[
        str
    ]  # completes "%5 stays: ..."; may name the {opcode} and the {other} register
    lifted_by: ClassVar[Switch | None] = None
    keeps_code_correct: ClassVar[bool] = False

    @classmethod
    def switch_for(cls, evidence: Evidence) -> Switch | None:
        """The switch that lifts the rule for this evidence."""
        return cls.lifted_by


class Rule(Reason, ABC):
    # True promises that, for a register with one def above all its users and nothing in a bundle, a
    # PHI or a boundary, the def's shape and the bank decide. The model then asks once for all that
    # are alike.
    is_decided_by_shape: ClassVar[bool] = False

    @abstractmethod
    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        """None if the register passes. It has a def, and has passed the rules listed before this one."""


class RuleBook(Struct, frozen=True, kw_only=True):
    """A policy's rules, in the order that it asks them."""

    model: tuple[Rule, ...] = ()  # Could it be recomputed at all?
    inputs: tuple[Rule, ...] = ()  # The same, once its inputs have been asked.
    candidate: tuple[Rule, ...] = ()  # May this stage move it?
    benefit: tuple[Reason, ...] = ()  # Would that help?

    @property
    def codes(self) -> list[str]:
        return [rule.code for rule in (*self.model, *self.inputs, *self.candidate, *self.benefit)]


def first_failure(rules: Iterable[Rule], reg: Reg, context: RuleContext) -> Rejection | None:
    for rule in rules:
        if evidence := rule.check(reg, context):
            return Rejection(rule.code, evidence)
    return None


def says_it_all(shape: Shape) -> bool:
    """A load also depends on its memory operands, and a partial def on which registers it reads."""
    is_partial_def = bool(shape.slots) and shape.slots[0].index is not None
    return "load" not in shape.traits and not is_partial_def


def only_if(condition: bool, *rules: Rule) -> tuple[Rule, ...]:
    """For the entries of a policy's list that hang on a switch."""
    return rules if condition else ()
