"""One region, as a sentence."""

from collections.abc import Sequence

from rematviz_engine.explain.phrases import BANK_NAMES, CAP_NAMES, plural, region_phrase, waves_phrase
from rematviz_engine.record.amounts import excess_in_bank
from rematviz_engine.record.schema import BankKey, Figures, OpcodeShare, RegionInfo

_OPCODES_NAMED = 6


def region_message(figures: Figures, region: RegionInfo, bank: BankKey) -> str:
    before = region.before[bank]
    after = region.after[bank]
    seen = region.seen[bank]
    counted = f" (LLVM counts {seen})" if seen != before else ""
    then = f", and at {after} after the stage" if after != before else ""
    excess = excess_in_bank(figures, region.after, bank)
    over = f", {excess} over the goal" if excess else ""
    waves = waves_phrase(region.waves_after)
    cap = figures.ceilings[-1]
    if cap.name != "hardware" and cap.waves == region.waves_after:
        waves += f", capped by {CAP_NAMES[cap.name]}"
    return f"{region_phrase(region)} peaks at {plural(before, BANK_NAMES[bank])}{counted}{then}: {waves}{over}."


def shares_phrase(shares: Sequence[OpcodeShare]) -> str:
    """The counts add up to the whole."""
    named = [f"{share.registers} from {share.opcode}" for share in shares[:_OPCODES_NAMED]]
    if others := shares[_OPCODES_NAMED:]:
        named.append(f"{sum(share.registers for share in others)} from {plural(len(others), 'other opcode')}")
    return ", ".join(named)
