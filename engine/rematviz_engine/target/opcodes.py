"""What LLVM says of each opcode (its `MCInstrDesc`)."""

from dataclasses import dataclass
from functools import cache

from rematviz_engine.target.generated import load_table
from rematviz_engine.target.releases import RELEASES, Release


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
