"""What a fix is made of. A knob is one thing that the user does, and a change is several at once."""

import difflib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import NamedTuple

from msgspec import Struct

TritonValue = int | str
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


class Edit(NamedTuple):
    """The input's characters from `start` up to `end` give way to `text`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Knob:
    slot: str  # Two knobs of one slot exclude each other.
    phrase: str  # what to do, as the start of a sentence in lower case
    flags: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    triton_option: tuple[str, TritonValue] | None = None
    # The kernels of the one definition that its edits lie in. There are none if others may change.
    kernels: frozenset[str] = frozenset()
    attribute: tuple[str, str] | None = None  # that those kernels get
    assumes: str | None = None  # a clause that starts with an ordinary word
    unrolls: bool = False  # It may change how many trips a loop makes.


class Change(Struct, frozen=True):
    knobs: frozenset[Knob] = frozenset()

    @staticmethod
    def of(*knobs: Knob) -> "Change":
        return Change(frozenset(knobs))

    def __or__(self, other: "Change") -> "Change":
        return Change(self.knobs | other.knobs)

    @property
    def in_order(self) -> list[Knob]:
        """Edits as they stand in the file, and then the rest."""
        return sorted(self.knobs, key=lambda knob: (not knob.edits, knob.edits, knob.slot))

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(flag for knob in self.in_order for flag in knob.flags)

    @property
    def edits(self) -> list[Edit]:
        return sorted({edit for knob in self.knobs for edit in knob.edits})

    @property
    def triton_options(self) -> dict[str, TritonValue]:
        return dict(knob.triton_option for knob in self.in_order if knob.triton_option)

    @property
    def assumes(self) -> str | None:
        facts = [knob.assumes for knob in self.in_order if knob.assumes]
        sentence = "; and ".join(facts)
        return f"{sentence[0].upper()}{sentence[1:]}." if facts else None

    @property
    def is_consistent(self) -> bool:
        if any(first.slot == second.slot for first, second in combinations(self.knobs, 2)):
            return False
        return all(first.end <= second.start for first, second in pairwise(self.edits))

    def attributes_of(self, kernel: str) -> Mapping[str, str]:
        own = (knob for knob in self.knobs if kernel in knob.kernels)
        return dict(knob.attribute for knob in own if knob.attribute)

    def applied_to(self, text: str) -> str:
        pieces = []
        done = 0
        for edit in self.edits:
            pieces += [text[done : edit.start], edit.text]
            done = edit.end
        return "".join([*pieces, text[done:]])


def unified_diff(name: str, old: str, new: str, saved: bytes | None = None) -> bytes:
    """`saved` is the file that `old` was read from. Its line ends and its encoding are kept."""
    old_lines, new_lines = (text.encode().splitlines(keepends=True) for text in (old, new))
    before = saved.splitlines(keepends=True) if saved else old_lines
    if len(before) != len(old_lines):
        before = old_lines
    line_end = b"\r\n" if before[0].endswith(b"\r\n") else b"\n"
    after: list[bytes] = []
    matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
    for kind, start, end, first, last in matcher.get_opcodes():
        changed = (line.replace(b"\n", line_end) for line in new_lines[first:last])
        after += before[start:end] if kind == "equal" else changed
    path = os.fsencode(f"{name}\t" if " " in name else name)  # The tab marks where it ends.
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, b"a/" + path, b"b/" + path)
    return b"".join(line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines)
