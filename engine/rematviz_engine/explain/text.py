"""Text that knows which of its words name a register, a region, a step or a line.

The small phrases that many sentences share are here too.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from string import Formatter

from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.record import schema
from rematviz_engine.record.schema import BANK_KEYS, BankKey, Reference, ReferenceKind, RegionInfo
from rematviz_engine.target.registers import Bank


class Text(str):
    """`+` and f-strings give a plain `str`, so compose with `say` and `join`."""

    references: Sequence[Reference]

    def __new__(cls, words: str, references: Sequence[Reference] = ()) -> "Text":
        text = super().__new__(cls, words)
        text.references = references
        return text


def references_of(text: str) -> Sequence[Reference]:
    return text.references if isinstance(text, Text) else ()


def join(pieces: Iterable[str], separator: str = " ") -> Text:
    """Empty pieces are left out."""
    kept = list(filter(None, pieces))
    references: list[Reference] = []
    offset = 0
    for piece in kept:
        for reference in references_of(piece):
            references.append(reference.shifted(offset))
        offset += len(piece) + len(separator)
    return Text(separator.join(kept), references)


def uncapitalized(sentence: str) -> Text:
    """For one that starts with an ordinary word."""
    return Text(sentence[:1].lower() + sentence[1:], references_of(sentence))


def say(template: str, /, *unnamed: object, **fields: object) -> Text:
    """As `str.format`. The template must be ours, never a user's text."""
    in_order = iter(unnamed)
    pieces = []
    for words, name, spec in _parsed(template):
        pieces.append(words)
        if name is not None:
            value = fields[name] if name else next(in_order)
            pieces.append(value if isinstance(value, str) else format(value, spec))
    return join(pieces, "")


@cache
def _parsed(template: str) -> list[tuple[str, str | None, str]]:
    return [(words, name, spec or "") for words, name, spec, _ in Formatter().parse(template)]


def _naming(words: str, kind: ReferenceKind, target: object, bank: BankKey | None = None) -> Text:
    return Text(words, [Reference(0, len(words), kind, str(target), bank)])


def register(name: str) -> Text:
    """With or without its `%`."""
    bare = name.removeprefix("%")
    return _naming(f"%{bare}", "register", bare)


def region(index: int, bank: BankKey | None = None) -> Text:
    """`bank` is the one that the sentence is about."""
    return _naming(f"R{index}", "region", index, bank)


def step(index: int) -> Text:
    return _naming(f"step {index:,}", "step", index)


def line(number: int, word: str = "line") -> Text:
    """Of the upload."""
    return _naming(f"{word} {number}", "line", number)


BANK_NAMES: dict[BankKey, str] = {"sgpr": "SGPR", "arch_vgpr": "VGPR", "agpr": "AGPR"}
CAP_NAMES = {
    "lds": "LDS",
    "work-group-size": "the work-group size",
    "waves-per-eu": "amdgpu-waves-per-eu",
    "hardware": "the hardware",
}

_LISTED = 6


def bank_name(bank: Bank) -> str:
    return BANK_NAMES[BANK_KEYS[bank]]


def amount_phrase(amount: schema.Amount) -> str:
    unit = "VGPRs and AGPRs" if amount.is_unified else f"{BANK_NAMES[amount.bank]}s"
    return f"{amount.used} {unit}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def counts_phrase(counts: Mapping[str, int | None]) -> Text:
    """Such as "2 VGPRs and 1 SGPR". A noun without a count is left out."""
    return listed([plural(count, noun) for noun, count in counts.items() if count])


def agreeing(count: int, one: str, several: str) -> str:
    """The form of a word that goes with a count."""
    return one if count == 1 else several


def waves_phrase(count: int | None) -> str:
    return f"{plural(count or 0, 'wave')}/EU"


def listed(items: Sequence[str], total: int | None = None, most: int = _LISTED) -> Text:
    """`total` is for items that were cut short already."""
    shown = list(items[:most])
    more = (total or len(items)) - len(shown)
    if more > 0:
        shown.append(f"{more:,} more")
    return join([join(shown[:-1], ", "), *shown[-1:]], " and ")


def register_list(names: Sequence[str], total: int | None = None, most: int = _LISTED) -> Text:
    return listed([register(name) for name in names[:most]], total or len(names), most)


def region_list(
    indexes: Sequence[int], total: int | None = None, bank: BankKey | None = None
) -> Text:
    return listed([region(index, bank) for index in indexes[:_LISTED]], total or len(indexes))


def region_phrase(info: RegionInfo, bank: BankKey | None = None) -> Text:
    loop = ", in a loop" if info.loop_depth else ""
    return join([region(info.index, bank), f"(bb.{info.block}{loop})"])


def next_wave_phrase(waves: int, reached: int, fewer: str) -> str:
    """Registers come in granules, so what one more wave needs can give several."""
    bonus = f", which would give {reached}" if reached > waves + 1 else ""
    return f"{waves + 1} waves need {fewer}{bonus}"


def aim_phrase(goal: int | None, allowed: int) -> str:
    if not goal:
        return f"the function may use {allowed}"
    return f"{plural(goal, 'wave')} {agreeing(goal, 'allows', 'allow')} {allowed}"


def shortened(text: str, most: int = 80) -> str:
    """A cut must not read as the end."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def place(line: SourceLine, words: str = "") -> Text:
    """A line of the author's source."""
    target = f"{line.file}:{line.line}"
    return _naming(words or target, "source", target)


def lines_phrase(lines: Sequence[SourceLine], own_file: str, more: int = 0) -> Text:
    """Such as "lines 29 and 50". If one is of another file, each is named with its file."""
    ordered = sorted(lines, key=lambda line: (line.file != own_file, line))
    total = len(ordered) + more
    if any(line.file != own_file for line in ordered):
        return listed(list(map(place, ordered)), total)
    numbers = [place(line, str(line.line)) for line in ordered]
    return join([agreeing(total, "line", "lines"), listed(numbers, total)])


def loop_phrase(start: SourceLine | None, own_file: str) -> Text:
    return join(["the loop at", lines_phrase([start], own_file)]) if start else Text("the loop")


def guess(advice: str) -> str:
    """Advice that no compile has confirmed says so."""
    return advice and f"A guess: {advice}"
