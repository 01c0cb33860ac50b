"""The policies by name. A version is data: an algorithm, a release's tables, switches and bugs."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from msgspec import Struct

from rematviz_engine.errors import InputError, invalid_option, suggest
from rematviz_engine.llvm.compiler import llvm_major
from rematviz_engine.llvm.log import Dialect
from rematviz_engine.options.options import AUTO_POLICY, Options
from rematviz_engine.remat.planner.best import BestPolicy
from rematviz_engine.remat.policies.greedy import GreedyPolicy
from rematviz_engine.remat.policies.policy import Bug, Policy
from rematviz_engine.remat.policies.scored import ScoredPolicy
from rematviz_engine.remat.policies.sinking import SinkingPolicy
from rematviz_engine.remat.stage_input import IMPLIES, Switch
from rematviz_engine.target.processors import (
    LLVM_20,
    LLVM_21,
    LLVM_22,
    LLVM_23,
    LLVM_24,
    LLVM_24_1CC81891,
)

_LLVM_20 = SinkingPolicy(
    name="llvm-20", description="LLVM 20.1.8", release=LLVM_20, bugs=frozenset({Bug.LOSES_MARKS})
)
_LLVM_21 = GreedyPolicy(
    name="llvm-21",
    description="LLVM 21.1.8",
    release=LLVM_21,
    bugs=frozenset(
        {Bug.LOSES_MARKS, Bug.NARROWS_LOADS, Bug.POOLS_VECTOR_BANKS, Bug.ROLLS_BACK_TO_REGION_END}
    ),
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
    bugs=frozenset(
        {
            Bug.ADDS_SEPARATE_PEAKS,
            Bug.COUNTS_STALE_LIVE_INS,
            Bug.KEEPS_SPILLING_TARGETS,
            Bug.NARROWS_LOADS,
        }
    ),
)
_B010A18D = replace(
    _LLVM_23, name="llvm-24-b010a18d", description="LLVM 24git at b010a18d", release=LLVM_24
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
LLVMS: tuple[Policy, ...] = (
    _LLVM_20,
    _LLVM_21,
    _LLVM_22,
    _LLVM_23,
    _B010A18D,
    _6BC4AAF6,
    _1CC81891,
)  # oldest first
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


def resolve_policy(
    name: str, enable: Collection[str] = (), disable: Collection[str] = ()
) -> Policy:
    if name not in POLICIES:
        raise _refusal(
            f"Unknown policy {name[:60]}. Choose one of: {AUTO_POLICY}, {', '.join(POLICIES)}."
        )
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
        raise _refusal(
            f"The policy {policy.name} allows every safe move, so it takes no switch ({name})."
        )
    if is_enabled and is_disabled:
        raise _refusal(f"{name} is both enabled and disabled.")
    if is_enabled and name not in policy.takes:
        lacks = f"{name} changes a later design of the stage, which {policy.name} does not have."
        raise _refusal(f"{lacks} Choose llvm-23 or an llvm-24 policy.")


def _refusal(message: str) -> InputError:
    return invalid_option(message)


# The policy `auto`: which LLVM a compiler or a log is.

_RELEASE = re.compile(
    r"(LLVM|clang) \d+\.[1-9]\d*\.\d+(?![\w.])"
)  # A snapshot is N.0.0git, and a vendor signs its own.
# By the commit that each reads MIR with. That of 3.7 calls itself 23, and still has the stage of
# 22.
_TRITONS = {"3.7.": "llvm-22", "3.8.": "llvm-23", "3.9.0": "llvm-24-b010a18d"}
_DIALECTS = {
    Dialect.PREFIXED: ("llvm-24-6bc4aaf6", "llvm-24-b010a18d", "llvm-23", "llvm-22", "llvm-21"),
    Dialect.PLANNED: ("llvm-22", "llvm-21"),
    Dialect.SCORED: ("llvm-24-b010a18d", "llvm-24-6bc4aaf6", "llvm-23"),
    Dialect.SCORED_WITH_SEVERAL_DEFS: ("llvm-24-6bc4aaf6",),
    Dialect.STRATEGY: ("llvm-24-1cc81891",),
}


class Witness(Enum):
    NONE = auto()
    COMPILER = auto()
    LOG = auto()


class Guess(Struct, frozen=True):
    witness: Witness
    plausible: Sequence[Policy]  # the likeliest first
    is_certain: bool = False
    compiler: str = ""


NO_GUESS = Guess(Witness.NONE, (NEWEST,))


@dataclass(frozen=True, slots=True)
class Choice:
    policy: Policy  # with the user's switches
    guess: Guess
    is_auto: bool

    @property
    def is_led_by_switches(self) -> bool:
        """The likeliest policy cannot take them."""
        return self.is_auto and self.policy.name != self.guess.plausible[0].name


def guess_from_compiler(version: str) -> Guess:
    major = min(max(llvm_major(version), LLVMS[0].release.major), NEWEST.release.major)
    of_major = [policy for policy in reversed(LLVMS) if policy.release.major == major]
    if _RELEASE.match(version) and major == llvm_major(version):
        return Guess(Witness.COMPILER, of_major, is_certain=len(of_major) == 1, compiler=version)
    if not llvm_major(version):
        return Guess(Witness.COMPILER, LLVMS[::-1], compiler=version)
    plausible = of_major + [policy for policy in LLVMS if policy.release.major == major - 1]
    for triton, name in _TRITONS.items():
        if f"(Triton {triton}" in version:
            others = [policy for policy in plausible if policy.name != name]
            return Guess(
                Witness.COMPILER,
                [POLICIES[name], *others],
                is_certain=triton == "3.9.0",
                compiler=version,
            )
    return Guess(Witness.COMPILER, plausible, compiler=version)


def guess_from_log(dialect: Dialect) -> Guess:
    return Guess(Witness.LOG, [POLICIES[name] for name in _DIALECTS[dialect]])


def choose_policy(options: Options, guess: Guess = NO_GUESS) -> Choice:
    if options.policy != AUTO_POLICY:
        return Choice(
            resolve_policy(options.policy, options.enable, options.disable), guess, is_auto=False
        )
    likeliest = LLVMS.index(guess.plausible[0])
    refusals = []
    for policy in sorted(LLVMS, key=lambda policy: abs(LLVMS.index(policy) - likeliest)):
        try:
            return Choice(
                resolve_policy(policy.name, options.enable, options.disable), guess, is_auto=True
            )
        except InputError as refusal:
            refusals.append((LLVMS.index(policy), refusal))
    raise max(refusals, key=lambda each: each[0])[
        1
    ]  # The newest takes every switch, so its reason is the real one.
