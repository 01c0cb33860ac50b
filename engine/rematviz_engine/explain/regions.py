"""One region, as a sentence."""

from rematviz_engine.explain.phrases import BANK_NAMES, plural, region_phrase, waves_phrase
from rematviz_engine.record.amounts import excess_in_bank
from rematviz_engine.record.schema import BankKey, Figures, RegionInfo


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
