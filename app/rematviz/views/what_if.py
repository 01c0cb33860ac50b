"""The re-runs that a register's page offers, each as the fields of its form."""

from dataclasses import dataclass
from typing import NamedTuple

from rematviz.store.function import StoredFunction
from rematviz.views.register import RegisterView
from rematviz_engine.explain.rejections import nature_of_rule
from rematviz_engine.policy_table import NEWEST, POLICIES
from rematviz_engine.remat import events
from rematviz_engine.remat.fates import Fate


class Rerun(NamedTuple):
    label: str
    changes: dict[str, str]


@dataclass(frozen=True, slots=True)
class WhatIf:
    nature: str  # of the rule that failed
    lifts: list[Rerun]  # with the switch that lifts it
    is_movable: bool
    overrides: list[Rerun]


def build_what_if(function: StoredFunction, view: RegisterView) -> WhatIf:
    event = function.step(view.step) if view.reason and view.step else None
    switch = view.switch
    return WhatIf(
        nature=nature_of_rule(event, switch) if isinstance(event, events.Rejected) else "",
        lifts=_lifts(function.summary.policy, switch) if event and switch else [],
        is_movable=view.fate not in (Fate.COPY, Fate.UNDEFINED),
        overrides=_overrides(function, view),
    )


def _lifts(policy: str, switch: str) -> list[Rerun]:
    changes = {"enable": switch}
    under = ""
    if switch not in POLICIES[policy].takes:
        changes["policy"] = NEWEST.name
        under = f" under {NEWEST.name}"
    return [
        Rerun(f"Try {switch}{under} ›", changes),
        Rerun("Compare the two ›", changes | {"then": "compare"}),
    ]


def _overrides(function: StoredFunction, view: RegisterView) -> list[Rerun]:
    header = function.analysis.header
    options = header.options
    bare = view.register.lstrip("%")
    name = f"{bare}@{function.summary.key}" if len(header.functions) > 1 else bare
    reruns = []
    if {bare, name}.isdisjoint(options.force) and view.use_count:
        reruns.append(Rerun("Force its move", {"force": name, "undo": bare}))
    if {bare, name}.isdisjoint(options.forbid):
        reruns.append(Rerun("Forbid its move", {"forbid": name, "undo": bare}))
    return reruns
