"""The policies by name. A version is data: an algorithm, a release's tables, switches and bugs."""

from collections.abc import Collection
from dataclasses import replace

from rematviz_engine.errors import InputError, suggest
from rematviz_engine.planner.best import BestPolicy
from rematviz_engine.remat.policies.greedy import GreedyPolicy
from rematviz_engine.remat.policies.policy import Bug, Policy
from rematviz_engine.remat.policies.scored.policy import ScoredPolicy
from rematviz_engine.remat.switches import IMPLIES, Switch
from rematviz_engine.target.releases import LLVM_22, LLVM_24

_LLVM_22 = GreedyPolicy(
    name="llvm-22",
    description="LLVM 22.1.8",
    release=LLVM_22,
    bugs=frozenset({Bug.NARROWS_LOADS, Bug.ROLLS_BACK_TO_REGION_END}),
)
_B010A18D = ScoredPolicy(
    name="llvm-24-b010a18d",
    description="LLVM 24git at b010a18d",
    release=LLVM_24,
    bugs=frozenset({Bug.NARROWS_LOADS, Bug.COUNTS_STALE_LIVE_INS}),
)
_6BC4AAF6 = replace(
    _B010A18D,
    name="llvm-24-6bc4aaf6",
    description="LLVM 24git at 6bc4aaf6",
    switches=frozenset({Switch.MULTI_USER, Switch.MULTI_DEF}),
)
_PROPOSED = replace(
    _6BC4AAF6,
    name="proposed",
    description="LLVM 24git at 6bc4aaf6 with the patches under review",
    switches=_6BC4AAF6.switches | {Switch.MULTI_REGION, Switch.SOP2, Switch.WHOLE_LOAD},
)
_LLVMS = (_LLVM_22, _B010A18D, _6BC4AAF6, _PROPOSED)
_BEST = BestPolicy(
    name="best",
    description="rematviz's own planner, which is not any LLVM",
    release=LLVM_24,
    switches=frozenset(Switch),
    rivals=_LLVMS,
)

POLICIES: dict[str, Policy] = {policy.name: policy for policy in (*_LLVMS, _BEST)}


def resolve_policy(name: str, enable: Collection[str] = (), disable: Collection[str] = ()) -> Policy:
    if name not in POLICIES:
        raise _refusal(f"Unknown policy {name[:60]}. Choose one of: {', '.join(POLICIES)}.")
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
    if not policy.takes:
        raise _refusal(f"The policy {policy.name} allows every safe move, so it takes no switch ({name}).")
    if is_enabled and is_disabled:
        raise _refusal(f"{name} is both enabled and disabled.")
    if is_enabled and name not in policy.takes:
        lacks = f"{name} changes the stage of LLVM 24, which {policy.name} does not have."
        raise _refusal(f"{lacks} Choose an llvm-24 policy.")


def _refusal(message: str) -> InputError:
    return InputError(message, "invalid-option")
