"""The line below the verdict: what holds occupancy where it is."""

from rematviz_engine.explain.phrases import BANK_NAMES, listed, plural, region_phrase
from rematviz_engine.explain.text import Text, join, line, region, say
from rematviz_engine.record.schema import Figures, Limiter, Obstacle

CAP_NAMES = {
    "lds": "LDS",
    "work-group-size": "the work-group size",
    "waves-per-eu": "amdgpu-waves-per-eu",
    "hardware": "the hardware",
}

_OPCODES_SHOWN = 4


def explain_limit(figures: Figures) -> Text:
    limiter = figures["limiter"]
    obstacle = figures["obstacle"]
    _, excess = figures["spill_excess"]
    spills = f"The worst region is {plural(excess, 'register')} over what the function may use, so it spills."
    return join(
        [
            _limiter(limiter) if limiter else "",
            spills if excess else "",
            _obstacle(figures, obstacle) if obstacle else "",
        ]
    )


def _limiter(limiter: Limiter) -> str:
    if limiter["resource"] in CAP_NAMES:
        return f"Limited by {CAP_NAMES[limiter['resource']]}, not by registers."
    to_free = {"VGPR": limiter["vgprs_to_free"], "SGPR": limiter["sgprs_to_free"]}
    return say(
        "Limited by {bank}s in {region}, which peaks at {line}: {waves} waves need {fewer}.",
        bank=BANK_NAMES[limiter["bank"]],
        region=region(limiter["region"]),
        line=line(limiter["line"]),
        waves=limiter["next_waves"],
        fewer=listed([plural(count, f"fewer {bank}") for bank, count in to_free.items() if count]),
    )


def _obstacle(figures: Figures, obstacle: Obstacle) -> Text:
    rest = obstacle["live"] - obstacle["recomputable"]
    shares = [f"{share['opcode']} ({share['registers']})" for share in obstacle["others"]]
    return say(
        "To do better, {region} needs {allowed}; of the {live} {bank}s at its peak, {recomputable} can be recomputed, "
        "at the price of keeping their inputs alive{remainder}.",
        region=region_phrase(figures["regions"][obstacle["region"]]),
        allowed=obstacle["allowed"],
        live=obstacle["live"],
        bank=BANK_NAMES[obstacle["bank"]],
        recomputable=obstacle["recomputable"],
        remainder=f"; the other {rest} come from {listed(shares, most=_OPCODES_SHOWN)}" if rest else "",
    )
