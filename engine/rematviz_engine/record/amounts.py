"""Which one figure of a pressure to quote against a budget."""

from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.record.schema import BankKey, Counts, Figures, budget_of, pressure_of
from rematviz_engine.target.pressure import Budget, Pressure


class Unit(Enum):
    SGPRS = auto()
    VGPRS = auto()
    AGPRS = auto()
    VGPRS_AND_AGPRS = auto()


class Amount(NamedTuple):
    used: int
    allowed: int
    unit: Unit


def amount(pressure: Pressure, budget: Budget, like: Pressure | None = None) -> Amount:
    """The figure that is over the budget, in `like` if that is given."""
    judged = like or pressure
    has_vectors = judged.arch_vgpr or judged.agpr
    if not budget.vector_excess(judged) and (judged.sgpr > budget.sgpr or not has_vectors):
        return Amount(pressure.sgpr, budget.sgpr, Unit.SGPRS)
    if judged.agpr and budget.unified:
        each_bank_fits = max(judged.arch_vgpr, judged.agpr) <= budget.vgpr
        if each_bank_fits or judged.vector_count(True) > budget.unified:
            return Amount(pressure.vector_count(True), budget.unified, Unit.VGPRS_AND_AGPRS)
    if judged.agpr > judged.arch_vgpr:
        return Amount(pressure.agpr, budget.vgpr, Unit.AGPRS)
    return Amount(pressure.arch_vgpr, budget.vgpr, Unit.VGPRS)


def goal_budget(figures: Figures) -> Budget:
    """Of a function that was analysed."""
    assert figures.budget is not None
    return budget_of(figures.budget)


def excess_in_bank(figures: Figures, counted: Counts, bank: BankKey) -> int:
    """How far over the goal a pressure is, in the registers that freeing one of `bank` can help."""
    budget = goal_budget(figures)
    pressure = pressure_of(counted)
    if bank == "sgpr":
        return budget.sgpr_excess(pressure)
    in_shared_file = pressure.vector_count(True) - budget.unified if budget.unified else 0
    return max(counted[bank] - budget.vgpr, in_shared_file, 0)
