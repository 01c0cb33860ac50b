"""Small phrases that many sentences share."""

from collections.abc import Sequence

from rematviz_engine.explain.text import Text, join, region, register, say
from rematviz_engine.record.amounts import Unit
from rematviz_engine.record.schema import BANK_KEYS, BankKey, RegionInfo
from rematviz_engine.target.banks import Bank

BANK_NAMES: dict[BankKey, str] = {"sgpr": "SGPR", "arch_vgpr": "VGPR", "agpr": "AGPR"}
UNIT_NAMES = {
    Unit.SGPRS: "SGPRs",
    Unit.VGPRS: "VGPRs",
    Unit.AGPRS: "AGPRs",
    Unit.VGPRS_AND_AGPRS: "VGPRs and AGPRs",
}
UNIT_BANKS: dict[Unit, BankKey] = {
    Unit.SGPRS: "sgpr",
    Unit.VGPRS: "arch_vgpr",
    Unit.AGPRS: "agpr",
    Unit.VGPRS_AND_AGPRS: "arch_vgpr",
}
CAP_NAMES = {
    "lds": "LDS",
    "work-group-size": "the work-group size",
    "waves-per-eu": "amdgpu-waves-per-eu",
    "hardware": "the hardware",
}

_LISTED = 6


def bank_name(bank: Bank) -> str:
    return BANK_NAMES[BANK_KEYS[bank]]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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


def region_list(indexes: Sequence[int], total: int | None = None, bank: BankKey | None = None) -> Text:
    return listed([region(index, bank) for index in indexes[:_LISTED]], total or len(indexes))


def region_phrase(info: RegionInfo, bank: BankKey | None = None) -> Text:
    loop = ", in a loop" if info.loop_depth else ""
    return say("{region} (bb.{block}{loop})", region=region(info.index, bank), block=info.block, loop=loop)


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
