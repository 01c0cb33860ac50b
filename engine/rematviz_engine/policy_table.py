"""The policies by name. A version is data: an algorithm, a release's tables, switches and bugs."""

from collections.abc import Collection
from dataclasses import replace

from rematviz_engine.errors import InputError, suggest
from rematviz_engine.planner.best import BestPolicy
from rematviz_engine.remat.policies.greedy import GreedyPolicy
from rematviz_engine.remat.policies.policy import Bug, Policy
from rematviz_engine.remat.policies.scored.policy import ScoredPolicy
from rematviz_engine.remat.policies.sinking import SinkingPolicy
from rematviz_engine.remat.switches import IMPLIES, Switch
from rematviz_engine.setup.options import AUTO_POLICY
from rematviz_engine.target.releases import LLVM_20, LLVM_21, LLVM_22, LLVM_23, LLVM_24, LLVM_24_1CC81891

_LLVM_20 = SinkingPolicy(
    name="llvm-20",
    description="LLVM 20.1.8",
    release=LLVM_20,
    bugs=frozenset({Bug.LOSES_MARKS}),
)
_LLVM_21 = GreedyPolicy(
    name="llvm-21",
    description="LLVM 21.1.8",
    release=LLVM_21,
    bugs=frozenset({Bug.LOSES_MARKS, Bug.NARROWS_LOADS, Bug.POOLS_VECTOR_BANKS, Bug.ROLLS_BACK_TO_REGION_END}),
    records_past_goal=False,
)
_LLVM_22 = GreedyPolicy(
    name="llvm-22",
    description="LLVM 22.1.8",
    release=LLVM_22,
    bugs=frozenset({Bug.ADDS_SEPARATE_PEAKS, Bug.NARROWS_LOADS, Bug.ROLLS_BACK_TO_REGION_END}),
    records_past_goal=True,
)
_LLVM_23 = ScoredPolicy(
    name="llvm-23",
    description="LLVM 23.1.3",
    release=LLVM_23,
    bugs=frozenset({Bug.ADDS_SEPARATE_PEAKS, Bug.COUNTS_STALE_LIVE_INS, Bug.KEEPS_SPILLING_TARGETS, Bug.NARROWS_LOADS}),
)
_B010A18D = replace(
    _LLVM_23,
    name="llvm-24-b010a18d",
    description="LLVM 24git at b010a18d",
    release=LLVM_24,
)
_6BC4AAF6 = replace(
    _B010A18D,
    name="llvm-24-6bc4aaf6",
    description="LLVM 24git at 6bc4aaf6",
    switches=frozenset({Switch.MULTI_USER, Switch.MULTI_DEF}),
)
_1CC81891 = replace(
    _6BC4AAF6,
    name="llvm-24-1cc81891",
    description="LLVM 24git at 1cc81891",
    release=LLVM_24_1CC81891,
    switches=_6BC4AAF6.switches | {Switch.MULTI_REGION, Switch.WHOLE_LOAD},
    bugs=_6BC4AAF6.bugs - {Bug.ADDS_SEPARATE_PEAKS, Bug.KEEPS_SPILLING_TARGETS},
)
LLVMS: tuple[Policy, ...] = (_LLVM_20, _LLVM_21, _LLVM_22, _LLVM_23, _B010A18D, _6BC4AAF6, _1CC81891)  # oldest first
NEWEST = LLVMS[-1]

PROPOSED = replace(
    NEWEST,
    name="proposed",
    description=f"{NEWEST.description} with the patch under review, PR 187084",
    switches=NEWEST.switches | {Switch.SOP2},
)
_BEST = BestPolicy(
    name="best",
    description="rematviz's own planner, which is not any LLVM",
    release=NEWEST.release,
    switches=frozenset(Switch),
    rivals=(_LLVM_22, _B010A18D, _6BC4AAF6, PROPOSED),
)

POLICIES: dict[str, Policy] = {policy.name: policy for policy in (*LLVMS, PROPOSED, _BEST)}


def resolve_policy(name: str, enable: Collection[str] = (), disable: Collection[str] = ()) -> Policy:
    if name not in POLICIES:
        raise _refusal(f"Unknown policy {name[:60]}. Choose one of: {AUTO_POLICY}, {', '.join(POLICIES)}.")
    policy = POLICIES[name]
    for switch in (*enable, *disable):
        _check_switch(policy, switch, is_enabled=switch in enable, is_disabled=switch in disable)
    switches = policy.switches.union(map(Switch, enable)).difference(disable)
    for switch, implied in IMPLIES.items():
        if switch in switches:
            if implied in disable:
                raise _refusal(f"{switch} needs {implied}. Disable both or neither.")
            switches |= {implied}
    return replace(policy, switches=switches)


def _check_switch(policy: Policy, name: str, *, is_enabled: bool, is_disabled: bool) -> None:
    if name not in list(Switch):
        hint = suggest(name, Switch) or f" Choose from: {', '.join(Switch)}."
        raise _refusal(f"Unknown switch {name[:60]}.{hint}")
    if not policy.models_llvm:
        raise _refusal(f"The policy {policy.name} allows every safe move, so it takes no switch ({name}).")
    if is_enabled and is_disabled:
        raise _refusal(f"{name} is both enabled and disabled.")
    if is_enabled and name not in policy.takes:
        lacks = f"{name} changes a later design of the stage, which {policy.name} does not have."
        raise _refusal(f"{lacks} Choose llvm-23 or an llvm-24 policy.")


def _refusal(message: str) -> InputError:
    return InputError(message, "invalid-option")
