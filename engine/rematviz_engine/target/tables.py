"""The tables that `tools/tables` dumped from LLVM."""

import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from rematviz_engine.target.processors import RELEASES, Release


def load_table(name: str) -> Any:
    packed = (files(__package__) / "data" / f"{name}.json.gz").read_bytes()
    return json.loads(gzip.decompress(packed))


# The subtarget features that any LLVM of ours knows.


@cache
def known_features() -> frozenset[str]:
    return frozenset(load_table("subtargets")["features"])


def is_on(name: str, features: Sequence[str], default: bool = False) -> bool:
    """The last mention wins."""
    for feature in reversed(features):
        if feature[1:] == name:
            return feature.startswith("+")
    return default


# What LLVM says of each opcode (its `MCInstrDesc`).


@dataclass(frozen=True, slots=True)
class Opcode:
    implicit_uses: int
    implicit_defs: int
    traits: frozenset[str]


def opcodes(release: Release) -> dict[str, Opcode]:
    return _read_opcodes(release.opcode_table)


@cache
def _read_opcodes(table_name: str) -> dict[str, Opcode]:
    table: dict[str, Opcode] = {}
    for description, names in load_table(table_name).items():
        uses, defs, *traits = description.split()
        opcode = Opcode(int(uses), int(defs), frozenset(traits))
        table.update(dict.fromkeys(names.split(), opcode))
    return table


def opcode_traits(name: str) -> frozenset[str]:
    """What the newest LLVM that has the opcode says of it; nothing for an unknown one."""
    for release in RELEASES:
        if opcode := opcodes(release).get(name):
            return opcode.traits
    return frozenset()
