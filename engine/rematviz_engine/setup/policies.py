"""A version is data: all that differs between the modelled LLVMs is a field of `Policy`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from rematviz_engine.errors import InputError, suggest
from rematviz_engine.target.releases import LLVM_22, LLVM_24, Release

SWITCHES = {
    "multi-user": "PR 214725: several users in one region",
    "multi-region": "PR 215598: users in several regions",
    "multi-def": "PR 197580: a register built by several instructions",
    "sop2": "PR 187084: SOP2 opcodes are rematerializable",
    "whole-load": "PR 225209: wide scalar loads are not narrowed",
    "dead-scc": "What-if: move an instruction that writes SCC to where SCC is dead",
    "chains": "What-if: copy unavailable inputs along with the register",
}
# No LLVM build that this was compared with has these, so they follow the text of their patches.
UNCONFIRMED_SWITCHES = ("multi-region", "sop2", "whole-load")

_IMPLIES = {"multi-region": "multi-user", "dead-scc": "sop2"}
_NEED_SCORING = {"multi-user", "multi-region", "multi-def", "chains"}


@dataclass(frozen=True, slots=True)
class Policy:
    name: str
    description: str
    family: Literal["greedy", "scored", "best"]
    release: Release
    switches: frozenset[str] = frozenset()
    exec_pins_scalar_results: bool = True
    copy_keeps_number: bool = False
    # LLVM's bugs, which we copy. docs/model.md describes each.
    counts_stale_live_ins: bool = False
    rolls_back_to_region_end: bool = False

    def can_take(self, switch: str) -> bool:
        return self.family == "scored" or (self.family == "greedy" and switch not in _NEED_SCORING)

    @property
    def narrows_loads(self) -> bool:
        return "whole-load" not in self.switches


_LLVM_24 = Policy("llvm-24-b010a18d", "LLVM 24git at b010a18d", "scored", LLVM_24, counts_stale_live_ins=True)
POLICIES = {
    policy.name: policy
    for policy in (
        Policy(
            "llvm-22",
            "LLVM 22.1.8",
            "greedy",
            LLVM_22,
            exec_pins_scalar_results=False,
            copy_keeps_number=True,
            rolls_back_to_region_end=True,
        ),
        _LLVM_24,
        replace(
            _LLVM_24,
            name="llvm-24-6bc4aaf6",
            description="LLVM 24git at 6bc4aaf6",
            switches=frozenset({"multi-user", "multi-def"}),
        ),
        replace(
            _LLVM_24,
            name="proposed",
            description="LLVM 24git at 6bc4aaf6 with the patches under review",
            switches=frozenset({"multi-user", "multi-def", *UNCONFIRMED_SWITCHES}),
        ),
        Policy("best", "rematviz's own planner, which is not any LLVM", "best", LLVM_24, frozenset(SWITCHES)),
    )
}
DEFAULT_POLICY = "llvm-24-6bc4aaf6"


def switches_needing(switch: str) -> list[str]:
    """The switch, and those that cannot stay on without it."""
    return [switch, *(other for other, implied in _IMPLIES.items() if implied == switch)]


def resolve_policy(name: str, enable: Collection[str] = (), disable: Collection[str] = ()) -> Policy:
    if name not in POLICIES:
        raise InputError(f"Unknown policy {name[:60]}. Choose one of: {', '.join(POLICIES)}.", "invalid-option")
    policy = POLICIES[name]
    for switch in (*enable, *disable):
        if switch not in SWITCHES:
            hint = suggest(switch, SWITCHES) or f" Choose from: {', '.join(SWITCHES)}."
            raise InputError(f"Unknown switch {switch[:60]}.{hint}", "invalid-option")
        if policy.family == "best":
            message = f"The policy best allows every safe move, so it takes no switch ({switch})."
            raise InputError(message, "invalid-option")
        if switch in enable and switch in disable:
            raise InputError(f"{switch} is both enabled and disabled.", "invalid-option")
        if switch in enable and not policy.can_take(switch):
            message = f"{switch} changes the stage of LLVM 24, which {name} does not have. Choose an llvm-24 policy."
            raise InputError(message, "invalid-option")
    switches = policy.switches.union(enable).difference(disable)
    for switch, implied in _IMPLIES.items():
        if switch in switches and implied in disable:
            raise InputError(f"{switch} needs {implied}. Disable both or neither.", "invalid-option")
        if switch in switches:
            switches |= {implied}
    return replace(policy, switches=switches)
