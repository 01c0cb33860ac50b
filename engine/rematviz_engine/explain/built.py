"""What the compiler built, as the first sentences of a verdict."""

from dataclasses import replace

from rematviz_engine.assess.built import USUAL_SIZE, residency_of
from rematviz_engine.explain.text import (
    CAP_NAMES,
    agreeing,
    join,
    listed,
    next_wave_phrase,
    plural,
    waves_phrase,
)
from rematviz_engine.names import demangled, short_title
from rematviz_engine.options.settings import SettingName, Settings, Source
from rematviz_engine.record.schema import Built, BuiltLimit
from rematviz_engine.target.limits import WorkGroupSizes

_LONGEST_NAME = 40
_COMPILED_IN = (SettingName.WORK_GROUP_SIZE, SettingName.WAVES_PER_EU)


def headline(
    name: str,
    built: Built,
    settings: Settings,
    *,
    is_plan: bool = False,
    is_from_a_dump: bool = False,
) -> str:
    subject = _subject(name, built, settings, is_plan)
    if is_from_a_dump and not is_plan:
        size = settings.sources[SettingName.WORK_GROUP_SIZE]
        whose = "an assumed" if size.source is Source.ASSUMED else "a"
        return (
            f"A dump does not hold the figures of its own build. Rebuilt by {built.compiler} for "
            f"{whose} work-group size of {size.value}, {short_name(name, built).replace('The ', 'the ', 1)} "
            f"has {figures_phrase(built)}. {_spills(built)}"
        ).strip()
    figures = f"{_registers(built)} and {_scratch(built)}{_built_by(built, settings)}"
    if built.occupancy is None:
        no_kernel = "It is not compiled as a kernel, so its caller sets the occupancy."
        return str(join([f"{subject} comes out with {figures}.", no_kernel, _spills(built)]))
    if built.occupancy == 0:
        return str(
            join(
                [f"{subject} {why_it_cannot_launch(built)}.", f"It has {figures}.", _spills(built)]
            )
        )
    in_usual_groups = _in_usual_groups(built, settings)
    is_a_bound = (built.has_unknown_lds or in_usual_groups) and built.occupancy > 1
    runs = f"{subject} runs at {'up to ' if is_a_bound else ''}{waves_phrase(built.occupancy)} with {figures}."
    return str(
        join(
            [
                runs,
                _spills(built),
                limit_sentence(built),
                residency_sentence(built),
                in_usual_groups,
            ]
        )
    )


def verdict_alone(built: Built) -> str:
    """For a row of a scan, which has its figures beside it, and no settings."""
    if built.occupancy == 0:
        return str(join([f"It {why_it_cannot_launch(built)}.", _spills(built)]))
    is_a_bound = built.has_unknown_lds or built.occupancy_in_groups_of_256
    runs = f"It runs at {'up to ' if is_a_bound else ''}{waves_phrase(built.occupancy or 0)}."
    return str(join([runs, _spills(built), limit_sentence(built)]))


def short_name(name: str, built: Built) -> str:
    if len(name) <= _LONGEST_NAME and name.isprintable():
        return name
    return "The function" if built.occupancy is None else "The kernel"


def _subject(name: str, built: Built, settings: Settings, is_plan: bool) -> str:
    """A variant must not read as the user's own build."""
    chosen = [each.value for each in _COMPILED_IN if settings.sources[each].source is Source.CHOSEN]
    named = short_name(name, built)
    if not (is_plan or chosen):
        return named
    opening = "With this plan" if is_plan else f"Rebuilt for the chosen {listed(chosen)}"
    return f"{opening}, {named.replace('The ', 'the ', 1)}"


def _built_by(built: Built, settings: Settings) -> str:
    compiler = built.compiler
    flags = settings.sources.get(SettingName.FLAGS)
    assumed = f", assuming {flags.value}" if flags and flags.source is Source.ASSUMED else ""
    return f", as built by {compiler}{assumed}" if "(" in compiler else f" ({compiler}{assumed})"


def why_it_cannot_launch(built: Built) -> str:
    """Completes a sentence about the kernel."""
    limit = built.limit
    if limit and limit.resource == "lds":
        return f"cannot be launched: it needs {built.lds_bytes:,} bytes of LDS, more than a work-group can have"
    size = built.work_group_size
    fewer = limit and _fewer(built, limit)
    at_size = f" at its declared work-group size of {size:,}" if size else ""
    return f"cannot be launched{at_size}: " + (
        f"that takes {fewer}" if fewer else "it has too many registers"
    )


def residency_sentence(built: Built) -> str:
    """Why the compiler's own count of waves misleads. Nothing where it does not."""
    counted = built.compiler_occupancy
    resident = built.occupancy
    limit = built.limit
    step = built.waves_per_work_group
    together = f"A work-group takes {step} waves of each EU at once"
    if counted in (resident, None) or not resident:
        has_room = limit is None or limit.next_waves is not None
        return (
            f"{together}, so only multiples of {step} gain anything."
            if step and has_room and resident
            else ""
        )
    if limit and limit.resource == "lds":
        return f"The compiler counts {counted}, but {built.lds_bytes:,} bytes of LDS leave room for only {resident}."
    together = together if step else "An EU holds only whole work-groups"
    return (
        f"{together}, so only {resident} of the {counted} that the compiler counts can be resident."
    )


def _in_usual_groups(built: Built, settings: Settings) -> str:
    """Without a declared size, the figure is that of the best one. Nothing where the size matters little."""
    residency = residency_of(settings, built.lds_bytes)
    smallest, largest = residency.sizes
    if smallest == largest:
        return ""

    largest_alone = replace(residency, sizes=WorkGroupSizes(largest, largest), lds_bytes=0)
    if built.compiler_occupancy and not largest_alone.waves(built.compiler_occupancy):
        return f"It declares no work-group size, and has too many registers to be launched in groups of {largest:,}."
    if usual := built.occupancy_in_groups_of_256:
        return f"It declares no work-group size. In groups of {USUAL_SIZE}, its LDS leaves room for only {usual}."
    return ""


def figures_phrase(built: Built) -> str:
    figures = f"{_registers(built)} and {_scratch(built)}"
    if built.occupancy == 0:
        return f"{figures}, and cannot be launched"
    return f"{figures}, for {waves_phrase(built.occupancy)}" if built.occupancy else figures


def _registers(built: Built) -> str:
    counts = [plural(built.vgprs, "VGPR")]
    if built.agprs:
        counts.append(plural(built.agprs, "AGPR"))
    if built.limit and built.limit.sgprs_to_free:
        counts.append(plural(built.sgprs, "SGPR"))
    return ", ".join(counts)


def _scratch(built: Built) -> str:
    if built.has_dynamic_stack:
        return "a stack in scratch whose size is known only at run time"
    return (
        f"{plural(built.scratch_bytes, 'byte')} of scratch" if built.scratch_bytes else "no scratch"
    )


def spilled_phrase(built: Built) -> str:
    """Nothing if the assembly reports none."""
    counts = {"VGPR": built.vgpr_spills, "SGPR": built.sgpr_spills}
    return listed([plural(count, bank) for bank, count in counts.items() if count])


def callee_spills_phrase(built: Built) -> str:
    callees = built.spilling_callees
    if not callees:
        return ""
    names = listed([short_title(name, demangled(name))[:_LONGEST_NAME] for name in callees], most=2)
    return f"it may call {names}, which {agreeing(len(callees), 'spills', 'spill')}"


def _spills(built: Built) -> str:
    spilled = spilled_phrase(built)
    where = "" if built.scratch_bytes else ", into other registers"
    own = f"It spills {spilled}{where}." if spilled else ""
    in_callees = callee_spills_phrase(built)
    return str(join([own, in_callees and f"I{in_callees[1:]}."]))


def _fewer(built: Built, limit: BuiltLimit) -> str:
    to_free = {
        "vector register" if built.agprs else "VGPR": limit.vgprs_to_free,
        "SGPR": limit.sgprs_to_free,
    }
    return listed([plural(count, f"fewer {unit}") for unit, count in to_free.items() if count])


def limit_sentence(built: Built) -> str:
    limit = built.limit
    if limit is None:
        return ""
    if limit.resource == "hardware":
        return "" if built.has_unknown_lds else "The hardware allows no more waves."
    fewer = _fewer(built, limit)
    if limit.resource in CAP_NAMES:
        also = ", and by its registers too" if fewer else ""
        return f"More waves are ruled out by {CAP_NAMES[limit.resource]}{also}."
    if (
        built.vgpr_spills or built.has_unknown_lds
    ):  # Its count is not what it needs, or may not be the limit.
        return ""
    reached = limit.next_waves or 0
    if built.work_group_size:
        return f"{reached} waves need {fewer}."
    return f"{next_wave_phrase(built.occupancy or 0, reached, fewer)}."
