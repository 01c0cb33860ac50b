"""Every reason for a rejection: the rule, what failing it means, and the switch that lifts it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Reason:
    rule: str
    failure: str  # completes "%5 stays: ..."; may name the {opcode} and the {other} register
    mirrors: str | None  # the LLVM function that has this rule
    switch: str | None = None
    is_about_safety: bool = False


_MODEL = "Rematerializer::analyze"
_STAGE = "PreRARematStage::initGCNSchedStage"

REASONS = {
    "forbidden": Reason("not forbidden by hand", "its move was forbidden by hand", None),
    "multiple-defs": Reason("has one def", "it has more than one def", _MODEL, "multi-def"),
    "not-rematerializable": Reason(
        "the instruction can be recomputed",
        "{opcode} cannot be recomputed",
        "SIInstrInfo::isReMaterializableImpl",
    ),
    "reads-physical-register": Reason(
        "reads no physical register that changes",
        "{opcode} reads a physical register that may change",
        "SIInstrInfo::isIgnorableUse",
        is_about_safety=True,
    ),
    "writes-physical-register": Reason("writes no physical register", "{opcode} also writes $scc", _MODEL, "dead-scc"),
    "def-outside-regions": Reason("its def is in a region", "its def is in no scheduling region", _MODEL),
    "defs-in-several-regions": Reason(
        "its defs are in one region", "its defs are in several regions", _MODEL, is_about_safety=True
    ),
    "later-def-undef": Reason(
        "only its first def is undef", "a def after the first is undef", _MODEL, is_about_safety=True
    ),
    "user-outside-regions": Reason("its users are in regions", "a user is in no scheduling region", _MODEL),
    "read-between-defs": Reason(
        "nothing reads it before its last def", "it is read before its last def", _MODEL, is_about_safety=True
    ),
    "no-users": Reason("has a user", "nothing uses it", _MODEL),
    "multi-def-with-input": Reason(
        "with several defs, its inputs can be recomputed too",
        "it has several defs, and its input {other} cannot be recomputed",
        _MODEL,
    ),
    "several-users": Reason("has one user", "it has more than one user", _STAGE, "multi-user"),
    "users-in-several-regions": Reason(
        "its users are in one region", "it has users in more than one region", _STAGE, "multi-region"
    ),
    "user-in-same-region": Reason("is used outside its own region", "it is used only in its own region", _STAGE),
    "convergent-def": Reason(
        "its def is not convergent", "{opcode} reads across lanes of the wave", _STAGE, is_about_safety=True
    ),
    "load-in-several-regions": Reason(
        "a load's users are in one region", "it is a load with users in more than one region", _STAGE
    ),
    "user-is-marked": Reason(
        "its user is not a candidate too", "its user's first operand, {other}, is a candidate already", _STAGE, "chains"
    ),
    "input-is-marked": Reason(
        "its inputs are not candidates too", "its input {other} is a candidate already", _STAGE, "chains"
    ),
    "input-unavailable": Reason(
        "its inputs are available at the user",
        "its input {other} is dead or changed at the user",
        "VirtRegAuxInfo::allUsesAvailableAt",
        "chains",
    ),
    "scc-live": Reason(
        "SCC is dead where it would be written", "{opcode} writes $scc, which is live", None, is_about_safety=True
    ),
    "no-benefit": Reason(
        "frees a register where one is short",
        "moving it frees nothing in a region that is over the goal",
        "GCNRPTarget::isSaveBeneficial",
    ),
}

FATES = {
    "rejected": "rejected",
    "rematerialized": "moved",
    "rolled-back": "moved, then rolled back",
    "outranked": "outranked",
    "not-needed": "goal already met",
    "plan-dropped": "chosen, but the plan was dropped",
    "not-chosen": "not chosen",
    "not-considered": "not considered",
    "copy": "a copy",
    "undefined": "never defined",
}
