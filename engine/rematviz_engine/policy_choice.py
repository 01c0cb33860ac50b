"""The policy `auto`: which LLVM a compiler or a log is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from rematviz_engine.errors import InputError
from rematviz_engine.policy_table import LLVMS, NEWEST, POLICIES, resolve_policy
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.setup.options import AUTO_POLICY, Options
from rematviz_engine.toolchain.compiler import llvm_major
from rematviz_engine.toolchain.log_decisions import Dialect

_RELEASE = re.compile(
    r"(LLVM|clang) \d+\.[1-9]\d*\.\d+(?![\w.])"
)  # A snapshot is N.0.0git, and a vendor signs its own.
# By the commit that each reads MIR with. That of 3.7 calls itself 23, and still has the stage of 22.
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


@dataclass(frozen=True, slots=True)
class Guess:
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
            return Guess(Witness.COMPILER, [POLICIES[name], *others], is_certain=triton == "3.9.0", compiler=version)
    return Guess(Witness.COMPILER, plausible, compiler=version)


def guess_from_log(dialect: Dialect) -> Guess:
    return Guess(Witness.LOG, [POLICIES[name] for name in _DIALECTS[dialect]])


def choose_policy(options: Options, guess: Guess = NO_GUESS) -> Choice:
    if options.policy != AUTO_POLICY:
        return Choice(resolve_policy(options.policy, options.enable, options.disable), guess, is_auto=False)
    likeliest = LLVMS.index(guess.plausible[0])
    refusals = []
    for policy in sorted(LLVMS, key=lambda policy: abs(LLVMS.index(policy) - likeliest)):
        try:
            return Choice(resolve_policy(policy.name, options.enable, options.disable), guess, is_auto=True)
        except InputError as refusal:
            refusals.append((LLVMS.index(policy), refusal))
    raise max(refusals, key=lambda each: each[0])[1]  # The newest takes every switch, so its reason is the real one.
