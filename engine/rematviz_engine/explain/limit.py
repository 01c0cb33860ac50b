"""The line below the verdict: what holds occupancy where it is."""

from rematviz_engine.assess.peak import Peak
from rematviz_engine.assess.result import FunctionResult
from rematviz_engine.explain.phrases import (
    BANK_NAMES,
    CAP_NAMES,
    bank_name,
    listed,
    next_wave_phrase,
    plural,
    region_phrase,
)
from rematviz_engine.explain.source_lines import place
from rematviz_engine.explain.text import Text, join, line, region, say
from rematviz_engine.record.schema import Figures, Limiter, Obstacle

_OPCODES_SHOWN = 4


def explain_limit(result: FunctionResult) -> Text:
    """With a build, the verdict has the true limit, and this says only where the pressure peaks."""
    figures = result.figures
    obstacle = _obstacle(figures, figures.obstacle) if figures.obstacle else ""
    if result.peak is None or figures.limiter is None:
        return Text(obstacle)
    if result.built:
        return join([_peak(result.peak), obstacle])
    _, excess = figures.spill_excess
    over = f"The worst region is {plural(excess, 'register')} over what the function may use, so it may spill."
    return join([_limiter(figures, figures.limiter, result.peak), over if excess else "", obstacle])


def _peak(peak: Peak) -> Text:
    return say(
        "Before allocation, the pressure peaks at {count} in {region}{at}.",
        count=plural(peak.count, bank_name(peak.bank)),
        region=region(peak.region),
        at=say(", near {place}", place=place(peak.at)) if peak.at else "",
    )


def _limiter(figures: Figures, limiter: Limiter, peak: Peak) -> str:
    if limiter.resource == "hardware":
        return "This pressure allows all the waves that the hardware has room for; the allocator may need more."
    if limiter.resource in CAP_NAMES:
        return f"Limited by {CAP_NAMES[limiter.resource]}: this pressure alone would allow as many waves or more."
    to_free = {"VGPR": limiter.vgprs_to_free, "SGPR": limiter.sgprs_to_free}
    fewer = listed([plural(count, f"fewer {bank}") for bank, count in to_free.items() if count])
    return say(
        "{limited} by {bank}s in {region}, which peaks {line}: {need}.",
        limited="Now limited" if figures.moved else "Limited",
        bank=BANK_NAMES[limiter.bank],
        region=region(limiter.region),
        line=_place_of_peak(limiter, peak),
        need=next_wave_phrase(figures.occupancy.after or 0, limiter.next_waves or 0, fewer),
    )


def _place_of_peak(limiter: Limiter, peak: Peak) -> Text:
    if peak.at and peak.region == limiter.region:
        return join(["near", place(peak.at)])
    return join(["at", line(limiter.line)])


def _obstacle(figures: Figures, obstacle: Obstacle) -> Text:
    rest = obstacle.live - obstacle.recomputable
    shares = [f"{share.opcode} ({share.registers})" for share in obstacle.others]
    some = f"{obstacle.recomputable} can be recomputed, at the price of keeping their inputs alive"
    others = f"the other {rest}" if obstacle.recomputable else "they"
    return say(
        "To do better, {region} needs {allowed}; of the {live} {bank}s at its peak, {recomputable}{remainder}.",
        region=region_phrase(figures.regions[obstacle.region], obstacle.bank),
        allowed=obstacle.allowed,
        live=obstacle.live,
        bank=BANK_NAMES[obstacle.bank],
        recomputable=some if obstacle.recomputable else "none can safely be recomputed",
        remainder=f"; {others} come from {listed(shares, most=_OPCODES_SHOWN)}" if rest else "",
    )
