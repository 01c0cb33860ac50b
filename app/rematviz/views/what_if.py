"""The re-runs that a register's page offers, each as the fields of its form."""

from dataclasses import dataclass
from typing import NamedTuple

from rematviz.views.function import StoredFunction
from rematviz.views.register import RegisterView
from rematviz_engine.facade.catalog import DEFAULT_POLICY, POLICIES, reasons
from rematviz_engine.facade.records import Fate


class Rerun(NamedTuple):
    label: str
    changes: dict[str, str]


@dataclass(frozen=True, slots=True)
class WhatIf:
    lifts: list[Rerun]  # with the switch that lifts the failed rule
    failed_for_safety: bool
    is_movable: bool
    overrides: list[Rerun]


def build_what_if(function: StoredFunction, view: RegisterView) -> WhatIf:
    reason = view["reason"]
    switch = view["switch"]
    return WhatIf(
        lifts=_lifts(function.summary["policy"], switch) if reason and switch else [],
        failed_for_safety=bool(reason and reasons()[reason].keeps_code_correct),
        is_movable=view["fate"] not in (Fate.COPY, Fate.UNDEFINED),
        overrides=_overrides(function, view),
    )


def _lifts(policy: str, switch: str) -> list[Rerun]:
    changes = {"enable": switch}
    if switch not in POLICIES[policy].takes:
        changes["policy"] = DEFAULT_POLICY
    return [
        Rerun(f"Try {switch} ›", changes),
        Rerun("Compare the two ›", changes | {"then": "compare"}),
    ]


def _overrides(function: StoredFunction, view: RegisterView) -> list[Rerun]:
    header = function.analysis.header
    options = header["options"]
    name = view["register"].lstrip("%")
    scope = {"function": function.summary["name"]} if len(header["functions"]) > 1 else {}
    reruns = []
    if name not in options["force"] and view["use_count"]:
        reruns.append(Rerun("Force its move", scope | {"force": name}))
    if name not in options["forbid"]:
        reruns.append(Rerun("Forbid its move", scope | {"forbid": name}))
    if options["force"] or options["forbid"] or options["goal"]:
        reruns.append(Rerun("Undo all what-ifs", {"reset": "force forbid goal"}))
    return reruns
