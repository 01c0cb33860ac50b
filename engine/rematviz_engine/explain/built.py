"""What the compiler built, as the first sentences of a verdict."""

from rematviz_engine.assess.built import resident_waves
from rematviz_engine.assess.result import FunctionResult
from rematviz_engine.explain.phrases import CAP_NAMES, listed, next_wave_phrase, plural, waves_phrase
from rematviz_engine.explain.text import join
from rematviz_engine.record.schema import Built

_LONGEST_NAME = 40


def headline(result: FunctionResult, built: Built) -> str:
    name = _name(result, built)
    compiler = built["compiler"]
    by = f", as built by {compiler}" if "(" in compiler else f" ({compiler})"
    figures = f"{_registers(built)} and {_scratch(built)}{by}"
    if result.is_finished_plan:
        name = f"With this plan, {name.replace('The ', 'the ', 1)}"
    if built["occupancy"] is None:
        return f"{name} comes out with {figures}. It is not compiled as a kernel, so it has no occupancy."
    is_a_bound = result.decision.shown.given.settings.dynamic_lds_bytes is None and built["occupancy"] > 1
    runs = f"{name} runs at {'up to ' if is_a_bound else ''}{waves_phrase(built['occupancy'])} with {figures}."
    if callees := result.uncounted.undefined_callees:
        return f"{runs} That rests on a guess at {listed(callees, most=2)}, which the input does not define."
    return str(join([runs, _spills(built), _limit(built), whole_work_groups_sentence(built)]))


def whole_work_groups_sentence(built: Built) -> str:
    """Nothing where LLVM's count of waves cannot mislead."""
    step = built.get("waves_per_work_group")
    resident = resident_waves(built)
    is_capped = built["limit"] and built["limit"]["next_waves"] is None
    if not step or (is_capped and resident == built["occupancy"]):
        return ""
    together = f"A work-group takes {step} waves of each EU at once"
    if resident < (built["occupancy"] or 0):
        return f"{together}, so only {resident} of those {built['occupancy']} can be resident."
    return f"{together}, so only multiples of {step} gain anything."


def figures_phrase(built: Built) -> str:
    waves = f", for {waves_phrase(built['occupancy'])}" if built["occupancy"] else ""
    return f"{_registers(built)} and {_scratch(built)}{waves}"


def _name(result: FunctionResult, built: Built) -> str:
    name = result.sources.name or result.decision.shown.program.function.name
    if len(name) <= _LONGEST_NAME and name.isprintable():
        return name
    return "The kernel" if built["occupancy"] else "The function"


def _registers(built: Built) -> str:
    counts = [plural(built["vgprs"], "VGPR")]
    if built["agprs"]:
        counts.append(plural(built["agprs"], "AGPR"))
    if built["limit"] and built["limit"]["sgprs_to_free"]:
        counts.append(plural(built["sgprs"], "SGPR"))
    return ", ".join(counts)


def _scratch(built: Built) -> str:
    if built["has_dynamic_stack"]:
        return "a stack in scratch whose size is known only at run time"
    return f"{plural(built['scratch_bytes'], 'byte')} of scratch" if built["scratch_bytes"] else "no scratch"


def spilled_phrase(built: Built) -> str:
    """Nothing if the assembly reports none."""
    counts = {"VGPR": built["vgpr_spills"], "SGPR": built["sgpr_spills"]}
    return listed([plural(count, bank) for bank, count in counts.items() if count])


def _spills(built: Built) -> str:
    spilled = spilled_phrase(built)
    if not spilled:
        return ""
    return f"It spills {spilled}." if built["scratch_bytes"] else f"It spills {spilled}, into other registers."


def _limit(built: Built) -> str:
    limit = built["limit"]
    if limit is None:
        return ""
    if limit["resource"] == "hardware":
        return "The hardware allows no more waves."
    to_free = {
        "vector register" if built["agprs"] else "VGPR": limit["vgprs_to_free"],
        "SGPR": limit["sgprs_to_free"],
    }
    if limit["resource"] in CAP_NAMES:
        also = ", and by its registers too" if any(to_free.values()) else ""
        return f"More waves are ruled out by {CAP_NAMES[limit['resource']]}{also}."
    if built["vgpr_spills"]:  # Its count is then what it was allowed, not what it needs.
        return ""
    fewer = listed([plural(count, f"fewer {unit}") for unit, count in to_free.items() if count])
    return f"{next_wave_phrase(built['occupancy'] or 0, limit['next_waves'] or 0, fewer)}."
