"""Which of llc's flags anyone may pass: those that steer code generation, and can do nothing else.

A RUN line is someone else's text, and llc has flags that load a plug-in, run a program or write a file.
"""

import re
from collections.abc import Iterable

from rematviz_engine.errors import InputError, suggest

SCHEDULER_FLAGS = (
    "amdgpu-disable-clustered-low-occupancy-reschedule",
    "amdgpu-disable-rewrite-mfma-form-sched-stage",
    "amdgpu-disable-unclustered-high-rp-reschedule",
    "amdgpu-sched-strategy",
    "amdgpu-schedule-metric-bias",
    "amdgpu-schedule-relaxed-occupancy",
    "amdgpu-scheduler-pending-queue-limit",
    "amdgpu-use-amdgpu-trackers",
    "enable-aa-sched-mi",
    "enable-misched",
    "misched",
    "misched-bottomup",
    "misched-cluster",
    "misched-cyclicpath",
    "misched-fusion",
    "misched-limit",
    "misched-prera-direction",
    "misched-regpressure",
    "misched-topdown",
)

_FLAG = re.compile(r"--?(?P<name>[\w-]+)(?:=(?P<value>[\w,+-]{1,60}))?", re.ASCII)
_LEVEL = re.compile(r"O[0-3]?")
_STEERS_CODE_GENERATION = re.compile(
    r"O[0-3]?|amdgpu-(?!module-splitting|print|dump)[\w-]+|amdhsa-code-object-version"
    r"|(enable|disable|misched|greedy|stress|join|unroll|inline|structurizecfg|combiner|tail-dup)-[\w-]+"
    r"|[\w-]+-(threshold|limit)|global-isel(-abort)?|new-reg-bank-select|fast-isel|((sgpr|vgpr|wwm)-)?regalloc"
    r"|fp-contract|denormal-fp-math(-f32)?|(function|data)-sections|(relocation|code)-model|frame-pointer"
    r"|early-live-intervals|schedmodel|sink-insts-to-avoid-spills|post-RA-scheduler|split-spill-mode"
)
# These choose the target, which is read apart; or which passes run, and what is printed or checked on the way.
_LEAVES_THE_CODE = re.compile(
    r"m(cpu|triple|arch|attr)|o|x|filetype|run-pass|passes|(start|stop)-(before|after)|stats|asm-verbose"
    r"|(debug|print|verify|pass-remarks|show|amdgpu-print|amdgpu-dump|amdgpu-verify|mir)(-[\w-]+)?|simplify-mir"
)


def is_scheduler_flag(flag: str) -> bool:
    found = _FLAG.fullmatch(flag)
    return found is not None and found["name"] in SCHEDULER_FLAGS


def is_harmless_flag(flag: str) -> bool:
    found = _FLAG.fullmatch(flag)
    if found is None or _LEAVES_THE_CODE.fullmatch(found["name"]):
        return False
    return found["name"] in SCHEDULER_FLAGS or bool(_STEERS_CODE_GENERATION.fullmatch(found["name"]))


def unpassed_flags(flags: Iterable[str]) -> list[str]:
    """Those of a RUN line that may change the code, and that are not known to be harmless."""
    return [flag for flag in flags if not is_harmless_flag(flag) and not _LEAVES_THE_CODE.fullmatch(flag_name(flag))]


def check_llc_flags(flags: Iterable[str]) -> None:
    for flag in flags:
        if not is_harmless_flag(flag):
            hint = suggest(flag_name(flag), SCHEDULER_FLAGS) or " The Docs page lists those."
            message = f"A server passes only flags that steer code generation, and {flag[:60]} is not one.{hint}"
            raise InputError(message, "invalid-option")


def flag_name(flag: str) -> str:
    """That of each optimization level is O."""
    name = flag.lstrip("-").partition("=")[0]
    return "O" if _LEVEL.fullmatch(name) else name


def merge_flags(flags: Iterable[str]) -> tuple[str, ...]:
    """Of two with one name, the later stays."""
    return tuple({flag_name(flag): flag for flag in flags}.values())
