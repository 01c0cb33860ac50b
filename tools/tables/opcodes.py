"""Regenerate one LLVM's table of opcodes from its library, as a file: no header or symbol is
needed.

    python -m tools.tables.opcodes NAME LIBRARY

NAME is a `Release`'s `opcode_table`. docs/architecture.md says which library each is from. x86-64
builds only.
"""

import argparse
import re
import struct
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

from tools.tables.generate import write_by_name

FLAG_BITS = {
    "call": 7,
    "barrier": 8,
    "terminator": 9,
    "load": 19,
    "store": 20,
    "fp-exception": 21,
    "not-duplicable": 23,
    "side-effects": 24,
    "rematerializable": 29,
    "convergent": 36,
}
TARGET_FLAG_BITS = {
    "salu": 0,
    "valu": 1,
    "sop2": 3,
    "vop1": 7,
    "vop2": 8,
    "vop3": 10,
    "sdwa": 14,
    "smrd": 19,
}

# `MCInstrDesc`, whose opcode grew from 16 bits to 32 in LLVM 23.
_LAYOUTS = (struct.Struct("<H6xBB6xQQ"), struct.Struct("<I6xBB4xQQ"))
_FEWEST_OPCODES = 40_000  # AMDGPU has more than any other target.
_NAME_TABLE = re.compile(rb"(?<![\w\0])[\w\0]{500000,}")
_OPCODES_1_TO_3 = (b"INLINEASM", b"INLINEASM_BR", b"CFI_INSTRUCTION")


class Descriptor(NamedTuple):
    opcode: int
    implicit_uses: int
    implicit_defs: int
    flags: int
    target_flags: int


def read_descriptors(library: bytes) -> list[Descriptor]:
    """They lie side by side, the highest opcode first."""
    for layout in _LAYOUTS:
        countdown = (re.escape(struct.pack("<H", _FEWEST_OPCODES - step)) for step in range(8))
        for found in re.finditer(rb".{30}".join(countdown), library, re.DOTALL):
            last = found.start() + _FEWEST_OPCODES * layout.size
            backwards = (
                Descriptor(*layout.unpack_from(library, at)) for at in range(last, 0, -layout.size)
            )
            in_sequence = takewhile(lambda pair: pair[0] == pair[1].opcode, enumerate(backwards))
            descriptors = [descriptor for _, descriptor in in_sequence]
            if len(descriptors) > _FEWEST_OPCODES and _has_plausible_layout(layout, library, last):
                return descriptors
    raise SystemExit("The library has no AMDGPU instruction descriptors.")


def _has_plausible_layout(layout: struct.Struct, library: bytes, first: int) -> bool:
    """PHI has one operand, and that count follows the opcode."""
    operands_at = struct.calcsize(layout.format[:2])
    return library[first + operands_at] == 1


def read_names(library: bytes) -> Iterator[str]:
    """By opcode. One table has the text, and another each name's offset in it."""
    text = next(found for found in _NAME_TABLE.finditer(library) if b"V_MOV_B32_e32\0" in found[0])
    first, second, third = (library.index(name + b"\0", text.start()) for name in _OPCODES_1_TO_3)
    words = memoryview(library)[: len(library) // 4 * 4].cast("I")
    triples = enumerate(zip(words, words[1:], words[2:], strict=False))
    at = next(
        at for at, (a, b, c) in triples if b - a == second - first and c - b == third - second
    )
    for word in count(at - 1):
        start = first - words[at] + words[word]
        yield library[start : library.index(b"\0", start)].decode()


def opcode_table(library: bytes) -> dict[str, str]:
    """For each opcode, "implicit uses, implicit defs, traits..."."""
    table = {}
    for descriptor, name in zip(read_descriptors(library), read_names(library), strict=False):
        traits = [trait for trait, bit in FLAG_BITS.items() if descriptor.flags >> bit & 1]
        traits += [
            trait for trait, bit in TARGET_FLAG_BITS.items() if descriptor.target_flags >> bit & 1
        ]
        table[name] = " ".join(
            [str(descriptor.implicit_uses), str(descriptor.implicit_defs), *traits]
        )
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("library", type=Path)
    arguments = parser.parse_args()
    write_by_name(arguments.name, opcode_table(arguments.library.read_bytes()))


if __name__ == "__main__":
    main()
