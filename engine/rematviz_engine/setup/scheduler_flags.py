"""The flags of llc that steer the scheduler and can do nothing else, so that anyone may pass them."""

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

_FLAG = re.compile(r"--?(?P<name>[a-z-]+)(?:=(?P<value>[\w-]{1,40}))?", re.ASCII)


def is_scheduler_flag(flag: str) -> bool:
    found = _FLAG.fullmatch(flag)
    return found is not None and found["name"] in SCHEDULER_FLAGS


def check_scheduler_flags(flags: Iterable[str]) -> None:
    for flag in flags:
        if not is_scheduler_flag(flag):
            hint = suggest(flag_name(flag), SCHEDULER_FLAGS) or " The Docs page lists those."
            message = f"A server passes only scheduler flags to llc, and {flag[:60]} is not one.{hint}"
            raise InputError(message, "invalid-option")


def flag_name(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def merge_flags(flags: Iterable[str]) -> tuple[str, ...]:
    """Of two with one name, the later stays."""
    return tuple({flag_name(flag): flag for flag in flags}.values())
