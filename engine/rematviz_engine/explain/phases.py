"""The peak after each phase of the compile, and as far as we know why it differs from the one before."""

from collections.abc import Sequence

from rematviz_engine.assess.result import FunctionResult, OrderSource
from rematviz_engine.explain.built import spilled_phrase
from rematviz_engine.explain.notes import policy_as_run
from rematviz_engine.explain.text import BANK_NAMES, bank_name, plural
from rematviz_engine.llvm.compiler import llvm_major
from rematviz_engine.options.settings import SettingName
from rematviz_engine.record.schema import BankKey, Built, FunctionSummary, Phase, PhaseName, counts
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.registers import Bank

PHASE_LABELS: dict[PhaseName, str] = {
    "given": "as given",
    "scheduled": "scheduled",
    "rematerialized": "rematerialized",
    "rescheduled": "rescheduled",
    "allocated": "allocated",
}


def describe_phases(result: FunctionResult) -> list[Phase]:
    """None where no compiler had a hand in it. The notes are about the peak's bank."""
    is_scheduled = result.order.source is OrderSource.COMPILER
    if result.peak is None or not (is_scheduled or result.built):
        return []
    stage = result.decision.shown
    first: PhaseName = "rescheduled" if result.order.is_final else "given"
    peaks: dict[PhaseName, Pressure] = {first: _highest(stage.given.uploaded.pressures())}
    if is_scheduled:
        peaks["scheduled"] = _highest(stage.given.program.pressures())
    if not result.order.is_final:
        peaks["rematerialized"] = _highest(stage.pressures)
    if is_scheduled and result.agreement:
        peaks["rescheduled"] = _highest(result.agreement.outcome.pressures)
    if built := result.built:
        peaks["allocated"] = Pressure(built.sgprs, built.vgprs, built.agprs)
    phases: list[Phase] = []
    before = peaks[first]
    for name, peak in peaks.items():
        phases.append(
            Phase(
                name=name,
                peak=counts(peak),
                note=_note(result, name, before, peak, result.peak.bank),
            )
        )
        before = peak
    return phases


def phase_message(summary: FunctionSummary, phase: Phase, bank: BankKey) -> str:
    count = plural(phase.peak[bank], BANK_NAMES[bank])
    if phase.name == "allocated" and summary.built:
        return f"The assembly of {summary.built.compiler} uses {count}."
    if phase.name == "given":
        return f"As the scheduler is given it, the code peaks at {count}."
    return f"Once {PHASE_LABELS[phase.name]}, the code peaks at {count}."


def _highest(pressures: Sequence[Pressure]) -> Pressure:
    return Pressure(*(max(pressure[bank] for pressure in pressures) for bank in Bank))


def _note(
    result: FunctionResult, phase: PhaseName, before: Pressure, after: Pressure, bank: Bank
) -> str:
    if phase == "allocated" and result.built:
        return _about_allocation(result, result.built, before, after, bank)
    change = after[bank] - before[bank]
    if not change:
        return ""
    verb = f"{'adds' if change > 0 else 'saves'} {plural(abs(change), bank_name(bank))}"
    if phase == "scheduled":
        why = ", as it may to hide latency" if change > 0 else ""
        return f"The scheduler's order {verb}{why}."
    if phase == "rematerialized":
        policy = "this plan" if result.is_finished_plan else policy_as_run(result)
        return f"Moving {plural(len(result.decision.shown.moved), 'register')}, as {policy} does, {verb}."
    return _about_rescheduling(result, verb)


def _about_rescheduling(result: FunctionResult, verb: str) -> str:
    agreement = result.agreement
    assert agreement is not None
    if agreement.has_same_moves:
        return f"The compiler makes the same moves, and then reorders the code again, which {verb}."
    version = agreement.outcome.version or ""
    if result.order.given.what_if.is_asked:
        return f"From here on, these are the figures of {version} without your what-ifs."
    policy = policy_as_run(result)
    moves = (
        f"{version} keeps {plural(len(agreement.moved), 'move')} of its own, not those of {policy}"
    )
    is_other_release = (
        result.policy.models_llvm and llvm_major(version) != result.policy.release.major
    )
    return f"{moves}{', which models another release' if is_other_release else ''}."


def _about_allocation(
    result: FunctionResult, built: Built, before: Pressure, after: Pressure, bank: Bank
) -> str:
    uncounted = result.uncounted
    change = after[bank] - before[bank]
    unit = bank_name(bank)
    notes = []
    if spilled := spilled_phrase(built):
        notes.append(f"The allocator spills {spilled}.")
    if bank is Bank.ARCH_VGPR and change < 0 and after.agpr > before.agpr:
        notes.append(
            f"The allocator uses {plural(after.agpr - before.agpr, 'more AGPR')}, which can stand in for VGPRs."
        )
    if change > 0 and uncounted.named.get(bank, 0) == after[bank]:
        notes.append(f"An instruction names {unit} {after[bank] - 1} outright, as inline asm does.")
    elif change > 0 and uncounted.calls:
        notes.append(
            "The count includes what its callees use, and the registers that a call sets aside."
        )
    elif change > 0 and bank is Bank.SGPR:
        notes.append(
            f"The {change} more include VCC and the other reserved ones, and the kernel's inputs."
        )
    elif change > 0:
        notes.append(
            f"The allocator uses {plural(change, 'more ' + unit)} than the peak. The assembly does not say why: "
            "the usual causes are gaps around aligned tuples, and VGPRs that hold inputs or spilled SGPRs."
        )
    elif change < 0 and uncounted.halves > 1:
        notes.append(
            f"Two 16-bit values can share a VGPR, and {uncounted.halves} are live at the peak."
        )
    elif change < 0 and not notes:
        notes.append(
            f"The allocator needs {-change} fewer. The assembly does not say why: "
            "later passes can recompute values too, and let copies share a register."
        )
    if any(each.name is SettingName.LDS for each in result.order.given.settings.retargeted):
        notes.append("It was built without the chosen LDS, which the phases before were told of.")
    return " ".join(notes)
