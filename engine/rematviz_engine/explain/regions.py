"""One region, as a sentence."""

from collections import Counter
from collections.abc import Sequence

from rematviz_engine.explain.phrases import BANK_NAMES, agreeing, listed, plural, region_phrase, waves_phrase
from rematviz_engine.explain.source_lines import lines_phrase, loop_phrase
from rematviz_engine.explain.text import say
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.record.amounts import excess_in_bank
from rematviz_engine.record.schema import BankKey, Figures, RegionInfo, Source

_LINES_NAMED = 4


def region_message(figures: Figures, region: RegionInfo, bank: BankKey) -> str:
    before = region["before"][bank]
    after = region["after"][bank]
    seen = region["seen"][bank]
    counted = f" (LLVM counts {seen})" if seen != before else ""
    then = f", and at {after} after the stage" if after != before else ""
    excess = excess_in_bank(figures, region["after"], bank)
    over = f", {excess} over the goal" if excess else ""
    waves = waves_phrase(region["waves_after"])
    return f"{region_phrase(region)} peaks at {plural(before, BANK_NAMES[bank])}{counted}{then}: {waves}{over}."


def held_across_loop_sentence(sources: Sequence[Source], bank: BankKey, loop: SourceLine | None, own_file: str) -> str:
    """About the registers live at one instruction. Nothing if none with a line is held across a loop."""
    held = Counter[SourceLine]()
    for source in sources:
        if source["file"] and source["line"] and source["held_across_loop"]:
            held[SourceLine(source["file"], source["line"])] += source["held_across_loop"]
    if not held:
        return ""
    total = sum(source["held_across_loop"] for source in sources)
    largest = held.most_common(_LINES_NAMED)
    shares = [say("{count} for {line}", count=count, line=lines_phrase([line], own_file)) for line, count in largest]
    rest = total - sum(count for _, count in largest)
    return say(
        "{total} of these {all} {bank}s {are} computed before {loop} and held across it: {shares}.",
        total=total,
        all=sum(source["count"] for source in sources),
        bank=BANK_NAMES[bank],
        are=agreeing(total, "is", "are"),
        loop=loop_phrase(loop, own_file),
        shares=listed([*shares, f"{rest} for other lines"] if rest else shares),
    )
