"""Sentences about the machine passes."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from rematviz_engine.explain.text import bank_name, join, lines_phrase, listed, plural
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.record.passes import Pass
from rematviz_engine.target.registers import Bank

NEEDS_A_COMPILE = "The passes need source or IR, and a compile of it that explains this build."

_NAMED = 2
_SMALL_RISE = 0.05  # of the peak


def peak_after(entry: Pass, bank: Bank) -> int:
    return (entry.sgprs, entry.vgprs, entry.agprs)[bank]


def rises(passes: Sequence[Pass], bank: Bank) -> list[int]:
    """For each pass. The first has nothing before it."""
    return [0, *(peak_after(b, bank) - peak_after(a, bank) for a, b in pairwise(passes))]


def largest_rise(passes: Sequence[Pass], bank: Bank) -> int:
    """Its place. It is 0 if no pass raises the peak."""
    each = rises(passes, bank)
    return each.index(max(each))


def passes_message(passes: Sequence[Pass], bank: Bank, own_file: str) -> str:
    place = largest_rise(passes, bank)
    first = plural(peak_after(passes[0], bank), bank_name(bank))
    at_once = f"The peak is {first} as soon as instructions are selected"
    if not place:
        return f"{at_once}, and no pass raises it."
    before, after = (peak_after(each, bank) for each in passes[place - 1 : place + 1])
    if after - before < _SMALL_RISE * after:
        return f"{at_once}, and no pass adds more than {after - before}."
    rise = f"from {before} to {plural(after, bank_name(bank))}"
    opening = f"The largest rise is in {passes[place].label}, which takes the peak {rise}."
    return str(join([opening, stretched_sentence(passes[place], bank, own_file)]))


def stretched_sentence(entry: Pass, bank: Bank, own_file: str) -> str:
    if not entry.stretched:
        return ""
    opcodes = Counter[str]()
    for each in entry.stretched:
        opcodes[each.opcode] += each.count
    named = dict(opcodes.most_common(_NAMED))
    groups = [each for each in entry.stretched if each.opcode in named]
    lines = [SourceLine(each.file, each.line) for each in groups if each.file and each.line]
    lines = list(dict.fromkeys(lines))
    where = f" for {lines_phrase(lines[:_NAMED], own_file, len(lines[_NAMED:]))}" if lines else ""
    count = plural(sum(named.values()), bank_name(bank))
    return f"It stretches {count} made by {listed(list(named))}{where} over the peak."
