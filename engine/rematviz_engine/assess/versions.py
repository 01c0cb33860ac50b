"""What each of LLVM's versions does to one function, and what lies between two of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.assess.agreement import spelled
from rematviz_engine.findings import Finding
from rematviz_engine.remat.policies.policy import Bug, Policy
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.switches import Switch

_RULES_OF_OCCUPANCY = (
    "processor_table",
    "sgpr_occupancy_from_table",
    "rounds_lds_to_granule",
    "dynamic_vgprs_span_file",
    "reads_dynamic_vgpr_field",
    "entry_has_one_vgpr_block",
)


class Rework(Enum):
    """A change between versions that is neither a switch nor a bug."""

    DESIGN = auto()
    COUNT = auto()
    FREQUENCIES = auto()
    OPCODES = auto()
    OCCUPANCY_RULES = auto()
    UNKNOWN = auto()  # No one change accounts for it.


Patch = Switch | Bug | Rework


class NetEffect(NamedTuple):
    """Two versions do the same to a function if these are equal."""

    moved: frozenset[str]
    occupancy: int
    faults: frozenset[str]

    @staticmethod
    def of(stage: StageResult) -> "NetEffect":
        faults = frozenset(found.fault.code for found in stage.faults)
        return NetEffect(frozenset(spelled(stage, stage.moved)), stage.occupancy, faults)


@dataclass(frozen=True, slots=True)
class VersionRun:
    policy: Policy
    stage: StageResult
    warnings: Sequence[Finding]
    patches: Sequence[Patch]  # to which it owes its difference from the version before; none if it has none


def without_each_patch(older: Policy, newer: Policy) -> Iterator[tuple[Patch, Policy]]:
    """Each change that can be taken out of the newer one alone, with what is then left."""
    if type(older) is type(newer):
        for switch in sorted(newer.switches - older.switches):
            yield switch, replace(newer, switches=newer.switches - {switch})
        for bug in sorted(newer.bugs ^ older.bugs, key=lambda bug: bug.value):
            yield bug, replace(newer, bugs=newer.bugs ^ {bug})
    old = older.release
    new = newer.release
    counts = replace(new, reuses_inputs=old.reuses_inputs)
    frequencies = replace(new, walks_irreducible_cycles=old.walks_irreducible_cycles)
    opcodes = replace(new, opcode_table=old.opcode_table, recomputes_with_extra_inputs=old.recomputes_with_extra_inputs)
    rules = replace(new, **{name: getattr(old, name) for name in _RULES_OF_OCCUPANCY})
    releases = {
        Rework.COUNT: counts,
        Rework.FREQUENCIES: frequencies,
        Rework.OPCODES: opcodes,
        Rework.OCCUPANCY_RULES: rules,
    }
    yield from ((rework, replace(newer, release=release)) for rework, release in releases.items() if release != new)
