"""Why a register stays. A rule brings its own phrase; the details of its evidence are worded here."""

from rematviz_engine.explain.text import Text, join, register, say
from rematviz_engine.record.format_1 import WordedEvidence
from rematviz_engine.remat.events import Rejected
from rematviz_engine.remat.facts import Evidence, Register
from rematviz_engine.remat.rules.input_unavailable import Unavailability, UnavailableInput
from rematviz_engine.remat.rules.not_rematerializable import Objection, Unrepeatable
from rematviz_engine.remat.rules.reads_physical_register import ChangingInput
from rematviz_engine.remat.rules.registry import reasons
from rematviz_engine.remat.rules.scc_live import LiveScc
from rematviz_engine.remat.rules.user_in_same_region import PhiUser

_OBJECTIONS = {
    Objection.IN_BUNDLE: "It is in a bundle.",
    Objection.UNKNOWN_OPCODE: "LLVM {} has no such opcode.",
    Objection.NOT_FLAGGED: "The opcode lacks LLVM's rematerializable flag.",
    Objection.SOP2_NOT_FLAGGED: "The opcode lacks LLVM's rematerializable flag, which the switch sop2 gives it.",
    Objection.OTHER_RESULT: "It defines another register too.",
    Objection.PARTIAL_DEF: "It writes part of a register and keeps the rest.",
    Objection.STORES: "It stores to memory.",
    Objection.SIDE_EFFECTS: "It has side effects.",
    Objection.NOT_DUPLICABLE: "It may not be duplicated.",
    Objection.FP_EXCEPTION: "It may raise a floating-point exception: it lacks nofpexcept.",
    Objection.MEMORY_MAY_CHANGE: "It loads memory that is not marked invariant.",
    Objection.WRITES_PHYSICAL: "It also writes ${}.",
    Objection.READS_PHYSICAL: "It has operands beyond the usual, and reads ${}, which may change.",
    Objection.READS_VIRTUAL: "It is not in a form that AMDGPU vouches for, and reads a virtual register.",
    Objection.READS_CHANGING: "It reads ${}, which may change.",
    Objection.OPAQUE: "It is no plain arithmetic, copy or load.",
}
_UNAVAILABILITIES = {
    Unavailability.DEAD: "That input is dead there.",
    Unavailability.REDEFINED: "That input is written in between.",
    Unavailability.LANES_DEAD: "Some lanes of that input are dead there.",
}


def rejection_message(event: Rejected) -> Text:
    failure = failure_phrase(event.reason, event.opcode, event.evidence.other)
    stays = say("{register} stays: {failure}.", register=register(event.register.name), failure=failure)
    return join([stays, evidence_note(event.evidence)])


def failure_phrase(reason: str, opcode: str, other: Register | None) -> Text:
    return say(reasons()[reason].failure, opcode=opcode, other=register(other.name) if other else "")


def evidence_note(evidence: Evidence) -> str:
    """Nothing where the rule's phrase and the instructions say it all."""
    match evidence:
        case Unrepeatable():
            return _OBJECTIONS[evidence.objection].format(evidence.subject)
        case UnavailableInput():
            return _UNAVAILABILITIES[evidence.how]
        case ChangingInput(is_written=True):
            return f"It reads ${evidence.physical}, which the function writes."
        case ChangingInput():
            return f"It reads ${evidence.physical}, which the allocator may use."
        case LiveScc(is_at_user=True):
            return "A copy before the user would overwrite an SCC that is still to be read."
        case LiveScc():
            return "The SCC that it writes is read."
        case PhiUser():
            return "Its user is a PHI, which no copy can precede."
        case WordedEvidence():
            return evidence.note
    return ""


def nature_of_rule(event: Rejected, lifting_switch: str | None) -> str:
    if lifting_switch:
        return f"This rule is a limit of the policy, not of correctness: {lifting_switch} lifts it."
    is_input_changed = isinstance(event.evidence, UnavailableInput) and event.evidence.how is Unavailability.REDEFINED
    return "This rule keeps the code correct." if is_input_changed or reasons()[event.reason].keeps_code_correct else ""
